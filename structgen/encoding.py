"""Opening a text file in its own encoding."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from structgen.errors import InputError

# The lowest number wins. The library's own ranking goes by looks, and takes UTF-8 such as "£3.50" for Windows-1252.
_ENCODINGS = {"utf_8": 0, "utf_32": 1, "utf_16": 2, "cp1252": 3, "utf_16_le": 4, "utf_16_be": 4}
_MOST_CHAOS = 2.0  # binary data scores above this, and so does UTF-16 when it is read a byte at a time
_SAMPLE_BYTES = 1 << 20
_STRAY = re.compile("[\udc80-\udcff]")  # a byte that is not UTF-8, as `surrogateescape` gives it
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")
_FIX = 'Save it as UTF-8 ("CSV UTF-8" in Excel).'


@contextmanager
def open_text(path: Path, notes: list[str] | None = None, name: str | None = None) -> Iterator[TextIO]:
    """Open a file with its line ends untouched. `name` is what messages call it."""
    from charset_normalizer import from_bytes

    name = name or path.name
    sample = _sample(path)
    # Any even number of bytes reads as Chinese in UTF-16. Without a mark, the zero in a line end has to show it.
    possible = [encoding for encoding in _ENCODINGS if b"\0" in sample or not encoding.startswith("utf_16_")]
    matches = from_bytes(sample, cp_isolation=possible, threshold=_MOST_CHAOS, preemptive_behaviour=False)
    if not matches:
        if b"\0" not in sample:
            _refuse_mixed(path, name)
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {_FIX}")
    encoding = min(
        (codecs.lookup(match.encoding).name.replace("-", "_") for match in matches), key=_ENCODINGS.__getitem__
    )
    if encoding == "cp1252":
        _refuse_mixed(path, name)
        if notes is not None:
            words = (word for word in re.findall(r"[^\s,;\"]+", sample.decode(encoding)) if not word.isascii())
            shown = ", ".join(list(dict.fromkeys(words))[:3])
            notes.append(
                f"{name} is not UTF-8 and was read as Windows-1252: {shown:.80}. If that looks wrong, save it as UTF-8."
            )
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf_8" else encoding, newline="") as file:
            yield file
    except UnicodeDecodeError:
        if encoding == "utf_8":
            _refuse_mixed(path, name)
        raise InputError(f"{name} is not in one encoding throughout. {_FIX}") from None


def _refuse_mixed(path: Path, name: str) -> None:
    """Refuse UTF-8 with stray bytes in it. Windows-1252 reads nearly any bytes, and would garble the good lines."""
    stray, has_utf8 = None, False
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if line.isascii():
                continue
            found = _STRAY.search(line)
            if found and not stray:
                stray = number, line[max(found.start() - 20, 0) : found.end() + 20].strip()
            # Two bytes of Windows-1252 can pass for UTF-8 by chance, as the end of „groß“ does.
            has_utf8 = has_utf8 or len(_DECODED.findall(line)) > len(_STRAY.findall(line))
            if stray and has_utf8:
                near = _STRAY.sub("\ufffd", stray[1])
                raise InputError(
                    f'{name}, line {stray[0]} has a character that is not UTF-8, in "{near}", though other text in '
                    f"the file is. Type that character again, and any like it. {_FIX}"
                )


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
