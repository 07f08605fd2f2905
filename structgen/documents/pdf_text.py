"""The typed text of a PDF page, as boxes.

PDFium's own text comes in the order in which it was drawn, which can be all the labels and then all the values.
"""

import ctypes
import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from pypdfium2 import raw

from structgen.documents.characters import TICKED, UNTICKED, from_symbols, lower_text, raise_text, symbol_font
from structgen.documents.layout import CELL_GAP, WORD_GAP, Box

Place = tuple[float, float, float, float]  # left, top, right and bottom, with top the lesser
_Piece = tuple[Place, str, int]  # and the index of its first character

# PDFium marks a hyphen at a line's end with U+FFFE or U+0002, and leaves out the line break.
_LINE = re.compile("[^\r\n\ufffe\x02]+[\ufffe\x02]?")
_WORD = re.compile("[^ \t\xa0]+")
_DIGIT = re.compile(r"\d")
_MAY_BE_SYMBOL = re.compile("[\uf020-\uf0ff]|^[\xa1-\xffoqxRT]$")
_PLAIN = {0xFFFE: "-", 2: "-", 0xAD: "-"} | dict(enumerate(["ff", "fi", "fl", "ffi", "ffl", "st", "st"], 0xFB00))
_FIELD_HEIGHT = 12
# Called twice for each word, so without the checks of its arguments, which take longer than the call.
_MEASURE: Any = ctypes.cast(raw.FPDFText_GetLooseCharBox, ctypes.CFUNCTYPE(ctypes.c_int))
_SIDES = struct.Struct("4f").unpack


def turned(place: Place, turns: int) -> Place:
    """The place once the page has had that many quarter turns, clockwise."""
    for _ in range(turns % 4):
        place = -place[3], place[0], -place[1], place[2]
    return place


