// Passes the form's events on to Gradio, which runs this with `trigger` in scope.
addEventListener("structgen-fill", () => trigger("fill"));
addEventListener("structgen-reopen", (event) => trigger("reopen", { run: event.detail }));
addEventListener("click", (event) => event.target.closest("[data-ask=stop]") && trigger("halt"));
