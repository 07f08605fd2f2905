"""A job saved as one TOML file: schema, prompt, sampling settings and examples."""

import datetime
import difflib
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from structgen.encoding import open_text
from structgen.errors import InputError, LimitError
from structgen.records import Row
from structgen.settings import Limits, load_settings

VERSION = 2

# Each key's type, and how an error describes it.
_KEYS: dict[str, tuple[type, str]] = {
    "title": (str, "text in quotes"),
    "description": (str, "text in quotes"),
    "schema": (str, "text between ''' marks"),
    "unused_schema": (str, "text between ''' marks"),
    "system": (str, "text in quotes"),
    "prompt": (str, "text between ''' marks"),
    "chat": (bool, "true or false"),
    "samples": (int, "a whole number"),
    "retries": (int, "a whole number"),
    "count": (int, "a whole number"),
    "unique": (list, 'a list of fields, such as ["name"]'),
    "nearest": (int, "a whole number"),
    "split": (int, "a whole number"),
    "learn": (bool, "true or false"),
    "date_order": (str, '"dmy" or "mdy"'),
    "passages": (int, "a whole number"),
    "choices": (dict, "a [choices] table, with a list for each field"),
    "sampling": (dict, "a [sampling] table"),
    "examples": (list, "[[examples]] tables"),
    "rows": (list, "[[rows]] tables or a list of names"),
}
# These may be written as JSON text, for values that TOML cannot hold.
_JSON_KEYS = ("sampling", "examples", "rows")
# What Python's arguments and the command line's flags of the same names set.
OPTIONS = ("system", "samples", "retries", "count", "unique", "nearest", "learn", "date_order", "passages", "choices")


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
    unused_schema: str = ""  # what the page's editor holds while the answer is plain text; no run reads it
    split: int | None = None  # the words in each part of a long text; it applies where the rows are read
    learn: bool = False  # whether the user's checks teach the run
    date_order: Literal["dmy", "mdy"] | None = None  # for dates that could be read both ways
    passages: int | None = None  # the most words of a long cell that the model reads for a row's single values
    choices: dict[str, Any] = field(default_factory=dict)  # by field, a long list of the values that it may have

    def methods(self) -> list[tuple[str, Any]]:
        """Those options in use that change how a row is answered, and that no prompt or regex shows."""
        return [(key, value) for key in ("learn", "date_order", "passages", "choices") if (value := getattr(self, key))]

    def amended(self, sampling: Any = None, **changes: Any) -> "Recipe":
        """This recipe with the changes that are not None, and `sampling` (a dict, or one per row) laid over its own."""

        def merged(given: Any) -> Any:
            return self.sampling | given if isinstance(given, dict) and isinstance(self.sampling, dict) else given

        if isinstance(self.sampling, list) and isinstance(sampling, dict):
            changes["sampling"] = [own | sampling for own in self.sampling]
        elif sampling is not None:
            changes["sampling"] = [merged(one) for one in sampling] if isinstance(sampling, list) else merged(sampling)
        return replace(self, **{key: value for key, value in changes.items() if value is not None})

    def dumps(self) -> str:
        """The TOML text that `parse_recipe` turns back into an equal recipe."""
        import tomli_w

        defaults = Recipe(None, "")
        data: dict[str, Any] = {"version": VERSION}
        for key in _KEYS:
            value = getattr(self, key)
            if key == "prompt" or value != getattr(defaults, key):
                data[key] = _to_json(value, key) if _needs_json(key, value) else value
        # In a multi-line string, TOML reads CR LF as LF.
        has_crlf = any(isinstance(item, str) and "\r\n" in item for item in _scalars(data))
        return tomli_w.dumps(data, multiline_strings=not has_crlf)


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    """Read a recipe file of any version."""
    return read_recipe(Path(path), load_settings().limits)


def read_recipe(path: Path, limits: Limits) -> Recipe:
    return parse_recipe(read_source(path, "recipe", limits), path.name)


def read_source(path: Path, kind: str, limits: Limits) -> str:
    """The text of a recipe or schema, from a file or a pipe, in whatever encoding an editor saved it."""
    path = path.expanduser()
    megabytes = limits.max_upload_mb
    try:
        with path.open("rb") as file:
            data = file.read((megabytes << 20) + 1)
        if len(data) > megabytes << 20:
            raise LimitError(f"{path.name} is over the {megabytes:,} MB that a {kind} may have. Is it the right file?")
        # TOML is UTF-8 by definition, and a Triton model reads its recipe without the library that finds encodings.
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode("utf-8-sig")
        # A pipe can be read only once, and finding the encoding takes a second reading.
        with TemporaryDirectory() as folder:
            (copy := Path(folder, path.name)).write_bytes(data)
            with open_text(copy) as text:
                return text.read()
    except OSError as error:
        raise InputError(f"The {kind} {path} cannot be read: {error.strerror}. Check the path.") from None


def parse_recipe(text: str, name: str = "The recipe") -> Recipe:
    try:
        data = _dates_as_text(tomllib.loads(text.removeprefix("\ufeff")))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}. Correct it, or save the recipe again.") from None
    _check_version(data.pop("version", None), name)
    for key in _JSON_KEYS:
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
    if key == "sampling" and isinstance(value, list):  # one table for each row
        return
    not_fields = key == "unique" and isinstance(value, list) and not all(isinstance(item, str) for item in value)
    if type(value) is not kind or not_fields:
        raise InputError(f'{name}: "{key}" is {value!r:.60}. Write it as {spelling}.')
    if key == "sampling" and isinstance(value, dict) and (misplaced := sorted(_KEYS.keys() & value.keys())):
        raise InputError(f'{name} has "{misplaced[0]}" under [sampling]. Move it above that line.')


def _to_json(value: Any, key: str) -> str:
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in ([value] if key == "sampling" else value))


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


def _needs_json(key: str, value: Any) -> bool:
    """TOML has no null and no integer past 64 bits, and it moves a row's nested cells behind the others."""
    if key in ("examples", "rows") and any(isinstance(cell, dict | list) for row in value for cell in row.values()):
        return True
    return key in _JSON_KEYS and any(
        item is None or (isinstance(item, int) and not -(2**63) <= item < 2**63) for item in _scalars(value)
    )


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    else:
        yield value
