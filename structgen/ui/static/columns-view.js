// The Columns view of the schema. Gradio runs this with `element`, `props`, `server` and `watch` in scope.
// The source stays the one truth: an edit here rewrites it, and an edit to it redraws this.
const { make } = structgen;
const find = (selector) => element.querySelector(selector);
const offered = () => JSON.parse(props.value);

let view = null;
let source = null; // the source that the view was read from, or last wrote
let edits = 0; // a reply is dropped if the view has changed since it was asked for
const ownValues = new Set(); // the form's source and columns as this view set them; the form reports them late
const stateOf = (form) => JSON.stringify([form.source, form.columns]);

async function ask(about, form, details = {}) {
  try {
    return JSON.parse(await server.ask({ about, form, ...details }));
  } catch {
    return { fault: "The server does not answer. Your edits are kept." };
  }
}

function complain(message) {
  Object.assign(find(".fault"), { textContent: message ?? "", hidden: !message });
}

function put(changes) {
  ownValues.add(stateOf(changes));
  structgen.form.fill(changes);
}

// The view goes into the form at once, so that it is kept and checked even while it makes no valid source.
async function write() {
  const edit = ++edits;
  const unwritten = { source, columns: JSON.stringify({ source, view }) };
  complain(null);
  put(unwritten);
  const reply = await ask("write", { mode: "columns", ...unwritten });
  if (edit !== edits || reply.fault) return;
  source = reply.source;
  put({ source, columns: "" });
}

async function follow() {
  const form = structgen.form.current();
  if (!form) return;
  const unwritten = form.columns && JSON.parse(form.columns);
  const ahead = unwritten?.source === form.source;
  // The code lacks the latest edits until they make a valid source, and a key there would undo them.
  element.classList.toggle("ahead", ahead);
  if (form.mode === "columns" ? ownValues.has(stateOf(form)) : form.source === source) return;
  const edit = ++edits;
  ownValues.clear();
  if (form.mode !== "columns" && !ahead) return;
  ownValues.add(stateOf(form));
  find(".view").hidden = true;
  const reply = ahead ? unwritten : await ask("read", { source: form.source });
  if (edit !== edits) return;
  complain(reply.fault && `${reply.fault} The schema stays as it is; edit it under Code.`);
  source = form.source;
  view = reply.view;
  if (!view) return ownValues.clear(); // The next change asks again, in case the server was only away.
  draw();
  if (ahead) write();
}

function draw() {
  find(".view").hidden = false;
  find(".title").value = view.name;
  Object.assign(find(".about"), { value: view.description, hidden: !view.description });
  find(".columns").replaceChildren(...list(view.columns, ""));
}

// `number` is a column's place, such as "2", or "2.1" for the first of that column's own.
function redraw(number, selector) {
  draw();
  (find(`li[data-number="${number}"] ${selector}`) ?? find(".columns > .add")).focus();
  write();
}

const newColumn = () => ({ name: "", type: "text", description: "", choices: [], source: "", rules: {} });
const quiet = (text, properties) => make("button", { type: "button", className: "quiet", ...properties }, text);

function list(columns, within) {
  const add = quiet(within ? "+ Add a column to it" : "+ Add a column");
  add.classList.add("add");
  add.onclick = () => redraw(within + columns.push(newColumn()), ".name");
  return [make("ol", {}, ...columns.map((_, at) => item(columns, at, `${within}${at + 1}`))), add];
}

function item(columns, at, number) {
  const column = columns[at];
  const label = (text) => `${text} of column ${number}`;
  const box = (key, properties, read = (input) => input.value) => {
    const oninput = (event) => {
      column[key] = read(event.target);
      write();
    };
    return make("input", { className: key, value: column[key], oninput, ...properties });
  };
  const optional = box("optional", { type: "checkbox", checked: column.optional }, (input) => input.checked);
  const remove = quiet("✕", { ariaLabel: `Remove column ${number}` });
  remove.onclick = () => {
    columns.splice(at, 1);
    redraw(number, ".name");
  };
  const parts = [
    box("name", { placeholder: "Name", ariaLabel: label("Name"), spellcheck: false }),
    typeMenu(column, number),
    remove,
    box("description", { placeholder: "Description (optional)", ariaLabel: label("Description") }),
    make("label", {}, optional, "May be empty"),
  ];
  if (offered().copied.includes(column.type)) parts.push(sourceMenu(column, number));
  if (column.type === "choice") parts.push(...choicesBox(column, number), choicesMenu(column, number));
  if (column.type === "group") parts.push(make("div", { className: "parts" }, ...list(column.parts.columns, `${number}.`)));
  const rules = Object.entries(column.rules).map(([name, value]) => `${name}=${value}`);
  if (rules.length) parts.push(make("small", {}, `Set in the code: ${rules.join(", ")}`));
  const line = make("li", {}, ...parts);
  line.dataset.number = number;
  return line;
}

