"""From Pydantic source to the Columns view, where writing that view back would lose nothing."""

import ast
import io
import tokenize
from typing import Any

from structgen.errors import SchemaError
from structgen.records import column_key
from structgen.schema import load_schema
from structgen.schema.columns.view import ANNOTATIONS, MAX_DEPTH, Column, View, attribute_names, new_column, rule_fits
from structgen.schema.names import MODULES
from structgen.schema.syntax import last_name, parse
from structgen.schema.text import unwrap

_PLAIN_TYPES = {
    spelling: kind for kind, name in ANNOTATIONS.items() for spelling in (name, name.removeprefix("datetime."))
} | {"decimal.Decimal": "amount"}


class BeyondColumns(SchemaError):
    """Why a schema can only be edited as code."""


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
    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type == tokenize.COMMENT:
                raise _beyond(token.start[0], "a comment")
    except (SyntaxError, tokenize.TokenError):
        raise _beyond(1, "uneven indentation") from None
    # A class is taken out of these once a later one uses it, since the view gives each group its own columns.
    unused: dict[str, View] = {}
    for model in classes:
        if model.name in unused:
            raise _beyond(model.lineno, f"a second class called {model.name}")
        unused[model.name] = view = _read_class(model, unused)
        if _depth(view) > MAX_DEPTH:
            raise _beyond(model.lineno, f"classes nested more than {MAX_DEPTH} deep")
    if len(unused) > 1:
        raise _beyond(classes[-1].lineno, f"a second class beside {next(iter(unused))}")
    return view


def _depth(view: View) -> int:
    return 1 + max((_depth(column["parts"]) for column in view["columns"] if column["parts"]), default=0)


def _read_class(model: ast.ClassDef, groups: dict[str, View]) -> View:
    doc = ast.get_docstring(model)
    fields = [node for node in model.body[doc is not None :] if not isinstance(node, ast.Pass)]
    columns = [_read_field(node, groups) for node in fields]
    names = [column["name"] for column in columns]
    keys = set()
    for node, name, attribute in zip(fields, names, attribute_names(names), strict=True):
        written = ast.unparse(node.target)  # type: ignore[attr-defined]
        if column_key(name) in keys or written.startswith("_") or written not in (attribute, name):
            raise _beyond(node.lineno, f"the field name {written}")
        keys.add(column_key(name))
    return {"name": model.name, "description": doc or "", "columns": columns}


def _read_field(node: ast.stmt, groups: dict[str, View]) -> Column:
    if not (isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)):
        raise _beyond(node.lineno, "something other than a field")
    if (kind := _read_type(node.annotation, groups)) is None:
        raise _beyond(node.lineno, f"the type {ast.unparse(node.annotation)[:60]}")
    match node.value:
        case ast.Call(function, [] | [_] as args, keywords) if last_name(function) == "Field":
            given = ({"default": args[0]} if args else {}) | {str(item.arg): item.value for item in keywords}
        case _:
            given = {"default": node.value} if node.value else {}
    column = new_column(name=node.target.id, **kind)
    for name, written in given.items():
        try:
            value = ast.literal_eval(written)
        except (ValueError, TypeError):
            raise _beyond(node.lineno, ast.unparse(written)[:60]) from None
        if name == "alias" and isinstance(value, str) and value and value == " ".join(value.split()):
            column["name"] = value
        elif name == "description" and isinstance(value, str):
            column["description"] = value
        elif rule_fits(name, value, column):
            column["rules"][name] = value
        elif (name, value) != ("default", ...):
            raise _beyond(node.lineno, f"{name}={ast.unparse(written)[:60]}")
    return column


def _read_type(node: ast.expr, groups: dict[str, View]) -> dict[str, Any] | None:
    """The keys of a column that its annotation decides."""
    match node:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.BinOp(ast.Constant(None), ast.BitOr(), inner):
            return (kind := _read_type(inner, groups)) and kind | {"optional": True}
        case ast.Subscript(base, inner) if last_name(base) == "Optional":
            return (kind := _read_type(inner, groups)) and kind | {"optional": True}
        case ast.Subscript(base, inner) if last_name(base) in ("list", "List"):
            if (item := _read_type(inner, groups)) and not item.keys() & {"optional", "many"}:
                return item | {"many": True}
        case ast.Subscript(base, inner) if last_name(base) == "Literal":
            choices = [getattr(item, "value", None) for item in getattr(inner, "elts", [inner])]
            if all(isinstance(choice, str) for choice in choices):
                return {"type": "choice", "choices": list(dict.fromkeys(choices))}
        case ast.Subscript(base, ast.Tuple([inner, ast.Call(marker, [ast.Constant(str() as source)], [])])):
            if (last_name(base), last_name(marker)) == ("Annotated", "Quote"):
                return (kind := _read_type(inner, groups)) and kind | {"source": source}
        case ast.Name(name) if name in groups:
            return {"type": "group", "parts": groups.pop(name)}
        case _ if ast.unparse(node) in _PLAIN_TYPES:
            return {"type": _PLAIN_TYPES[ast.unparse(node)]}
    return None
