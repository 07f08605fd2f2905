"""Text recognition on this machine, with the two PP-OCR models in RapidOCR's wheel.

RapidOCR's own pipeline pads every line to 320 pixels, gives one score for a whole line, and cannot turn a page. So its
steps are called one by one here, which also leaves out the code that downloads models.
"""

import math
import os
import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy
from PIL import Image

from structgen.documents.layout import Box

MOST_PIXELS = 16_000_000  # more adds no detail that the models use

_DETECTED_PIXELS = 1_000_000
_SMALLEST_LINE = 13  # pixels; under this, lines run together, so detection is repeated on a larger copy
_LINE_HEIGHT = 48  # of the recogniser's input
_WIDEST_LINE = 6_400
_CERTAIN = 0.9
_LEGIBLE = 0.5


class Recognised(NamedTuple):
    boxes: list[Box]  # in pixels of the upright picture
    turns: int  # the quarter turns, anticlockwise, that made it upright
    illegible: int  # lines that were found and could not be read


class _Models(NamedTuple):
    detector: Any
    recogniser: Any
    alphabet: list[str]


def recognise(image: Image.Image, threads: int) -> Recognised:
    models = _load(threads)
    pixels = numpy.asarray(image.convert("RGB"))[:, :, ::-1].copy()  # the models take BGR
    corners = _detect(models, pixels)
    if turns := _find_turns(models, pixels, corners):
        pixels = numpy.rot90(pixels, turns).copy()
        corners = _detect(models, pixels)
    boxes, illegible = [], 0
    for quad, place in zip(corners, _straighten(corners, pixels.shape), strict=True):
        text, certainties = _read_line(models, _crop(pixels, quad))
        if text and numpy.mean(certainties) >= _LEGIBLE:
            words = ((*word.span(), min(certainties[word.start() : word.end()])) for word in re.finditer(r"\S+", text))
            uncertain = tuple((start, end, round(least, 3)) for start, end, least in words if least < _CERTAIN)
            boxes.append(Box(*place, text, uncertain))
        else:
            # Specks and ornaments are about as wide as they are high.
            illegible += place[2] - place[0] > 2 * (place[3] - place[1])
    return Recognised(boxes, turns, illegible)


@cache
def _load(threads: int) -> _Models:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library starts
    import cv2
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    cv2.setNumThreads(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Each picture has another size, so memory that is kept for the next one only piles up.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    detector, recogniser = (
        onnxruntime.InferenceSession(
            str(files("rapidocr") / "models" / f"PP-OCRv6_{task}_small.onnx"), options, ["CPUExecutionProvider"]
        )
        for task in ("det", "rec")
    )
    letters = recogniser.get_modelmeta().custom_metadata_map["character"].splitlines()
    return _Models(detector, recogniser, ["", *letters, " "])


def _run(model: Any, pixels: numpy.ndarray) -> numpy.ndarray:
    scaled = pixels.transpose(2, 0, 1)[None].astype(numpy.float32) / 127.5 - 1
    return model.run(None, {model.get_inputs()[0].name: scaled})[0]


def _detect(models: _Models, pixels: numpy.ndarray, area: int = _DETECTED_PIXELS) -> numpy.ndarray:
    """The four corners of each line, clockwise from the top left."""
    import cv2
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    height, width = pixels.shape[:2]
    scale = min(math.sqrt(area / (height * width)), 2)
    size = [max(32, round(side * scale / 32) * 32) for side in (width, height)]
    resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    outline = DBPostProcess(thresh=0.3, box_thresh=0.5, max_candidates=10_000, unclip_ratio=1.6, use_dilation=True)
    corners = numpy.array(outline(_run(models.detector, resized), (height, width))[0], numpy.float32).reshape(-1, 4, 2)
    may_grow = area == _DETECTED_PIXELS and scale < 1 and len(corners)
    if may_grow and numpy.median(numpy.minimum(*_sides(corners))) * scale < _SMALLEST_LINE:
        return _detect(models, pixels, 3 * area)
    return corners


def _sides(corners: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray]:
    """The width and the height of each line."""
    width, height = (numpy.linalg.norm(corners[:, other] - corners[:, 0], axis=1) for other in (1, 3))
    return width, height


def _crop(pixels: numpy.ndarray, quad: numpy.ndarray) -> numpy.ndarray:
    """A line, lying flat. One that stands is turned anticlockwise."""
    from rapidocr.utils.process_img import get_rotate_crop_image

    return get_rotate_crop_image(pixels, quad)


def _find_turns(models: _Models, pixels: numpy.ndarray, corners: numpy.ndarray) -> int:
    """The shape of the lines tells whether the page lies on its side; reading a few both ways tells which way is up."""
    widths, heights = _sides(corners)
    standing, lying = heights > 1.5 * widths, widths > 1.5 * heights
    sideways = bool(heights[standing].sum() > widths[lying].sum())
    chosen = numpy.flatnonzero(standing if sideways else lying)
    longest = chosen[numpy.argsort(-numpy.maximum(widths, heights)[chosen])][:4]
    crops = [_crop(pixels, corners[place]) for place in longest]
    crops = [crop[:, : 8 * len(crop)] for crop in crops]

    def legibility(turns: int) -> float:
        read = [value for crop in crops for value in _read_line(models, numpy.rot90(crop, turns))[1]]
        return sum(value**4 for value in read)

    return sideways + 2 * (legibility(2) > legibility(0))


def _straighten(corners: numpy.ndarray, shape: tuple[int, ...]) -> list[tuple[float, float, float, float]]:
    """Where each line would be if the page were not tilted."""
    widths, heights = _sides(corners)
    along = (corners[:, 1] - corners[:, 0] + corners[:, 2] - corners[:, 3])[widths > 4 * heights]
    tilt = float(numpy.median(numpy.arctan2(along[:, 1], along[:, 0]))) if len(along) else 0.0
    rotation = numpy.array([[math.cos(tilt), -math.sin(tilt)], [math.sin(tilt), math.cos(tilt)]])
    pivot = numpy.array([shape[1], shape[0]]) / 2
    centres = (corners.mean(axis=1) - pivot) @ rotation + pivot
    # The detector draws its outline a little outside the letters.
    halves = numpy.stack([numpy.maximum(widths - 0.3 * heights, 1), heights * 0.9], axis=1) / 2
    return [tuple(place) for place in numpy.hstack([centres - halves, centres + halves]).tolist()]


def _read_line(models: _Models, crop: numpy.ndarray) -> tuple[str, list[float]]:
    """The text, and the probability of each of its characters."""
    import cv2

    width = min(max(math.ceil(_LINE_HEIGHT * crop.shape[1] / crop.shape[0]), 8), _WIDEST_LINE)
    line = numpy.full((_LINE_HEIGHT, max(width + 16, 96), 3), 127, numpy.uint8)
    line[:, :width] = cv2.resize(numpy.ascontiguousarray(crop), (width, _LINE_HEIGHT))
    steps = _run(models.recogniser, line)[0]
    best = steps.argmax(axis=1)
    certainties: list[float] = []
    text, previous = "", 0
    # CTC: a character lasts for some steps, and 0 is the blank between two.
    for code, probability in zip(best.tolist(), steps[numpy.arange(len(best)), best].tolist(), strict=True):
        if code and code == previous:
            certainties[-1] = max(certainties[-1], probability)
        elif code:
            text += models.alphabet[code]
            certainties += [probability] * len(models.alphabet[code])
        previous = code
    start = len(text) - len(text.lstrip())
    return text.strip(), certainties[start : start + len(text.strip())]
