// The results panel. Gradio runs this with `element`, `props`, `server`, `trigger` and `watch` in scope.
// Everything from the server is written as text. The one exception is the plot, which holds figures only.
const DOUBTFUL = 0.8;
const VERY_DOUBTFUL = 0.5;

const find = (selector) => element.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const percent = (share) => `${Math.floor(share * 100)}%`;

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Leaves unchanged text alone, so that a selection survives and a screen reader does not repeat it.
function say(selector, text) {
  const node = find(selector);
  if (node.textContent !== text) node.textContent = text;
  return node;
}

function complain(message) {
  say(".fault", message ?? "").hidden = !message;
}

let run = null; // the run on show
let query = {};
let chosen = null; // the chosen row's index in the run, which sorting does not change
let activity = {}; // what this tab's listener last said
let timer = null;

async function ask(about, details = {}) {
  const away = { fault: "The server does not answer. Finished rows are stored; reload the page once it is back." };
  try {
    return JSON.parse(await server.ask({ about, token: structgen.token, run: run ?? "", ...details }));
  } catch {
    return away;
  }
}

function show(id) {
  run = id;
  structgen.write("run", id);
  query = { search: "", sort: null, descending: false, page: 0 };
  find(".search").value = "";
  choose(null);
  complain(null);
  if (id) return refresh();
  for (const part of [".filled", ".scores", ".resume", ".retry", ".bar"]) find(part).hidden = true;
  find(".empty").hidden = false;
  say(".summary", "");
}

// One question is under way at a time, so a slow server is never asked faster than it answers.
let asking = false;
let stale = false;
async function refresh() {
  stale = true;
  if (asking) return;
  asking = true;
  while (stale && run) {
    stale = false;
    const asked = run;
    const view = await ask("page", query);
    if (asked !== run) continue;
    if (view.fault) complain(view.fault);
    else draw(view);
    clearTimeout(timer);
    if (view.live) timer = setTimeout(refresh, 1000);
  }
  asking = false;
}

function draw(view) {
  find(".empty").hidden = true;
  find(".filled").hidden = false;
  drawSummary(view);
  drawHead(view);
  drawRows(view);
  drawScores(view);
  if (!stale) query.page = view.page;
  const last = view.first + view.rows.length;
  const paged = view.matches > view.rows.length;
  const range = paged ? `${number(view.first + 1)}–${number(last)} of ${number(view.matches)}` : "";
  say(".range", range || (query.search ? `${view.matches} found` : ""));
  Object.assign(find(".previous"), { hidden: !paged, disabled: view.first === 0 });
  Object.assign(find(".next"), { hidden: !paged, disabled: last >= view.matches });
  const shaded = element.querySelector("td.doubtful") ? ` Shaded cells are under ${percent(DOUBTFUL)} sure.` : "";
  say(".legend", view.rows.length ? `Click a row for its JSON and prompt.${shaded}` : "");
  find(".download").disabled = !view.done;
}

function drawSummary(view) {
  const failed = view.done - view.valid;
  const parts = [`${number(view.valid)} of ${number(view.total)} valid`];
  if (view.done < view.total) {
    parts[0] = `${view.live ? "" : "Stopped at "}${number(view.done)} of ${number(view.total)} rows`;
    parts.push(`${number(view.valid)} valid`);
  }
  if (failed) parts.push(`${number(failed)} failed`);
  if (view.rate) parts.push(`${view.rate < 10 ? view.rate.toPrecision(2) : number(Math.round(view.rate))} rows/s`);
  if (view.live && view.rate) {
    const seconds = (view.total - view.done) / view.rate;
    parts.push(`${seconds < 90 ? `${Math.ceil(seconds)} s` : `${number(Math.round(seconds / 60))} min`} left`);
  }
  say(".summary", parts.join(" · ")).ariaBusy = String(view.live);
  Object.assign(find(".bar"), { hidden: !view.live, max: view.total, value: view.done });
  if (!view.done) find(".bar").removeAttribute("value");
  const idle = !view.live && !activity.busy;
  find(".resume").hidden = !idle || view.done >= view.total;
  find(".retry").hidden = !idle || !failed;
  if (view.error) complain(view.error);
}

