"""Whatever goes wrong while reading becomes a SchemaError that names the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from structgen.errors import SchemaError
from structgen.schema.limits import TOO_DEEP, OverLimit, Refusal

MAX_ERRORS = 20


class LineError(SchemaError):
    line = 0
    label: str | None = None
    over_limit = False


class FollowsFromError(SchemaError):
    """A use of a name whose definition has an error. That error is the one to report."""


def place(line: int, label: str | None, message: str, over_limit: bool = False) -> LineError:
    text = f"Line {line}, {label}: {message}" if label else f"Line {line}: {message}"
    # An escape such as "\ud800" in the source can put a lone surrogate into the message.
    error = LineError(text.encode(errors="backslashreplace").decode())
    error.line, error.label, error.over_limit = line, label, over_limit
    return error


def reason(error: Exception) -> str:
    """Another library's complaint, on one line and with a fix."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{error.title} refuses this value ({'.'.join(map(str, first['loc']))}: {first['msg']}). Correct it."
    text = str(error).split("For further information")[0]
    if "regex parse error" in text:
        problem = text.rpartition("error: ")[2].strip()
        return f"Pydantic cannot use the pattern: {problem}. Rewrite the pattern."
    if "exceeds size limit" in text:
        return "the pattern is too large. Lower its repeat counts, or use a length limit."
    if isinstance(error, ArithmeticError):
        return "this is not a number that can be worked out. Correct it."
    text = re.sub(r"\s+", " ", text[-600:]).strip().rstrip(".")
    return f"{text or type(error).__name__}. Correct or remove it."


@contextmanager
def located(line: int, label: str | None = None) -> Iterator[None]:
    try:
        yield
    except SchemaError:
        raise
    except Refusal as refusal:
        raise place(refusal.line or line, label, str(refusal), isinstance(refusal, OverLimit)) from None
    except (RecursionError, MemoryError):  # Python's parser reports deep nesting as either
        raise place(line, label, TOO_DEEP, over_limit=True) from None
    except Exception as error:  # typing, enum and Pydantic raise nearly every kind for a bad argument
        raise place(line, label, reason(error)) from None
