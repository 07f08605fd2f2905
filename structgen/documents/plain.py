"""Plain text, and the bytes of an HTML page or an e-mail's part."""

import tempfile
from contextlib import suppress
from pathlib import Path

import webencodings

from structgen.documents.document import Budget, Document, Unreadable
from structgen.encoding import open_text
from structgen.errors import InputError

_SUBJECT = "The text"


def read(data: bytes, budget: Budget) -> Document:
    return decode(data)


def decode(data: bytes, charset: str | None = None) -> Document:
    """`charset` is what the text declares, by any name that browsers know. Programs often declare a wrong one."""
    encoding = webencodings.lookup(charset or "")
    name = encoding.codec_info.name if encoding and encoding.name != "replacement" else charset
    # ISO-2022-JP, UTF-7 and UTF-16 are valid UTF-8 too. In any other encoding, that does not happen by chance.
    if b"\0" not in data and not (name and data.isascii()):
        with suppress(UnicodeDecodeError):
            return Document(_tidy(data.decode("utf-8-sig")))
    if name and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        with suppress(UnicodeError, LookupError):
            return Document(_tidy(data.decode(name)))
    if encoding and encoding.name != "utf-8":
        return Document(_tidy(webencodings.decode(data, encoding)[0]))
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_bytes(data)
        try:
            with open_text(path, notes, _SUBJECT) as file:
                return Document(_tidy(file.read()), notes=notes)
        except InputError as error:
            if charset:
                return Document(_tidy(data.decode(errors="replace")))
            raise Unreadable(str(error).removeprefix(_SUBJECT).lstrip()) from None


def _tidy(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
