// A row's fields, as the review view and the form over a cell show them.

// A field that is `open` has a control. Any other shows its value, and gets a control when the user asks to change it.
function fieldBlock(field, open, undo) {
  const { name, sure, doubtful, checked, settled_by, was, before, gold } = field;
  const facts = [
    checked ? "✓ checked" : sure && `${sure} sure`,
    !checked && settled_by && `settled by the ${settled_by}`,
    was != null && `the model said: ${was || "nothing"}`,
    before != null && `earlier run: ${before || "empty"}`,
    gold != null && `gold: ${gold || "empty"}`,
  ];
  const link = (text, onclick) => button(text, onclick, { className: "link", ariaLabel: `${text} ${name}` });
  const value = make("div", { className: "value" }, field.text || make("span", { className: "none" }, "empty"));
  const change = link("Change", () => edit().focus());
  const facing = make("small", {}, facts.filter(Boolean).join(" · "));
  const title = make("p", {}, make("strong", {}, name), facing, change, checked && undo && link("Undo", undo));
  const block = { field, input: null, node: make("div", { className: doubtful ? "field doubtful" : "field" }, title, value) };
  block.node.dataset.path = name;

  function edit() {
    block.input = control(field, field.value);
    value.replaceWith(block.input.node);
    change.remove();
    return block.input;
  }

  if (open) edit();
  return block;
}

const isChanged = (block) => Boolean(block.input?.changed());

// The check that corrects what was changed in these blocks, and confirms the `confirmed` ones that are not checked yet.
// `seen` lets the server tell what another tab has changed meanwhile.
function checkOf(row, blocks, confirmed) {
  const changed = blocks.filter((block) => row.failed || isChanged(block));
  const covered = blocks.filter((block) => changed.includes(block) || (confirmed.includes(block) && !block.field.checked));
  const byName = (some, value) => Object.fromEntries(some.map((block) => [block.field.name, value(block)]));
  return {
    run: row.run,
    position: row.position,
    changes: byName(changed, ({ input }) => input.read()),
    fields: covered.filter((block) => confirmed.includes(block)).map(({ field }) => field.name),
    seen: row.failed ? {} : byName(covered, ({ field }) => field.seen),
  };
}

// After a refusal, takes in what another tab has saved. A typed value stays, and saving it again overrules theirs.
async function catchUp(row, blocks, draw) {
  const { fields = [] } = await ask("row", { run: row.run, position: row.position });
  blocks.forEach((block, at) => {
    const now = fields.find(({ name }) => name === block.field.name);
    if (!now || now.seen === block.field.seen) return;
    if (!isChanged(block)) block.node.replaceWith((blocks[at] = draw(now)).node);
    else if (now.type !== "list") block.field.seen = now.seen;
  });
}

// The control at this path, such as "items.0.price", or else the field's first.
function focusPath(block, path) {
  const part = [...block.node.querySelectorAll("[data-path]")].find((node) => node.dataset.path === path);
  (part?.control ?? block.input).focus();
}
