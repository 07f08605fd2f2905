"""What a reader tells the user about the pages that went to text recognition."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from structgen.documents.document import Budget, name_pages

if TYPE_CHECKING:
    from PIL.Image import Image

    from structgen.documents.ocr import Recognised

_MOST_UNCERTAIN = 0.35  # of a page's words


@dataclass
class Scans:
    """The recognised pages of one document."""

    budget: Budget
    read: list[int] = field(default_factory=list)
    illegible: list[int] = field(default_factory=list)
    unreliable: list[int] = field(default_factory=list)

    def recognise(self, image: "Image") -> "Recognised":
        from structgen.documents.ocr import recognise  # typed documents should not wait for NumPy

        self.budget.restart_clock()
        return recognise(image, self.budget.threads)

    def record(self, number: int, found: "Recognised") -> None:
        if found.boxes:
            self.read.append(number)
        if found.illegible:
            self.illegible.append(number)
        words = sum(len(box.text.split()) for box in found.boxes)
        if sum(len(box.uncertain) for box in found.boxes) > max(2, _MOST_UNCERTAIN * words):
            self.unreliable.append(number)

    def notes(self, name: Callable[[list[int]], str] = name_pages) -> list[str]:
        notes = []
        if self.read:
            notes.append(f"Text on {name(self.read)} was recognised from a picture.")
        if self.illegible:
            notes.append(f"Some lines on {name(self.illegible)} could not be made out. See the original.")
        if self.unreliable:
            notes.append(
                f"Much of the text on {name(self.unreliable)} may be wrong. The picture is unclear, or its "
                "script is not Latin, Chinese or Japanese."
            )
        return notes
