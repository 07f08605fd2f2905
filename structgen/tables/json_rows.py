"""JSON and JSON Lines, read one row at a time whichever of the two a file turns out to be."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from structgen.errors import InputError
from structgen.tables.objects import from_objects
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

_CHUNK_CHARS = 1 << 18
_LONGEST_TOKEN = 16  # a fault this close to the end of the buffer may be a literal or an escape cut in two
_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|(?://|```)[^\r\n]*)*+")
_decode = json.JSONDecoder().raw_decode


def read_json(file: TextIO, source: Source, may_be_wrapped: bool) -> Table:
    scanner = _Scanner(file, source.name)
    if scanner.peek() == "[":
        return from_objects(scanner.array(), source, Spool())
    items = scanner.values()
    head = list(islice(items, 2))
    if may_be_wrapped and len(head) == 1 and isinstance(head[0], dict):
        return from_objects(_unwrap(head[0], source), source, Spool())
    return from_objects(chain(head, items), source, Spool())


def _unwrap(document: dict[str, Any], source: Source) -> Iterable[Any]:
    """The rows of a file that is one object: as pandas or a web service writes a table, or else that one row."""
    parts = list(document.values())
    lists = {key: part for key, part in document.items() if isinstance(part, list) and part}
    names, data = lists.get("columns", []), lists.get("data", [])
    if names and data and all(isinstance(row, list) and len(row) == len(names) for row in data):
        return (dict(zip(map(str, names), row, strict=True)) for row in data)
    tables = [key for key, part in lists.items() if all(isinstance(item, dict) for item in part)]
    if len(tables) == 1:
        source.notes.append(f'{source.name}: the rows are those under "{tables[0]:.40}".')
        return lists[tables[0]]
    if tables:
        raise InputError(f'{source.name} has rows under both "{tables[0]:.40}" and "{tables[1]:.40}". Keep one list.')
    if len(lists) == len(parts) and len(set(map(len, parts))) == 1:
        return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(map(str.isdigit, parts[0])):
            return ({name: part[index] for name, part in document.items()} for index in parts[0])
        if all(map(str.isdigit, document)):
            return parts
    return [document]


class _Scanner:
    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def values(self, end: str = "") -> Iterator[Any]:
        while self.peek() not in ("", end):
            yield self._value()

    def array(self) -> Iterator[Any]:
        self._at += 1
        yield from self.values("]")
        if not self.peek():
            raise self._fault(self._at, "the file ends before its closing ]")
        self._at += 1
        if self.peek():
            raise self._fault(self._at, "more follows the closing ]")

    def peek(self) -> str:
        """The first character of the next value, or "" at the end."""
        while True:
            between = _BETWEEN.match(self._text, self._at)
            assert between
            if between.end() + _LONGEST_TOKEN < len(self._text) or not self._read_more():
                self._at = between.end()
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not (cut and self._read_more()):
                    raise self._fault(error.pos, error.msg.removesuffix(" at").removesuffix(" starting")) from None
            except (ValueError, RecursionError):
                raise self._fault(self._at, "a number is too long or the nesting too deep") from None

    def _read_more(self) -> bool:
        # Doubling keeps the work on one huge value linear.
        more = self._file.read(max(_CHUNK_CHARS, len(self._text) - self._at))
        if more:
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _fault(self, position: int, cause: str) -> InputError:
        line = self._line + self._text.count("\n", 0, position)
        return InputError(
            f"{self._name}, line {line} is not valid JSON: {cause}. "
            "Correct it there; the file must be a list of objects, or one object on each line."
        )
