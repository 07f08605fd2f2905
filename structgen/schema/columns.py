"""The Columns view: a flat model as a list of columns, written to Pydantic source and read back from it."""

import ast
import io
import json
import keyword
import math
import re
import textwrap
import tokenize
import unicodedata
from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic import BaseModel

from structgen.errors import SchemaError
from structgen.schema import load_schema
from structgen.schema.names import MODULES
from structgen.schema.syntax import last_name, parse
from structgen.schema.text import unwrap

TYPES = {
    "text": "text",
    "quote": "a quote from a column",
    "number": "number",
    "integer": "whole number",
    "boolean": "yes/no",
    "date": "date",
    "choice": "one of",
    "list": "list",
}
_ANNOTATIONS = {"text": "str", "number": "float", "integer": "int", "boolean": "bool", "date": "datetime.date"}
_PLAIN_TYPES = {annotation: kind for kind, annotation in _ANNOTATIONS.items()} | {"date": "date"}
_LENGTHS, _BOUNDS = ("min_length", "max_length"), ("ge", "gt", "le", "lt", "multiple_of")
_TEXT_RULES = (*_LENGTHS, "pattern")
_RULES = {"text": _TEXT_RULES, "quote": _TEXT_RULES, "number": _BOUNDS, "integer": _BOUNDS, "list": _LENGTHS}
# A field with one of these names would hide something that the class needs.
_TAKEN = {"Config", "Field", "Literal", "Annotated", "Quote", "str", "int", "float", "bool", "list", "datetime"}
_TAKEN |= set(dir(BaseModel))
_WIDTH = 100


class Column(TypedDict):
    name: str
    type: str  # a key of TYPES
    optional: bool
    description: str
    choices: list[str]  # for "choice", and for a "list" whose items are held to them
    source: str  # for "quote": the input column
    rules: dict[str, Any]  # Field() keywords that the view carries along, such as max_length


class View(TypedDict):
    name: str
    description: str
    columns: list[Column]


class BeyondColumns(SchemaError):
    """Why a schema can only be edited as code."""


def write_columns(view: Mapping[str, Any]) -> str:
    """Pydantic source for a view. Keys that are missing count as empty."""
    name = view.get("name") or "Row"
    if not _is_identifier(name):
        raise SchemaError(f'"{name}" cannot name a class. Use letters, digits and underscores.')
    columns = [_column(**column) for column in view.get("columns", ())]
    _check(columns)
    attributes = _attributes([column["name"] for column in columns])
    fields = [_field(column, attribute) for column, attribute in zip(columns, attributes, strict=True)]
    doc = [_docstring(view["description"]), ""] if view.get("description") else []
    code = "\n".join([f"class {name}(BaseModel):", *doc, *fields]) + "\n"
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)} - set(attributes)

    def imports(module: str, *names: str) -> str:
        wanted = [name for name in names if name in used]
        return f"from {module} import {', '.join(wanted)}\n" if wanted else ""

    standard = ("import datetime\n" if "datetime" in used else "") + imports("typing", "Annotated", "Literal")
    others = imports("pydantic", "BaseModel", "Field") + imports("structgen", "Quote")
    return "\n".join(filter(None, [standard, others])) + "\n\n" + code


def read_columns(source: str) -> View:
    """The view of schema text. Raises BeyondColumns if writing that view back would lose anything."""
    if not source.strip():
        return {"name": "Row", "description": "", "columns": []}
    try:
        code = unwrap(source)
        if code.lstrip().startswith(("{", "[")):
            raise BeyondColumns("This is JSON Schema, and the Columns view writes Pydantic source.")
        load_schema(source)
        if code.split() != source.removeprefix("\ufeff").split():
            raise BeyondColumns("There is text around the code, which the Columns view would lose.")
        return _read(code)
    except BeyondColumns:
        raise
    except SchemaError as error:
        raise BeyondColumns(f"The code has an error. {error}") from None


def _column(**given: Any) -> Column:
    empty = {"name": "", "type": "text", "optional": False, "description": "", "choices": [], "source": "", "rules": {}}
    column: Any = {key: given.get(key) or default for key, default in empty.items()}
    return column


