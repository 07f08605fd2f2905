"""Pydantic source, statement by statement. Builds the classes that running it would."""

import ast
import enum
import threading
import typing
import warnings
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Final, get_origin

from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo
from typing_extensions import TypeAliasType, TypedDict, is_typeddict

from structgen.errors import SchemaError
from structgen.schema import names, spellings, values
from structgen.schema.enums import MODULE, build_enum
from structgen.schema.errors import MAX_ERRORS, FollowsFromError, LineError, located, place
from structgen.schema.expressions import FAULTY, Binding, Evaluator, Scope, Shared
from structgen.schema.limits import FIELD_PARTS, MAX_CLASSES, MAX_TOTAL_PARTS, TOO_LARGE, OverLimit, Refusal, Size
from structgen.schema.models import Body, build_model, build_typed_dict, finish_model
from structgen.schema.names import FROM_PYTHON
from structgen.schema.notes import RULE_MARKERS, Note
from structgen.schema.roots import JSON_SCHEMA
from structgen.schema.script import Script, find_model
from structgen.schema.syntax import TYPE_STATEMENT, bound_names, changed_names, joined_choices, last_name, parse

# The warning filters and typing's caches belong to the whole process.
_lock = threading.Lock()
_RESERVED = frozenset(dir(BaseModel))
_NO_MODEL = "The schema has no model. Add one, such as: class Row(BaseModel): name: str"
_FEW_FIELDS = 50  # a larger model takes too long to build again for each error in it


def read_source(code: str) -> type[BaseModel]:
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # typing's caches take Literal["a", "b"] and Literal["b", "a"] for one type,
        # so an earlier text would decide the order of the choices.
        for clear in getattr(typing, "_cleanups", ()):
            clear()
        with located(1):
            script = find_model(parse(code))
        for choice in joined_choices(code, script.statements):
            why = "is read as one choice, so the two in it are not enforced. Put a comma between them."
            script.notes.append(Note(f"Line {choice.lineno}: {choice.value!r:.60} {why}", unenforced=True))
        return _Reader(script).read()


class _Stop(SchemaError):
    """No more errors are looked for."""


