"""Matching a JSON Schema's patterns in bounded time. jsonschema itself uses `re`, which can backtrack for ever."""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError as CoreSchemaError
from pydantic_core import SchemaValidator, core_schema

from structgen.schema.limits import Refusal

MATCH_SECONDS = 0.25


def matcher(pattern: str) -> Callable[[str], bool]:
    """Whether the pattern occurs in a text. Raises TimeoutError if a backtracking match takes too long."""
    return _linear(pattern) or _backtracking(pattern)


def is_linear(pattern: str) -> bool:
    return _linear(pattern) is not None


@lru_cache(maxsize=24)  # a matcher may take 10 MB
def _linear(pattern: str) -> Callable[[str], bool] | None:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except CoreSchemaError as error:
        if "exceeds size limit" in str(error):
            raise Refusal(f"the pattern {pattern[:60]!r} is too large. Lower its repeat counts.") from None
    return None


def _backtracking(pattern: str) -> Callable[[str], bool]:
    """For look-around and back-references, which no linear-time matcher has."""
    import regex

    try:
        compiled = regex.compile(from_ecma(pattern), cache_pattern=False)
    except Exception as error:  # its parser raises several kinds
        raise Refusal(f"{pattern[:60]!r} is not a regular expression ({error}). Correct it.") from None
    return lambda text: compiled.search(text, timeout=MATCH_SECONDS) is not None


def from_ecma(pattern: str) -> str:
    """Respell what JavaScript has and Python lacks."""

    def respell(match: re.Match[str]) -> str:
        if match["letter"]:
            return f"\\x{ord(match['letter']) % 32:02x}"
        if match["group"]:
            return f"(?P={match['group']})"
        return {"[^]": r"[\s\S]", "[]": "(?!)", "$": r"\Z"}.get(match[0], match[0])

    return re.sub(r"\\c(?P<letter>[A-Za-z])|\\k<(?P<group>\w+)>|\\.|\[(?:\\.|[^\]\\])*+\]?|\$", respell, pattern)
