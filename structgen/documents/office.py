"""Word, PowerPoint, OpenDocument and RTF files, read by anydoc. Its blocks are written as plain text, not Markdown."""

import re
from collections.abc import Iterator
from typing import Any

import anydoc

from structgen.documents import marks
from structgen.documents.characters import TICKED, UNTICKED, list_number
from structgen.documents.document import LOCKED, Budget, Document, Unreadable, join
from structgen.documents.office_xml import prepare_package
from structgen.documents.rtf import prepare_rtf

_OLD_FORMATS = {
    "doc": "An old Word file is read without its headers, text boxes, form fields and superscripts, and with its "
    "tracked deletions. Save it as .docx for a full reading.",
    "ppt": "An old PowerPoint file is read without its superscripts and symbols. Save it as .pptx for a full reading.",
}
_MARKERS = {"decimal": "1", "lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_PICTURE = re.compile("\uf8f3(\\d+)\uf8f3")


def read(data: bytes, budget: Budget) -> Document:
    kind = anydoc.format_from_bytes(data)
    if data.startswith(b"PK"):
        data = prepare_package(data, budget)
    elif kind == "rtf":
        data = prepare_rtf(data)
    try:
        parsed = anydoc.to_document(data, kind or "docx")
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable("is too large or too deeply nested to read. Split it, or save it as PDF.") from None
    writer = _Writer({note.id: number for number, note in enumerate(parsed.notes, 1)})
    footnotes = (f"[{number}] {writer.blocks(note.blocks, ' ')}" for number, note in enumerate(parsed.notes, 1))
    text = marks.resolve("\n\n".join([writer.blocks(parsed.blocks), *footnotes]))
    document = join(_with_pictures(text, parsed.assets, budget))
    if kind == "pptx" and b"ppt/comments/" in data:
        document.notes.append("The comments on the slides were not read.")
    if kind in _OLD_FORMATS:
        document.notes.append(_OLD_FORMATS[kind])
    return document


def _with_pictures(text: str, assets: list[Any], budget: Budget) -> Iterator[Document]:
    """The text, and in its place the text of each large picture, such as a pasted scan."""
    waiting, seen = [], set()
    for place, part in enumerate(_PICTURE.split(text)):
        if place % 2 == 0:
            waiting.append(part)
        elif part not in seen:
            seen.add(part)
            picture = _read_asset(assets[int(part)], budget)
            if picture.text:
                yield Document(_tidy("".join(waiting)))
                waiting = []
            yield picture
    yield Document(_tidy("".join(waiting)))
    for number, asset in enumerate(assets):
        if str(number) not in seen and not asset.media_type.startswith("image/"):
            yield _unread(asset)


def _read_asset(asset: Any, budget: Budget) -> Document:
    from structgen.documents import images

    try:
        return images.read_embedded(asset.data, budget)
    # Drawings such as EMF, damaged pictures, and those past the limit
    except (OSError, SyntaxError, ValueError, Unreadable):
        return _unread(asset)


def _unread(asset: Any) -> Document:
    name = asset.origin_part.rpartition("/")[2]
    return Document(notes=[f'The embedded picture or object "{name:.80}" was not read.'])


def _tidy(text: str) -> str:
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


class _Writer:
    """Paragraphs end in a blank line, and `|` parts the cells of a row."""

    def __init__(self, footnotes: dict[str, int]) -> None:
        self._footnotes = footnotes

    def blocks(self, blocks: list[Any], separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Any) -> str:
        match block.kind:
            case "heading" | "paragraph":
                return self._inlines(block.content).strip()
            case "list":
                return self._list(block.list)
            case "table":
                return "\n".join(filter(None, map(self._row, block.table.grid)))
            case "block_quote":
                return self.blocks(block.blocks)
        return block.text or ""

    def _list(self, listing: Any) -> str:
        lines = []
        for number, item in enumerate(listing.items, listing.start):
            marker = _MARKERS.get(listing.marker)
            label = item.marker_label or (f"{list_number(number, marker)}." if marker else "-")
            lines.append(f"{label} " + self.blocks(item.blocks, "\n").replace("\n", "\n  "))
        return "\n".join(lines)

    def _row(self, slots: list[Any]) -> str:
        cells = [self.blocks(cell.blocks, "\n") if (cell := slot.cell) else "" for slot in slots]
        if len(cells) == 1 or not any(cells):
            return cells[0] if cells else ""
        return " | ".join(" ".join(cell.split()) for cell in cells).strip()

    def _inlines(self, inlines: list[Any]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: Any) -> str:
        match inline.kind:
            case "text":
                return f"~~{inline.text}~~" if inline.style.strike and inline.text.strip() else inline.text
            case "link":
                return self._inlines(inline.content)
            case "line_break":
                return "\n"
            case "checkbox":
                return TICKED if inline.checked else UNTICKED
            case "note_ref":
                return f"[{self._footnotes.get(inline.note_id, '*')}]"
            case "image" if inline.source.kind == "asset":
                return f"\uf8f3{inline.source.asset_id}\uf8f3"
        return inline.text or ""
