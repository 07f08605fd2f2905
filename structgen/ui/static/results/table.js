// One page of the run's rows: search, filters, sorting, paging and the arrow keys.
let query = {};
let view = null; // the page on show, as ui/results.py gives it
let cursor = { line: 0, column: 0 }; // the cell that the Tab key stops at

const tableBody = find(".scroller tbody");

function resetTable() {
  query = { search: "", show: "all", sort: null, descending: false, page: 0, explode: null };
  view = null;
  cursor = { line: 0, column: 0 };
  find(".search").value = "";
  find(".show").value = "all";
  leaveCell();
  for (const part of [".filled", ".run-notes", ".export-notes", ".saved"]) find(part).hidden = true;
  find(".empty").hidden = Boolean(run);
}

const refreshTable = oneAtATime(() => loadPage({}));

// After a check the same rows are drawn again, so that none jumps away from under a filter or an order.
async function repaintTable() {
  if (view) await loadPage({ positions: view.rows.map((row) => row.position) });
}

async function loadPage(details) {
  const asked = query;
  if (!run) return;
  const reply = await ask("page", { ...asked, ...details });
  if (asked !== query) return;
  if (reply.offline) drawnState = null;
  else if (reply.fault) notify(".refused", reply.fault);
  else drawTable({ ...view, ...reply });
}

function changeQuery(changes) {
  query = { ...query, page: 0, ...changes };
  find(".scroller").scrollTop = 0;
  leaveCell();
  refreshTable();
}

function drawTable(next) {
  view = next;
  find(".filled").hidden = false;
  const focused = tableBody.contains(document.activeElement);
  notify(".run-notes", view.notes.join("\n"));
  drawHead();
  const narrowed = query.search || query.show !== "all";
  const nothing = narrowed ? "No row matches." : shownRun()?.running ? "Waiting for the first row…" : "No rows yet.";
  const lines = view.rows.flatMap(({ lines, ...row }) => lines.map((cells, at) => ({ run, ...row, cells, at })));
  drawList(tableBody, lines.length ? lines : [nothing], lines.length ? tableLine : noticeLine);
  moveCursor(cursor.line, cursor.column, focused);
  placeCellEditor();

  const last = view.first + view.rows.length;
  const paged = view.matches > view.rows.length;
  const range = `${number(view.first + 1)}–${number(last)} of ${number(view.matches)}`;
  say(".range", paged ? range : narrowed ? `${view.matches} found` : "");
  // Not `disabled`, which would take the focus off the button on the first and last page.
  Object.assign(find(".previous"), { hidden: !paged, ariaDisabled: String(view.first === 0) });
  Object.assign(find(".next"), { hidden: !paged, ariaDisabled: String(last >= view.matches) });
  const shaded = tableBody.querySelector(".doubtful") ? view.legend : "";
  say(".legend", lines.length ? `Click a cell to correct it, or a row's number to see it whole. ${shaded}` : "");
}

function drawHead() {
  const head = find(".scroller thead tr");
  drawList(head, [{ name: "#", role: "number" }, ...view.columns], ({ name, role, sort }) => {
    const title = sort ? button(name, () => sortBy(sort), { className: "" }) : name;
    return make("th", { scope: "col", className: role }, title);
  });
  view.columns.forEach(({ sort }, at) => {
    head.cells[at + 1].ariaSort = !sort || query.sort !== sort ? null : query.descending ? "descending" : "ascending";
  });
  find(".doubt").checked = query.sort === "doubt";
  drawList(find(".lists"), view.lists.map((name) => [name, view.lists.length]), listSwitch);
  for (const box of find(".lists").querySelectorAll("input")) box.checked = box.value === query.explode;
}

function listSwitch([name, lists]) {
  const onchange = (event) => changeQuery({ explode: event.target.checked ? name : null });
  const box = make("input", { type: "checkbox", value: name, onchange });
  return make("label", {}, box, lists > 1 ? `One row per item of ${name}` : "One row per item");
}

function noticeLine(text) {
  return make("tr", { className: "notice" }, make("td", { colSpan: view.columns.length + 1 }, text));
}

function tableLine({ position, label, cells, at }) {
  const line = make("tr", { className: at ? "continued" : "" }, make("th", { scope: "row" }, label));
  line.append(...cells.map(tableCell));
  Object.assign(line.dataset, { position, item: at });
  return line;
}

function tableCell({ text, role, span, sure, doubtful, checked, was, before, gold, field, path }) {
  const cell = make("td", { className: role, colSpan: span ?? 1, edits: field && { field, path } });
  if (role === "generated" && !text.trim()) cell.append(make("span", { className: "text none" }, "empty"));
  else cell.append(make("span", { className: role === "status" ? `badge ${text}` : "text" }, text));
  cell.classList.toggle("long", text.length > 40);
  cell.classList.toggle("doubtful", Boolean(doubtful));
  cell.classList.toggle("confirmed", Boolean(checked) && was == null);
  cell.classList.toggle("corrected", was != null);
  if (doubtful) cell.firstChild.dataset.sure = `${sure} sure`;
  if (before != null) cell.append(make("small", { className: "before" }, `was: ${before || "empty"}`));
  if (gold != null) cell.append(make("small", { className: "gold" }, `gold: ${gold || "empty"}`));
  if (was != null) cell.title = `The model said: ${was || "nothing"}`;
  else if (checked || sure) cell.title = checked ? "Checked" : `${sure} sure`;
  return cell;
}

// The table is one stop for the Tab key, and the arrow keys move inside it.
function moveCursor(line, column, focus = true) {
  const within = (at, list) => list[Math.max(Math.min(at, list.length - 1), 0)];
  const row = within(line, tableBody.rows);
  if (!row?.dataset.position) return;
  const cell = within(column, row.cells);
  cursor = { line: row.sectionRowIndex, column: cell.cellIndex };
  for (const other of tableBody.querySelectorAll("[tabindex]")) if (other !== cell) other.removeAttribute("tabindex");
  cell.tabIndex = 0;
  if (focus && cell !== document.activeElement) cell.focus();
}

function sortBy(sort) {
  if (query.sort !== sort) changeQuery({ sort, descending: false });
  else changeQuery({ sort: query.descending ? null : sort, descending: !query.descending });
}

tableBody.onclick = (event) => {
  const cell = event.target.closest("tr[data-position] > *");
  if (!cell) return;
  moveCursor(cell.parentNode.sectionRowIndex, cell.cellIndex);
  const position = Number(cell.parentNode.dataset.position);
  if (cell.edits) editCell(cell, position);
  else reviewRow(position);
};
tableBody.onkeydown = (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (step) moveCursor(cursor.line + step[0], cursor.column + step[1]);
  else if (["Enter", " ", "F2"].includes(event.key)) event.repeat || event.target.click();
  else return;
  event.preventDefault();
};
find(".search").oninput = (event) => changeQuery({ search: event.target.value });
find(".show").onchange = (event) => changeQuery({ show: event.target.value });
find(".doubt").onchange = (event) => changeQuery({ sort: event.target.checked ? "doubt" : null, descending: false });
for (const [selector, step] of [[".previous", -1], [".next", 1]]) {
  find(selector).onclick = (event) => event.target.ariaDisabled === "true" || changeQuery({ page: view.page + step });
}
