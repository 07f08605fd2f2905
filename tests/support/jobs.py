"""A small job for tests of the core."""

import json
import time

from pydantic import BaseModel

GREEDY = {"temperature": 0}
PROMPT = "Who is {{name}}?"
SOURCE = "class Person(BaseModel):\n    name: str\n    age: int\n"


class Person(BaseModel):
    name: str
    age: int


def asked(request):
    return request.prompt.parts[1]


def person(request):
    return json.dumps({"name": asked(request), "age": len(asked(request))})


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value
