"""Photos and scans. Each frame of a TIFF file is a page."""

import io
import math
from typing import Any

from PIL import Image, ImageOps

from structgen.documents.document import Budget, Document, join, name_pages
from structgen.documents.layout import arrange
from structgen.documents.ocr import MOST_PIXELS
from structgen.documents.scans import Scans

# Pillow would run Ghostscript for EPS, whatever the file's name.
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP")
_SMALLEST_PICTURE = 120_000  # pixels; icons and most logos have fewer

Image.MAX_IMAGE_PIXELS = None  # the worker's memory is the limit, and phones take 200 million


def read(data: bytes, budget: Budget) -> Document:
    count, scans, pages, blank = count_pages(data), Scans(budget), [], []
    budget.spend_scans(count)
    for number in range(1, count + 1):
        found = scans.recognise(draw_page(data, number, MOST_PIXELS))
        scans.record(number, found)
        pages.append(arrange(found.boxes))
        pages[-1].pages = [(0, number)]
        if not found.boxes:
            blank.append(number)
    document = join(pages)
    document.notes = scans.notes() + [f"No text was found on {name_pages(blank)}."] * bool(blank and document.text)
    return document


def read_embedded(data: bytes, budget: Budget) -> Document:
    """A picture inside an Office file, where it is no page."""
    if is_small(data):
        return Document()
    budget.spend_scans(1)
    scans = Scans(budget)
    found = scans.recognise(draw_page(data, 1, MOST_PIXELS))
    scans.record(1, found)
    document = arrange(found.boxes)
    document.notes = scans.notes(lambda _: "an embedded figure")
    return document


def count_pages(data: bytes) -> int:
    image = _open(data)
    # The further frames of other formats are previews or animation.
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def is_small(data: bytes) -> bool:
    return math.prod(_open(data).size) < _SMALLEST_PICTURE


def draw_page(data: bytes, number: int, most_pixels: int) -> Image.Image:
    """As a viewer shows it: turned as the camera noted, and on white."""
    image: Image.Image = _open(data)
    image.seek(number - 1)
    across, down = (float(dots) for dots in image.info.get("dpi", (1, 1)))
    # A fax has half as many dots down the page as across it.
    stretch = across / down if down and 1.5 < across / down < 4.5 else 1
    scale = min(1, math.sqrt(most_pixels / (image.width * image.height * stretch)))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale * stretch))
    image.draft("RGB", size)
    if image.mode.startswith(("I", "F")):
        image = image.convert("F")
        brightest: Any = image.getextrema()[1]
        image = image.point(lambda value: value * (255 / (brightest or 1))).convert("L")
    elif image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode != "RGB":
        image = image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = ImageOps.exif_transpose(image if image.size == size else image.resize(size, reducing_gap=2))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=_FORMATS)
