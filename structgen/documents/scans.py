"""What a reader tells the user about the pages that went to text recognition."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from structgen.documents.document import Budget, name_pages

if TYPE_CHECKING:
    from PIL.Image import Image

    from structgen.documents.ocr import Recognised


@dataclass
class Scans:
    """The recognised pages of one document."""

    budget: Budget
    read: list[int] = field(default_factory=list)
    illegible: list[int] = field(default_factory=list)

    def recognise(self, image: "Image") -> "Recognised":
        from structgen.documents.ocr import recognise  # typed documents should not wait for NumPy

        self.budget.restart_clock()
        return recognise(image, self.budget.threads)

    def record(self, number: int, found: "Recognised") -> None:
        if found.boxes:
            self.read.append(number)
        if found.illegible:
            self.illegible.append(number)

    def notes(self) -> list[str]:
        notes = []
        if self.read:
            notes.append(f"Text on {name_pages(self.read)} was recognised from a picture.")
        if self.illegible:
            notes.append(f"Some lines on {name_pages(self.illegible)} could not be made out. See the original.")
        return notes
