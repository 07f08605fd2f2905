// How right the table is: the statement from the user's checks, and scores against gold or another run's checks.
let against = ""; // the run whose checks score this one, or "" for the gold columns
let hasGold = false;

function resetAccuracy() {
  against = "";
  hasGold = false;
  for (const part of [".accuracy", ".scores"]) find(part).hidden = true;
  say(".accuracy .kept", "");
  drawScores({ tables: [], notes: [], plot: "" });
}

const refreshAccuracy = oneAtATime(async () => {
  const [id, other] = [run, against];
  if (!shownRun()?.done) return;
  const verdict = await ask("accuracy");
  if (id !== run || verdict.fault) return;
  find(".accuracy").hidden = false;
  drawVerdict(find(".accuracy"), verdict);
  find(".accuracy footer").hidden = !verdict.checked;
  say(".keep-all", `Use ${count(verdict.checked, "checked row")} as ${verdict.checked === 1 ? "an example" : "examples"}`);

  const scores = await ask("scores", { against: other });
  if (id !== run || other !== against || scores.offline) return;
  if (!other) hasGold = Boolean(scores.tables?.length || scores.notes?.length);
  offerComparisons();
  drawScores(scores.fault ? { tables: [], notes: [scores.fault], plot: "" } : scores);
});

function drawVerdict(place, { statement, figures, forecast, needed, left }) {
  const at = (share) => `${100 * share}%`;
  const lines = figures.map(({ name, estimate, low, high, text, range }) => {
    const span = make("i", { style: `left: ${at(low)}; right: ${at(1 - high)}` });
    const scale = make("span", { className: "scale" }, span, make("b", { style: `left: ${at(estimate)}` }));
    return make("li", {}, make("span", {}, name), make("strong", {}, text), scale, make("small", {}, low < high && range));
  });
  place.querySelector(".verdict").replaceChildren(
    make("p", { hidden: !lines.length }, "The share that is right, with its 95% range, for the table as it now stands:"),
    make("ul", { hidden: !lines.length }, ...lines),
    make("p", { className: "forecast", hidden: !forecast }, forecast),
    make("p", { className: "statement" }, statement.join(" ")),
  );
  for (const one of place.querySelectorAll(".check-random, .check-doubt")) one.hidden = !left;
  if (place.matches(".accuracy")) {
    place.querySelector(".check-random").classList.toggle("primary", needed > 0);
    place.querySelector(".check-doubt").classList.toggle("primary", Boolean(forecast) && !needed);
  }
}

function offerComparisons() {
  const others = runs.filter((info) => info.checked && info.id !== run);
  if (!others.some((info) => info.id === against)) against = "";
  const options = others.map((info) => [info.id, `Against the ${count(info.checked, "check")} of ${runOrigin(info)}`]);
  const first = ["", hasGold ? "Against the gold columns" : "Score by another run's checks…"];
  drawList(find(".against"), [first, ...options], ([value, text]) => make("option", { value }, text));
  find(".against").value = against;
  find('.show [value="differing"]').hidden = !hasGold;
  find(".scores").hidden = !shownRun()?.done || !(hasGold || others.length);
}

function drawScores({ tables, notes, plot }) {
  notify(".scores .remarks", notes.join("\n"));
  drawList(find(".scores .tables"), tables, ({ head, rows }) => {
    const line = (tag, cells) => make("tr", {}, ...cells.map((text) => make(tag, {}, text)));
    return make("table", {}, make("thead", {}, line("th", head)), make("tbody", {}, ...rows.map((row) => line("td", row))));
  });
  find(".plot").innerHTML = plot;
  find(".figures").hidden = !tables.length;
}

find(".against").onchange = (event) => {
  against = event.target.value;
  refreshAccuracy();
};
find(".keep-all").onclick = () => {
  say(".accuracy .kept", "");
  trigger("keep", question("keep"));
};
