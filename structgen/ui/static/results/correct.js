// Correcting one cell, in a small form that hangs from its row.
const cellForm = find(".cell-editor");
let editing = null; // the row and field that the form holds, which are the only ones that it can save to
let cellClicks = 0;

async function editCell(cell, position) {
  const click = ++cellClicks;
  const { field: name, item, part } = cell.edits;
  const place = { position, item: cell.parentNode.dataset.item, column: cell.cellIndex };
  // A change that is being saved, or was refused, keeps the form.
  if (editing && !(await editing.saving)) return;
  const row = await act("row", { position });
  if (row.fault || click !== cellClicks) return;

  const field = row.fields.find((one) => one.name === name);
  const entry = item == null ? null : field.value?.[item];
  const input = entry ? control(field.items.find((one) => one.name === part), entry.cells[part]) : control(field, field.value);
  const listWith = (value) => field.value.map(({ was }, at) => ({ was, cells: at === item ? { [part]: value } : {} }));
  editing = { row, input, place, changes: () => ({ [name]: entry ? listWith(input.read()) : input.read() }) };

  find(".cell-editor .slot").replaceChildren(fieldBlock(entry ? { name: `${name}.${part}` } : field, input));
  say(".cell-editor .buttons small", `Row ${row.label}`);
  notify(".cell-editor .fault", null);
  cellForm.showPopover();
  revealCellEditor();
  input.focus();
}

// The table may have been drawn again since the form opened.
function editedCell() {
  const { position, item, column } = editing.place;
  return tableBody.querySelector(`[data-position="${position}"][data-item="${item}"]`)?.cells[column];
}

// The form moves with its cell and goes out of sight with it. As in a spreadsheet, a key brings both back.
function placeCellEditor() {
  const box = editing && editedCell()?.getBoundingClientRect();
  if (!box) return;
  const frame = find(".scroller").getBoundingClientRect();
  const top = frame.top + find(".scroller thead").offsetHeight;
  cellForm.classList.toggle("away", box.bottom <= top || box.top >= frame.bottom || box.right <= frame.left || box.left >= frame.right);
  const left = Math.min(box.left, document.documentElement.clientWidth - cellForm.offsetWidth - 8);
  cellForm.style.left = `${Math.max(left, 8) + scrollX}px`;
  cellForm.style.top = `${box.bottom + scrollY}px`;
}

function revealCellEditor() {
  if (!editing) return;
  editedCell()?.scrollIntoView({ block: "nearest", inline: "nearest" });
  placeCellEditor();
  cellForm.scrollIntoView({ block: "nearest" });
}

function closeCellEditor() {
  if (!editing) return;
  const focused = cellForm.contains(document.activeElement);
  editing = null;
  cellForm.hidePopover();
  if (focused) moveCursor(cursor.line, cursor.column);
}

function leaveCell() {
  if (editing?.input.changed()) saveCell();
  else closeCellEditor();
}

// Resolves to whether the cell was saved.
function saveCell() {
  const edit = editing;
  const { run: id, position, label, checked } = edit.row;
  return (edit.saving ??= ask("check", { run: id, position, changes: edit.changes() }).then((reply) => {
    edit.saving = null;
    notify(".cell-editor .fault", reply.fault);
    if (reply.fault) {
      revealCellEditor();
      return false;
    }
    if (editing === edit) closeCellEditor();
    say(".saved span", `Row ${label} is checked.`);
    find(".saved").hidden = false;
    // Undo takes back a row's whole check, which here would include earlier corrections.
    Object.assign(find(".saved button"), { hidden: checked, onclick: () => undoCell(id, position) });
    afterCheck(reply);
    return true;
  }));
}

async function undoCell(id, position) {
  const reply = await act("undo", { run: id, position });
  if (reply.fault) return;
  moveCursor(cursor.line, cursor.column);
  find(".saved").hidden = true;
  afterCheck(reply);
}

async function afterCheck({ revision }) {
  const info = shownRun();
  if (info && !info.running) drawnState = stateOf({ ...info, revision });
  await repaintTable();
  poll();
  refreshAccuracy();
  dispatchEvent(new Event("structgen-checked"));
}

submitOnEnter(cellForm);
cellForm.onsubmit = (event) => {
  event.preventDefault();
  saveCell();
};
// Clicking a choice saves it. The arrow keys send clicks too, but with no `detail`.
cellForm.onclick = (event) => {
  if (event.detail && event.target.matches("[type=radio]") && !event.target.closest(".items")) saveCell();
};
cellForm.onkeydown = (event) => {
  if (event.key === "Escape") closeCellEditor();
  else if (cellForm.classList.contains("away")) revealCellEditor();
};
find(".cell-editor .cancel").onclick = closeCellEditor;
// As in a spreadsheet, clicking elsewhere keeps what was typed.
document.addEventListener("mousedown", ({ target }) => {
  const scrollBar = target.matches(".scroller, html");
  if (editing && !scrollBar && !cellForm.contains(target)) leaveCell();
});
document.addEventListener("scroll", placeCellEditor, true);
addEventListener("resize", placeCellEditor);
new ResizeObserver(placeCellEditor).observe(cellForm);
