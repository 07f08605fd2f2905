"""Takes out of a class what has no bearing on its JSON, and turns a dataclass or a TypedDict into a model."""

import ast
import re

from structgen.schema.notes import SETTINGS, Note
from structgen.schema.roots import Names
from structgen.schema.syntax import FUNCTIONS, bound_names, last_name, read_names

# Pydantic, dataclasses and Enum call methods with these names themselves.
_HOOKS = re.compile(
    r"__(init|new|post_init|init_subclass|setattr|get_.*|pydantic_.*|modify_schema)__|_generate_next_value_"
    r"|model_(post_init|validate.*|dump.*|json_schema)|(json_)?schema_extra|alias_generator"
)
_VALIDATOR = re.compile("validator|validates|serializer|computed_field")
_CLOCKS_AND_IDS = {"now", "utcnow", "today", "uuid1", "uuid4"}


class Trimmer:
    def __init__(self, statements: list[ast.stmt], names: Names, typed_dicts_as_models: bool) -> None:
        self.names, self.typed_dicts_as_models = names, typed_dicts_as_models
        self.skipped: list[ast.stmt] = []
        self.notes: list[Note] = []
        definitions = (node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom))
        self._own = {name for node in definitions for name in bound_names(node)}
        self._read = {name for node in statements for name in read_names(node, attributes=True)}

    def trim(self, node: ast.ClassDef) -> None:
        kind = self.names.kind(node)
        kept = []
        for statement in node.body:
            if self._is_unneeded(statement, in_model=kind is not None or node.name == "Config"):
                self.skipped.append(statement)
                continue
            kept.append(statement)
            if isinstance(statement, ast.ClassDef):
                self.trim(statement)
            elif isinstance(statement, ast.AnnAssign | ast.Assign):
                self._drop_code(statement, kind == "dataclass")
        node.body = kept
        node.bases = [base for base in node.bases if self.names.original(base) != "ABC"]
        node.decorator_list = [one for one in node.decorator_list if self.names.original(one) != "final"]
        node.keywords = [item for item in node.keywords if item.arg != "table"]  # SQLModel's
        if kind == "dataclass":
            self._from_dataclass(node)
        elif kind == "typed dict" and self.typed_dicts_as_models:
            self._from_typed_dict(node)
        for statement in kept:
            if isinstance(statement, ast.AnnAssign) and bound_names(statement, bare=True) == ["__root__"]:
                statement.target = ast.copy_location(ast.Name("root", ast.Store()), statement)
                self._replace_base(node, "BaseModel", "RootModel")

    def _is_unneeded(self, node: ast.stmt, in_model: bool) -> bool:
        if isinstance(node, FUNCTIONS):
            return self._is_ordinary_method(node)
        (name, *_) = bound_names(node, bare=True) or [""]
        if not in_model or name in self._read or name.startswith(("__", "model_")):
            return False
        match node:
            case ast.ClassDef(bases=[], decorator_list=[]):
                settings = {name for inner in node.body for name in bound_names(inner)}
                return name.lower() != "config" and not settings & SETTINGS
            case ast.AnnAssign(_, annotation) if self.names.original(annotation) == "SkipJsonSchema":
                return isinstance(annotation, ast.Subscript)
            case ast.AnnAssign(_, annotation, ast.expr()) if self.names.original(annotation) == "ClassVar":
                return True
            case ast.AnnAssign(value=ast.expr() as value) | ast.Assign(value=value):
                called = [self.names.original(part) for part in ast.walk(value) if isinstance(part, ast.Call)]
                is_rule = "Field" in called or any(map(_VALIDATOR.search, called))
                return name == "json_encoders" or (name.startswith("_") and not is_rule)
        return False

    def _is_ordinary_method(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        decorators = [self.names.original(decorator) for decorator in node.decorator_list]
        # A decorator that the script defines itself may well make a validator.
        if _HOOKS.fullmatch(node.name) or any(_VALIDATOR.search(name) or name in self._own for name in decorators):
            return False
        checks = any(isinstance(part, ast.Raise | ast.Assert) for part in ast.walk(node))
        if checks and re.search("valid|check|must|ensure", node.name):
            why = "is never called, so its checks are not enforced."
            self.notes.append(Note(f"Line {node.lineno}: {node.name} {why}", unenforced=True))
        for inner in node.body:
            if isinstance(inner, ast.AnnAssign) and inner.value and self.names.original(inner.value) == "Field":
                why = f"is inside {node.name}, so it is not enforced. Indent it like the other fields."
                self.notes.append(Note(f"Line {inner.lineno}: this field {why}", unenforced=True))
        return True

    def _drop_code(self, node: ast.AnnAssign | ast.Assign, in_dataclass: bool) -> None:
        """The model writes every value, so a default is never worked out. Nor are encoders used."""
        dropped = []
        if isinstance(node, ast.AnnAssign) and _tells_the_time(node.value):
            node.value, dropped = None, ["default"]
        for call in ast.walk(node):
            if isinstance(call, ast.Call):
                if in_dataclass and self.names.original(call.func) == "field":
                    _as_pydantic_field(call)
                code = [item for item in call.keywords if item.arg == "json_encoders" or self._is_code_default(item)]
                call.keywords = [item for item in call.keywords if item not in code]
                dropped += [str(item.arg) for item in code]
        self.notes += (Note(f"Line {node.lineno}: passed over the code in {name}.") for name in dropped)

    def _is_code_default(self, item: ast.keyword) -> bool:
        if item.arg not in ("default", "default_factory"):
            return False
        is_code = any(
            isinstance(part, ast.Lambda) or (isinstance(part, ast.Name) and part.id in self.names.code)
            for part in ast.walk(item.value)
        )
        return is_code or _tells_the_time(item.value)

    def _from_dataclass(self, node: ast.ClassDef) -> None:
        for decorator in [one for one in node.decorator_list if self.names.original(one) == "dataclass"]:
            node.decorator_list.remove(decorator)
            for item in getattr(decorator, "keywords", ()):
                if item.arg in ("config", "frozen"):
                    node.keywords.append(ast.keyword(None if item.arg == "config" else item.arg, item.value))
        node.bases = node.bases or [_pydantic("BaseModel", node)]

    def _from_typed_dict(self, node: ast.ClassDef) -> None:
        self._replace_base(node, "TypedDict", "BaseModel")
        node.keywords = [item for item in node.keywords if item.arg != "total"]
        for field in (statement for statement in node.body if isinstance(statement, ast.AnnAssign)):
            field.annotation = self._unqualified(field.annotation)
            match field.annotation:
                case ast.Subscript(base, ast.Tuple([_, *_] as items)) if self.names.original(base) == "Annotated":
                    items[0] = self._unqualified(items[0])

    def _unqualified(self, node: ast.expr) -> ast.expr:
        while isinstance(node, ast.Subscript) and self.names.original(node) in ("Required", "NotRequired", "ReadOnly"):
            node = node.slice
        return node

    def _replace_base(self, node: ast.ClassDef, old: str, new: str) -> None:
        node.bases = [_pydantic(new, base) if self.names.original(base) == old else base for base in node.bases]


def _tells_the_time(node: ast.expr | None) -> bool:
    """Whether the expression calls for the clock or a new id, and is not a Field() that only holds such a call."""
    while isinstance(node, ast.Call):
        if last_name(node.func) in _CLOCKS_AND_IDS:
            return True
        is_str = isinstance(node.func, ast.Name) and node.func.id == "str" and node.args
        node = node.args[0] if is_str else getattr(node.func, "value", None)
    return False


def _as_pydantic_field(call: ast.Call) -> None:
    call.func = _pydantic("Field", call)
    call.keywords = [
        ast.keyword(None, item.value) if item.arg == "metadata" else item
        for item in call.keywords
        if item.arg not in ("compare", "hash")
    ]


def _pydantic(name: str, place: ast.AST) -> ast.expr:
    module = ast.copy_location(ast.Name("pydantic", ast.Load()), place)
    return ast.copy_location(ast.Attribute(module, name, ast.Load()), place)
