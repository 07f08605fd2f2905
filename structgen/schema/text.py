"""Undo what pasting does to a schema. Every line keeps its number."""

import re

from structgen.errors import SchemaError
from structgen.schema.limits import MAX_CHARS

_FENCE = re.compile(r"([ \t]*)(```+|~~~+)[^`]*$")
_CODE = re.compile(r"\s*+(?:class \w+[(:]|from [\w.]+ import |import [\w.]+$|\{)")
_MODEL = re.compile(r"\s*+(?:class \w+[(:]|from [\w.]+ import )")


def unwrap(text: str) -> str:
    """The code alone, without a Markdown fence, the prose around it, or a common indent."""
    if len(text) > MAX_CHARS:
        raise SchemaError(
            f"The schema has {len(text):,} characters, over the limit of {MAX_CHARS:,}. Shorten it. "
            "Give a long list of choices as a file (--choices FIELD=FILE)."
        )
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    for number, line in enumerate(lines, 1):
        if bad := re.search("[\0\ud800-\udfff]", line):
            raise SchemaError(f"Line {number}: U+{ord(bad[0]):04X} is not a text character. Remove it.")
    # Web pages indent with no-break spaces.
    lines = [re.sub("^[ \xa0]+", lambda indent: " " * len(indent[0]), line) for line in lines]
    lines = dedent(_unfence(lines))
    if next(filter(str.strip, lines), "").startswith(">>> "):  # copied from Python's prompt, with its output
        lines = [line[4:] if line.startswith((">>> ", "... ")) else "" for line in lines]
    code = "\n".join(lines)
    if not code.strip():
        raise SchemaError("The schema is empty. Write a Pydantic model, such as: class Row(BaseModel): name: str")
    return code


def dedent(lines: list[str]) -> list[str]:
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    indent = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(indent) for line in lines]


def _unfence(lines: list[str]) -> list[str]:
    blocks: list[range] = []
    opening, start = None, 0
    for index, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opening is None and fence:
            opening, start = fence, index + 1
        elif opening is None and not blocks and _CODE.match(line):
            return lines  # any fence further down is inside a docstring
        elif opening and fence and fence[2].startswith(opening[2]) and len(fence[1]) <= len(opening[1]):
            blocks.append(range(start, index))
            opening = None
    if opening:
        blocks.append(range(start, len(lines)))
    if not blocks:
        return lines
    models = [block for block in blocks if any(_MODEL.match(lines[index]) for index in block)]
    others = [block for block in blocks if any(_CODE.match(lines[index]) for index in block)]
    kept = {index for block in models or others[:1] or blocks[:1] for index in block}
    return [line if index in kept else "" for index, line in enumerate(lines)]
