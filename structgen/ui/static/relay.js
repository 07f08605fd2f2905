// Passes the form's events on to Gradio, which runs this with `trigger` in scope.
addEventListener("structgen-fill", () => trigger("fill"));
addEventListener("structgen-reopen", (event) => trigger("reopen", { run: event.detail }));
addEventListener("click", (event) => event.target.closest("[data-ask=stop]") && trigger("halt"));

// Saying what Generate would keep takes a pass over all rows, so it waits for a pause in the typing.
let pause = null;
function foresee() {
  clearTimeout(pause);
  if (structgen.form.current()?.run || document.querySelector("#continuation-note p")) pause = setTimeout(() => trigger("foresee"), 300);
}
addEventListener("structgen-form", foresee);
addEventListener("structgen-engine", foresee);
structgen.form.restored.then(foresee);
