"""Where values came from, as a flat file gives it: the page, and the words around each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from structgen.records import OutputField, Record

Span = Mapping[str, Any]

_AROUND = 50  # characters on each side
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")


def sample_spans(fields: Sequence[OutputField], records: Iterable[Record]) -> dict[str, Span]:
    """A span for each value that has any, with a page if one has. A list's first item stands for all its items."""
    found: dict[str, Span] = {}
    for record in records if any(map(_may_have_evidence, fields)) else ():
        for key, span in evidence_of(record).items():
            if span.get("page") or first_item(key) not in found:
                found[first_item(key)] = span
    return found


def evidence_of(record: Mapping[str, Any]) -> Mapping[str, Span]:
    return record.get("evidence") or {}


def first_item(key: str) -> str:
    return _INDEX.sub("0", key)


def spans_at(evidence: Mapping[str, Span], key: str, field: OutputField) -> list[Span]:
    """The span of the field's value at this key, or those of its items."""
    if key in evidence or field.kind != "json":
        return [evidence[key]] if key in evidence else []
    return [span for inner, span in evidence.items() if not key or inner.startswith(f"{key}.")]


def page_cell(spans: list[Span], field: OutputField) -> int | list[int] | None:
    pages = sorted({span["page"] for span in spans if span.get("page")})
    return None if not pages else pages if field.kind == "json" else pages[0]


def words_cell(spans: list[Span], record: Record) -> str | None:
    return " | ".join(_words(str(record["input"].get(span["column"])), span) for span in spans) or None


def _words(text: str, span: Span) -> str:
    """`… Total due «£45.00» Thank you …`"""
    start, end = span["start"], span["end"]
    before, after = text[max(start - _AROUND, 0) : start], text[end : end + _AROUND]
    # Half a word is left out, where the script has spaces.
    if start > _AROUND:
        before = "… " + re.sub(r"^\S*\s", "", before)
    if end + _AROUND < len(text):
        after = re.sub(r"\s\S*$", "", after) + " …"
    return " ".join(f"{before}«{text[start:end]}»{after}".split())


def _may_have_evidence(field: OutputField) -> bool:
    if field.items:
        return any(map(_may_have_evidence, field.items))
    return bool(field.quote) or field.format in ("date", "time", "date-time") or field.kind == "json"
