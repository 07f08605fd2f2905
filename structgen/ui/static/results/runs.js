// Which run is on show, how far it is, and the list of stored runs. The server owns the runs; this tab only watches.
let runs = [];
let waiting = {}; // by ticket, what each run that has not begun is waiting for, and the share of that which is done
let retrying = {}; // by run, the same for the failed rows that are being asked again
// The ticket that was asked for, until its run is on show. If the tab is reloaded or closed first, the next one waits.
let awaited = structgen.read("ticket");
let formTicket = null; // the last ticket from Generate, whose refusal the form shows beside its cause
let learningTicket = null; // the last ticket of a run that learns from the checks of the one on show
let stopPressed = false; // since the last Generate, whose ticket may still be on its way
let drawnState = null; // the run's state when its table was last drawn
let pollTimer = null;

const shownRun = () => runs.find((info) => info.id === run);
const isBusy = () => Boolean(awaited || shownRun()?.running);
const stateOf = (info) => `${info.id} ${info.revision} ${info.running}`;

// The form owns the choice of run, so that the two never show different jobs.
function showJobsRun() {
  run = structgen.job.run;
  drawnState = null;
  notify(".refused", null);
  resetTable();
  resetAccuracy();
  poll();
}

const poll = oneAtATime(async () => {
  clearTimeout(pollTimer);
  const started = performance.now();
  const [ticket, id] = [awaited, run];
  const reply = await ask("runs", { ticket: ticket ?? "" });
  if (reply.runs && ticket === awaited && id === run) await follow(reply);
  else if (reply.fault && !reply.offline) notify(".refused", reply.fault);
  const busy = awaited || runs.some((info) => info.running);
  const pause = Math.max(busy ? 400 : 2500, 2 * (performance.now() - started));
  pollTimer = setTimeout(() => document.hidden || poll(), pause);
});

async function follow(reply) {
  ({ runs, waiting, retrying } = reply);
  const opened = chooseRun(reply);
  const info = shownRun();
  drawSummary(info);
  drawStoredRuns();
  notify(".stored > p", reply.keeping);
  if (info && stateOf(info) !== drawnState && !dialog.open) {
    drawnState = stateOf(info);
    find(".export-notes").hidden = true;
    await refreshTable();
    await refreshAccuracy();
    dispatchEvent(new Event("structgen-checked"));
  }
  if (opened) find(".main").scrollIntoView({ block: "nearest" });
}

// Returns whether a run has come on show.
function chooseRun({ started, error, reviewed }) {
  const [fromForm, learning] = [awaited === formTicket, awaited === learningTicket];
  if (awaited && !waiting[awaited]) structgen.write("ticket", (awaited = null));
  if (error && !fromForm) notify(".refused", error);
  const invited = reviewed && structgen.read("reviewed", "sessionStorage") !== reviewKey();
  if (invited) structgen.write("reviewed", reviewKey(), "sessionStorage");

  if (started && fromForm) structgen.job.attach(started);
  else if (started && learning) structgen.job.attach(started, { learn: true });
  else if (started || invited) structgen.job.open(started ?? reviewed);
  else if (run && !shownRun()) structgen.job.attach(null);
  return Boolean(started || invited);
}

const failures = ({ done, valid, skipped }) => done - valid - skipped;

function progressText(info) {
  const { done, total, valid, running, rate } = info;
  const parts = [`${number(valid)} of ${number(total)} valid`];
  if (done < total) {
    parts[0] = `${running ? "" : "Stopped at "}${number(done)} of ${number(total)} rows`;
    parts.push(`${number(valid)} valid`);
  }
  if (failures(info)) parts.push(`${number(failures(info))} failed`);
  if (info.skipped) parts.push(`${number(info.skipped)} empty`);
  if (info.checked) parts.push(`${number(info.checked)} checked`);
  if (rate) parts.push(`${rate < 10 ? rate.toPrecision(2) : number(Math.round(rate))} rows/s`);
  if (running && rate && done < total) {
    const seconds = (total - done) / rate;
    parts.push(`${seconds < 90 ? `${Math.ceil(seconds)} s` : `${number(Math.round(seconds / 60))} min`} left`);
  }
  return parts.join(" · ");
}

