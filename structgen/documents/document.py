"""A document's text, with its pages, its doubtful words and its notes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from structgen.errors import InputError
from structgen.settings import Limits

LOCKED = "is locked with a password. Save a copy without one."
_LONGEST_LIST = 120


class Unreadable(InputError):
    """Why a document gives no text, in words that follow its name: "is locked with a password. …"."""


class Attachment(NamedTuple):
    name: str
    data: bytes


@dataclass
class Document:
    """See `records.Origin` for the fields. Notes do not name the file, since they outlive its name."""

    text: str = ""
    pages: list[tuple[int, int]] = field(default_factory=list)
    uncertain: list[tuple[int, int, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)  # not read yet


@dataclass
class Budget:
    """What reading one file may use. `restart_clock` gives the next page its own time."""

    limits: Limits
    threads: int
    restart_clock: Callable[[], None]
    scanned: int = 0
    unpacked: int = 0

    def spend_scans(self, count: int) -> None:
        self.scanned += count
        if self.scanned > (most := self.limits.max_scanned_pages):
            raise Unreadable(
                f"has more than {most:,} pages or pictures to recognise. "
                "Split it into smaller files, or raise STRUCTGEN_MAX_SCANNED_PAGES."
            )

    def spend_unpacked(self, size: int) -> None:
        self.unpacked += size
        if self.unpacked > (most := self.limits.max_unpacked_mb) << 20:
            raise Unreadable(
                f"has more than {most:,} MB when unpacked. "
                "Split it into smaller parts, or raise STRUCTGEN_MAX_UNPACKED_MB."
            )


def join(parts: Iterable[Document], separator: str = "\n\n") -> Document:
    texts: list[str] = []
    whole, length = Document(), 0
    for part in parts:
        start = length + len(separator) if texts else 0
        if part.text:
            texts.append(part.text)
            length = start + len(part.text)
        whole.pages += [(start + offset, number) for offset, number in part.pages]
        whole.uncertain += [(start + first, start + last, certainty) for first, last, certainty in part.uncertain]
        whole.notes += part.notes
    whole.text = separator.join(texts)
    whole.pages = [(min(start, length), number) for start, number in whole.pages]
    return whole


def name_pages(numbers: list[int]) -> str:
    """As in "page 2" or "pages 1-3, 7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    if len(listed) > _LONGEST_LIST:
        listed = listed[:_LONGEST_LIST].rpartition(",")[0] + " and others"
    return f"page{'s' * (len(numbers) > 1)} {listed}"