class _Reader:
    def __init__(self, script: Script) -> None:
        self.script, self.errors, self.notes = script, script.errors, script.notes
        everything = [node for top in script.statements for node in ast.walk(top) if isinstance(node, ast.stmt)]
        self.shared = Shared(
            classes={node.name for node in script.statements if isinstance(node, ast.ClassDef)},
            defined={name for node in everything for name in bound_names(node)},
        )
        self.scope: Scope = ChainMap()
        self.models: list[tuple[type[BaseModel], Body, Size]] = []
        self.spent = 0

    def read(self) -> type[BaseModel]:
        if self.script.root is None:
            raise self._all_errors() if self.errors else SchemaError(_NO_MODEL)
        try:
            root = self._read(self.script.root)
        except _Stop:
            raise self._all_errors() from None
        if self.errors:
            raise self._all_errors()
        if bound_names(self.script.root) == [JSON_SCHEMA]:
            from structgen.schema.json_model import read_json_schema  # jsonschema is slow to import

            root = read_json_schema(root)
        root.__structgen_notes__ = [*getattr(root, "__structgen_notes__", ()), *self.notes]
        return root

    def _read(self, root: ast.stmt) -> Any:
        value = None
        for node in self.script.statements:
            with self._collecting(node.lineno, spoils=(self.scope, {*bound_names(node), *changed_names(node)})):
                self._statement(node)
            if node is root:
                value = self.scope[bound_names(root)[0]].value
        self._finish()
        if not self.errors and isinstance(value, type):
            with self._collecting(root.lineno, f"class {value.__name__}"):
                if not issubclass(value, BaseModel):
                    raise Refusal("it is not a model. Write it as a subclass of BaseModel.")
                value.model_json_schema()  # the prompt needs it, and here a fault still has a line
        return value

    @contextmanager
    def _collecting(
        self, line: int, label: str | None = None, spoils: tuple[Scope, set[str]] | None = None
    ) -> Iterator[None]:
        """Keep an error for later. The names in `spoils` are then marked, so that their uses add no more errors."""
        try:
            with located(line, label):
                yield
        except _Stop:
            raise
        except SchemaError as error:
            if spoils:
                spoils[0].update(dict.fromkeys(spoils[1], FAULTY))
            if not isinstance(error, FollowsFromError):
                self._keep(error if isinstance(error, LineError) else place(line, label, str(error)))

    def _keep(self, error: LineError) -> None:
        self.errors.append(error)
        if error.over_limit or len(self.errors) >= MAX_ERRORS:
            raise _Stop

    def _all_errors(self) -> SchemaError:
        errors = sorted(self.errors, key=lambda error: error.line)[:MAX_ERRORS]
        return SchemaError("\n".join(dict.fromkeys(map(str, errors))))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self.scope[alias.asname or top] = Binding(names.Module(alias.name if alias.asname else top))
            case ast.ImportFrom():
                module = "." * node.level + (node.module or "")
                for alias in node.names:
                    for name in names.members(module) if alias.name == "*" else [alias.name]:
                        self.scope[alias.asname or name] = Binding(names.member(module, name))
            case ast.ClassDef():
                self.scope[node.name] = self._class(node, self.scope)
            case ast.Assign(targets=targets, value=value) if all(isinstance(name, ast.Name) for name in targets):
                self._assign([ast.unparse(name) for name in targets], value, None)
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=items)):
                if len(targets) != len(items) or not all(isinstance(name, ast.Name) for name in targets):
                    raise Refusal("the names and the values do not pair up. Assign one name a line.")
                bindings = [self._bind(item, self.scope) for item in items]
                self.scope.update(zip(map(ast.unparse, targets), bindings, strict=True))
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                self._assign([name], value, ast.unparse(node.annotation))
            case _:
                _nothing(node)

    def _assign(self, targets: list[str], node: ast.expr, annotation: str | None) -> None:
        if annotation == TYPE_STATEMENT:
            size = Size()
            value = Evaluator(self.shared, self.scope, size).annotation(node)
            binding = Binding(TypeAliasType(targets[0], value), self._spend(size))
        else:
            binding = self._bind(node, self.scope)
        self.scope.update(dict.fromkeys(targets, binding))
        if isinstance(node, ast.Subscript) and _is_subclass(binding.value, RootModel):
            body = Body(targets[0], node.lineno, (binding.value,), {}, None)
            self.models.append((binding.value, body, binding.size))

    def _bind(self, node: ast.expr, scope: Scope) -> Binding:
        size = Size()
        return Binding(Evaluator(self.shared, scope, size).value(node), self._spend(size))

    def _spend(self, size: Size) -> Size:
        self.spent += size.total
        if self.spent > MAX_TOTAL_PARTS:
            raise OverLimit(TOO_LARGE)
        return size

    def _class(self, node: ast.ClassDef, outer: Scope) -> Binding:
        if len(self.shared.class_members) >= MAX_CLASSES:
            raise OverLimit(f"the schema has more than {MAX_CLASSES} classes, which is the limit. Use fewer.")
        if getattr(node, "type_params", None):
            raise Refusal(f"schema text cannot hold generic classes. Write out the type, or {FROM_PYTHON}.")
        size, scope = Size(), outer.new_child()
        header = Evaluator(self.shared, outer, size)
        for decorator in node.decorator_list:
            if ast.unparse(decorator) not in ("unique", "enum.unique"):
                raise Refusal(
                    f"a decorator is code, and schema text is never run. Use a plain BaseModel, or {FROM_PYTHON}.",
                    decorator.lineno,
                )
        bases = tuple(header.value(base) for base in node.bases)
        body = Body(node.name, node.lineno, bases, header.keywords(node.keywords), ast.get_docstring(node, clean=False))
        if any(isinstance(base, enum.EnumType) for base in bases) and not body.keywords:
            built = build_enum(node.name, bases, self._assignments(node, scope, size), body.doc, size)
            scope.maps[0].clear()
        elif bases and all(base is TypedDict or is_typeddict(base) for base in bases):
            if body.keywords.keys() - {"total"}:
                raise Refusal("a TypedDict takes only total=. Remove the other settings.")
            self._fields(node, body, scope, size)
            if body.attributes:
                raise Refusal("a TypedDict holds only fields without defaults. Make it a BaseModel.")
            built = build_typed_dict(body)
        elif bases and all(_is_subclass(base, BaseModel) for base in bases):
            values.check_class_keywords(body.keywords, size)
            self._fields(node, body, scope, size)
            self.shared.spend_on_patterns(size)
            built = self._model(body)
            self.models.append((built, body, size))
        else:
            raise Refusal(
                f"{node.name} is not a model or an Enum. Write class {node.name}(BaseModel), or {FROM_PYTHON}."
            )
        self.shared.class_members[built] = dict(scope.maps[0])
        for name, member in scope.maps[0].items():
            setattr(built, name, member.value)
        return Binding(enum.unique(built) if node.decorator_list else built, self._spend(size))

    def _model(self, body: Body) -> type[BaseModel]:
        """Pydantic stops at the first field that it cannot build, so try again without that one."""
        while True:
            try:
                return build_model(body)
            except LineError as error:
                name = next((name for name in body.annotations if error.label == _label(name)), None)
                if name is None or len(body.annotations) > _FEW_FIELDS:
                    raise
                self._keep(error)
                del body.annotations[name]
                body.attributes.pop(name, None)

    def _assignments(self, node: ast.ClassDef, scope: Scope, size: Size) -> Iterator[tuple[str, Any]]:
        """The body of an Enum or of `class Config`. Lazy, as auto() has a value only once its Enum has taken it."""
        for statement in node.body:
            with located(statement.lineno):
                match statement:
                    case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                        scope[name] = binding = self._bind(value, scope)
                        size.use(binding.size, 0)
                        yield name, binding.value
                        if isinstance(binding.value, enum.auto):
                            binding.value = binding.value.value
                    case _:
                        _nothing(statement)

    def _fields(self, node: ast.ClassDef, body: Body, scope: Scope, size: Size) -> None:
        size.add(FIELD_PARTS)
        # A field's default must not hide a type of the same name, so that `date: date | None = None` works.
        with_defaults = scope.new_child()
        previous = None
        for statement in node.body:
            name = _declared_name(statement)
            label = _label(name) if name and name not in ("model_config", "Config") else None
            is_class = isinstance(statement, ast.ClassDef)
            with self._collecting(statement.lineno, label, spoils=(scope, {name}) if name and is_class else None):
                evaluator = Evaluator(self.shared, scope, size, label)
                match statement:
                    case ast.Expr(ast.Constant(str() as doc)) if previous:
                        body.field_docs[previous] = doc
                    case _ if name is None:
                        _nothing(statement)
                    case ast.ClassDef(name="Config", bases=[], keywords=[], decorator_list=[]):
                        settings = dict(self._assignments(statement, scope.new_child(), size))
                        settings = spellings.settings(values.check_config(settings, size))
                        evaluator.note_settings(settings)
                        inside = {"__module__": MODULE, "__qualname__": f"{node.name}.Config"}
                        body.attributes["Config"] = type("Config", (), settings | inside)
                    case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) if name == "model_config":
                        body.attributes[name] = spellings.settings(values.check_config(evaluator.value(value), size))
                        evaluator.note_settings(body.attributes[name])
                    case _ if name.startswith("__") or (name in _RESERVED and name.startswith(("model_", "_"))):
                        raise Refusal("Pydantic keeps this name for itself. Rename the field and give it an alias.")
                    case ast.ClassDef(name="config", bases=[]):
                        raise Refusal("Pydantic reads settings only from class Config. Write it with a capital C.")
                    case ast.ClassDef():
                        scope[name] = self._class(statement, scope)
                        _check_class_variable(name)
                    case ast.AnnAssign():
                        self._field(name, statement, body, evaluator, with_defaults)
                    case ast.Assign(value=value) if name.startswith("_"):
                        body.attributes[name] = values.plain(evaluator.value(value))
                    case _:
                        raise Refusal(f"it has no type. Write it like {name}: str, with a colon.")
            previous = name

    def _field(self, name: str, node: ast.AnnAssign, body: Body, evaluator: Evaluator, with_defaults: Scope) -> None:
        evaluator.size.add(FIELD_PARTS)
        if name in body.lines:
            why = f"is not enforced, because line {node.lineno} declares it again. Remove or rename one of them."
            self.notes.append(Note(f"Line {body.lines[name]}: {_label(name)} {why}", unenforced=True))
        body.annotations[name] = annotation = evaluator.annotation(node.annotation)
        body.lines[name] = node.lineno
        if node.value is None:
            return
        binding = self._bind(node.value, with_defaults)
        evaluator.size.use(binding.size, 0)
        _check_default(values.plain(binding.value))
        body.annotations[name], body.attributes[name] = spellings.with_choices(annotation, binding.value)
        if _describes_by_default(node.value):
            why = 'the text in Field() is a default value. To describe the field, write Field(description="…").'
            self.notes.append(Note(f"Line {node.lineno}, {_label(name)}: {why}"))
        if values.is_one_of(get_origin(annotation) or annotation, (ClassVar, Final)):
            _check_class_variable(name)
            evaluator.scope[name] = binding
        elif name not in evaluator.scope and name not in names.WITHOUT_IMPORT:
            with_defaults[name] = binding

    def _finish(self) -> None:
        self.shared.at_end = True
        resolved = {}
        for later in self.shared.postponed:
            with self._collecting(later.node.lineno, later.label):
                evaluator = Evaluator(self.shared, later.scope, later.size, later.label)
                resolved[later.name] = evaluator.annotation(later.node)
                self.shared.spend_on_patterns(self._spend(later.size))
        if self.errors:
            return
        order, self.spent = [], 0
        for model, body, size in self.models:
            with located(body.line, f"class {body.name}"):
                parts, recursive = size.measure()
                self._spend(Size(total=parts))
                # Validating a default creates the defaults inside it, which are validated in turn.
                if recursive and self.shared.validates_defaults:
                    raise Refusal(f"validate_default may never end in a recursive model. Remove it, or {FROM_PYTHON}.")
                order.append((parts, model, body))
        # A model is larger than those it uses, so each one finds them already built.
        for _, model, body in sorted(order, key=lambda entry: entry[0]):
            with located(body.line, f"class {body.name}"):
                finish_model(model, body, resolved)
            if not model.model_config.get("use_attribute_docstrings"):
                why = 'the model does not see the text under it. Write Field(description="…").'
                self.notes += (
                    Note(f"Line {body.lines[name]}, {_label(name)}: {why}")
                    for name in body.field_docs
                    if name in model.model_fields and name in body.lines
                )


