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
    failed: "The engine is not running",
    away: "No connection",
  };
  if (find(".title").textContent !== titles[status.state]) find(".title").textContent = titles[status.state];
  const meanwhile = "You can edit the job meanwhile. A run starts once the model is ready.";
  find(".reason").textContent = status.state === "ready" ? `${status.model}. ${status.message}` : meanwhile;
  find(".remote").hidden = !status.remote;
  find("progress").hidden = status.share == null;
  find("progress").value = status.share ?? 0;
  find(".failure").hidden = !broken;
  find(".failure p").textContent = broken ? status.message : "";
  find(".failure button").hidden = status.state !== "failed";
  element.dataset.state = status.state;
  if (status.state === "ready" && state && state !== "ready") trigger("change");
  state = status.state;
}

async function poll() {
  if (!document.hidden || !state) await update();
  setTimeout(poll, state === "ready" ? 3000 : 1000);
}

find(".failure button").onclick = () => update(true);
poll();
