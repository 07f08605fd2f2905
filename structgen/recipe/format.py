"""A job saved as one TOML file: schema, prompt, sampling settings and examples."""

import datetime
import difflib
import json
import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from structgen.errors import InputError, LimitError
from structgen.records import Row
from structgen.settings import load_settings
from structgen.tables.encoding import open_text

VERSION = 1

# Each key's type, and how an error describes it.
_KEYS: dict[str, tuple[type, str]] = {
    "title": (str, "text in quotes"),
    "description": (str, "text in quotes"),
    "schema": (str, "text between ''' marks"),
    "prompt": (str, "text between ''' marks"),
    "chat": (bool, "true or false"),
    "samples": (int, "a whole number"),
    "sampling": (dict, "a [sampling] table"),
    "examples": (list, "[[examples]] tables"),
    "rows": (list, "[[rows]] tables or a list of names"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f]")


@dataclass(frozen=True)
class Recipe:
    schema: str | None
    prompt: str
    sampling: dict[str, Any] = field(default_factory=dict)
    examples: list[Row] = field(default_factory=list)
    chat: bool = True
    samples: int = 1
    title: str = ""
    description: str = ""
    rows: list[Row] = field(default_factory=list)
    system: str = ""
    retries: int | None = None  # None is the default number
    count: int | None = None  # rows to invent; the table's rows, if any, take turns as their seeds
    unique: list[str] = field(default_factory=list)  # fields whose values, taken together, no two rows may share
    nearest: int | None = None  # how many of its nearest examples each row is shown

    def amended(self, sampling: Any = None, **changes: Any) -> "Recipe":
        """This recipe with the changes that are not None, and `sampling` (a dict, or one per row) laid over its own."""

        def merged(given: Any) -> Any:
            return self.sampling | given if isinstance(given, dict) else given

        if sampling is not None:
            changes["sampling"] = [merged(one) for one in sampling] if isinstance(sampling, list) else merged(sampling)
        return replace(self, **{key: value for key, value in changes.items() if value is not None})

    def dumps(self) -> str:
        """The TOML text that `parse_recipe` turns back into an equal recipe."""
        for key in ("title", "description", "schema", "prompt"):
            if broken := _SURROGATE.search(getattr(self, key) or ""):
                raise InputError(f"The recipe's {key} holds half of a character, {broken[0]!a}. Remove it.")
        head = {"version": VERSION, "title": self.title, "description": self.description}
        head |= {"chat": self.chat, "samples": self.samples}
        blocks = ["\n".join(_pairs({key: value for key, value in head.items() if value != ""}))]
        if self.schema is not None:
            blocks.append(f"schema = {_block(self.schema)}")
        blocks.append(f"prompt = {_block(self.prompt)}")
        # A bare key belongs to the last table above it, so the tables go last.
        tables = []
        for key, header, items in (
            ("sampling", "[sampling]", [self.sampling] if self.sampling else []),
            ("examples", "[[examples]]", self.examples),
            ("rows", "[[rows]]", self.rows),
        ):
            if _fits_toml(items):
                tables += ["\n".join([header, *_pairs(item)]) for item in items]
            else:
                blocks.append(f"{key} = {_block(''.join(map(_json_line, items)))}")
        return "\n\n".join(blocks + tables) + "\n"


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    return parse_recipe(read_source(Path(path), "recipe"), Path(path).name)


def read_source(path: Path, kind: str) -> str:
    """The text of a recipe or schema file, in whatever encoding an editor saved it."""
    path = path.expanduser()
    megabytes = load_settings().limits.max_upload_mb
    try:
        if path.stat().st_size > megabytes << 20:
            raise LimitError(f"{path.name} is over the {megabytes:,} MB that a {kind} may have. Is it the right file?")
        with open_text(path) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"The {kind} {path} cannot be read: {error.strerror}. Check the path.") from None


