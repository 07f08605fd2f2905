// The engine's line in the header. Gradio runs this with `element`, `server` and `trigger` in scope.
const find = (selector) => element.querySelector(selector);
const NAMES = { local: "built-in engine", sglang: "SGLang" };
let state = null;

async function update(restart = false) {
  const reply = await server.engine({ restart }).catch(() => null);
  const status = reply?.state ? reply : { state: "away", message: await whyNoAnswer() };
  const broken = status.state === "failed" || status.state === "away";
  const titles = {
    ready: [status.model?.split("/").pop(), NAMES[status.name] ?? status.name, status.device].filter(Boolean).join(" · "),
    loading: status.message,
    idle: status.message,
    failed: "The engine is not running",
    away: "No connection",
  };
  if (find(".title").textContent !== titles[status.state]) find(".title").textContent = titles[status.state];
  const meanwhile =
    status.state === "idle"
      ? `Checking and downloading need none. A new run will load ${status.model ?? "the default model"}.`
      : "You can edit the job meanwhile. A run starts once the model is ready.";
  find(".reason").textContent = status.state === "ready" ? `${status.model}. ${status.message}` : meanwhile;
  find(".remote").hidden = !status.remote;
  find("progress").hidden = status.share == null;
  find("progress").value = status.share ?? 0;
  find(".failure").hidden = !broken;
  find(".failure p").textContent = broken ? status.message : "";
  find(".failure button").hidden = status.state !== "failed";
  element.dataset.state = status.state;
  // Notes that blamed the engine are out of date now.
  if (!broken && state && state !== status.state) {
    trigger("change");
    dispatchEvent(new Event("structgen-engine"));
  }
  state = status.state;
}

async function poll() {
  if (!document.hidden || !state) await update();
  setTimeout(poll, state === "ready" || state === "idle" ? 3000 : 1000);
}

find(".failure button").onclick = () => update(true);
poll();
