// Which run is on show. It is part of the form, so that the form and the results are always one job.
structgen.job = (() => {
  let run = null;
  let asked = false; // whether Generate was last pressed for the job that is in the form now

  function show(id) {
    if ((id || null) === run) return;
    run = id || null;
    dispatchEvent(new Event("structgen-run"));
  }

  async function open(id) {
    if (id === run && id === structgen.form.current()?.run) return;
    show(id);
    await structgen.form.restored;
    if (id === run) dispatchEvent(new CustomEvent("structgen-reopen", { detail: id }));
  }

  addEventListener("click", (event) => (asked ||= Boolean(event.target.closest("#generate, #trial"))), true);
  addEventListener("structgen-opened", (event) => {
    asked = false;
    show(event.detail.run);
  });
  structgen.form.restored.then(({ form, wanted }) => run || (wanted ? open(wanted) : show(form.run)));

  return {
    get run() {
      return run;
    },

    // Shows a stored run, and brings its job into the form.
    open,

    // Shows a new run of the job in the form, or none. Without `changes`, it is the run that Generate began.
    attach(id, changes) {
      if (id && !changes && !asked) return;
      if (id || run === structgen.form.current()?.run) structgen.form.fill({ ...changes, run: id ?? "" });
      show(id);
    },
  };
})();
