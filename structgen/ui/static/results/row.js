// One row drawn whole: its input with the quoted spans marked, beside a control for each field.

// Returns the controls, in the order of the row's fields.
function drawRow(row) {
  const inputs = row.inputs.flatMap(({ name, pieces }) => {
    const text = pieces.map(([piece, field]) => (field ? make("mark", { title: field }, piece) : piece));
    return [make("dt", {}, name), make("dd", {}, ...text)];
  });
  find(".source dl").replaceChildren(...inputs);
  say(".source .prompt", row.prompt);
  say(".source .record", row.record);
  notify(".answer .remarks", row.remarks.join("\n"));
  const controls = row.fields.map((field) => control(field, field.value));
  find(".answer .fields").replaceChildren(...row.fields.map((field, at) => fieldBlock(field, controls[at])));
  return controls;
}

function fieldBlock({ name, sure, doubtful, settled_by, was, gold }, input) {
  const facts = [
    sure && `${sure} sure`,
    settled_by && `settled by the ${settled_by}`,
    was != null && `the model said: ${was || "nothing"}`,
    gold != null && `gold: ${gold || "empty"}`,
  ];
  const title = make("p", {}, make("strong", {}, name), make("small", {}, facts.filter(Boolean).join(" · ")));
  return make("div", { className: doubtful ? "field doubtful" : "field" }, title, input.node);
}
