// The form's values in the browser. Gradio owns the components, so scripts read and set them through this.
structgen.form = (() => {
  let names = [];
  let current = null; // until it is restored; components report a change as they mount
  let waiting = []; // edits that Gradio has yet to apply
  let noticed = null; // the form that the notice on show speaks of
  let announceRestored;

  const named = (values) => Object.fromEntries(names.map((name, at) => [name, values[at] ?? null]));
  const revision = () => String(Math.random());
  const visitor = () => ({ token: structgen.token, key: new URLSearchParams(location.hash.slice(1)).get("review") ?? "" });

  function remember(form) {
    current = form;
    structgen.drafts.save(form);
    // A notice shows only while the form is the one that it speaks of. It keeps its room, so that nothing moves.
    const past = noticed !== null && !structgen.drafts.same(noticed, form);
    for (const node of document.querySelectorAll("[data-notice]")) node.classList.toggle("past", past);
    dispatchEvent(new Event("structgen-form"));
  }

  function edit(changes, kind, notice) {
    waiting.push({ changes, kind, notice });
    dispatchEvent(new Event("structgen-fill"));
  }

  // The server has escaped all text in `html`.
  function showNotice({ place, html }, form) {
    for (const node of document.querySelectorAll("[data-notice]")) {
      node.innerHTML = node.dataset.notice === place ? html : "";
    }
    noticed = form;
  }

  // The second click of a double one would answer a question that the first had only just asked, or undo the first.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest(":is(#recipes, #recipe-line, #job, #more) button")) event.stopImmediatePropagation();
  }, true);
  addEventListener("click", (event) => {
    const button = event.target.closest("button[data-fill]");
    if (button) edit(JSON.parse(button.dataset.fill), "keepDraft" in button.dataset ? "branch" : "fill");
  });
  // A button that shows only while its box has the focus must not take that away.
  addEventListener("mousedown", (event) => event.target.closest(".if-typing") && event.preventDefault());

  // An edit that changes nothing has the server check the form again.
  const recheck = () => current && edit({}, "fill");
  setInterval(() => document.querySelector("#rows-note progress") && recheck(), 1000);
  addEventListener("structgen-checked", recheck);
  addEventListener("hashchange", () => current && edit(visitor(), "fill"));

  // A stored form may lack fields that were added since.
  let defaults = {};
  function complete(form) {
    if ("temperature" in form) form = { automatic: "", ...form };
    const values = names.map((name) => (typeof form[name] === typeof defaults[name] ? form[name] : defaults[name]));
    return { ...named(values), ...visitor() };
  }

  return {
    current: () => current,
    restored: new Promise((resolve) => (announceRestored = resolve)),
    fill: (changes) => edit(changes, "fill"),
    branch: (changes) => edit(changes, "branch"),
    open: (form) => edit(complete(form), "open"),

    // Gradio's listeners call the rest, with the components' values.
    restore(fields, values) {
      names = fields;
      defaults = named(values);
      const restored = structgen.drafts.restore(complete);
      current = restored.form;
      announceRestored(restored);
      return [revision(), ...Object.values(current)];
    },
    changed(values) {
      if (current) remember(named(values));
    },
    // An Edit of ui/events.py. A run that the user has left since asking for it is not opened.
    received(reply) {
      if (!reply) return "";
      const { changes, kind, notice, place, link } = JSON.parse(reply);
      if (kind === "open" && changes.run && changes.run !== structgen.job.run) return "";
      edit(kind === "open" ? complete(changes) : changes, kind, { place, html: notice });
      return structgen.download(link);
    },
    apply(values) {
      const before = named(values);
      let form = before;
      for (const { changes, kind, notice } of waiting.splice(0)) {
        structgen.drafts.save(form);
        // Both leave the present draft as it is. A branch is typed work itself; an opened form is not yet.
        if (kind !== "fill") structgen.drafts.begin(kind === "open" ? changes : form);
        form = { ...form, ...changes };
        if (kind === "open") dispatchEvent(new CustomEvent("structgen-opened", { detail: form }));
        if (notice) showNotice(notice, form);
      }
      remember(form);
      return [revision(), ...names.map((name) => (form[name] === before[name] ? { __type__: "update" } : form[name]))];
    },
  };
})();