function drawHead(view) {
  const head = find("thead tr");
  const names = [...view.inputs, ...view.fields];
  if (head.dataset.names !== JSON.stringify([view.inputs, view.fields])) {
    head.dataset.names = JSON.stringify([view.inputs, view.fields]);
    const cells = names.map((name, at) => {
      const button = make("button", { type: "button", onclick: () => sortBy(at) }, name);
      return make("th", { scope: "col", className: at < view.inputs.length ? "input" : "generated" }, button);
    });
    head.replaceChildren(make("th", { scope: "col" }, "#"), ...cells, make("th", { scope: "col" }, "Status"));
  }
  names.forEach((_, at) => {
    head.cells[at + 1].ariaSort = query.sort !== at ? null : query.descending ? "descending" : "ascending";
  });
  find(".doubt").checked = query.sort === "doubt";
}

// A row that has not changed keeps its element, so that focus and clicks survive while others stream in.
function drawRows(view) {
  const body = find("tbody");
  const waiting = query.search ? "No row matches the search." : view.live ? "Waiting for the first row…" : "No rows yet.";
  const rows = view.rows.length ? view.rows : [waiting];
  rows.forEach((row, at) => {
    const content = JSON.stringify([run, row]);
    if (body.rows[at]?.content === content) return;
    const line = typeof row === "string" ? noticeLine(row) : rowLine(row, view.inputs.length);
    line.content = content;
    if (body.rows[at]) body.rows[at].replaceWith(line);
    else body.append(line);
  });
  while (body.rows.length > rows.length) body.lastChild.remove();
  markChosen();
}

function noticeLine(text) {
  return make("tr", { className: "notice" }, make("td", { colSpan: find("thead tr").cells.length }, text));
}

function rowLine(row, inputs) {
  const cells = row.cells.map((text, at) => {
    const cell = make("td", { className: at < inputs ? "input" : "generated" }, make("span", {}, text));
    cell.classList.toggle("long", text.length > 40);
    const confidence = at < inputs ? null : row.confidence[at - inputs];
    if (confidence != null) cell.title = `${percent(confidence)} sure`;
    if (confidence != null && confidence < DOUBTFUL) {
      cell.classList.add("doubtful", confidence < VERY_DOUBTFUL ? "very" : "somewhat");
      cell.dataset.sure = percent(confidence);
    }
    return cell;
  });
  if (row.status !== "valid") {
    const colSpan = Math.max(cells.length - inputs, 1);
    cells.splice(inputs, Infinity, make("td", { className: "reason long", colSpan }, make("span", {}, row.error)));
  }
  const warned = row.warned && row.status === "valid";
  const badge = make("span", { className: `badge ${warned ? "warned" : row.status}` }, warned ? "warning" : row.status);
  const line = make("tr", {}, make("th", { scope: "row" }, row.label), ...cells, make("td", {}, badge));
  line.dataset.index = row.index;
  return line;
}

// The table is one stop for the Tab key, and the arrow keys move inside it.
function markChosen() {
  const lines = [...element.querySelectorAll("tbody tr[data-index]")];
  const current = lines.find((line) => Number(line.dataset.index) === chosen);
  for (const line of lines) {
    line.ariaCurrent = line === current ? "true" : null;
    line.tabIndex = line === (current ?? lines[0]) ? 0 : -1;
  }
}

function drawScores(view) {
  find(".scores").hidden = !view.accuracy.length;
  const figures = view.accuracy.map(([name, right, total]) => {
    const detail = make("small", {}, ` ${number(right)} of ${number(total)} right`);
    return make("div", {}, make("dt", {}, name), make("dd", {}, `${Math.round((100 * right) / total)}%`, detail));
  });
  find(".scores dl").replaceChildren(...figures);
  find(".plot").innerHTML = view.plot;
}

function change(changes) {
  query = { ...query, page: 0, ...changes };
  find(".scroller").scrollTop = 0;
  refresh();
}

function sortBy(column) {
  if (query.sort !== column) change({ sort: column, descending: false });
  else change({ sort: query.descending ? null : column, descending: !query.descending });
}

