// The temperature that a run would use, in the heading of Sampling. Until the user moves the slider, it follows the
// job. Gradio runs this with `element`, `props` and `watch` in scope.
const { make, form } = structgen;
const isAutomatic = ({ automatic, temperature }) => automatic !== "" && Number(automatic) === temperature;

function draw() {
  const now = form.current();
  if (!now) return;
  // Once moved, the slider stays the user's even if it is moved back.
  if (now.automatic && !isAutomatic(now)) form.fill({ automatic: "" });
  const reset = make("button", { type: "button", className: "quiet" }, "Make it automatic");
  reset.onclick = () => form.fill({ automatic: String(now.temperature ?? 0), temperature: now.temperature ?? 0 });
  const text = `Temperature ${now.temperature ?? ""}${isAutomatic(now) ? ", automatic" : ""}`;
  const line = element.querySelector("p");
  if (line.firstChild?.textContent !== text) line.replaceChildren(text, isAutomatic(now) ? "" : reset);
}

watch("value", () => {
  const { used, own } = JSON.parse(props.value);
  const now = form.current();
  if (own || used === null || !now || !isAutomatic(now) || used === now.temperature) return;
  form.fill({ temperature: used, automatic: String(used) });
});
addEventListener("structgen-form", draw);
draw();
