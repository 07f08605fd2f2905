"""Writing into an RTF file, as text, what anydoc would drop; and taking out tracked deletions, which it would keep."""

import re
from dataclasses import dataclass, field, replace

from structgen.documents import marks
from structgen.documents.characters import TICKED, UNTICKED, symbol_font

_TOKEN = re.compile(rb"\\([a-z]+)(-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[\r\n]+|[^\\{}\r\n]+", re.DOTALL)
_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+-?\d* ?|\{[^{}]*\}|\s)*([A-Za-z][A-Za-z0-9 ]*)[;{]")
_SYMBOL_FIELD = re.compile(rb'SYMBOL (\d{1,5}) .{0,20}?"([^"]+)"')
_POSITIONS = {b"super": marks.RAISED, b"sub": marks.LOWERED, b"nosupersub": None, b"plain": None}
_NOT_TEXT = {b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"fldinst", b"listtext", b"pntext", b"objdata"}
_NOT_TEXT |= {b"listtable", b"listoverridetable", b"pgdsctbl", b"sp"}
_MARGIN = re.compile(rb"(header|footer)[lrf]?")


@dataclass
class _Group:
    position: str | None = None
    font: str | None = None
    deleted: bool = False
    is_text: bool = True
    role: bytes = b""  # "header", "footer", "annotation" or "field"
    start: int = 0  # its place in the output
    marked: list[str] = field(default_factory=list)  # the styles whose marks are open


def prepare_rtf(data: bytes) -> bytes:
    fonts = {number: symbol_font(name.decode()) for number, name in reversed(_FONT.findall(data[:200_000]))}
    output: list[bytes] = []
    footers: list[bytes] = []
    groups, seen, place = [_Group()], set(), 0
    while token := _TOKEN.match(data, place):
        place, group, text, word = token.end(), groups[-1], token[0], token[1]
        is_character = word in (b"u", b"endash", b"emdash") or not (word or text[:1] in b"{}\r\n" or text == b"\\*")
        if group.is_text and (is_character or text[:1] not in b"\r\n"):
            styles = [style for style in (group.position, group.font) if style and is_character and not group.deleted]
            if styles != group.marked:
                output.append(_literal(marks.END * len(group.marked) + "".join(map(marks.start, styles))))
                group.marked = styles
        if text == b"{":
            groups.append(replace(group, role=b"", start=len(output), marked=[]))
        elif text == b"}" and len(groups) > 1:
            groups.pop()
            if len(groups) == 1:
                output += footers
            elif group.role:
                content = b"".join(output[group.start :]) + text
                del output[group.start :]
                if group.role == b"field":
                    output += [_literal(_field_value(content)), content]
                elif group.role == b"annotation":
                    output += [b" [Comment: ", content.replace(b"\\*", b"", 1), b"]"]
                elif (words := re.sub(rb"\\[a-z]+-?\d* ?|[{}\s]", b"", content)) not in seen:
                    seen.add(words)
                    (footers if group.role == b"footer" else output).append(b"{\\par}" + content + b"{\\par}")
                continue
        elif is_character and group.deleted:
            continue
        elif word == b"bin":
            size = max(int(token[2] or 0), 0)
            text, place = text + data[place : place + size], place + size
        elif word and not _apply(group, word, token[2], fonts):
            continue
        output.append(text)
    return b"".join(output)


def _apply(group: _Group, word: bytes, number: bytes | None, fonts: dict[bytes, str | None]) -> bool:
    """Note a control word's effect. False for one that would make anydoc skip its group."""
    if word in _POSITIONS:
        group.position = _POSITIONS[word] if number != b"0" else None
    if word in (b"f", b"plain"):
        group.font = fonts.get(number or b"")
    if word in (b"deleted", b"plain"):
        group.deleted = word == b"deleted" and number != b"0"
    if word in (b"footnote", b"annotation"):
        group.position = None
    if word in _NOT_TEXT:
        group.is_text = False
    if word == b"field":
        group.role = word
    elif group.is_text and (word == b"annotation" or _MARGIN.fullmatch(word)):
        group.role = word if word == b"annotation" else word[:6]
        return False
    return True


def _field_value(field: bytes) -> str:
    """What a symbol, a tick box or a list shows, since those fields store no result."""
    if (symbol := _SYMBOL_FIELD.search(field)) and int(symbol[1]) >= 32:
        return marks.mark(chr(int(symbol[1])), symbol_font(symbol[2].decode("latin-1")))
    settings = {name: int(number) for name, number in re.findall(rb"\\ff(type|res|defres)(\d+)", field)}
    result = settings.get(b"res", 25)
    result = settings.get(b"defres", 0) if result == 25 else result  # 25 stands for "as by default"
    if settings.get(b"type") == 1:
        return TICKED if result else UNTICKED
    if settings.get(b"type") == 2:
        entry = b"".join(re.findall(rb"\\ffl ([^{}]*)", field)[result : result + 1])
        return re.sub(rb"\\'(\w\w)", lambda code: bytes.fromhex(code[1].decode()), entry).decode("cp1252", "replace")
    return ""


def _literal(text: str) -> bytes:
    codes = memoryview(text.encode("utf-16-le", "replace")).cast("h")
    return b"{\\uc0%b}" % b"".join(b"\\u%d " % code for code in codes) if text else b""
