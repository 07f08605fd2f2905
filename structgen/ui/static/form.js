// The form's values in the browser. Gradio owns the components, so scripts read and set them through this.
structgen.form = (() => {
  let names = [];
  let current = null; // until it is restored; components report a change as they mount
  let waiting = []; // edits that Gradio has yet to apply

  const named = (values) => Object.fromEntries(names.map((name, at) => [name, values[at] ?? null]));
  const revision = () => String(Math.random());

  function remember(form) {
    current = form;
    structgen.drafts.save(form);
    dispatchEvent(new Event("structgen-form"));
  }

  function edit(changes, kind) {
    waiting.push({ changes, kind });
    dispatchEvent(new Event("structgen-fill"));
  }

  addEventListener("click", (event) => {
    const button = event.target.closest("button[data-fill]");
    if (button) edit(JSON.parse(button.dataset.fill), "keepDraft" in button.dataset ? "branch" : "fill");
  });

  // A stored form may lack fields that were added since.
  let defaults = {};
  function complete(form) {
    return named(names.map((name) => (typeof form[name] === typeof defaults[name] ? form[name] : defaults[name])));
  }

  return {
    current: () => current,
    fill: (changes) => edit(changes, "fill"),
    open: (form) => edit(complete(form), "open"),

    // Gradio's listeners call the rest, with the components' values.
    restore(fields, values) {
      names = fields;
      defaults = named(values);
      current = structgen.drafts.restore(complete);
      return [structgen.token, revision(), ...Object.values(current)];
    },
    changed(values) {
      if (current) remember(named(values));
    },
    received(opened, link) {
      if (opened) structgen.form.open(JSON.parse(opened));
      structgen.download(link);
      return ["", ""];
    },
    apply(values) {
      const before = named(values);
      let form = before;
      for (const { changes, kind } of waiting.splice(0)) {
        structgen.drafts.save(form);
        // Both leave the present draft as it is. A branch is typed work itself; an opened form is not yet.
        if (kind !== "fill") structgen.drafts.begin(kind === "open" ? changes : form);
        if (kind === "open") dispatchEvent(new Event("structgen-opened"));
        form = { ...form, ...changes };
      }
      remember(form);
      return [revision(), ...names.map((name) => (form[name] === before[name] ? { __type__: "update" } : form[name]))];
    },
  };
})();