def _check(columns: list[Column]) -> None:
    if not columns:
        raise SchemaError("There are no columns. Add one.")
    errors, names = [], set()
    for number, column in enumerate(columns, 1):
        where = f'Column {number}, "{column["name"][:60]}"'
        if not column["name"].strip():
            errors.append(f"Column {number} has no name. Give it one.")
        elif column["name"] in names:
            errors.append(f"{where}: an earlier column has this name. Rename one of them.")
        elif column["type"] not in TYPES:
            errors.append(f"{where}: there is no type {column['type']!r:.60}. Use one of {', '.join(TYPES)}.")
        elif column["type"] == "choice" and not column["choices"]:
            errors.append(f"{where}: it has no choices. List them.")
        elif column["type"] == "quote" and not column["source"].strip():
            errors.append(f"{where}: choose the input column that it quotes.")
        names.add(column["name"])
    if errors:
        raise SchemaError("\n".join(errors))


def _is_identifier(name: str) -> bool:
    # Python reads a name in its NFKC form, which turns "ﬁ" into "fi".
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


def _attributes(names: list[str]) -> list[str]:
    """A Python name for each column: its own where that can be, and otherwise one that no other column has."""

    def usable(name: str) -> bool:
        return (
            _is_identifier(name) and not name.startswith(("_", "model_dump", "model_validate")) and name not in _TAKEN
        )

    attributes, taken = [], set(names)
    for name in names:
        attribute = name
        if not usable(name):
            words = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name.lower())).strip("_")
            stems = (words, f"{words}_", f"column_{words}".rstrip("_"), "column")
            attribute = stem = next(filter(usable, stems))
            number = 1
            while attribute in taken:
                number += 1
                attribute = f"{stem.rstrip('_')}_{number}"
            taken.add(attribute)
        attributes.append(attribute)
    return attributes


def _field(column: Column, attribute: str) -> str:
    kind, choices = column["type"], [_literal(str(choice)) for choice in dict.fromkeys(column["choices"])]
    listed = ", ".join(choices)
    if len(listed) > _WIDTH - 30:
        listed = "\n" + "".join(f"        {choice},\n" for choice in choices) + "    "
    annotation = {
        **_ANNOTATIONS,
        "quote": f"Annotated[str, Quote({_literal(column['source'])})]",
        "choice": f"Literal[{listed}]",
        "list": f"list[Literal[{listed}]]" if choices else "list[str]",
    }[kind]
    line = f"    {attribute}: {annotation}{' | None' if column['optional'] else ''}"
    keywords = {name: value for name, value in column["rules"].items() if _fits(name, value, column)}
    if keywords.keys() == {"default"} and attribute == column["name"] and not column["description"]:
        return f"{line} = {_literal(keywords['default'])}"
    if attribute != column["name"]:
        keywords["alias"] = column["name"]
    if column["description"]:
        keywords["description"] = column["description"]
    arguments = ", ".join(f"{name}={_literal(value)}" for name, value in keywords.items())
    return f"{line} = Field({arguments})" if arguments else line


def _fits(rule: str, value: Any, column: Column) -> bool:
    """Whether a rule means anything for the column's type, and survives as JSON in a browser."""
    if rule == "default":
        kinds = {"text": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}.get(column["type"], ())
        fits = column["optional"] if value is None else type(value) in kinds
        fits = fits or (column["type"] == "choice" and value in column["choices"])
    else:
        fits = rule in _RULES.get(column["type"], ()) and isinstance(value, str if rule == "pattern" else int | float)
    return fits and not (isinstance(value, int | float) and not (abs(value) < 2**53 and math.isfinite(value)))


def _literal(value: Any) -> str:
    """Python source for a constant. Text gets double quotes, and escapes for whatever cannot be seen."""
    if not isinstance(value, str):
        return repr(value)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in json.dumps(value, ensure_ascii=False))


def _docstring(text: str) -> str:
    lines = text.split("\n")
    if all(line.isprintable() for line in lines) and not re.search(r'\\|"""|"\Z|^ *type ', text, re.MULTILINE):
        body = text if len(lines) == 1 else "\n" + textwrap.indent(text, "    ") + "\n    "
        return f'    """{body}"""'
    return "    " + _literal(text if len(lines) == 1 else "\n" + text)


