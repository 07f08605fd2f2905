// The input of the row under review: its text with each value's evidence marked, and the page that it was read from.
const sourcePane = find(".source");
const originalPane = find(".original");
let pointedAt = null; // the control that last had the focus, which a selection can fill
let picture = null; // the row whose original is on show, and the page

function drawSource(row) {
  const column = ({ name, pieces }) => {
    const mark = ({ text, paths, page }) => make("mark", { title: paths.join(", "), paths, page }, text);
    return [make("dt", {}, name), make("dd", {}, ...pieces.map((piece) => (piece.paths.length ? mark(piece) : piece.text)))];
  };
  const others = row.inputs.filter(({ read }) => !read);
  find(".source > dl").replaceChildren(...row.inputs.filter(({ read }) => read).flatMap(column));
  find(".others dl").replaceChildren(...others.flatMap(column));
  find(".others").hidden = !others.length;
  say(".source .prompt", row.prompt);
  say(".source .record", row.record);
  sourcePane.scrollTop = 0;
  pointedAt = null;
  find(".use-selection").hidden = true;

  dialog.classList.toggle("with-original", row.pages.length > 0);
  originalPane.hidden = !row.pages.length;
  picture = { row, page: null };
  drawList(find(".original select"), row.pages, (page) => make("option", { value: page }, `Page ${page}`));
  find(".original select").hidden = row.pages.length < 2;
  showOriginal(row.pages[0]);
}

// Brings the evidence of the value at this path into view, in the text and in the original.
function pointAt(path) {
  const marks = [...sourcePane.querySelectorAll("mark")];
  const isOwn = (mark) => mark.paths.some((one) => one === path || one.startsWith(`${path}.`));
  for (const mark of marks) mark.classList.toggle("current", isOwn(mark));
  const first = marks.find(isOwn);
  if (!first) return;
  const [box, frame] = [first, sourcePane].map((node) => node.getBoundingClientRect());
  if (box.top < frame.top || box.bottom > frame.bottom) sourcePane.scrollTop += box.top - frame.top - frame.height / 3;
  showOriginal(first.page);
}

function showOriginal(page) {
  if (!page || page === picture.page) return;
  picture = { row: picture.row, page };
  find(".original select").value = page;
  // The last row's page must not stand beside this row's text.
  find(".original img").hidden = true;
  notify(".original p", "Loading the original…");
  queueMicrotask(loadOriginal);
}

const loadOriginal = oneAtATime(async () => {
  const asked = picture;
  if (!asked.page || asked.loaded) return;
  const { image, fault } = await ask("original", { run: asked.row.run, position: asked.row.position, page: asked.page });
  if (asked !== picture) return;
  asked.loaded = true;
  notify(".original p", fault);
  if (image) Object.assign(find(".original img"), { src: image, hidden: false });
  originalPane.scrollTop = 0;
});

// Selecting only offers the text, since people also select to read or to copy. The offer takes the focus, for Enter.
function offerSelection() {
  const selection = getSelection();
  const text = selection.anchorNode?.parentElement?.closest(".source dd") ? selection.toString().trim() : "";
  const offer = find(".use-selection");
  const target = pointedAt;
  offer.hidden = !(text && target?.fill && target.node.isConnected);
  if (offer.hidden) return;
  offer.textContent = `Use “${text.length > 40 ? `${text.slice(0, 40)}…` : text}” for ${target.path}`;
  offer.onclick = () =>
    step(async () => {
      const reply = await askInReview("read", { position: shownRow.row.position, field: target.path, text });
      if (!reply) return;
      offer.hidden = true;
      target.fill(reply.value);
      target.focus();
    });
}

find(".answer").addEventListener("focusin", ({ target }) => {
  const holder = target.closest("[data-path]");
  if (!holder) return;
  pointedAt = holder.control;
  pointAt(holder.dataset.path);
});
document.addEventListener("selectionchange", () => dialog.open && offerSelection());
sourcePane.onmouseup = () => {
  offerSelection();
  find(".use-selection").focus({ preventScroll: true });
};
find(".original select").onchange = (event) => showOriginal(Number(event.target.value));
find(".original img").onclick = () => originalPane.classList.toggle("zoomed");