def _nothing(node: ast.stmt) -> None:
    """Let a docstring, `pass` or `...` through, and refuse every other statement."""
    if isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        raise Refusal(
            f"{node.name} is a function, and schema text is never run, so it cannot hold functions or validators. "
            f"Remove it, or {FROM_PYTHON}.",
            min(part.lineno for part in [node, *node.decorator_list]),
        )
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Name):
        raise Refusal(f"{node.value.id} has no type. Write a field like {node.value.id}: str, inside a class.")
    raise Refusal(f"this statement is code, and schema text is never run. Remove it, or {FROM_PYTHON}.")


def _declared_name(node: ast.stmt) -> str | None:
    match node:
        case ast.ClassDef(name=name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


def _label(name: str) -> str:
    return f'field "{name}"'


def _check_default(value: Any) -> None:
    """Pydantic takes anything after the equals sign for a default value, and a rule there would be lost."""
    if isinstance(value, tuple) and any(isinstance(item, FieldInfo) for item in value):
        raise Refusal("the comma after Field(…) turns off its rules. Remove the comma.")
    if isinstance(value, RULE_MARKERS) and not isinstance(value, FieldInfo):
        raise Refusal(f"{type(value).__name__}(…) is no default value. Put it in the type: Annotated[str, …].")


def _describes_by_default(node: ast.expr) -> bool:
    match node:
        case ast.Call(function, [ast.Constant(str() as text)], keywords) if last_name(function) == "Field":
            return len(text.split()) > 2 and all(item.arg != "description" for item in keywords)
    return False


def _check_class_variable(name: str) -> None:
    if name in _RESERVED:
        raise Refusal("Pydantic keeps this name for itself. Rename it.")


def _is_subclass(value: Any, parent: type) -> bool:
    return isinstance(value, type) and issubclass(value, parent)