function typeMenu(column, number) {
  const types = Object.entries(offered().types);
  const options = [...types.map(([type, [one]]) => [type, one]), ...types.map(([type, [, many]]) => [`${type} list`, many])];
  const select = menu(`Type of column ${number}`, options, column.type + (column.many ? " list" : ""), (value) => {
    Object.assign(column, { type: value.split(" ")[0], many: value.includes(" ") });
    if (column.type === "group") column.parts ??= { name: "", description: "", columns: [newColumn()] };
    redraw(number, ".type");
  });
  return Object.assign(select, { className: "type" });
}

function sourceMenu(column, number) {
  const names = [...new Set([column.source, ...offered().rows])].filter(Boolean);
  const copied = (name) => (name === "text" ? "Copied from the text" : `Copied from the text in ${name}`);
  const options = [["", "Written by the model"], ...names.map((name) => [name, copied(name)])];
  const select = menu(`Source of column ${number}`, options, column.source, (value) => {
    column.source = value;
    write();
  });
  return Object.assign(select, { className: "source" });
}

// One line is a list with commas, since one choice is no choice. On several lines, a choice may hold a comma.
function choicesBox(column, number) {
  const split = (text, marks) => text.split(marks).map((choice) => choice.trim()).filter(Boolean);
  const value = column.choices.join("\n");
  const placeholder = "The choices, with commas between them or one on each line";
  const box = make("textarea", { className: "choices", value, placeholder, ariaLabel: `Choices of column ${number}`, rows: 3 });
  const reading = make("small", { className: "as-choices" });
  const splitAll = quiet("Split at the commas too");
  splitAll.onclick = () => {
    column.choices = split(box.value, /[\n\t,;]/);
    redraw(number, ".choices");
  };
  function tell() {
    const { length } = column.choices;
    const first = column.choices.slice(0, 8).map((choice) => `“${choice}”`).join(" ");
    reading.replaceChildren(length ? `${length} choice${length > 1 ? "s" : ""}: ${first}${length > 8 ? " …" : ""} ` : "");
    if (column.choices.some((choice) => /[,;]/.test(choice))) reading.append(splitAll);
  }
  box.oninput = () => {
    const lines = split(box.value, /[\n\t]/);
    column.choices = lines.length === 1 ? split(lines[0], [/;/, /\|/, /,/].find((mark) => mark.test(lines[0])) ?? / \/ /) : lines;
    tell();
    write();
  };
  tell();
  return [box, reading];
}

function choicesMenu(column, number) {
  const options = ["rows", "examples"].flatMap((table) =>
    offered()[table].map((name) => [JSON.stringify({ table, column: name }), `${name} (${table})`]),
  );
  const label = "Take the choices from a column…";
  return menu(label, [["", label], ...options], "", async (value) => {
    if (!value) return;
    const { choices, fault } = await ask("choices", structgen.form.current(), JSON.parse(value));
    if (fault) return complain(fault);
    column.choices = choices;
    redraw(number, ".choices");
  });
}

function menu(ariaLabel, options, chosen, choose) {
  const items = options.map(([value, text]) => make("option", { value, selected: value === chosen }, text));
  return make("select", { ariaLabel, onchange: (event) => choose(event.target.value) }, ...items);
}

find(".clear").onclick = () => {
  structgen.form.branch({});
  view = { name: "Row", description: "", columns: [newColumn()] };
  redraw("1", ".name");
};
for (const [selector, key] of [[".title", "name"], [".about", "description"]]) {
  find(selector).oninput = (event) => {
    view[key] = event.target.value;
    write();
  };
}

addEventListener("structgen-form", follow);
addEventListener("structgen-opened", () => {
  edits++;
  ownValues.clear();
  source = null;
});
// The menus list other columns now. A box that is being typed in must keep its caret.
watch("value", () => view && !find(".view").hidden && !element.querySelector("li :focus") && draw());
follow();
