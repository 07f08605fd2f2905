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
  if (!form || (form.mode === "columns" ? ownValues.has(stateOf(form)) : form.source === source)) return;
  const edit = ++edits;
  ownValues.clear();
  if (form.mode !== "columns") return;
  ownValues.add(stateOf(form));
  find(".view").hidden = true;
  const unwritten = form.columns && JSON.parse(form.columns);
  const reply = unwritten?.source === form.source ? unwritten : await ask("read", { source: form.source });
  if (edit !== edits) return;
  complain(reply.fault && `${reply.fault} The schema stays as it is; edit it under Code.`);
  source = form.source;
  view = reply.view;
  if (view) draw();
  else ownValues.clear(); // The next change asks again, in case the server was only away.
}

function draw() {
  find(".view").hidden = false;
  find(".title").value = view.name;
  Object.assign(find(".about"), { value: view.description, hidden: !view.description });
  find("ol").replaceChildren(...view.columns.map(item));
}

function redraw(at, selector) {
  draw();
  (find("ol").children[at]?.querySelector(selector) ?? find(".add")).focus();
  write();
}

function item(column, at) {
  const label = (text) => `${text} of column ${at + 1}`;
  const box = (tag, key, properties, read = (input) => input.value) => {
    const oninput = (event) => {
      column[key] = read(event.target);
      write();
    };
    return make(tag, { className: key, value: column[key], oninput, ...properties });
  };

  const type = menu(label("Type"), Object.entries(offered().types), column.type, (value) => {
    column.type = value;
    if (value === "quote") column.source ||= offered().rows.find((name) => name === "text") ?? offered().rows[0] ?? "";
    redraw(at, ".type");
  });
  type.className = "type";
  const optional = box("input", "optional", { type: "checkbox", checked: column.optional }, (input) => input.checked);
  const remove = make("button", { type: "button", className: "quiet", ariaLabel: `Remove column ${at + 1}` }, "✕");
  remove.onclick = () => {
    view.columns.splice(at, 1);
    redraw(at, ".name");
  };
  const parts = [
    box("input", "name", { placeholder: "Name", ariaLabel: label("Name"), spellcheck: false }),
    type,
    remove,
    box("input", "description", { placeholder: "Description (optional)", ariaLabel: label("Description") }),
    make("label", {}, optional, "May be empty"),
  ];

  if (column.type === "quote") {
    const names = [...new Set([column.source, ...offered().rows])].filter(Boolean);
    const options = names.map((name) => [name, `Copied from ${name}`]);
    parts.push(menu(label("Source"), options, column.source, (value) => {
      column.source = value;
      write();
    }));
  }
  if (column.type === "choice" || column.type === "list") {
    const placeholder = `One choice on each line${column.type === "list" ? ", or none for any text" : ""}`;
    const lines = (input) => input.value.split(/[\n\t]/).map((text) => text.trim()).filter(Boolean);
    const properties = { value: column.choices.join("\n"), placeholder, ariaLabel: label("Choices"), rows: 3 };
    parts.push(box("textarea", "choices", properties, lines), choicesMenu(column, at));
  }
  const rules = Object.entries(column.rules).map(([name, value]) => `${name}=${value}`);
  if (rules.length) parts.push(make("small", {}, `Set in the code: ${rules.join(", ")}`));
  return make("li", {}, ...parts);
}

function choicesMenu(column, at) {
  const options = ["rows", "examples"].flatMap((table) =>
    offered()[table].map((name) => [JSON.stringify({ table, column: name }), `${name} (${table})`]),
  );
  const label = "Take the choices from a column…";
  return menu(label, [["", label], ...options], "", async (value) => {
    if (!value) return;
    const { choices, fault } = await ask("choices", structgen.form.current(), JSON.parse(value));
    if (fault) return complain(fault);
    column.choices = choices;
    redraw(at, ".choices");
  });
}

function menu(ariaLabel, options, chosen, choose) {
  const items = options.map(([value, text]) => make("option", { value, selected: value === chosen }, text));
  return make("select", { ariaLabel, onchange: (event) => choose(event.target.value) }, ...items);
}

find(".add").onclick = () => {
  view.columns.push({ name: "", type: "text", optional: false, description: "", choices: [], source: "", rules: {} });
  redraw(view.columns.length - 1, ".name");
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
});
// The menus list other columns now. A box that is being typed in must keep its caret.
watch("value", () => view && !find(".view").hidden && !element.querySelector("li :focus") && draw());
follow();
