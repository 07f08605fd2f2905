// The review view: one row at a time, where Enter confirms the fields on show and moves on.
const dialog = find(".review");
const reviewForm = find(".review form");
const BATCH_ROWS = 25;
// A sitting keeps to its run, whatever the panel shows meanwhile. Its `order` is "random", "doubt", or null for that of
// `table`. A pick is a position, who picked it, and the fields to check there. `queue` holds the picks to come, `trail`
// those seen, and `at` the place of the one on show.
let sitting = null;
let shownRow = null; // the row in the form, with its pick and its blocks. Nothing else is ever saved.

const byHand = (position) => ({ position, picked_by: "user", fields: null });

function reviewRow(position) {
  beginSitting(null, () => visit(byHand(position)));
}

function reviewInOrder(order) {
  beginSitting(order, async (mine) => {
    const verdict = await askInReview("accuracy", { target: target() });
    if (!verdict) return;
    const names = verdict.fields.length > 1 ? verdict.fields : [];
    drawList(find(".only"), ["", ...names], (value) => make("option", { value }, value ? `Only ${value}` : "All fields"));
    Object.assign(find(".only"), { value: mine.only, hidden: !names.length });
    mine.aiming = order === "random" && !mine.only && verdict.target?.state === "open";
    mine.goal = mine.aiming ? verdict.target.rows : verdict.goals[order];
    mine.learns = order === "doubt" && verdict.learns;
    await advance(mine);
  });
}

