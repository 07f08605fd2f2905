// Enter in the schema's editor keeps the line's indent. Gradio's editor has no setting for it, and gives every
// class body two spaces.
addEventListener("keydown", (event) => {
  const editor = event.target.closest?.("#source .cm-content");
  if (!editor || event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const caret = getSelection().getRangeAt(0);
  const start = caret.startContainer;
  const line = (start.nodeType === Node.TEXT_NODE ? start.parentElement : start).closest(".cm-line");
  if (!line) return;
  const range = new Range();
  range.setStart(line, 0);
  range.setEnd(start, caret.startOffset);
  const before = range.toString();

  const indentOf = (text) => text.match(/^[ \t]*/)[0];
  let indent = indentOf(before);
  if (/[:([{]\s*$/.test(before)) {
    const below = indentOf(line.nextElementSibling?.textContent ?? "");
    indent = below.length > indent.length ? below : `${indent}    `;
  }
  // A paste is the one way in from outside that the editor takes at once, and can undo.
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", `\n${indent}`);
  const paste = Object.assign(new Event("paste", { bubbles: true, cancelable: true }), { clipboardData });
  event.preventDefault();
  event.stopPropagation();
  editor.dispatchEvent(paste);
}, true);
