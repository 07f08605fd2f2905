// Downloads hold every finished row with its corrections, whatever the search and the filter.
let downloading = false;

async function download(format, exact) {
  if (downloading) return;
  downloading = true;
  say(".download", "Preparing…");
  const { link, notes = [] } = await act("export", { format, exact, explode: query.explode });
  downloading = false;
  say(".download", "Download");
  structgen.download(link);
  say(".export-notes p", notes.join("\n"));
  find(".export-notes").hidden = !notes.length;
  find(".exact").hidden = format !== "csv" || exact;
}

find(".download").onclick = () => download(find(".format").value, false);
find(".exact").onclick = () => download("csv", true);