function beginSitting(order, first) {
  leaveCell();
  const [id, only] = dialog.open ? [sitting.run, find(".only").value] : [run, ""];
  const table = view?.rows.map((row) => row.position) ?? [];
  sitting = { run: id, table, order, only, goal: 0, queue: [], trail: [], at: -1, confirmed: new Set(), busy: false };
  if (!order) Object.assign(find(".only"), { value: "", hidden: true });
  showPane(null, "Loading…");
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

function showPane(pane, title) {
  reviewForm.hidden = pane !== "row";
  find(".pause").hidden = pane !== "pause";
  if (pane !== "row") shownRow = null;
  say(".review h2", title);
  const { order, goal, aiming, confirmed } = sitting;
  say(".tally", goal ? `${confirmed.size} of ${aiming ? "about " : ""}${number(goal)} checked` : "");
  Object.assign(find(".review > progress"), { hidden: !goal, max: goal || 1, value: confirmed.size });
  for (const choice of find(".orders").children) choice.ariaPressed = String(choice.value === order);
}

async function visit(pick) {
  const row = await askInReview("row", { position: pick.position });
  if (!row) return;
  if (!sitting.trail.includes(pick)) {
    sitting.queue.shift();
    // Another tab may have checked some of it since it was picked.
    const wanted = ({ name, checked }) => !checked && (row.failed || (pick.fields?.includes(name) ?? true));
    pick.fields = row.fields.filter(wanted).map(({ name }) => name);
    if (sitting.order && !pick.fields.length) return advance(sitting);
    sitting.trail.push(pick);
  }
  present(pick, row);
}

function present(pick, row) {
  sitting.at = sitting.trail.indexOf(pick);
  showPane("row", `Row ${row.label}${row.fields.every(({ checked }) => checked) ? " · checked" : ""}`);
  const draw = (field) => fieldBlock(field, row.failed || pick.fields.includes(field.name), () => undoFields([field.name]));
  shownRow = { row, pick, draw, blocks: row.fields.map(draw), viewed: new Set() };
  drawSource(row);
  notify(".answer .remarks", row.remarks.join("\n"));
  find(".answer .fields").replaceChildren(...shownRow.blocks.map(({ node }) => node));
  find(".review form .back").disabled = sitting.at === 0;
  // Skipping hard rows would flatter the sample.
  find(".review .skip").hidden = sitting.order === "random";
  find(".review .undo").hidden = !askedBlocks().some(({ field }) => field.checked);
  find(".answer").scrollTop = 0;
  noteViewed();
  const [leastSure] = askedBlocks().sort((one, other) => one.field.sureness - other.field.sureness);
  if (leastSure) turnTo(leastSure);
  else find(".confirm").focus();
}

const askedBlocks = () => shownRow.blocks.filter(({ field }) => shownRow.pick.fields.includes(field.name));

function turnTo(block) {
  block.node.scrollIntoView({ block: "nearest" });
  pointAt(block.field.name);
  // On a touch screen a focused text box would cover the row with a keyboard.
  if (matchMedia("(pointer: coarse)").matches) find(".confirm").focus();
  else block.input.focus();
  noteViewed();
}

// A check covers what was shown, so a field that has not been scrolled to is shown before the row can be confirmed.
function noteViewed() {
  if (!shownRow) return;
  const frame = find(".answer").getBoundingClientRect();
  for (const { field, input } of askedBlocks()) {
    const { top, bottom } = input.node.getBoundingClientRect();
    if (Math.min(bottom, frame.bottom) - Math.max(top, frame.top) >= Math.min(bottom - top, 24)) shownRow.viewed.add(field.name);
  }
  say(".confirm", unviewed() ? "More fields" : askedBlocks().length ? "Confirm" : "Next");
}

const unviewed = () => askedBlocks().find(({ field }) => !shownRow.viewed.has(field.name));

async function advance(mine) {
  const { table, order, only, queue, trail, at, confirmed } = mine;
  if (at + 1 < trail.length) return visit(trail[at + 1]);
  if (!order) {
    const next = table[table.indexOf(trail[at].position) + 1];
    return next === undefined ? dialog.close() : visit(byHand(next));
  }
  if (mine.aiming && confirmed.size) {
    const verdict = await askInReview("accuracy", { target: target() });
    if (!verdict) return;
    mine.goal = confirmed.size + (verdict.target.state === "open" ? Math.max(verdict.target.rows, 1) : 0);
  }
  if (confirmed.size >= mine.goal) return endBatch(mine, `You checked ${count(confirmed.size, "row")}.`);
  if (!queue.length) {
    const skipped = order === "doubt" ? trail.map(({ position }) => position).filter((one) => !confirmed.has(one)) : [];
    // A row that is handed out for the sample counts as shown, so those come one at a time.
    const rows = order === "doubt" ? Math.min(mine.goal - confirmed.size, BATCH_ROWS) : 1;
    const reply = await askInReview("next", { order, rows, fields: only ? [only] : [], positions: skipped });
    if (!reply) return;
    if (!reply.picks.length) return endBatch(mine, "No row is left to check in this order.");
    queue.push(...reply.picks);
  }
  await visit(queue[0]);
}

function endBatch(mine, title) {
  return mine.learns && mine.confirmed.size ? learnInReview(mine) : pause(title);
}

// The new run takes the old one's place, here and in the panel.
async function learnInReview(mine) {
  const reply = await askInReview("learn");
  if (!reply) return;
  showPane(null, "Learning from your checks");
  awaitLearning(reply.ticket);
  while (mine === sitting && isBusy()) {
    await poll();
    say(".tally", find(".summary").textContent);
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  if (mine !== sitting) return;
  const learnt = shownRun()?.base === mine.run;
  if (learnt) mine.run = run;
  mine.learns = false;
  const fault = find(".refused").textContent || shownRun()?.error;
  await pause(learnt && !fault ? null : "Learning did not finish. Your checks are kept.");
  if (fault) notify(".review > .fault", fault);
}

// With no title, it tells what learning has changed.
async function pause(title) {
  const verdict = await askInReview("accuracy", { target: target() });
  if (!verdict) return;
  sitting.at = sitting.trail.length;
  showPane("pause", "How right is it?");
  say(".pause h3", title ?? `Learnt from ${count(verdict.taught, "checked row")}: ${count(verdict.changed, "other cell")} changed.`);
  drawVerdict(find(".pause"), verdict);
  find(".pause .learn").hidden ||= !title;
  find(".pause .back").hidden = !sitting.trail.length;
  // The heading takes the focus, so that one Enter too many does not dismiss the result.
  Object.assign(find(".pause h3"), { tabIndex: -1 }).focus();
}

// Saves the changes, and confirms these blocks. Resolves to whether that was taken.
async function saveRow(confirmed) {
  const { row, pick, blocks, draw } = shownRow;
  const check = checkOf(row, blocks, confirmed);
  if (!check.fields.length && !Object.keys(check.changes).length) return true;
  const reply = await askInReview("check", { ...check, picked_by: pick.picked_by });
  if (!reply) await catchUp(row, blocks, draw);
  // The row stays on show if the next one cannot be fetched.
  for (const { field, input } of blocks.filter((block) => reply?.seen[block.field.name])) {
    field.seen = reply.seen[field.name];
    input.savedAs(check.changes[field.name]);
  }
  return Boolean(reply);
}

function confirmRow() {
  if (!shownRow || sitting.busy) return;
  noteViewed();
  const next = unviewed();
  if (next) {
    next.node.scrollIntoView({ block: "start" });
    shownRow.viewed.add(next.field.name);
    return turnTo(next);
  }
  step(async (mine) => {
    const { position } = shownRow.row;
    if (!(await saveRow(askedBlocks()))) return;
    mine.confirmed.add(position);
    await advance(mine);
  });
}

// Moving to another row keeps what was typed, and confirms nothing else. If that is refused, the row stays.
function leaveRow(move) {
  const changed = shownRow?.blocks.some(isChanged);
  return step(async (mine) => (!changed || (await saveRow(askedBlocks().filter(isChanged)))) && move(mine));
}

function goBack() {
  if (sitting.at > 0) leaveRow(({ trail, at }) => visit(trail[at - 1]));
}

function skipRow() {
  if (shownRow && sitting.order !== "random") leaveRow(advance);
}

function undoFields(fields) {
  const { pick } = shownRow;
  leaveRow(async (mine) => {
    if (!(await askInReview("undo", { position: pick.position, fields }))) return;
    mine.confirmed.delete(pick.position);
    pick.fields = [...new Set([...pick.fields, ...fields])];
    await visit(pick);
  });
}

// Closing is the way to give a change up, so it asks first.
function closeReview() {
  if (!shownRow?.blocks.some(isChanged) || shownRow.warned) return dialog.close();
  shownRow.warned = true;
  notify(".review > .fault", "Your change to this row is not saved. Confirm it, or close again to drop it.");
}

submitOnEnter(reviewForm);
reviewForm.onsubmit = (event) => {
  event.preventDefault();
  confirmRow();
};
reviewForm.oninput = () => shownRow && (shownRow.warned = false);
find(".answer").onscroll = noteViewed;
dialog.onkeydown = (event) => {
  const move = { PageUp: goBack, PageDown: skipRow, Escape: closeReview }[event.key];
  if (!move || (move !== closeReview && event.target.closest(".source, .original"))) return;
  event.preventDefault();
  if (!event.repeat) move();
};
// A phone's Back button.
dialog.oncancel = (event) => {
  event.preventDefault();
  closeReview();
};
dialog.onclose = async () => {
  if (dialog.open) return;
  const { order, trail, at } = sitting;
  sitting = shownRow = null;
  const line = order ? null : tableBody.querySelector(`[data-position="${trail[at]?.position}"]`);
  if (line) moveCursor(line.sectionRowIndex, cursor.column);
  await poll();
  // The button that opened the view is hidden while learning brings another run on show.
  if (document.activeElement === document.body) find(".accuracy header button:not([hidden])")?.focus({ preventScroll: true });
};
find(".review .undo").onclick = () => undoFields(shownRow.pick.fields);
find(".review .skip").onclick = skipRow;
find(".pause .learn").onclick = () => step(learnInReview);
find(".only").onchange = () => leaveRow(({ order }) => reviewInOrder(order));
for (const one of dialog.querySelectorAll(".back")) one.onclick = goBack;
for (const one of dialog.querySelectorAll(".close, .finish")) one.onclick = closeReview;
for (const one of find(".orders").children) one.onclick = () => leaveRow(() => reviewInOrder(one.value));
for (const one of element.querySelectorAll(".check-random")) one.onclick = () => reviewInOrder("random");
for (const one of element.querySelectorAll(".check-doubt")) one.onclick = () => reviewInOrder("doubt");
