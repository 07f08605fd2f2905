// The review view: one row at a time, where Enter confirms and moves on.
const dialog = find(".review");
const reviewForm = find(".review form");
// A sitting keeps to its run, whatever the panel shows meanwhile. Its `order` is "random", "doubt", or null for that of
// `table`. `trail` holds the positions seen, and `at` the place of the one on show.
let sitting = null;
let shownRow = null; // the row in the form with its controls. Nothing else is ever saved.

function reviewRow(position) {
  beginSitting(null, () => visit(position));
}

function reviewInOrder(order) {
  beginSitting(order, async (mine) => {
    const verdict = await ask("accuracy", { run: mine.run });
    mine.goal = verdict.goals?.[order] ?? 0;
    await advance(mine);
  });
}

function beginSitting(order, first) {
  leaveCell();
  const id = dialog.open ? sitting.run : run;
  const table = view?.rows.map((row) => row.position) ?? [];
  sitting = { run: id, table, order, goal: 0, trail: [], at: -1, confirmed: new Set(), busy: false };
  showPane(null);
  say(".review h2", "Loading…");
  drawTally();
  if (!dialog.open) dialog.showModal();
  step(first);
}

// One step at a time: a key pressed while the next row loads must not confirm a row that nobody has seen.
async function step(task) {
  const mine = sitting;
  if (!mine || mine.busy) return;
  mine.busy = true;
  dialog.ariaBusy = "true";
  notify(".review > .fault", null);
  try {
    await task(mine);
  } finally {
    mine.busy = false;
    if (mine === sitting) dialog.ariaBusy = "false";
  }
}

// The reply, or null if it was refused or the view has been closed since.
async function askInReview(about, details) {
  const mine = sitting;
  const reply = mine && (await ask(about, { run: mine.run, ...details }));
  if (!reply || mine !== sitting) return null;
  notify(".review > .fault", reply.fault);
  return reply.fault ? null : reply;
}

function showPane(pane) {
  reviewForm.hidden = pane !== "row";
  find(".pause").hidden = pane !== "pause";
  if (pane !== "row") shownRow = null;
}

function drawTally() {
  const { order, goal, confirmed } = sitting;
  say(".tally", goal ? `${confirmed.size} of ${number(goal)} checked` : "");
  Object.assign(find(".review > progress"), { hidden: !goal, max: goal || 1, value: confirmed.size });
  for (const choice of find(".orders").children) choice.ariaPressed = String(choice.value === order);
}

async function visit(position) {
  const row = await askInReview("row", { position });
  if (row) present(row);
}

function present(row) {
  if (!sitting.trail.includes(row.position)) sitting.trail.push(row.position);
  sitting.at = sitting.trail.indexOf(row.position);
  showPane("row");
  shownRow = { row, controls: drawRow(row) };
  say(".review h2", `Row ${row.label}${row.checked ? " · checked" : ""}`);
  say(".review .kept", "");
  find(".review form .back").disabled = sitting.at === 0;
  // Skipping hard rows would flatter the sample.
  find(".review .skip").hidden = sitting.order === "random";
  find(".review .undo").hidden = !row.checked;
  drawTally();
  for (const pane of dialog.querySelectorAll(".panes, .source, .answer")) pane.scrollTop = 0;
  find(".source mark")?.scrollIntoView({ block: "nearest" });
  // On a touch screen a focused text box would cover the row with a keyboard.
  if (matchMedia("(pointer: coarse)").matches) find(".confirm").focus();
  else shownRow.controls[row.least_sure].focus();
}

async function advance({ table, order, goal, trail, at, confirmed }) {
  if (at + 1 < trail.length) return visit(trail[at + 1]);
  if (!order) {
    const next = table[table.indexOf(trail[at]) + 1];
    return next === undefined ? dialog.close() : visit(next);
  }
  if (goal && confirmed.size >= goal) return pause(`You checked ${count(confirmed.size, "row")}.`);
  const skipped = order === "doubt" ? trail.filter((position) => !confirmed.has(position)) : [];
  const reply = await askInReview("next", { order, positions: skipped });
  if (reply?.row) present(reply.row);
  else if (reply) await pause("No row is left to check in this order.");
}

async function pause(title) {
  const verdict = await askInReview("accuracy");
  if (!verdict) return;
  sitting.at = sitting.trail.length;
  showPane("pause");
  say(".review h2", "How right is it?");
  say(".pause h3", title);
  drawTally();
  drawVerdict(find(".pause"), verdict);
  find(".pause .back").hidden = !sitting.trail.length;
  // The heading takes the focus, so that one Enter too many does not dismiss the result.
  Object.assign(find(".pause h3"), { tabIndex: -1 }).focus();
}

async function saveRow(mine) {
  const { row, controls } = shownRow;
  const changes = changesIn(controls, row.failed);
  const reply = await askInReview("check", { position: row.position, changes });
  if (reply) mine.confirmed.add(row.position);
  return reply;
}

const rowChanged = () => Boolean(shownRow?.controls.some((one) => one.changed()));

// Moving to another row keeps what was typed. If that is refused, the row stays.
function leaveRow(move) {
  return step(async (mine) => (!rowChanged() || (await saveRow(mine))) && move(mine));
}

function goBack() {
  if (sitting.at > 0) leaveRow(({ trail, at }) => visit(trail[at - 1]));
}

function skipRow() {
  if (shownRow && sitting.order !== "random") leaveRow(advance);
}

// Closing is the way to give a change up, so it asks first.
function closeReview() {
  if (!rowChanged() || shownRow.warned) return dialog.close();
  shownRow.warned = true;
  notify(".review > .fault", "Your change to this row is not saved. Confirm it, or close again to drop it.");
}

submitOnEnter(reviewForm);
reviewForm.onsubmit = (event) => {
  event.preventDefault();
  step(async (mine) => (await saveRow(mine)) && advance(mine));
};
find(".review .undo").onclick = () =>
  step(async (mine) => {
    const { position } = shownRow.row;
    if (!(await askInReview("undo", { position }))) return;
    mine.confirmed.delete(position);
    await visit(position);
  });
find(".review .keep").onclick = () =>
  step(async (mine) => {
    const { run: id, position } = shownRow.row;
    if (!(await saveRow(mine))) return;
    await visit(position);
    trigger("keep", question("keep", { run: id, positions: [position] }));
  });
dialog.onkeydown = (event) => {
  const move = { PageUp: goBack, PageDown: skipRow, Escape: closeReview }[event.key];
  if (!move || (move !== closeReview && event.target.closest(".source"))) return;
  event.preventDefault();
  if (!event.repeat) move();
};
// A phone's Back button.
dialog.oncancel = (event) => {
  event.preventDefault();
  closeReview();
};
reviewForm.oninput = () => shownRow && (shownRow.warned = false);
dialog.onclose = () => {
  if (dialog.open) return;
  const { order, trail, at } = sitting;
  sitting = shownRow = null;
  const line = order ? null : tableBody.querySelector(`[data-position="${trail[at]}"]`);
  if (line) moveCursor(line.sectionRowIndex, cursor.column);
  poll();
};
find(".review .skip").onclick = skipRow;
for (const one of dialog.querySelectorAll(".back")) one.onclick = goBack;
for (const one of dialog.querySelectorAll(".close, .finish")) one.onclick = closeReview;
for (const one of find(".orders").children) one.onclick = () => leaveRow(() => reviewInOrder(one.value));
for (const one of element.querySelectorAll(".check-random")) one.onclick = () => reviewInOrder("random");
for (const one of element.querySelectorAll(".check-doubt")) one.onclick = () => reviewInOrder("doubt");
