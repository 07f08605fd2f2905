"""From the Columns view to Pydantic source."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from structgen.errors import SchemaError
from structgen.records import column_key
from structgen.schema.columns.view import (
    ANNOTATIONS,
    COPIED,
    MAX_DEPTH,
    TAKEN,
    TYPES,
    Column,
    View,
    attribute_names,
    is_identifier,
    new_column,
    rule_fits,
)

_WIDTH = 100


def write_columns(given: Mapping[str, Any]) -> str:
    """Pydantic source for a view. Keys that are missing count as empty."""
    view = _tidy(given)
    name = view["name"] or "Row"
    if not is_identifier(name):
        raise SchemaError(f'"{name}" cannot name a class. Use letters, digits and underscores.')
    if not view["columns"]:
        raise SchemaError("There are no columns. Add one.")
    if faults := list(_faults(view)):
        raise SchemaError("\n".join(faults))
    code = "\n\n".join(_classes(view, name, {name, *TAKEN, *_attributes_within(view)}))
    names = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
    used = {node.id for node in names if isinstance(node.ctx, ast.Load)}

    def imports(module: str, *names: str) -> str:
        wanted = [name for name in names if name in used]
        return f"from {module} import {', '.join(wanted)}\n" if wanted else ""

    standard = "import datetime\n" if "datetime" in used else ""
    standard += imports("decimal", "Decimal") + imports("typing", "Annotated", "Literal")
    others = imports("pydantic", "BaseModel", "Field") + imports("structgen", "Quote")
    return "\n".join(filter(None, [standard, others])) + "\n\n" + code


def without_unfinished(given: Mapping[str, Any]) -> View:
    """The view with only the columns that can be written."""
    view = _tidy(given)
    finished, names = [], set[str]()
    for column in view["columns"]:
        column["parts"] = column["parts"] and without_unfinished(column["parts"])
        if not _fault(column, names):
            finished.append(column)
            names.add(column_key(column["name"]))
    name = view["name"] if is_identifier(view["name"]) else ""
    return {"name": name, "description": view["description"], "columns": finished}


def _tidy(view: Mapping[str, Any], depth: int = 1) -> View:
    """The view with every key, and without the stray spaces that would make twins of two names."""
    if depth > MAX_DEPTH:
        raise SchemaError(f"Columns are nested more than {MAX_DEPTH} deep. Flatten them, or write the schema as code.")
    columns = [new_column(**column) for column in view.get("columns", ())]
    for column in columns:
        column["name"] = " ".join(column["name"].split())
        column["parts"] = _tidy(column["parts"] or {}, depth + 1) if column["type"] == "group" else None
    return {"name": view.get("name", "").strip(), "description": view.get("description", ""), "columns": columns}


def _faults(view: View, within: str = "") -> Iterator[str]:
    names: set[str] = set()
    for number, column in enumerate(view["columns"], 1):
        if fault := _fault(column, names):
            named = f', "{column["name"][:60]}",' if column["name"] else ""
            yield f"Column {within}{number}{named} {fault}"
        if column["parts"]:
            yield from _faults(column["parts"], f"{within}{number}.")
        names.add(column_key(column["name"]))


def _fault(column: Column, earlier_names: set[str]) -> str | None:
    if not column["name"]:
        return "has no name. Give it one."
    if column_key(column["name"]) in earlier_names:
        return "has the name of an earlier one. Rename one of them; case and spaces do not tell them apart."
    if column["type"] not in TYPES:
        return f"has the unknown type {column['type']!r:.60}. Choose another."
    if column["type"] == "choice" and not column["choices"]:
        return "has no choices. List them."
    if column["parts"] and not column["parts"]["columns"]:
        return "has no columns of its own. Add one."
    return None


def _attributes_within(view: View) -> Iterator[str]:
    yield from attribute_names([column["name"] for column in view["columns"]])
    for column in view["columns"]:
        yield from _attributes_within(column["parts"]) if column["parts"] else ()


def _classes(view: View, name: str, taken: set[str]) -> Iterator[str]:
    """The view's class, after those of its groups. `taken` gains their names."""
    lines = [f"class {name}(BaseModel):", *([_docstring(view["description"]), ""] if view["description"] else [])]
    attributes = attribute_names([column["name"] for column in view["columns"]])
    for column, attribute in zip(view["columns"], attributes, strict=True):
        if parts := column["parts"]:
            annotation = _class_name([parts["name"], attribute.title().replace("_", "")], taken)
            yield from _classes(parts, annotation, taken)
        else:
            annotation = _annotation(column)
        lines.append(_field(column, attribute, annotation))
    yield "\n".join(lines) + "\n"


def _class_name(wishes: list[str], taken: set[str]) -> str:
    name = stem = next(filter(is_identifier, [*wishes, "Group"]))
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}{number}"
    taken.add(name)
    return name


def _annotation(column: Column) -> str:
    if column["type"] != "choice":
        plain = ANNOTATIONS[column["type"]]
        copied = column["source"].strip() and column["type"] in COPIED
        return f"Annotated[{plain}, Quote({_literal(column['source'])})]" if copied else plain
    choices = [_literal(str(choice)) for choice in dict.fromkeys(column["choices"])]
    listed = ", ".join(choices)
    if len(listed) > _WIDTH - 30:
        listed = "\n" + "".join(f"        {choice},\n" for choice in choices) + "    "
    return f"Literal[{listed}]"


def _field(column: Column, attribute: str, annotation: str) -> str:
    annotation = f"list[{annotation}]" if column["many"] else annotation
    line = f"    {attribute}: {annotation}{' | None' if column['optional'] else ''}"
    keywords = {name: value for name, value in column["rules"].items() if rule_fits(name, value, column)}
    if keywords.keys() == {"default"} and attribute == column["name"] and not column["description"]:
        return f"{line} = {_literal(keywords['default'])}"
    if attribute != column["name"]:
        keywords["alias"] = column["name"]
    if column["description"]:
        keywords["description"] = column["description"]
    arguments = ", ".join(f"{name}={_literal(value)}" for name, value in keywords.items())
    return f"{line} = Field({arguments})" if arguments else line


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
