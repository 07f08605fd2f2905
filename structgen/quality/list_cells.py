"""Lists and mappings as a cell holds them: JSON, what Python prints, or items between separators."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from typing import Any

from structgen.tables.cells import plain

_LONGEST_LITERAL = 100_000  # Python's parser takes far more memory than its input
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy prints no commas, and Python would read ['a' 'b'] as one string.
_NUMPY_STRINGS = re.compile(rf"\[(?:(?:{_STRING})\s*+)++\]")
_DOUBLE_QUOTED = r'"[^"]*+"|“[^“”]*+”'
_QUOTED = rf"{_DOUBLE_QUOTED}|‘[^‘’]*+’|'[^']*+'"
_MOST_PIECES = 12  # of a choice that holds separators


def parse_nested(text: str) -> Any:
    """The value that the text spells, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if not text.startswith(("[", "{", "(")) or len(text) > _LONGEST_LITERAL:
            return text
    literal = f"[{', '.join(re.findall(_STRING, text))}]" if _NUMPY_STRINGS.fullmatch(text) else text
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            value = ast.literal_eval(_JsonWords().visit(ast.parse(literal, mode="eval")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
    return plain(value) if isinstance(value, list | tuple | set | dict) else text


class _JsonWords(ast.NodeTransformer):
    """For JSON that was typed with single quotes."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        words = {"null": None, "true": True, "false": False}
        return ast.Constant(words[node.id]) if node.id in words else node


def split_items(text: str) -> list[str]:
    """Items between semicolons, else line breaks, else commas. An item in quotes may hold any of them."""
    text = _without_brackets(text)
    bare = re.sub(_DOUBLE_QUOTED, "", text)
    marks = ";" if ";" in bare else "\n" if "\n" in bare and ",\n" not in bare else ","
    found = re.findall(rf"\s*+(?:({_QUOTED})[^\S\n]*+|([^{marks}]*+))(?:{marks}|\Z)", text)
    return [quoted[1:-1] if quoted else item.strip() for quoted, item in found if quoted or item.strip()]


def split_choices(text: str, is_choice: Callable[[str], bool]) -> list[str]:
    """As `split_items`, but a choice stays whole, whatever separators it holds."""
    if is_choice(text):
        return [text]
    pieces = re.split(r"([,;\n])", _without_brackets(text))
    items, start = [], 0
    while start < len(pieces):
        ends = range(start + 1, min(len(pieces), start + 2 * _MOST_PIECES) + 1, 2)
        end = next((end for end in reversed(ends) if is_choice("".join(pieces[start:end]))), start + 1)
        items.append("".join(pieces[start:end]).strip())
        start = end + 1
    items = [item for item in items if item]
    # The items may be in quotes.
    return (
        items if all(map(is_choice, items)) else max(items, split_items(text), key=lambda way: sum(map(is_choice, way)))
    )


def _without_brackets(text: str) -> str:
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text
