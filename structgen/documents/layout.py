"""From pieces of text with their places on a page, typed or recognised, to text in reading order.

A page is read row by row, which keeps a value beside its label. Only columns of running text are read one by one.
"""

import re
from collections import Counter
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from structgen.documents.document import Document, join

# Distances are in heights of a line.
WORD_GAP = 0.12
CELL_GAP = 0.8
_PARAGRAPH_GAP = 0.6
_SECTION_GAP = 1.2
_MARGIN_GAP = 2.5

_LONGEST_LINE = 160
_MOST_GUTTERS = 12
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


class Box(NamedTuple):
    """Some words of one line. `top` is less than `bottom`."""

    left: float
    top: float
    right: float
    bottom: float
    text: str
    uncertain: tuple[tuple[int, int, float], ...] = ()

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


Line = list[Box]  # from left to right


def arrange(boxes: list[Box]) -> Document:
    return join(map(_write, _blocks(_lines(boxes)))) if boxes else Document()


def _lines(boxes: list[Box]) -> list[Line]:
    lines: list[Line] = []
    for box in sorted(boxes, key=lambda box: box.middle):
        if lines and _belongs(box, lines[-1]):
            lines[-1].append(box)
        else:
            lines.append([box])
    return [sorted(line) for line in lines]


def _belongs(box: Box, line: Line) -> bool:
    """Level with its nearest neighbour, since the lines of a photo bend."""
    if box.middle - line[0].middle > max(box.height, line[0].height):
        return False
    nearest = min(line[-20:], key=lambda other: max(other.left - box.right, box.left - other.right))
    return box.middle - nearest.middle <= 0.55 * min(box.height, nearest.height)


def _blocks(lines: list[Line]) -> list[list[Line]]:
    """Stretches of the page that are each read row by row."""
    for gutter in _gutters(lines):
        blocks: list[list[Line]] = []
        rest: list[Line] = []
        for crossed, group in groupby(lines, lambda line: any(box.left < gutter < box.right for box in line)):  # noqa: B023
            run = list(group)
            above, columns, below = (run, [], []) if crossed else _find_columns(run, gutter)
            rest += above
            if columns:
                for part in (rest, *_sides(columns, gutter)):
                    blocks += _blocks(part)
                rest = below
        if blocks:
            return blocks + _blocks(rest)
    return [lines] if lines else []


