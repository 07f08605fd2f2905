// A control for each type of field. ui/cells.py describes the field and reads the value back.
// A value is text, null for empty, or a list of items. Each function here gives `node` and `read()`.
const MAX_PILLS = 8;
let radioGroups = 0;

function control(field, value) {
  const kinds = { choice: choiceControl, switch: yesNoControl, list: listControl };
  const moment = ["date", "time", "date-time"].includes(field.type);
  const plain = (kinds[field.type] ?? (moment ? momentControl : textControl))(field, value);
  const { node, read } = field.nullable && !["choice", "switch"].includes(field.type) ? withEmpty(field, value, plain) : plain;
  const initial = JSON.stringify(read());
  return {
    node,
    read,
    name: field.name,
    changed: () => JSON.stringify(read()) !== initial,
    focus() {
      const target = node.querySelector("[type=radio]:checked") ?? node.querySelector("input, textarea, select, button");
      target.focus();
      if (["text", "number"].includes(field.type)) target.select();
    },
  };
}

function withEmpty(field, value, { node, read }) {
  const empty = make("input", { type: "checkbox", checked: value === null, ariaLabel: `${field.name} is empty` });
  // Clearing a box means null. A date that is half typed reads as cleared too, and is left to be refused.
  node.addEventListener("input", ({ target }) => (empty.checked = read().trim?.() === "" && !target.validity.badInput));
  return {
    node: make("div", { className: "nullable" }, node, make("label", { className: "is-empty" }, empty, "Empty")),
    read: () => (empty.checked ? null : read()),
  };
}

function choiceControl(field, value, labels = new Map()) {
  const choices = field.nullable ? [...field.choices, null] : field.choices;
  if (choices.length > MAX_PILLS) {
    const options = choices.map((choice) => make("option", {}, choice ?? "Empty"));
    const select = make("select", { ariaLabel: field.name }, ...options);
    select.selectedIndex = choices.indexOf(value);
    return { node: make("div", {}, select), read: () => choices[select.selectedIndex] ?? null };
  }
  const name = `choice-${radioGroups++}`;
  const radios = choices.map((choice) => make("input", { type: "radio", name, checked: choice === value }));
  const pills = choices.map((choice, at) =>
    make("label", { className: choice === null ? "none" : "" }, radios[at], labels.get(choice) ?? choice ?? "Empty"),
  );
  const node = make("div", { className: "pills", role: "radiogroup", ariaLabel: field.name }, ...pills);
  // A letter picks the next choice that starts with it, as in a list.
  node.onkeydown = (event) => {
    if (event.key.length > 1 || event.ctrlKey || event.metaKey || event.altKey) return;
    const fits = radios.filter((_, at) => pills[at].textContent.toLowerCase().startsWith(event.key.toLowerCase()));
    const next = fits[(fits.indexOf(event.target) + 1) % fits.length];
    if (next) Object.assign(next, { checked: true }).focus();
  };
  return { node, read: () => choices[radios.findIndex((radio) => radio.checked)] ?? null };
}

function yesNoControl(field, value) {
  const labels = new Map([["true", "Yes"], ["false", "No"]]);
  return choiceControl({ ...field, choices: [...labels.keys()] }, value, labels);
}

// The browser's pickers know no time zone, so a value's own is shown beside them and kept.
function momentControl(field, value) {
  const [, local, zone = ""] = (value ?? "").match(/^(.*?)(Z|[+-]\d\d:\d\d)?$/s);
  const type = field.type === "date-time" ? "datetime-local" : field.type;
  const input = make("input", { type, step: 1, value: local, ariaLabel: field.name });
  if (local && !input.value) return textControl(field, value);
  const node = make("div", { className: "moment" }, input, make("small", {}, zone));
  return { node, read: () => (input.value ? input.value + zone : "") };
}

function textControl(field, value) {
  const shared = { value: value ?? "", ariaLabel: field.name, spellcheck: false, className: field.type };
  const input = field.type === "number" ? make("input", { type: "text", ...shared }) : make("textarea", shared);
  return { node: make("div", {}, input), read: () => input.value };
}

// An item goes back as the JSON that it came with and the cells that were changed.
function listControl(field, value) {
  const items = [];
  const list = make("ol", { className: "items" });
  const touch = () => list.dispatchEvent(new Event("input", { bubbles: true }));

  function add({ was = null, cells = {} }) {
    const controls = field.items.map((part) => control(part, cells[part.name] ?? null));
    const item = { was, controls };
    const remove = button("✕", () => {
      items.splice(items.indexOf(item), 1);
      line.remove();
      more.focus();
      touch();
    });
    remove.ariaLabel = remove.title = "Remove this item";
    const named = field.items.length > 1;
    const parts = controls.map(({ name, node }) => make("div", {}, named && make("small", {}, name), node));
    const line = make("li", {}, make("div", { className: "parts" }, ...parts), remove);
    items.push(item);
    list.append(line);
    return controls;
  }

  const more = button("Add an item", () => {
    add({})[0].focus();
    touch();
  });
  (value ?? []).forEach(add);
  const read = () => items.map(({ was, controls }) => ({ was, cells: changesIn(controls, was === null) }));
  return { node: make("div", {}, list, more), read };
}

function changesIn(controls, all = false) {
  return Object.fromEntries(controls.filter((one) => all || one.changed()).map((one) => [one.name, one.read()]));
}

// Enter submits from any control, and Shift+Enter makes a new line. A key that is held down submits nothing.
function submitOnEnter(form) {
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (event.target.matches("summary, button[type=button]")) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  });
}