async function choose(index) {
  chosen = index;
  markChosen();
  if (index === null) return void (find(".detail").hidden = true);
  const row = await ask("detail", { index });
  if (chosen !== index) return;
  if (row.fault) return complain(row.fault);
  const sure = row.confidence.filter(([, value]) => value != null).map(([name, value]) => `${name} ${percent(value)}`);
  const remarks = [row.error, ...row.warnings].filter(Boolean).join("\n");
  say(".detail h2", `Row ${row.label}`);
  say(".verdict", sure.length ? `Confidence: ${sure.join(" · ")}` : row.status);
  say(".remarks", remarks).hidden = !remarks;
  Object.assign(find(".answer"), { value: row.answer, rows: Math.min(Math.max(row.answer.split("\n").length, 2), 14) });
  say(".kept", "");
  say(".prompt", row.prompt);
  say(".record", row.record);
  find(".detail").hidden = false;
  find(".detail").scrollIntoView({ block: "nearest" });
}

async function listRuns(about = "runs", details = {}) {
  const { runs, fault } = await ask(about, details);
  if (fault) return complain(fault);
  find(".earlier").hidden = !runs.length;
  say(".earlier summary", `Stored runs (${runs.length})`);
  find(".earlier ul").replaceChildren(...runs.map(runItem));
  if (run && !runs.some((info) => info.id === run)) show(null);
  return runs;
}

function runItem(info) {
  const button = (text, onclick) => make("button", { type: "button", className: "plain", onclick }, text);
  const when = new Date(info.updated * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const facts = `${when} · ${number(info.done)} of ${number(info.total)} rows · ${number(info.valid)} valid`;
  const remove = button("Delete", () => {
    if (remove.textContent === "Delete") remove.textContent = "Delete for good?";
    else listRuns("delete", { run: info.id });
  });
  remove.onblur = () => (remove.textContent = "Delete");
  return make(
    "li",
    {},
    make("div", {}, make("span", {}, info.label), make("small", {}, facts)),
    ...(info.done < info.total ? [button("Resume", () => resume(info.id, false))] : []),
    button("Open", () => show(info.id).then(reveal)),
    remove,
  );
}

function resume(id, retry) {
  if (!activity.busy) trigger("resume", { run: id, retry });
}

function reveal() {
  find(".card header").scrollIntoView({ block: "nearest" });
}

function follow(next) {
  const before = activity;
  const fresh = next.attempt !== before.attempt;
  activity = next;
  document.body.classList.toggle("running", Boolean(next.busy));
  if (next.run && (fresh || !before.run)) {
    show(next.run).then(() => find(".card").scrollIntoView({ block: "nearest" }));
  } else if (next.busy && !next.run) {
    say(".summary", next.loading ? "Waiting for the model to load…" : "Checking the rows…");
    find(".bar").hidden = false;
    find(".bar").removeAttribute("value");
  } else if (run) {
    refresh();
  } else {
    show(null);
  }
  if (next.fault) complain(next.fault);
  if (!next.busy) listRuns();
}

find(".search").oninput = (event) => change({ search: event.target.value });
find(".doubt").onchange = (event) => change({ sort: event.target.checked ? "doubt" : null, descending: false });
find(".previous").onclick = () => change({ page: Math.max(query.page - 1, 0) });
find(".next").onclick = () => change({ page: query.page + 1 });
find(".resume").onclick = () => resume(run, false);
find(".retry").onclick = () => resume(run, true);
find(".close").onclick = () => {
  element.querySelector("tbody tr[aria-current]")?.focus();
  choose(null);
};
find(".download").onclick = async () => {
  const { link, fault } = await ask("export", { format: find(".format").value });
  complain(fault);
  structgen.download(link);
};
find(".keep").onclick = async () => {
  const { line, fault } = await ask("example", { index: chosen, text: find(".answer").value });
  say(".kept", fault ?? "Added to Worked examples. Generate again to use it.").classList.toggle("error", !line);
  if (line) trigger("keep", line);
};
find("tbody").onclick = (event) => {
  const index = event.target.closest("tr")?.dataset.index;
  if (index !== undefined) choose(Number(index));
};
find("tbody").onkeydown = (event) => {
  const line = event.target;
  if (event.key === "ArrowDown") line.nextSibling?.focus();
  else if (event.key === "ArrowUp") line.previousSibling?.focus();
  else if (event.key === "Enter" || event.key === " ") line.click();
  else return;
  event.preventDefault();
};

watch("value", () => follow(JSON.parse(props.value)));
addEventListener("structgen-disconnected", () => follow({ ...activity, busy: false }));
listRuns().then((runs) => {
  const last = structgen.read("run");
  if (!run && runs?.some((info) => info.id === last)) show(last);
});