def parse_recipe(text: str, name: str = "The recipe") -> Recipe:
    try:
        data = _dates_as_text(tomllib.loads(text.removeprefix("\ufeff")))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}. Correct it, or save the recipe again.") from None
    _check_version(data.pop("version", None), name)
    for key in ("sampling", "examples", "rows"):
        if isinstance(data.get(key), str):
            data[key] = _from_json(data[key], key, name)
    for key, value in data.items():
        _check_key(key, value, name)
    if "prompt" not in data:
        raise InputError(f'{name} has no prompt. Add a line such as prompt = "Describe {{{{name}}}}." above any table.')
    if data.get("samples", 1) < 1:
        raise InputError(f"{name} has samples = {data['samples']}. Set it to 1 or more.")
    data["rows"] = [{"name": row} if isinstance(row, str) else row for row in data.get("rows", [])]
    for key in ("examples", "rows"):
        for number, row in enumerate(data.get(key, []), 1):
            if not isinstance(row, dict):
                raise InputError(f'{name}: item {number} of "{key}" has no columns. Write {_KEYS[key][1]}.')
    return Recipe(data.pop("schema", None), **data)


def _check_version(version: Any, name: str) -> None:
    if version is None:
        raise InputError(f"{name} has no version. If it is a recipe, add version = {VERSION} as its first line.")
    if type(version) is not int or version < 1:
        raise InputError(f"{name} has version = {version!r}, which does not exist. Write version = {VERSION}.")
    if version > VERSION:
        raise InputError(f"{name} has version {version}, and this structgen reads up to {VERSION}. Upgrade structgen.")


def _check_key(key: str, value: Any, name: str) -> None:
    if key not in _KEYS:
        near = difflib.get_close_matches(key.lower(), _KEYS, n=1)
        hint = f'Did you mean "{near[0]}"?' if near else "Sampling settings go under [sampling]."
        raise InputError(f'{name} has the unknown key "{key}". {hint} The keys are version, {", ".join(_KEYS)}.')
    kind, spelling = _KEYS[key]
    if type(value) is not kind:
        raise InputError(f'{name}: "{key}" is {value!r:.60}. Write it as {spelling}.')
    if isinstance(value, dict) and (misplaced := sorted(_KEYS.keys() & value.keys())):
        raise InputError(f'{name} has "{misplaced[0]}" under [sampling]. Move it above that line.')


def _from_json(text: str, key: str, name: str) -> Any:
    items = []
    for number, line in enumerate([text] if key == "sampling" else text.split("\n"), 1):
        try:
            items += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(
                f'{name}: line {number} of "{key}" is not JSON ({error}). '
                f"Write one JSON object on each line, or {_KEYS[key][1]}."
            ) from None
    return next(iter(items), {}) if key == "sampling" else items


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


def _fits_toml(value: Any) -> bool:
    """TOML has no null, no integer past 64 bits and no lone surrogate; JSON has all three."""
    if isinstance(value, dict):
        return all(_fits_toml(key) and _fits_toml(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_fits_toml, value))
    if isinstance(value, str):
        return not _SURROGATE.search(value)
    return isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def _json_line(item: Row) -> str:
    return _SURROGATE.sub(_escape, json.dumps(item, ensure_ascii=False)) + "\n"


def _pairs(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _inline(key)} = {_inline(value)}"
        for key, value in table.items()
    ]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float):
        return repr(float(value))
    # A literal string keeps a regex as it was typed.
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return _CONTROL.sub(_escape, json.dumps(value, ensure_ascii=False))


def _block(text: str) -> str:
    """A multi-line string: literal where TOML allows, so that a schema reads as it does in the editor."""
    if "'''" not in text and not text.endswith("'") and not _CONTROL.search(text):
        return f"'''\n{text}'''"
    escaped = re.sub(r'\\|"(?="|\Z)', r"\\\g<0>", text)
    return f'"""\n{_CONTROL.sub(_escape, escaped)}"""'


def _escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
