// What the page's scripts share: the browser's storage, the key that owns this browser's runs, and downloads.
window.structgen = (() => {
  // A page inside another site's frame may be denied storage. It then works until it is reloaded.
  const read = (key, storage = "localStorage") => {
    try {
      return JSON.parse(window[storage].getItem(`structgen.${key}`));
    } catch {
      return null;
    }
  };
  const write = (key, value, storage = "localStorage") => {
    try {
      window[storage].setItem(`structgen.${key}`, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  };

  // Local storage belongs to one port. A cookie goes to every port of a host, so it is set only for this machine's own.
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  const keys = [read("token"), local && document.cookie.match(/(?:^|; )structgen-token=(\w+)/)?.[1]];
  const random = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0"));
  const token = keys.find((key) => /^[0-9a-f]{32}$/.test(key)) ?? random.join("");
  write("token", token);
  if (local) document.cookie = `structgen-token=${token}; path=/; max-age=${400 * 86400}; samesite=strict`;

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
    make(tag, properties = {}, ...children) {
      const node = Object.assign(document.createElement(tag), properties);
      node.append(...children);
      return node;
    },
    download(link) {
      if (link) Object.assign(document.createElement("a"), { href: link, download: "" }).click();
      return "";
    },
  };
})();
