// How right the table is: the statement from the user's checks, the target, the base's figures, and scores against gold.
const targetBox = find(".aim input");
const target = () => (targetBox.value && targetBox.validity.valid ? targetBox.valueAsNumber / 100 : null);

function resetAccuracy() {
  for (const part of [".accuracy", ".scores", ".counts"]) find(part).hidden = true;
  say(".kept", "");
}

const refreshAccuracy = oneAtATime(async () => {
  const id = run;
  if (!shownRun()?.done) return;
  const verdict = await ask("accuracy", { target: target() });
  if (id !== run || verdict.fault) return;
  find(".accuracy").hidden = false;
  drawVerdict(find(".accuracy"), verdict);
  const examples = `Use ${count(verdict.taught, "checked row")} as ${verdict.taught === 1 ? "an example" : "examples"}`;
  say(".keep-all", examples).hidden = !verdict.taught;
  find('.show [value="changed"]').hidden = !shownRun()?.base;
  offerCounts(verdict.countable);

  const scores = await ask("scores");
  if (id === run && !scores.offline) drawScores(scores.fault ? { tables: [], notes: [scores.fault], plot: "" } : scores);
});

// A point on a line from 0 to 1, inside its range.
function scale(point, low, high) {
  const at = (share) => `${100 * share}%`;
  const range = make("i", { style: `left: ${at(low)}; right: ${at(1 - high)}` });
  return make("span", { className: "scale" }, range, make("b", { style: `left: ${at(point)}` }));
}

function drawVerdict(place, { statement, figures, forecast, target: aim, base, changed, needed, left, taught }) {
  const lines = figures.map(({ name, estimate, low, high, text, range }) =>
    make("li", {}, make("span", {}, name), make("strong", {}, text), scale(estimate, low, high), make("small", {}, low < high && range)),
  );
  const showChanged = button("Show them", showChangedRows, { className: "link" });
  const parts = [
    lines.length > 0 && make("p", {}, "The share that is right, with its 95% range, for the table as it now stands:"),
    lines.length > 0 && make("ul", {}, ...lines),
    aim && make("p", { className: `target ${aim.state}` }, aim.text),
    forecast && make("p", { className: "forecast" }, forecast),
    make("p", { className: "statement" }, statement.join(" ")),
    base && make("p", { className: "changes" }, `${count(changed, "cell")} changed since the earlier run. `, changed > 0 && showChanged),
    base?.rows.length > 0 && make("div", { className: "tables" }, textTable(base)),
  ];
  place.querySelector(".verdict").replaceChildren(...parts.filter(Boolean));
  for (const one of place.querySelectorAll(".check-random, .check-doubt")) one.hidden = !left;
  place.querySelector(".learn").hidden = !taught || !left;
  if (place.matches(".accuracy")) {
    const sample = needed > 0 || aim?.state === "open";
    place.querySelector(".check-random").classList.toggle("primary", sample);
    place.querySelector(".check-doubt").classList.toggle("primary", Boolean(forecast) && !sample);
  }
}

function showChangedRows() {
  dialog.close();
  changeQuery({ show: (find(".show").value = "changed") });
  find(".main").scrollIntoView({ block: "nearest" });
}

function textTable({ head, rows }) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((text) => make(tag, {}, text)));
  return make("table", {}, make("thead", {}, line("th", head)), make("tbody", {}, ...rows.map((row) => line("td", row))));
}

function drawScores({ tables, notes, plot }) {
  find(".scores").hidden = find('.show [value="differing"]').hidden = !(tables.length || notes.length);
  notify(".scores .remarks", notes.join("\n"));
  drawList(find(".scores .tables"), tables, textTable);
  find(".plot").innerHTML = plot;
  find(".figures").hidden = !tables.length;
}

targetBox.value = structgen.read("target") ?? "";
targetBox.oninput = () => {
  structgen.write("target", targetBox.value);
  refreshAccuracy();
};
targetBox.onchange = () => targetBox.reportValidity();
find(".accuracy .learn").onclick = () => act("learn").then(({ ticket }) => awaitLearning(ticket));
find(".keep-all").onclick = () => {
  say(".kept", "");
  trigger("keep", question("keep"));
};