def _gutters(lines: list[Line]) -> list[float]:
    """Places just left of where several boxes start, and right of where others end."""
    boxes = [box for line in lines for box in line if len(box.text) > 3]
    if len(boxes) < 6:
        return []
    step = max(median(box.height for box in boxes) / 3, 0.1)
    first_end = min(box.right for box in boxes)
    starts = Counter(box.left // step for box in boxes if box.left > first_end)
    common = [place for place, _ in starts.most_common(_MOST_GUTTERS) if starts[place] + starts[place + 1] >= 3]
    return sorted((place - 0.5) * step for place in common)


def _find_columns(lines: list[Line], gutter: float) -> tuple[list[Line], list[Line], list[Line]]:
    """Of lines that leave the gutter free: those above the columns, in them, and below them."""
    cuts = [0, *(place for place in range(1, len(lines)) if _gap(lines[place - 1], lines[place]) > _SECTION_GAP)]
    sections = list(pairwise([*cuts, len(lines)]))
    found = [(start, end) for start, end in sections if _are_columns(lines[start:end], gutter)]
    if not found:
        return lines, [], []
    first, last = found[0][0], found[-1][1]
    # One column may go on after the other has ended.
    for start, end in sections:
        one_sided = not all(_sides(lines[start:end], gutter))
        if start == last and one_sided and _gap(lines[start - 1], lines[start]) < _MARGIN_GAP:
            last = end
    # A table may stand close above or below. Only a heading, or a paragraph's last line, is short and belongs.
    full = [place for place in range(first, last) if any(map(_is_long, lines[place]))]
    if _is_table(lines[first : full[0]], gutter):
        first = full[0]
    if _is_table(lines[full[-1] + 2 : last], gutter):
        last = full[-1] + 1 + all(_is_wordy(box.text) for box in lines[full[-1] + 1])
    return lines[:first], lines[first:last], lines[last:]


def _is_table(lines: list[Line], gutter: float) -> bool:
    across = [line for line in lines if line[0].left < gutter <= line[-1].left]
    return len(across) > 1 or any(not _is_wordy(box.text) for line in across for box in line)


def _is_long(box: Box) -> bool:
    return box.right - box.left > 6 * box.height and _is_wordy(box.text)


def _sides(lines: list[Line], gutter: float) -> tuple[list[Line], list[Line]]:
    boxes = [box for line in lines for box in line]
    return _lines([box for box in boxes if box.left < gutter]), _lines([box for box in boxes if box.left >= gutter])


def _are_columns(lines: list[Line], gutter: float) -> bool:
    left, right = _sides(lines, gutter)
    # Two columns of a table can hold running text too, but then its rows end in a number.
    priced = sum(len(line) > 2 and _is_number(line[-1].text) and sum(map(_is_long, line)) > 1 for line in lines)
    if min(len(left), len(right)) < 2 or priced >= max(2, 0.15 * len(lines)):
        return False
    flowing = _flows([line[-1] for line in left]), _flows([line[0] for line in right])
    if all(flowing):
        return True
    if not any(flowing):
        return False
    # A side bar has words alone, on lines of its own. The cells of a table are level with those beside them.
    other, main = (right, left) if flowing[0] else (left, right)
    middles = [line[0].middle for line in main]
    level = sum(any(abs(line[0].middle - middle) < 0.15 * line[0].height for middle in middles) for line in other)
    wordy = sum(len(line) == 1 and _is_wordy(line[0].text) for line in other)
    return len(other) >= 5 and level < 0.6 * len(other) and wordy >= 0.7 * len(other)


def _flows(boxes: list[Box]) -> bool:
    """Whether these are the lines of running text: most are full, and many go on with the sentence above."""
    width = sorted(box.right - box.left for box in boxes)[len(boxes) * 4 // 5]
    full = [box.right - box.left > 0.75 * width and _is_long(box) for box in boxes]
    going_on = sum(is_full and _goes_on(box.text) for is_full, box in zip(full, boxes[1:], strict=False))
    return sum(full) >= 0.5 * len(boxes) and going_on >= max(1, 0.2 * len(boxes))


def _goes_on(text: str) -> bool:
    """Whether a line may start in mid-sentence. Terms that are set in capitals do not show it."""
    return text[0].isalpha() and (not text[0].isupper() or (text.isupper() and text.count(" ") > 4))


def _is_number(text: str) -> bool:
    return not _is_wordy(text) and any(map(str.isdigit, text))


def _is_wordy(text: str) -> bool:
    return sum(map(str.isalpha, text)) > 0.55 * len(text)


def _gap(above: Line, below: Line) -> float:
    return (below[0].top - above[0].bottom) / max(min(above[0].height, below[0].height), 0.1)


def _write(lines: list[Line]) -> Document:
    """Spaces keep the cells of a row under their headings, so that an empty cell shows."""
    boxes = [box for line in lines for box in line]
    margin, edge = min(box.left for box in boxes), max(box.right for box in boxes)
    letter = max(median((box.right - box.left) / len(box.text) for box in boxes), (edge - margin) / _LONGEST_LINE, 0.1)
    texts, uncertain, length = [], [], 0
    for place, line in enumerate(lines):
        text = "" if not place else "\n\n" if _gap(lines[place - 1], line) > _PARAGRAPH_GAP else "\n"
        start = len(text)
        backwards = 2 * sum(bool(_RIGHT_TO_LEFT.search(box.text)) for box in line) > len(line)
        previous = None
        for box in reversed(line) if backwards else line:
            if previous:
                gap = max(box.left - previous.right, previous.left - box.right) / max(previous.height, 0.1)
                padding = 0 if backwards else round((box.left - margin) / letter) - (len(text) - start)
                text += " " * (max(2, padding) if gap > CELL_GAP else 1)
            elif (indent := round((box.left - margin) / letter)) > 3 and (place or len(line) > 1) and not backwards:
                text += " " * indent
            offset = length + len(text)
            uncertain += [(offset + first, offset + last, certainty) for first, last, certainty in box.uncertain]
            text += box.text
            previous = box
        texts.append(text)
        length += len(text)
    return Document("".join(texts), uncertain=uncertain)