function drawSummary(info) {
  const busy = isBusy();
  const [doing, share] = waiting[awaited] ?? retrying[run] ?? [];
  const done = doing ? share : info && info.done / info.total;
  document.body.classList.toggle("running", busy);
  say(".summary", doing ? `${doing}…` : info ? progressText(info) : "").ariaBusy = String(busy);
  find(".bar").hidden = !busy;
  if (done) find(".bar").value = done;
  else find(".bar").removeAttribute("value");
  find(".stop").hidden = !busy;
  find(".resume").hidden = busy || !info || info.done >= info.total;
  find(".retry").hidden = busy || !info || !failures(info);
  find(".download").disabled = !info?.done;
  notify(".ended", !busy && info?.error && `Why the run stopped: ${info.error}`);
}

function drawStoredRuns() {
  const going = runs.filter((info) => info.running).length;
  find(".stored").hidden = !runs.length;
  say(".stored summary", `Stored runs (${runs.length})${going ? ` · ${going} running` : ""}`);
  const list = find(".stored ul");
  // Counts are written apart from the buttons, which must stay under the pointer while a run goes on.
  drawList(list, runs.map(({ id, running, done, total, checked }) => [id, running, done < total, checked]), storedRun);
  runs.forEach((info, at) => {
    const item = list.children[at];
    item.ariaCurrent = info.id === run ? "true" : null;
    item.querySelector("span").textContent = runTitle(info);
    item.querySelector("q").textContent = info.prompt;
    item.querySelector("small").textContent = `${runOrigin(info)} · ${progressText({ ...info, rate: null })}`;
  });
}

const runTitle = (info) => [info.label, info.preview].filter(Boolean).join(": ");

function runOrigin({ created, model, base }) {
  const when = (seconds, style) => new Date(seconds * 1000).toLocaleString(undefined, { timeStyle: "medium", ...style });
  const earlier = runs.find(({ id }) => id === base);
  const continues = base && `continues ${earlier ? `the run of ${when(earlier.created)}` : "a deleted run"}`;
  return [when(created, { dateStyle: "medium" }), continues, model.split("/").pop()].filter(Boolean).join(" · ");
}

function storedRun([id, running, unfinished, checked]) {
  const open = button("Open", async () => {
    structgen.job.open(id);
    await poll();
    find(".main header").scrollIntoView({ block: "nearest" });
  });
  const last = running ? button("Stop", () => act("stop", { run: id }).then(poll)) : button("Delete", askFirst);
  const actions = make("p", {}, !running && unfinished && button("Resume", () => resume(id, false)), open, last);

  // "Keep" takes the place and the focus of "Delete", so that pressing twice deletes nothing.
  function askFirst() {
    const text = checked ? `Delete with its ${count(checked, "checked row")}?` : "Delete for good?";
    const remove = button(text, () => act("delete", { run: id }).then(poll), { className: "plain danger" });
    const keep = button("Keep", () => (choice.replaceWith(actions), last.focus()), { style: `min-width: ${last.offsetWidth}px` });
    const choice = make("p", {}, remove, keep);
    actions.replaceWith(choice);
    keep.focus();
  }

  return make("li", {}, make("div", {}, make("span"), make("q"), make("small")), actions);
}

async function resume(id, retry) {
  const { ticket } = await act("resume", { run: id, retry, max_new_tokens: retry ? structgen.form.current().max_new_tokens : null });
  if (ticket) awaitTicket(ticket);
}

function awaitLearning(ticket) {
  if (ticket) awaitTicket((learningTicket = ticket));
}

function awaitTicket(ticket) {
  structgen.write("ticket", (awaited = ticket));
  notify(".refused", null);
  poll();
}

function stop() {
  stopPressed = true;
  act("stop", { ticket: awaited ?? "", run: shownRun()?.running ? run : "" }).then(poll);
}

find(".stop").onclick = stop;
find(".resume").onclick = () => resume(run, false);
find(".retry").onclick = () => resume(run, true);
document.addEventListener("click", (event) => {
  if (event.target.closest("#generate, #trial")) stopPressed = false;
  if (event.target.closest("#stop-run")) stop();
});
addEventListener("structgen-run", showJobsRun);
addEventListener("structgen-engine", () => notify(".refused", null));
document.addEventListener("visibilitychange", () => document.hidden || poll());
