// What the browser keeps between visits: the form, the last run shown and the key that owns its runs.
window.structgen = (() => {
  // A page inside another site's frame may be denied storage. It then works until it is reloaded.
  const read = (key) => {
    try {
      return JSON.parse(localStorage.getItem(`structgen.${key}`));
    } catch {
      return null;
    }
  };
  const write = (key, value) => {
    try {
      localStorage.setItem(`structgen.${key}`, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  };

  let token = read("token");
  if (!/^[0-9a-f]{32}$/.test(token)) {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    token = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    write("token", token);
  }
  let restored = false;

  addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.target.closest("#results :is(dialog, form)")) return;
    event.preventDefault();
    event.stopPropagation();
    document.getElementById("generate").click();
  }, true);

  return {
    token,
    read,
    write,
    restore(names, defaults) {
      const saved = read("form") ?? {};
      restored = true;
      const values = names.map((name, at) => (typeof saved[name] === typeof defaults[at] ? saved[name] : defaults[at]));
      return [token, "restored", ...values];
    },
    remember(names, values) {
      // Components report a change as they mount, which must not overwrite what is about to be restored.
      if (!restored) return;
      const form = Object.fromEntries(names.map((name, at) => [name, values[at]]));
      if (!write("form", form)) write("form", { ...form, rows: "" });
    },
    download(link) {
      if (link) Object.assign(document.createElement("a"), { href: link, download: "" }).click();
      return "";
    },
    disconnected() {
      dispatchEvent(new Event("structgen-disconnected"));
    },
  };
})();
