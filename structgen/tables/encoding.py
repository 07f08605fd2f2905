"""Which encoding a text file has."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from structgen.errors import InputError

# UTF-32's mark starts with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_HIGH = re.compile(rb"[\x80-\xff]")
_UTF8 = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
# Western text has accents singly or in pairs. Cyrillic, Greek and East Asian code pages give long runs, Shift JIS
# gives 0x82 and 0x83, and those of DOS and old Macs put capitals and signs inside words.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{3,}|[\x82\x83]|(?<=[A-Za-z])[\x86-\x8c\x8e\x9f\xa3-\xa5\xb3](?=[a-z])"
)
_FIX = 'Save it as UTF-8 ("CSV UTF-8" in Excel).'


def open_text(path: Path, notes: list[str] | None = None) -> TextIO:
    """Open a file in its own encoding, with line ends untouched. Reading it cannot fail to decode."""
    encoding = _detect(path)
    if encoding == "cp1252" and notes is not None:
        notes.append(f"{path.name} is not UTF-8 and was read as Windows-1252. If accents look wrong, save it as UTF-8.")
    return path.open(encoding=encoding, newline="")


def _detect(path: Path) -> str:
    head = next(_chunks(path), b"")[:4096]
    declared = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None) or _bare_utf16(head)
    if not declared and len(_CONTROL.findall(head)) > max(8, len(head) // 25):
        raise InputError(f"{path.name} is not a text file. Export the table as CSV or xlsx.")
    encoding = declared or "utf-8"
    line = _first_bad_line(path, encoding)
    if line is None:
        return encoding
    if declared:
        name = declared.removesuffix("-sig").upper()
        raise InputError(f"{path.name}, line {line}: the file is {name}, but this line is not. {_FIX}")
    high = utf8 = foreign = 0
    for chunk in _chunks(path):
        high += len(_HIGH.findall(chunk))
        utf8 += sum(map(len, _UTF8.findall(chunk)))
        foreign += sum(map(len, _NOT_WESTERN.findall(chunk)))
    if foreign * 3 > high or utf8 * 5 > high or _first_bad_line(path, "cp1252"):
        raise InputError(f"{path.name}, line {line}: the encoding is neither UTF-8 nor Windows-1252 throughout. {_FIX}")
    return "cp1252"


def _bare_utf16(head: bytes) -> str | None:
    """Without a mark, UTF-16 shows by the zero byte in each ASCII character, always on the same side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) * 10 < len(head) or min(even, odd) * 4 >= max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _first_bad_line(path: Path, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in _chunks(path):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object.count(b"\n", 0, error.start)
    return None


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
