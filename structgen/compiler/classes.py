"""Which characters a class or an escape in a user's pattern stands for. The validating engine is asked, by matching."""

import re
from array import array
from functools import cache, lru_cache
from typing import Literal

from pydantic_core import SchemaValidator, core_schema

from structgen.compiler.tree import ALL, Ranges, intersect, merge

# "rust" is Pydantic's default. "ascii" is Python's syntax with ASCII classes, as in SGLang.
Dialect = Literal["rust", "python", "ascii"]

_ASKED = 0x30000  # later code points hold no ordinary text, and a class without them admits nothing invalid
_BLOCKS = (128, 8, 1)


@lru_cache(maxsize=1024)
def members(atom: str, flags: str, dialect: Dialect) -> Ranges:
    """The characters that a one-character pattern matches."""
    atom = f"(?{flags}:{atom})"
    if dialect != "rust":
        runs = re.finditer(f"{atom}+", _characters(), re.ASCII if dialect == "ascii" else 0)
        return intersect(tuple((run.start(), run.end() - 1) for run in runs), ALL)
    # A block of which only some characters match is cut into smaller blocks, and each is tried.
    mixed = [_characters()[:0xD800], _characters()[0xE000:]]
    whole: list[str] = []
    for size in _BLOCKS:
        some = _matching(atom, [text[at : at + size] for text in mixed for at in range(0, len(text), size)])
        whole += _matching(f"^{atom}+$", some) if size > 1 else some
        mixed = sorted(set(some).difference(whole))
    return merge((ord(run[0]), ord(run[-1])) for run in whole)


def _matching(pattern: str, texts: list[str]) -> list[str]:
    item = core_schema.with_default_schema(core_schema.str_schema(pattern=pattern), on_error="omit")
    return SchemaValidator(core_schema.list_schema(item), {"cache_strings": False}).validate_python(texts)


@cache
def _characters() -> str:
    return array("I", range(_ASKED)).tobytes().decode("utf-32", "surrogatepass")
