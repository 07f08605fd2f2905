// Typed work, kept in the browser's storage as drafts. A draft is written only by the tab that began it, and opening
// a recipe or another draft begins a new one. So nothing but typing ever overwrites what was typed.
structgen.drafts = (() => {
  const VERSION = 1;
  const PREFIX = "structgen.draft.";
  const { read, write } = structgen;
  // The visitor's keys are not kept, and a new run or an automatic temperature is nothing typed.
  const typed = ({ token, key, run, continuing, automatic, ...rest }) => (automatic ? { ...rest, temperature: null } : rest);
  function same(...forms) {
    const [one, other] = forms.map(typed);
    return Object.keys(one).every((name) => one[name] === other[name]);
  }

  // `base` is the form as it was opened. `id` names this tab's draft, once the form differs from it.
  let tab = { id: null, base: {} };
  let kept = true;

  function begin({ token, key, ...base }, id = null) {
    tab = { id, base };
    // A base too large to keep only costs a draft that did not need keeping.
    if (!write("tab", tab, "sessionStorage")) write("tab", { id, base: {} }, "sessionStorage");
  }

  function store(id, { token, key, ...form }) {
    return write(`draft.${id}`, { version: VERSION, time: Date.now(), form });
  }

  function withStorage(action) {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  }

  function all() {
    const keys = withStorage(Object.keys) ?? [];
    const ids = keys.filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
    const drafts = ids.map((id) => ({ ...read(`draft.${id}`), id })).filter((draft) => draft.version === VERSION);
    return drafts.sort((one, other) => other.time - one.time);
  }

  function remove(id) {
    withStorage((storage) => storage.removeItem(PREFIX + id));
  }

  return {
    begin,
    remove,
    same,
    kept: () => kept,
    others: (form) => all().filter((draft) => draft.id !== tab.id && !same(draft.form, form)),

    // The form to open on: this tab's own, or in a new tab the job that was last worked on. Where that has a run and
    // no draft, the run is `wanted`.
    restore(complete) {
      // Before there were drafts, one form was kept under this key.
      if (read("form") && store("first", read("form"))) withStorage((storage) => storage.removeItem("structgen.form"));
      const earlier = read("tab", "sessionStorage");
      const run = earlier ? null : read("run");
      const latest = all().find((draft) => run && draft.form.run === run) ?? all()[0];
      const form = complete((earlier ? (read(`draft.${earlier.id}`)?.form ?? earlier.base) : latest?.form) ?? {});
      // A duplicated tab inherits the session storage, and must not share the draft.
      const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
      if (earlier && reloaded) begin(complete(earlier.base), earlier.id);
      else begin(form);
      return { form, wanted: run === form.run ? null : run };
    },

    save(form) {
      write("run", form.run);
      if (same(form, tab.base)) {
        if (tab.id) remove(tab.id);
        if (form.run !== tab.base.run) begin(form, tab.id);
        kept = true;
        return;
      }
      if (!tab.id) begin(tab.base, crypto.getRandomValues(new Uint32Array(2)).join("-"));
      kept = store(tab.id, form);
      if (!kept) store(tab.id, { ...form, rows: "" });
    },
  };
})();
