// The results panel is these files, joined in the order that ui/widgets.py gives. Gradio runs them with `element`,
// `props`, `server`, `trigger` and `watch` in scope. Everything from the server is written as text. The one exception
// is the plot, which holds figures only.
const find = (selector) => element.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
// The address that `structgen review` prints ends with a key to that one run.
const reviewKey = () => new URLSearchParams(location.hash.slice(1)).get("review") ?? "";

let run = null; // the id of the run on show

// Children that are false or null are left out.
const make = (tag, properties, ...children) => structgen.make(tag, properties, ...children.filter(Boolean));

function button(text, onclick, properties = {}) {
  return make("button", { type: "button", className: "plain", onclick, ...properties }, text);
}

// Leaves unchanged text alone, so that a selection survives and a screen reader does not repeat it.
function say(selector, text) {
  const node = find(selector);
  if (node.textContent !== text) node.textContent = text;
  return node;
}

// Shows a message, or hides its place when there is none.
function notify(selector, text) {
  say(selector, text || "").hidden = !text;
}

// Draws one child for each item. A child whose item has not changed is kept, and with it the focus and a click under way.
function drawList(parent, items, draw) {
  items.forEach((item, at) => {
    const content = JSON.stringify(item);
    if (parent.children[at]?.drawnFrom === content) return;
    const child = Object.assign(draw(item), { drawnFrom: content });
    if (parent.children[at]) parent.children[at].replaceWith(child);
    else parent.append(child);
  });
  while (parent.children.length > items.length) parent.lastChild.remove();
}

const question = (about, details) => ({ about, token: structgen.token, key: reviewKey(), run: run ?? "", ...details });

// Asks ui/viewer.py. A refusal comes back as `fault`; `offline` is set too if the server was not reached.
async function ask(about, details = {}) {
  try {
    const reply = JSON.parse(await server.ask(question(about, details)));
    notify(".offline", null);
    return reply;
  } catch {
    const fault = await whyNoAnswer();
    notify(".offline", fault);
    return { fault, offline: true };
  }
}

// Asks on the user's behalf, and shows a refusal above the table.
async function act(about, details) {
  const reply = await ask(about, details);
  notify(".refused", reply.offline ? null : reply.fault);
  return reply;
}

// Wraps a task so that it runs once at a time, and once more if it was called meanwhile.
// A slow server is then never asked faster than it answers.
function oneAtATime(task) {
  let running = null;
  let again = false;
  async function repeat() {
    try {
      while (again) {
        again = false;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= repeat());
  };
}
