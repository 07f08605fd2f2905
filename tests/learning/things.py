"""Short texts of three kinds."""

import json
from typing import Literal

from pydantic import BaseModel

from structgen.engines.base import Answer

WORDS = {
    "fruit": "apple pear plum mango peach cherry melon grape lemon banana",
    "animal": "dog cat horse tiger sheep goat rabbit wolf zebra otter",
    "vehicle": "car bus truck train tram scooter van taxi tractor bicycle",
}
FRAMES = ["I saw a {}", "Where is my {}?", "That {} is large", "We bought one {}"]
SOLVED = [
    {"text": frame.format(word), "kind": kind}
    for kind, words in WORDS.items()
    for word in words.split()
    for frame in FRAMES
]
ROWS = [{"text": text} for text in ("I saw a peach there", "Where is the tiger?", "That bus is small")]
PROMPT = "Sort this: {{text}}"


class Thing(BaseModel):
    kind: Literal["fruit", "animal", "vehicle"]


def answer(**output):
    return Answer(text := json.dumps(output), "end", [(len(text), -0.1)])


def pile(text):
    """A label that no embedding can tell."""
    return "left" if sum(text.encode()) % 2 else "right"
