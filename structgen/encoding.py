"""Opening a text file in its own encoding."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from structgen.errors import InputError

# The lowest number wins. The library's own ranking goes by looks, and takes UTF-8 such as "£3.50" for Windows-1252.
_ENCODINGS = {"utf_8": 0, "utf_32": 1, "utf_16": 2, "cp1252": 3, "utf_16_le": 4, "utf_16_be": 4}
_MOST_CHAOS = 2.0  # binary data scores above this, and so does UTF-16 when it is read a byte at a time
_SAMPLE_BYTES = 1 << 20
_FIX = 'Save it as UTF-8 ("CSV UTF-8" in Excel).'


@contextmanager
def open_text(path: Path, notes: list[str] | None = None, name: str | None = None) -> Iterator[TextIO]:
    """Open a file with its line ends untouched. `name` is what messages call it."""
    from charset_normalizer import from_bytes

    name = name or path.name
    matches = from_bytes(_sample(path), cp_isolation=[*_ENCODINGS], threshold=_MOST_CHAOS, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {_FIX}")
    encoding = min(
        (codecs.lookup(match.encoding).name.replace("-", "_") for match in matches), key=_ENCODINGS.__getitem__
    )
    if encoding == "cp1252" and notes is not None:
        notes.append(f"{name} is not UTF-8 and was read as Windows-1252. If letters look wrong, save it as UTF-8.")
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf_8" else encoding, newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{name} is not in one encoding throughout. {_FIX}") from None


def _sample(path: Path) -> bytes:
    """The first block that is not ASCII, since the library needs its input in memory."""
    with path.open("rb") as file:
        block = first = file.read(_SAMPLE_BYTES)
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
    end = len(block)
    # A full block may end inside a character. Two ASCII bytes end one, in UTF-8 and UTF-16 alike.
    while len(block) == _SAMPLE_BYTES and not block[end - 2 : end].isascii():
        end -= 2
    return block[:end] if block else first