class TypedText:
    """`boxes` are keyed by the quarter turns that make them upright. `slanted` is text at any other angle."""

    def __init__(self, page: Any) -> None:
        self.boxes: dict[int, list[Box]] = defaultdict(list)
        self.slanted: list[str] = []
        self._owner = page.get_textpage()
        self._page = self._owner.raw
        self._rect = raw.FS_RECTF()
        self._count = self._owner.count_chars()
        text = self._owner.get_text_range(errors="surrogatepass")
        # Then places in the text are not those of the characters.
        if len(text) != self._count:
            codes = (raw.FPDFText_GetUnicode(self._page, index) for index in range(self._count))
            text = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
        pieces: dict[int, list[_Piece]] = defaultdict(list)
        for line in _LINE.finditer(text):
            words = list(_WORD.finditer(text, *line.span()))
            if words and (turns := self._turns(words[0].start())) is not None:
                pieces[turns] += self._pieces(words, turns)
            elif words:
                self.slanted.append(_clean(line[0]))
        for turns, found in pieces.items():
            self.boxes[turns] = list(self._merge(found, text, turns))

    def is_invisible(self) -> bool:
        """Whether most of it is a layer that other software recognised and laid over a scan."""
        sample = range(0, self._count, self._count // 9 + 1)
        modes = [raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(self._page, index)) for index in sample]
        return modes.count(raw.FPDF_TEXTRENDERMODE_INVISIBLE) > len(modes) / 2

    def _turns(self, index: int) -> int | None:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        quarters = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
        flipped = raw.FPDFText_GetFontSize(self._page, index) < 0
        return (round(quarters) + 2 * flipped) % 4 if abs(quarters - round(quarters)) < 0.15 else None

    def _pieces(self, words: list[re.Match[str]], turns: int) -> Iterator[_Piece]:
        """Runs of level words, and the single characters of a word whose parts may differ in size, height or font."""
        page, rect, target = self._page, self._rect, ctypes.byref(self._rect)
        run: list[Any] = []  # left, top, right, bottom, start and end
        line = words[0].string
        for word in words:
            text, (start, end) = word[0], word.span()
            _MEASURE(page, start, target)
            left, top, _, bottom = _SIDES(rect)
            _MEASURE(page, end - 1, target)
            last, _, right, last_bottom = _SIDES(rect)
            mixed = not (text.isalpha() and text.isascii() and end - start > 1) and (
                _MAY_BE_SYMBOL.search(text)
                or (_DIGIT.search(text) and raw.FPDFText_CountRects(page, start, end - start) > 1)
            )
            whole = not (mixed or turns) and last_bottom == bottom and last >= left
            if whole and run and run[3] == -bottom and 0 <= left - run[2] < CELL_GAP * (top - bottom):
                run[2], run[5] = right, end
                continue
            if run:
                yield tuple(run[:4]), line[run[4] : run[5]].replace("\xa0", " "), run[4]
            run = [left, -top, right, -bottom, start, end] if whole else []
            for index in () if whole else range(start, end):
                yield self._place(index, turns), self._character(index, word), index
        if run:
            yield tuple(run[:4]), line[run[4] : run[5]].replace("\xa0", " "), run[4]

    def _place(self, index: int, turns: int) -> Place:
        rect = self._rect
        raw.FPDFText_GetLooseCharBox(self._page, index, rect)
        return turned((rect.left, -rect.top, rect.right, -rect.bottom), turns)

    def _character(self, index: int, word: re.Match[str]) -> str:
        character = word.string[index]
        if _MAY_BE_SYMBOL.match(character):
            name = ctypes.create_string_buffer(128)
            raw.FPDFText_GetFontInfo(self._page, index, name, len(name), None)
            font = symbol_font(name.value.decode("latin-1"))
            # PDFium knows the standard Symbol font, and has turned its codes into Unicode.
            if font and (font != "symbol" or character > "\xff"):
                return from_symbols(character, font)
        return character

    def _baseline(self, index: int, turns: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        return turned((x.value, -y.value, x.value, -y.value), turns)[1]

    def _merge(self, pieces: list[_Piece], page_text: str, turns: int) -> Iterator[Box]:
        """Join pieces that were drawn one after the other and stand side by side."""
        (left, top, right, bottom), first_text, base = pieces[0]
        runs: list[tuple[Callable[[str], str], list[str]]] = [(str, [first_text])]
        for (start, upper, end, lower), text, index in pieces[1:]:
            height = bottom - top
            gap = start - right if start >= left else left - end
            spaced = page_text[index - 1] in " \t\xa0\r\n"
            beside = gap < CELL_GAP * height and (gap > -0.5 * height or not spaced)
            style: Callable[[str], str] = str
            if beside and (lower != bottom or upper != top):
                rise = (self._baseline(base, turns) - self._baseline(index, turns)) / max(height, 0.1)
                smaller = lower - upper < 0.9 * height
                if 0.15 < rise < 0.7 and (smaller or gap < WORD_GAP * height):
                    style = raise_text
                elif -0.45 < rise < -0.07 and smaller:
                    style = lower_text
                else:
                    beside = abs(rise) <= 0.15
            if not beside:
                yield Box(left, top, right, bottom, _clean("".join(style("".join(texts)) for style, texts in runs)))
                left, top, right, bottom, base, runs = start, upper, end, lower, index, [(str, [text])]
                continue
            # PDFium takes a change of height for a new word or line.
            if spaced and (gap > WORD_GAP * height or (style is str and runs[-1][0] is str)):
                text = " " + text
            if style is runs[-1][0]:
                runs[-1][1].append(text)
            else:
                runs.append((style, [text]))
            left, right = min(left, start), max(right, end)
        yield Box(left, top, right, bottom, _clean("".join(style("".join(texts)) for style, texts in runs)))


def _clean(text: str) -> str:
    if text.isascii():
        return text.replace("\x02", "-")
    return text.translate(_PLAIN).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def annotations(page: Any, form: Any, turns: int) -> tuple[list[Box], list[str]]:
    """What was filled in or typed onto the page, in its place; and the comments."""
    boxes, comments = [], []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, rect = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, rect)
        if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            text = ""
        elif kind == raw.FPDF_ANNOT_WIDGET:
            text = _field_value(form, annotation)
        else:
            text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        raw.FPDFPage_CloseAnnot(annotation)
        if not (text := " ".join(text.split())) or kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            continue
        if kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT):
            (left, right), (top, bottom) = sorted((rect.left, rect.right)), sorted((-rect.top, -rect.bottom))
            left, top, right, bottom = turned((left, top, right, bottom), turns)
            # One line is written in the middle of its field, and several from the top.
            top = top if bottom - top > 2.5 * _FIELD_HEIGHT else (top + bottom - _FIELD_HEIGHT) / 2
            boxes.append(Box(left, top, min(right, left + len(text) * _FIELD_HEIGHT / 2), top + _FIELD_HEIGHT, text))
        else:
            comments.append(f"Comment: {text}")
    return boxes, comments


def _field_value(form: Any, annotation: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return TICKED if raw.FPDFAnnot_IsChecked(form, annotation) else UNTICKED
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        if chosen := [option for option in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, option)]:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, option) for option in chosen)
    if kind in (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE):
        return ""
    # A page that was taken out of its form keeps its values, though the file lists no fields.
    if kind < 0:
        state = _string(raw.FPDFAnnot_GetStringValue, annotation, b"AS")
        value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"V")
        return value if not state else UNTICKED if state == "Off" else TICKED
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Any, *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[: size - 2].decode("utf-16-le", "replace")
