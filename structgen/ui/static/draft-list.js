// "Bring back my edits". Gradio runs this with `element` in scope.
const { make, drafts } = structgen;
const find = (selector) => element.querySelector(selector);

function item({ id, time, form }) {
  const firstLine = (text) => (text ?? "").trim().split("\n")[0].slice(0, 60);
  const rows = form.upload ? firstLine(form.upload.split("/").pop()) : firstLine(form.stored_name || form.rows);
  const model = form.mode === "text" ? "Plain text" : form.source?.match(/class (\w+)/g)?.pop().slice(6);
  const when = new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const open = make("button", { type: "button", className: "open" }, make("span", {}, firstLine(form.prompt) || "No prompt"));
  open.append(make("small", {}, [when, model, rows].filter(Boolean).join(" · ")));
  open.onclick = () => {
    find("details").open = false;
    structgen.form.open(form);
  };
  const remove = make("button", { type: "button", className: "quiet" }, "Delete");
  remove.onblur = () => (remove.textContent = "Delete");
  remove.onclick = () => {
    if (remove.textContent === "Delete") return void (remove.textContent = "Delete for good?");
    drafts.remove(id);
    draw();
  };
  return make("li", {}, open, remove);
}

let drawn = null;
function draw() {
  const form = structgen.form.current();
  if (!form) return;
  find(".unkept").hidden = drafts.kept();
  const others = drafts.others(form);
  const listed = others.map((draft) => `${draft.id} ${draft.time}`).join();
  if (listed === drawn) return;
  drawn = listed;
  find("details").hidden = !others.length;
  find("summary").textContent = `Bring back my edits (${others.length})`;
  find("ul").replaceChildren(...others.map(item));
}

addEventListener("structgen-form", draw);
addEventListener("storage", draw);
draw();
