"""A PDF, page by page. Whatever a page shows and does not hold as text goes to text recognition."""

import ctypes
import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from structgen.documents.document import LOCKED, Attachment, Budget, Document, Unreadable, join, name_pages
from structgen.documents.layout import Box, arrange
from structgen.documents.pdf_text import Place, TypedText, annotations, turned
from structgen.documents.scans import Scans

if TYPE_CHECKING:
    from PIL.Image import Image

_SCAN_PIXELS = 5_000_000  # about 230 dots per inch on A4
_SMALLEST_PICTURE = 0.04  # of the page; a logo takes less
_MOST_COVERED = 0.15  # a picture with more text over it is a background
_NO_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_LATIN_WORD = re.compile(rb"[a-z]{4,}")


@dataclass
class _Page:
    number: int
    turns: int  # the quarter turns, clockwise, that make most of its text upright
    boxes: dict[int, list[Box]]  # typed text, by its own turns
    filled: list[Box]
    remarks: list[str]
    garbled: bool = False
    scanned: bool = False

    def write(self, *recognised: list[Box]) -> Document:
        """The first of `recognised` lies the same way as the typed text."""
        level, *others = recognised or [[]]
        groups = [self.boxes.get(self.turns, []) + self.filled + level, *others]
        groups += [boxes for turns, boxes in self.boxes.items() if turns != self.turns]
        document = join([*map(arrange, groups), Document("\n".join(self.remarks))])
        document.pages = [(0, self.number)]
        return document


def read(data: bytes, budget: Budget) -> Document:
    with _open(data) as pdf:
        written, waiting, broken = {}, [], []
        for number in range(1, len(pdf) + 1):
            budget.restart_clock()
            try:
                page = _survey(pdf, number)
            except pdfium.PdfiumError:
                broken.append(number)
                continue
            written[number] = page.write()
            if page.scanned or page.garbled:
                budget.spend_scans(1)
                waiting.append(page)
        scans = Scans(budget)
        for page in waiting:
            written[page.number] = _recognise(pdf, page, scans)
        document = join(written.values())
        document.notes, document.attachments = scans.notes(), list(_attachments(pdf))
        if blank := [number for number, page in written.items() if not page.text]:
            document.notes.append(f"No text was found on {name_pages(blank)}.")
        if broken:
            document.notes.append(f"The file is damaged, so {name_pages(broken)} could not be read.")
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            document.notes.append("This is an XFA form, whose content cannot be read. Print it to a new PDF.")
        return document


def attachments(data: bytes) -> list[Attachment]:
    with _open(data) as pdf:
        return list(_attachments(pdf))


def _attachments(pdf: Any) -> Iterator[Attachment]:
    for index in range(pdf.count_attachments()):
        attachment = pdf.get_attachment(index)
        try:
            yield Attachment(attachment.get_name(), bytes(attachment.get_data()))
        except pdfium.PdfiumError:
            yield Attachment(attachment.get_name(), b"")


def count_pages(data: bytes) -> int:
    with _open(data) as pdf:
        return len(pdf)


def draw_page(data: bytes, number: int, most_pixels: int) -> "Image":
    with _open(data) as pdf, closing(pdf[number - 1]) as page:
        return page.render(_scale(page, most_pixels)).to_pil().convert("RGB")


@contextmanager
def _open(data: bytes) -> Iterator[Any]:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(LOCKED) from None
        raise
    with closing(pdf):
        pdf.init_forms()
        yield pdf


def _scale(page: Any, pixels: int) -> float:
    return math.sqrt(pixels / max(math.prod(page.get_size()), 1))


