// How often each value of a field occurs, with its range. Counting reads the whole run, so it waits until it is unfolded.
const countedField = find(".counts select");

function offerCounts(fields) {
  find(".counts").hidden = !fields.length;
  drawList(countedField, fields, (value) => make("option", { value }, value));
  countedField.hidden = fields.length < 2;
  say(".counts summary", fields.length === 1 ? `Counts of ${fields[0]}` : "Counts");
  refreshCounts();
}

const refreshCounts = oneAtATime(async () => {
  if (find(".counts").hidden || !find(".counts").open) return;
  const id = run;
  const { counts = [], note, fault } = await ask("counts", { field: countedField.value });
  if (id !== run) return;
  const most = Math.max(1, ...counts.map(({ count, high }) => high ?? count));
  const bar = ({ value, count, low, high }) => {
    const width = (rows) => `${(100 * rows) / most}%`;
    const range = low < high && make("i", { style: `left: ${width(low)}; width: ${width(high - low)}` });
    const drawn = make("span", { className: "column" }, make("b", { style: `width: ${width(count)}` }), range);
    const name = make("span", { className: value ? "" : "none" }, value || "empty");
    return make("li", {}, name, make("strong", {}, number(count)), drawn, make("small", {}, range && `${number(low)} to ${number(high)}`));
  };
  find(".bars").replaceChildren(...counts.map(bar));
  say(".counts p", fault ?? note);
});

find(".counts").ontoggle = countedField.onchange = refreshCounts;
