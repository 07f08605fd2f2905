"""Which definition in a script is the schema."""

import ast
import difflib
from collections.abc import Iterator
from typing import Literal

from structgen.schema.names import LIBRARIES, MODULES, WITHOUT_IMPORT
from structgen.schema.notes import Note
from structgen.schema.syntax import FUNCTIONS, bound_names, read_names

Kind = Literal["model", "typed dict", "dataclass"]
JSON_SCHEMA = "the JSON Schema"  # the name under which a schema that is written as a dict or a string is read

_BASES: dict[str, Kind] = dict.fromkeys(("BaseModel", "RootModel", "OpenAISchema", "SQLModel"), "model")
_BASES["TypedDict"] = "typed dict"
# How client libraries are told what to answer with.
_ASKING_KEYWORDS = {"response_model", "response_format", "response_schema", "text_format", "pydantic_object", "schema"}
_ASKING_KEYWORDS |= {"output_type", "output_format", "output_schema", "output_cls", "output_pydantic", "result_type"}
_ASKING_CALLS = {"with_structured_output", "json", "Generator", "pydantic_function_tool"}
_ASKED, _DESCRIBED, _MENTIONED = 3, 2, 1


class Names:
    """What the names of a script stand for, as far as its text shows."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.code: set[str] = set()  # functions, and names from modules that schema text cannot import
        self._originals: dict[str, str] = {}
        self._kinds = dict(_BASES)
        for node in statements:
            match node:
                case ast.ImportFrom():
                    self._originals |= {alias.asname: alias.name for alias in node.names if alias.asname}
                    if node.module not in MODULES and node.module not in LIBRARIES:
                        self.code.update(bound_names(node))
                case ast.Import() if node.names[0].name not in MODULES:
                    self.code.update(bound_names(node))
                case ast.Assign([ast.Name(name)], ast.Name() | ast.Attribute() as value):
                    self._originals[name] = self.original(value)
                case ast.Assign() | ast.AnnAssign() if self.kind(node):
                    self._kinds |= dict.fromkeys(bound_names(node), "model")
                case ast.ClassDef():
                    for inner in ast.walk(node):
                        if isinstance(inner, ast.ClassDef) and (kind := self.kind(inner)):
                            self._kinds[inner.name] = kind
            if isinstance(node, FUNCTIONS):
                self.code.add(node.name)

    def original(self, node: ast.expr) -> str:
        """The last name of `a.b`, `b(…)` or `b[…]`, as it was before any renaming."""
        while isinstance(node, ast.Call | ast.Subscript):
            node = node.func if isinstance(node, ast.Call) else node.value
        if isinstance(node, ast.Name):
            return self._originals.get(node.id, node.id)
        return node.attr if isinstance(node, ast.Attribute) else ""

    def kind(self, node: ast.stmt) -> Kind | None:
        """What the statement defines, if that can be a schema."""
        if isinstance(node, ast.ClassDef):
            inherited = [kind for base in node.bases if (kind := self._kinds.get(self.original(base)))]
            if inherited:
                return inherited[0]
            return "dataclass" if "dataclass" in map(self.original, node.decorator_list) else None
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Subscript):
            return "model" if self.original(node.value) == "RootModel" and bound_names(node) else None
        return None


def choose_root(statements: list[ast.stmt], names: Names) -> tuple[ast.stmt | None, list[Note]]:
    """The class that the client code asks for, else the last model, else a JSON Schema that the script holds."""
    defined = {bound_names(node)[0]: node for node in statements if names.kind(node)}
    models = {name: node for name, node in defined.items() if names.kind(node) == "model"} or defined
    inner = {name for node in models.values() for name in read_names(node) - set(bound_names(node))}
    requests = [
        (rank, defined[name].lineno, name, given)
        for rank, given in dict.fromkeys(_requests(statements, names))
        for name in _classes_in(given) & defined.keys()
        if rank > _MENTIONED or (name in models and name not in inner)
    ]
    if requests:
        rank, _, name, given = max(requests, key=lambda request: request[:2])
        if rank == _DESCRIBED or isinstance(given, ast.Name | ast.List):
            return defined[name], []
        asked = f"Line {given.lineno} asks for {ast.unparse(given)[:60]}, but the schema is one {name}."
        return defined[name], [Note(f"{asked} For more, ask for a model with a field of that type.")]
    if "model" not in map(names.kind, models.values()) and (found := _json_schemas(statements)):
        root = ast.copy_location(ast.Assign([ast.Name(JSON_SCHEMA, ast.Store())], found[-1]), found[-1])
        several = f"The script has {len(found)} JSON Schemas. The last one, on line {root.lineno}, is used."
        return root, [Note(several)] if len(found) > 1 else []
    last = max(models.values(), key=lambda node: (node.lineno, node.col_offset), default=None)
    for node in statements[statements.index(last) + 1 if last else 0 :]:
        # If this class only lacks its base, reading it says so. Passing over it would give the wrong table.
        if isinstance(node, ast.ClassDef) and (names.kind(node) or _has_only_fields(node)):
            misspelt = difflib.get_close_matches("basemodel", [names.original(b).lower() for b in node.bases], 1, 0.85)
            if last is None or misspelt or bound_names(last)[0] in read_names(node):
                last = node
    return last, []


def _has_only_fields(node: ast.ClassDef) -> bool:
    has_fields = any(isinstance(inner, ast.AnnAssign) for inner in node.body)
    return has_fields and not any(isinstance(inner, FUNCTIONS) for inner in node.body)


def _requests(statements: list[ast.stmt], names: Names) -> Iterator[tuple[int, ast.expr]]:
    """What the code outside the models hands to calls, and how surely each is the type of the answer."""
    aliases = {
        name: node.value
        for node in statements
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Subscript | ast.Name) and not names.kind(node)
        for name in bound_names(node)
    }
    for call in (part for node in statements if not names.kind(node) for part in ast.walk(node)):
        if not isinstance(call, ast.Call) or (function := names.original(call.func)) in WITHOUT_IMPORT:
            continue
        if isinstance(call.func, ast.Attribute) and function in ("model_json_schema", "schema", "schema_json"):
            yield _DESCRIBED, call.func.value
        ranked = [(_ASKED if function in _ASKING_CALLS else _MENTIONED, arg) for arg in call.args]
        ranked += [(_ASKED if item.arg in _ASKING_KEYWORDS else _MENTIONED, item.value) for item in call.keywords]
        for rank, given in ranked:
            if rank == _ASKED or not isinstance(given, ast.Call):
                yield rank, aliases.get(given.id, given) if isinstance(given, ast.Name) else given


def _classes_in(node: ast.expr) -> set[str]:
    """The names in a type such as `list[User]` or `Maybe(User)`."""
    found, pending = set(), [node]
    while pending:
        match pending.pop():
            case ast.Name(name):
                found.add(name)
            case ast.Subscript(_, inner):
                pending.append(inner)
            case ast.Tuple(items) | ast.List(items) | ast.Call(_, items):
                pending += items
            case ast.BinOp(left, _, right):
                pending += (left, right)
    return found


def _json_schemas(statements: list[ast.stmt]) -> list[ast.expr]:
    """The dicts and strings that are JSON Schemas, without the schemas inside them."""
    found: list[ast.expr] = []
    pending: list[ast.AST] = list(statements)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Dict) and _is_schema(node):
            found.append(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found += [node] if node.value.lstrip().startswith("{") and '"properties"' in node.value else []
        elif not isinstance(node, ast.JoinedStr):
            pending += ast.iter_child_nodes(node)
    return sorted(found, key=lambda node: node.lineno)


def _is_schema(node: ast.Dict) -> bool:
    keys = {key.value for key in node.keys if isinstance(key, ast.Constant)}
    return bool(keys & {"properties", "anyOf", "oneOf", "allOf", "$ref"}) or keys >= {"type", "items"}
