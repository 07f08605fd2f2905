"""A compiled value with some of its fields held to fewer values."""

from collections.abc import Mapping
from functools import lru_cache

from structgen.compiler.matching import matches
from structgen.compiler.part import Part, Path
from structgen.compiler.tree import NOTHING, Node, Text, alt

_admits = lru_cache(maxsize=20_000)(matches)


def narrow(part: Part, choices: Mapping[Path, tuple[str, ...]]) -> Node:
    """The part's regex with only these JSON texts at these paths. It never admits more than the part does."""
    if not choices:
        return part.node
    if () in choices:
        return alt(*(text for text in choices[()] if _admits(part.node, text)))
    if part.branches:
        return alt(*(narrow(branch, choices) for branch in part.branches))
    if part.fields is None:
        # The fields of an object that is null count as null.
        is_null = isinstance(part.node, Text) and part.node.text == "null"
        return NOTHING if is_null and not all("null" in texts for texts in choices.values()) else part.node
    nodes = {
        key: narrow(member, {path[1:]: texts for path, texts in choices.items() if path[0] == key})
        for key, member in part.fields.parts.items()
    }
    return part.fields.join(nodes)
