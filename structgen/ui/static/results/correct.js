// Correcting one cell, in a small form that hangs from its row.
const cellForm = find(".cell-editor");
let editing = null; // the row and field that the form holds, which are the only ones that it can save to
let cellClicks = 0;

async function editCell(cell, position) {
  const click = ++cellClicks;
  const { field: name, path } = cell.edits;
  const place = { position, item: cell.parentNode.dataset.item, column: cell.cellIndex };
  // A change that is being saved, or was refused, keeps the form.
  if (editing && !(await editing.saving)) return;
  const row = await act("row", { position });
  if (row.fault || click !== cellClicks) return;

  // A check covers a whole field, so a list is shown whole, whichever of its items was clicked.
  const field = row.fields.find((one) => one.name === name);
  const draw = (now) => fieldBlock(now, true, () => undoCell(row, name));
  editing = { row, place, draw, blocks: [draw(field)] };
  find(".cell-editor .slot").replaceChildren(editing.blocks[0].node);
  const read = row.inputs.filter((input) => input.read);
  say(".cell-editor .read", read.map(({ pieces }) => pieces.map(({ text }) => text).join("")).join("\n"));
  say(".cell-editor .buttons small", `Row ${row.label}`);
  notify(".cell-editor .fault", null);
  cellForm.showPopover();
  revealCellEditor();
  focusPath(editing.blocks[0], path);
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
  if (editing?.blocks.some(isChanged)) saveCell();
  else closeCellEditor();
}

// Resolves to whether the cell was saved.
function saveCell() {
  const edit = editing;
  return (edit.saving ??= save(edit).finally(() => (edit.saving = null)));
}

async function save(edit) {
  const { row, blocks, draw } = edit;
  const { field } = blocks[0];
  const check = checkOf(row, blocks, blocks);
  const reply = check.fields.length ? await ask("check", check) : null;
  notify(".cell-editor .fault", reply?.fault);
  if (reply?.fault) {
    await catchUp(row, blocks, draw);
    revealCellEditor();
    return false;
  }
  if (editing === edit) closeCellEditor();
  if (!reply) return true;
  say(".saved span", `Saved ${field.name} of row ${row.label}.`);
  find(".saved").hidden = false;
  find(".saved button").onclick = () => undoCell(row, field.name, field.checked && field, reply.seen);
  afterCheck(reply);
  return true;
}

// Takes the cell's check back or, if it had an `earlier` one, goes back to that.
async function undoCell({ run: id, position }, name, earlier, seen) {
  const value = earlier?.type === "list" ? (earlier.value?.map(({ was }) => ({ was })) ?? null) : earlier?.value;
  const cell = { run: id, position, fields: [name] };
  const reply = await (earlier ? act("check", { ...cell, changes: { [name]: value }, seen }) : act("undo", cell));
  if (reply.fault) return;
  closeCellEditor();
  moveCursor(cursor.line, cursor.column);
  find(".saved").hidden = true;
  afterCheck(reply);
}

async function afterCheck({ revision }) {
  const info = shownRun();
  find(".export-notes").hidden = true;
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
