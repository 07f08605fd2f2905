"""The text that a browser shows for an HTML page. Nothing is fetched.

The converters to Markdown or plain text drop superscripts or the values of forms, so this walks lxml's tree.
"""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from structgen.documents import marks
from structgen.documents.characters import TICKED, UNTICKED, list_number
from structgen.documents.document import Budget, Document
from structgen.documents.plain import decode

_PARSER = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
_CHARSET = re.compile(rb"""(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w:.-]+)""")
_HIDDEN = re.compile(r"(?i)display\s*:\s*none")
_POSITION = re.compile(r"(?i)vertical-align\s*:\s*(sup|sub)")
_POSITIONS = {"sup": marks.RAISED, "sub": marks.LOWERED}

# These stand for the breaks that tags make, while the source's own white space is being collapsed.
_BLOCK, _LINE, _CELL = "\ufdd0", "\ufdd1", "\ufdd2"
_BLOCKS = "address article aside blockquote dl footer h1 h2 h3 h4 h5 h6 header main nav ol p pre section table title ul"
_LINES = "br caption dd details div dt fieldset figcaption form hr legend li summary tr"
_BREAKS = dict.fromkeys(_BLOCKS.split(), _BLOCK) | dict.fromkeys(_LINES.split(), _LINE)
_BREAK_RUN = re.compile(f" ?[{_BLOCK}{_LINE}{_CELL}][ {_BLOCK}{_LINE}{_CELL}]*")


def read(data: bytes, budget: Budget) -> Document:
    document = decode(data, declared_charset(data))
    document.text = html_text(document.text)
    return document


def declared_charset(data: bytes) -> str | None:
    found = _CHARSET.search(data, 0, 65_536)
    # A page whose declaration reads as ASCII is not in UTF-16, whatever it says.
    return found[1].decode() if found and not found[1].lower().startswith(b"utf-16") else None


def html_text(html: str) -> str:
    # The parser would stop at the first of these, and mail programs put text after them.
    root = etree.fromstring(re.sub(r"(?i)</(?:body|html)\s*>", "", html).encode(errors="replace") or b" ", _PARSER)
    text = "" if root is None else " ".join("".join(_pieces(root)).split())
    return marks.resolve(_BREAK_RUN.sub(lambda run: _break(run[0]), text)).strip()


def _pieces(root: Any) -> Iterator[str]:
    walk = etree.iterwalk(root, events=("start", "end"))
    endings: list[str] = []
    numbers: dict[Any, int] = {}  # of each ordered list's last item
    preformatted = 0
    for event, element in walk:
        if element.tag == "pre":
            preformatted += 1 if event == "start" else -1
        if event == "end":
            yield endings.pop()
            text = element.tail
        elif (value := _shown_instead(element)) is not None:
            walk.skip_subtree()
            endings.append("")
            text = value
        else:
            before, after = _around(element)
            endings.append(after)
            yield before + (_bullet(element, numbers) if element.tag == "li" else "")
            text = element.text
        if text:
            yield text.replace("\n", _LINE) if preformatted else text


def _shown_instead(element: Any) -> str | None:
    """The text that stands for an element and all its content, if any does."""
    tag = element.tag
    if tag in ("script", "style", "template", "datalist", "xml") or "hidden" in element.attrib:
        return ""
    if _HIDDEN.search(element.get("style", "")):
        return ""
    if tag == "input":
        kind = element.get("type", "").lower()
        if kind in ("checkbox", "radio"):
            return f" {TICKED if 'checked' in element.attrib else UNTICKED} "
        return "" if kind in ("hidden", "password") else f" {element.get('value', '')} "
    if tag == "select":
        options = element.findall(".//option")
        chosen = [option for option in options if "selected" in option.attrib] or options[:1]
        return f" {', '.join(option.text or '' for option in chosen)} "
    return f" {element.get('alt')} " if tag == "img" and element.get("alt") else None


def _around(element: Any) -> tuple[str, str]:
    tag = element.tag
    if tag in ("td", "th"):
        span = element.get("colspan", "1")
        return _CELL, " " + _CELL * (int(span) - 1 if re.fullmatch("[1-9][0-9]?", span) else 0)
    if tag in ("s", "strike", "del"):
        return "~~", "~~"
    styled = _POSITION.search(element.get("style", "")) if tag == "span" else None
    if position := _POSITIONS.get(styled[1].lower() if styled else tag):
        return marks.start(position), marks.END
    # A cell's only paragraph stays on the line of its row, and an item's beside its number.
    if tag in ("p", "div") and (parent := element.getparent()).tag in ("td", "th", "li"):
        alone = element.getnext() is None or parent.tag == "li"
        if alone and element.getprevious() is None:
            return " ", _LINE if parent.tag == "li" else " "
    return _BREAKS.get(tag, ""), _BREAKS.get(tag, "")


def _bullet(item: Any, numbers: dict[Any, int]) -> str:
    listing = item.getparent()
    if listing.tag != "ol":
        return "- "
    given = item.get("value") or (listing not in numbers and listing.get("start")) or ""
    numbers[listing] = int(given) if re.fullmatch(r"-?[0-9]{1,9}", given) else numbers.get(listing, 0) + 1
    return f"{list_number(numbers[listing], listing.get('type', '1'))}. "


def _break(run: str) -> str:
    """What a run of breaks becomes. A row's first cell follows a line break, and needs no bar."""
    before, cell, _ = run.partition(_CELL)
    if cell and _LINE not in run:
        return " | " * run.count(_CELL)
    empty_cells = run.rpartition(_LINE)[2].count(_CELL) - 1
    return ("\n\n" if _BLOCK in before else "\n") + "| " * empty_cells
