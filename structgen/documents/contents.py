"""A file's whole content: its own text, and then that of its attachments, whose pages are numbered on from its own."""

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from structgen.documents.characters import UNKNOWN
from structgen.documents.document import LOCKED, Attachment, Budget, Document, Unreadable, join
from structgen.documents.files import is_hidden, member_name
from structgen.documents.kinds import REFUSED, choose_reader, ending

# Control codes, halves of a character, and codes of a symbol font that the file does not name
_NO_CHARACTER = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\ud800-\udfff\uf020-\uf0ff]")
_BULLET = re.compile("[\uf0a7\uf0b7\uf0d8]")
_DEEPEST = 5  # attachments of attachments
_SHOWN_PIXELS = 1_800_000
_SHOWN_SIDE = 3_000


def read(name: str, data: bytes, budget: Budget) -> Document:
    """Raises Unreadable only if the file itself cannot be opened. An attachment that cannot gives a note."""
    parts, before = [], 0
    for part_name, part_data, part in _walk(name, data, budget, depth=0):
        part.pages = [(start, before + number) for start, number in part.pages]
        parts.append(part)
        if part.attachments or len(parts) > 1:
            before += _count_pages(part_name, part_data)
    # A page runs to the start of the next, so text that is on no page has to come first.
    document = join(sorted(parts, key=lambda part: bool(part.pages)))
    document.text = _NO_CHARACTER.sub(UNKNOWN, _BULLET.sub("•", document.text))
    if UNKNOWN in document.text:
        document.notes.append(f"Some characters could not be read, and stand as {UNKNOWN}.")
    document.notes = [note.encode(errors="replace").decode() for note in dict.fromkeys(document.notes)]
    return document


def draw(name: str, data: bytes, number: int, budget: Budget) -> bytes | None:
    """A page as JPEG, by the number that `read` gave it."""
    for part in _parts(Attachment(name, data), budget, depth=0):
        count = _count_pages(*part)
        if 0 < number <= count:
            image = _reader(*part).draw_page(part.data, number, _SHOWN_PIXELS)
            image.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
            image.save(saved := io.BytesIO(), "JPEG", quality=85)
            return saved.getvalue()
        number -= count
    return None


def _reader(name: str, data: bytes) -> Any:
    if not data:
        raise Unreadable("is empty. Check that it was saved in full.")
    if not (reader := choose_reader(name, data)):
        raise Unreadable(REFUSED.get(ending(name), "is not of a kind that can be read."))
    return import_module(f"structgen.documents.{reader}")


def _walk(name: str, data: bytes, budget: Budget, depth: int) -> Iterator[tuple[str, bytes, Document]]:
    """The file and, depth first, its attachments."""
    budget.restart_clock()
    try:
        document = _read_one(name, data, budget, depth)
    except Unreadable as error:
        if not depth:
            raise
        note = f'The attachment "{name:.200}" was not read: it {error}'
        yield name, data, Document(f"Attachment: {name} (not read)", notes=[note])
        return
    attachments = document.attachments
    if depth:
        document.notes = [f'In the attachment "{name:.200}": {note[0].lower()}{note[1:]}' for note in document.notes]
        document = join([Document(f"Attachment: {name}"), document])
        document.pages[:1] = [(0, number) for _, number in document.pages[:1]]
    yield name, data, document
    for attachment in attachments:
        yield from _walk(*attachment, budget, depth + 1)


def _read_one(name: str, data: bytes, budget: Budget, depth: int) -> Document:
    if depth > _DEEPEST:
        raise Unreadable(f"lies inside more than {_DEEPEST} other files. Save it as a file of its own.")
    try:
        if ending(name) == "zip":
            return Document(attachments=_unzip(data, budget))
        return _reader(name, data).read(data, budget)
    except (Unreadable, MemoryError, ImportError):
        raise
    # A damaged document raises whatever its library's parser does, and one in Rust raises no Exception.
    except BaseException as error:
        reason = "unknown format" if "BytesIO" in str(error) else f"{error!s:.80}"
        raise Unreadable(f"is damaged or is not a .{ending(name)} file ({reason}). Save it again.") from None


def _parts(file: Attachment, budget: Budget, depth: int) -> Iterator[Attachment]:
    """As `_walk`, without reading any text."""
    yield file
    try:
        is_zip = ending(file.name) == "zip"
        attachments = _unzip(file.data, budget) if is_zip else _reader(*file).attachments(file.data)
    # It is damaged, or of a kind that has none.
    except Exception:
        return
    for attachment in attachments if depth <= _DEEPEST else ():
        yield from _parts(attachment, budget, depth + 1)


def _count_pages(name: str, data: bytes) -> int:
    try:
        return _reader(name, data).count_pages(data) if choose_reader(name, data) in ("pdf", "images") else 0
    except Exception:
        return 0


def _unzip(data: bytes, budget: Budget) -> list[Attachment]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if not (member.is_dir() or is_hidden(member.filename))]
        if any(member.flag_bits & 1 for member in members):
            raise Unreadable(LOCKED)
        budget.spend_unpacked(sum(member.file_size for member in members))
        return [Attachment(member_name(member), archive.read(member)) for member in members]