def _beyond(line: int, what: str) -> BeyondColumns:
    return BeyondColumns(f"Line {line} has {what}, which the Columns view cannot hold.")


def _read(code: str) -> View:
    classes = []
    for node in parse(code):
        match node:
            case ast.ClassDef(bases=[base], keywords=[], decorator_list=[]) if last_name(base) == "BaseModel":
                classes.append(node)
            case ast.ClassDef():
                raise _beyond(node.lineno, f"the class {node.name}")
            case ast.Import() if all(alias.name in MODULES and not alias.asname for alias in node.names):
                pass
            case ast.ImportFrom() if node.module in MODULES and not any(alias.asname for alias in node.names):
                pass
            case _:
                raise _beyond(node.lineno, "code outside the class")
    model, *others = classes
    if others:
        raise _beyond(others[0].lineno, "a second class")
    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type == tokenize.COMMENT:
                raise _beyond(token.start[0], "a comment")
    except (SyntaxError, tokenize.TokenError):
        raise _beyond(1, "uneven indentation") from None
    doc = ast.get_docstring(model)
    fields = [node for node in model.body[doc is not None :] if not isinstance(node, ast.Pass)]
    columns = [_read_field(node) for node in fields]
    names = [column["name"] for column in columns]
    for index, (node, attribute) in enumerate(zip(fields, _attributes(names), strict=True)):
        written = ast.unparse(node.target)  # type: ignore[attr-defined]
        if names[index] in names[:index] or written.startswith("_") or written not in (attribute, names[index]):
            raise _beyond(node.lineno, f"the field name {written}")
    return {"name": model.name, "description": doc or "", "columns": columns}


def _read_field(node: ast.stmt) -> Column:
    if not (isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)):
        raise _beyond(node.lineno, "something other than a field")
    if (kind := _read_type(node.annotation)) is None:
        raise _beyond(node.lineno, f"the type {ast.unparse(node.annotation)[:60]}")
    match node.value:
        case ast.Call(function, [] | [_] as args, keywords) if last_name(function) == "Field":
            given = ({"default": args[0]} if args else {}) | {str(item.arg): item.value for item in keywords}
        case _:
            given = {"default": node.value} if node.value else {}
    column = _column(name=node.target.id, **kind)
    for name, written in given.items():
        try:
            value = ast.literal_eval(written)
        except (ValueError, TypeError):
            raise _beyond(node.lineno, ast.unparse(written)[:60]) from None
        if name == "alias" and isinstance(value, str) and value.strip():
            column["name"] = value
        elif name == "description" and isinstance(value, str):
            column["description"] = value
        elif _fits(name, value, column):
            column["rules"][name] = value
        elif (name, value) != ("default", ...):
            raise _beyond(node.lineno, f"{name}={ast.unparse(written)[:60]}")
    return column


def _read_type(node: ast.expr) -> dict[str, Any] | None:
    """The keys of a column that its annotation decides."""
    match node:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.BinOp(ast.Constant(None), ast.BitOr(), inner):
            return (kind := _read_type(inner)) and kind | {"optional": True}
        case ast.Subscript(base, inner) if last_name(base) == "Optional":
            return (kind := _read_type(inner)) and kind | {"optional": True}
        case ast.Subscript(base, inner) if last_name(base) in ("list", "List"):
            item = _read_type(inner) or {}
            return (
                item | {"type": "list"} if item.get("type") in ("text", "choice") and "optional" not in item else None
            )
        case ast.Subscript(base, inner) if last_name(base) == "Literal":
            choices = [getattr(item, "value", None) for item in getattr(inner, "elts", [inner])]
            if all(isinstance(choice, str) for choice in choices):
                return {"type": "choice", "choices": list(dict.fromkeys(choices))}
        case ast.Subscript(base, ast.Tuple([ast.Name("str"), ast.Call(marker, [ast.Constant(str() as source)], [])])):
            if (last_name(base), last_name(marker)) == ("Annotated", "Quote"):
                return {"type": "quote", "source": source}
        case _ if ast.unparse(node) in _PLAIN_TYPES:
            return {"type": _PLAIN_TYPES[ast.unparse(node)]}
    return None