def _survey(pdf: Any, number: int) -> _Page:
    with closing(pdf[number - 1]) as source:
        typed = TypedText(source)
        lengths = {turns: sum(len(box.text) for box in boxes) for turns, boxes in typed.boxes.items()}
        turns = max(lengths, key=lengths.__getitem__, default=source.get_rotation() // 90)
        filled, comments = annotations(source, pdf.formenv, turns)
        page = _Page(number, turns, typed.boxes, filled, typed.slanted + comments)
        page.garbled = any(_is_garbled(boxes) or any(map(_is_unmapped, boxes)) for boxes in page.boxes.values())
        page.scanned = _shows_more(source, page, sum(lengths.values())) and not typed.is_invisible()
        return page


def _is_unmapped(box: Box) -> bool:
    return not box.text.isprintable() and len(_NO_CHARACTER.findall(box.text)) > max(1, len(box.text) / 20)


def _is_garbled(boxes: list[Box]) -> bool:
    """A font with a wrong table of characters gives rare letters, or few. Recognition checks the suspicion."""
    text = " ".join(box.text for box in boxes)
    letters = b"".join(_LATIN_WORD.findall(text.encode("ascii", "replace").lower()))
    # Languages in Latin script have about 40% vowels, and 65% of the nine commonest letters.
    vowels, common = (sum(map(letters.count, chosen)) for chosen in (b"aeiouy", b"aeilnorst"))
    if len(letters) >= 30 and (vowels < 0.25 * len(letters) or common < 0.45 * len(letters)):
        return True
    odd = re.findall(r"""[!"#$&'*;<>?@\[\\\]^`{}~\xa1-\xff]""", text)
    return len(odd) > max(15, 0.3 * len(text)) and len(set(odd)) > 6


def _shows_more(source: Any, page: _Page, characters: int) -> bool:
    """Whether the page has large pictures with little text over them, or letters that are drawn as shapes."""
    pictures, outlines = [], 0
    for kind, item, matrix in _objects(source.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject):
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            bounds = [ctypes.c_float() for _ in range(4)]
            raw.FPDFPageObj_GetBounds(item, *bounds)
            left, bottom, right, top = matrix.on_rect(*(side.value for side in bounds))
            pictures.append(turned((left, -top, right, -bottom), page.turns))
        elif (segments := raw.FPDFPath_CountSegments(item)) > 5:
            filled = ctypes.c_int()
            raw.FPDFPath_GetDrawMode(item, filled, ctypes.c_int())
            outlines += segments * bool(filled.value)
    if outlines > 300 + 5 * characters or (not characters and (pictures or outlines)):
        return True
    boxes, bare = page.boxes.get(page.turns, []), 0.0
    for picture in pictures:
        area = _overlap(picture, picture)
        if sum(_overlap(picture, box[:4]) for box in boxes) < _MOST_COVERED * area:
            bare += area
    return bare > _SMALLEST_PICTURE * math.prod(source.get_size())


def _objects(parent: Any, count: Any, get: Any, matrix: Any = None) -> Iterator[tuple[int, Any, Any]]:
    """Pictures and shapes, each with the matrix that leads from its form to the page."""
    matrix = matrix or pdfium.PdfMatrix()
    for index in range(count(parent)):
        item = get(parent, index)
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            own = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(item, own)
            inner = pdfium.PdfMatrix.from_raw(own).multiply(matrix)
            yield from _objects(item, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner)
        elif kind in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH):
            yield kind, item, matrix


def _overlap(one: Place, other: Place) -> float:
    width, height = min(one[2], other[2]) - max(one[0], other[0]), min(one[3], other[3]) - max(one[1], other[1])
    return max(width, 0) * max(height, 0)


def _recognise(pdf: Any, page: _Page, scans: Scans) -> Document:
    """Sound typed text is kept as it is, and blanked in the picture, so that only the rest is recognised."""
    scans.budget.restart_clock()
    with closing(pdf[page.number - 1]) as source:
        scale = _scale(source, _SCAN_PIXELS)
        rotation = (90 * page.turns - source.get_rotation()) % 360
        image = source.render(scale, rotation, may_draw_forms=False, draw_annots=not page.filled).to_pil()
        left, bottom, right, top = source.get_bbox()
    x, y, _, _ = turned((left, -top, right, -bottom), page.turns)

    def on_page(boxes: list[Box]) -> list[Box]:
        return [Box(b[0] / scale + x, b[1] / scale + y, b[2] / scale + x, b[3] / scale + y, *b[4:]) for b in boxes]

    if page.garbled:
        found = scans.recognise(image)
        seen = "".join("".join(box.text for box in found.boxes).casefold().split())
        sound = {turns: [box for box in boxes if _is_seen(box, seen)] for turns, boxes in page.boxes.items()}
        lengths = [sum(len(box.text) for boxes in by.values() for box in boxes) for by in (sound, page.boxes)]
        if lengths[0] < 0.6 * lengths[1] and (found.boxes or found.illegible):
            scans.record(page.number, found)
            page.boxes = {}
            return page.write(on_page(found.boxes))
        page.boxes = {turns: [box for box in boxes if not _is_unmapped(box)] for turns, boxes in page.boxes.items()}
    for turns, boxes in page.boxes.items():
        for box in boxes:
            left, top, right, bottom = turned(box[:4], page.turns - turns)
            corners = left - x - 1, top - y, right - x + 1, bottom - y
            image.paste("white", tuple(round(side * scale) for side in corners))
    found = scans.recognise(image)
    scans.record(page.number, found)
    return page.write([], found.boxes) if found.turns else page.write(on_page(found.boxes))


def _is_seen(box: Box, seen: str) -> bool:
    words = box.text.casefold().split()
    return not _is_unmapped(box) and sum(len(word) for word in words if word in seen) > 0.5 * sum(map(len, words))
