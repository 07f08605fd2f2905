// A control for each type of field. ui/cells.py describes the field and reads the value back.
// A value is text, null for empty, or a list of items. Each function here gives `node` and `read()`.
const MAX_PILLS = 8;
let radioGroups = 0;

// `path` leads to the value in the row's output, as the keys of its evidence do.
function control(field, value, path = field.name) {
  const long = field.searched || field.choices.length > MAX_PILLS;
  const kinds = { choice: long ? searchControl : choiceControl, switch: yesNoControl, list: listControl };
  const moment = ["date", "time", "date-time"].includes(field.type);
  const plain = (kinds[field.type] ?? (moment ? momentControl : textControl))({ ...field, path }, value);
  const { node, read } = field.nullable && !["choice", "switch"].includes(field.type) ? withEmpty(field, value, plain) : plain;
  let saved = JSON.stringify(read());
  const box = () => node.querySelector("[type=radio]:checked") ?? node.querySelector("input, textarea, button");
  node.dataset.path = path;
  return (node.control = {
    node,
    read,
    path,
    name: field.name,
    changed: () => JSON.stringify(read()) !== saved,
    savedAs: (sent) => (saved = JSON.stringify(sent)),
    focus() {
      box().focus();
      if (["text", "number"].includes(field.type)) box().select();
    },
    // Only a box can be filled from a text.
    fill: kinds[field.type] ? null : (text) => Object.assign(box(), { value: text }).dispatchEvent(new Event("input", { bubbles: true })),
  });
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

function pill(group, choice, checked, text = choice ?? "Empty", key = null) {
  const radio = make("input", { type: "radio", name: group, checked, choice, ariaLabel: text });
  return make("label", { className: choice === null ? "none" : "" }, radio, key && make("kbd", {}, key), text);
}

const isCharacter = (event) => event.key.length === 1 && !(event.ctrlKey || event.metaKey || event.altKey);

function choose(radio) {
  if (!radio) return;
  Object.assign(radio, { checked: true }).focus();
  radio.dispatchEvent(new Event("input", { bubbles: true }));
}

function choiceControl(field, value, labels = new Map()) {
  const group = `choice-${radioGroups++}`;
  const choices = field.nullable ? [...field.choices, null] : field.choices;
  const pills = choices.map((choice) => pill(group, choice, choice === value, labels.get(choice)));
  const node = make("div", { className: "pills", role: "radiogroup", ariaLabel: field.name }, ...pills);
  // A letter picks the next choice that starts with it, as in a list.
  node.onkeydown = (event) => {
    if (!isCharacter(event)) return;
    const fits = pills.filter((one) => one.textContent.toLowerCase().startsWith(event.key.toLowerCase()));
    choose(fits[(fits.indexOf(event.target.parentNode) + 1) % fits.length]?.control);
  };
  return { node, read: () => node.querySelector(":checked")?.choice ?? null };
}

// Many choices: the likeliest come first, on number keys, and a letter starts a search of the rest.
function searchControl(field, value) {
  const group = `choice-${radioGroups++}`;
  const pills = make("div", { className: "pills", role: "radiogroup", ariaLabel: field.name });
  const search = make("input", { type: "search", placeholder: "Type to search", ariaLabel: `Search ${field.name}`, maxLength: 200 });
  const status = make("small", { role: "status" });
  let chosen = value;
  let found = [];

  async function matching(text) {
    if (!field.searched) return field.choices.filter((choice) => plainWords(choice).includes(plainWords(text))).map((one) => [one]);
    return (await ask("choices", { run: sitting?.run ?? run, field: field.path, search: text })).choices ?? [];
  }

  function draw() {
    const searching = search.value.trim();
    const own = chosen === null && !field.nullable ? [] : [chosen];
    const offered = [...new Set([...(field.likeliest ?? []), ...field.choices, ...(field.nullable ? [null] : [])])];
    // The value goes first if it would be out of sight. Otherwise each choice keeps its key from row to row.
    const far = own.filter((one) => !offered.slice(0, 9).includes(one));
    const choices = searching ? [...found.map(([choice]) => choice), ...own] : [...far, ...offered];
    const names = new Map(searching ? found : []);
    pills.replaceChildren(
      ...[...new Set(choices)].map((choice, at) => {
        const text = (names.get(choice) ?? choice) === choice ? undefined : `${choice} (${names.get(choice)})`;
        return pill(group, choice, own.includes(choice), text, at < 9 && String(at + 1));
      }),
    );
    pills.scrollTop = 0;
    status.textContent = searching && !found.length ? "No choice matches." : "";
  }

  const refresh = oneAtATime(async () => {
    found = search.value.trim() ? await matching(search.value.trim()) : [];
    draw();
  });

  search.oninput = refresh;
  // Enter takes the best match and shows it. It does not confirm the row, whose value was another until now.
  search.onkeydown = async (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || !search.value.trim()) return;
    event.preventDefault();
    event.stopPropagation();
    await refresh();
    if (found.length) choose(pills.firstChild.control);
  };
  pills.oninput = ({ target }) => (chosen = target.choice);
  pills.onkeydown = (event) => {
    if (/^[1-9]$/.test(event.key) && isCharacter(event)) choose(pills.children[event.key - 1]?.control);
    else if (isCharacter(event) && event.key !== " ") Object.assign(search, { value: "" }).focus();
  };
  draw();
  return { node: make("div", { className: "searched" }, search, status, pills), read: () => chosen };
}

const plainWords = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ");

function yesNoControl(field, value) {
  const labels = new Map([["true", "Yes"], ["false", "No"]]);
  return choiceControl({ ...field, choices: [...labels.keys()] }, value, labels);
}

// The browser's pickers know no time zone, so a value's own is shown beside them and kept. They may order the day and
// the month otherwise than the text does, so the date is also spelt out.
function momentControl(field, value) {
  const [, local, zone = ""] = (value ?? "").match(/^(.*?)(Z|[+-]\d\d:\d\d)?$/s);
  const type = field.type === "date-time" ? "datetime-local" : field.type;
  const input = make("input", { type, step: 1, value: local, ariaLabel: field.name });
  if (local && !input.value) return textControl(field, value);
  const words = make("small");
  input.oninput = () => {
    const day = new Date(input.value.split("T")[0]);
    words.textContent = `${isNaN(day) ? "" : day.toLocaleDateString("en-GB", { dateStyle: "long", timeZone: "UTC" })} ${zone}`;
  };
  input.oninput();
  const node = make("div", { className: "moment" }, input, words);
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
  let added = 0;
  const list = make("ol", { className: "items" });
  const touch = () => list.dispatchEvent(new Event("input", { bubbles: true }));

  function add({ was = null, cells = {} }) {
    const path = `${field.path}.${added++}`;
    const controls = field.items.map((part) => control(part, cells[part.name] ?? null, part.whole ? path : `${path}.${part.name}`));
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
