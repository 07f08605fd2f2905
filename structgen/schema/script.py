"""Finds the model in a whole script, and the statements that it needs. The others are never looked at again."""

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from structgen.schema.errors import LineError, place
from structgen.schema.names import FROM_PYTHON, MODULES, WITHOUT_IMPORT
from structgen.schema.notes import SETTINGS, Note
from structgen.schema.roots import Names, choose_root
from structgen.schema.syntax import FUNCTIONS, bound_names, changed_names, read_names
from structgen.schema.trimming import Trimmer

_VALIDATORS = {"validator", "field_validator", "model_validator", "root_validator"}
_OUTSIDE = "is outside a class. Indent it under a line such as: class Row(BaseModel):"


@dataclass
class Script:
    statements: list[ast.stmt] = field(default_factory=list)  # what the root needs, in order
    root: ast.stmt | None = None  # a class, or the assignment of a RootModel or of a JSON Schema
    notes: list[Note] = field(default_factory=list)
    errors: list[LineError] = field(default_factory=list)


def find_model(statements: list[ast.stmt]) -> Script:
    statements = list(_opened(statements, find_classes=not any(map(Names(statements).kind, statements))))
    names = Names(statements)
    root, notes = choose_root(statements, names)
    if root is None:
        return Script(errors=list(_misplaced(statements, set(), names)))
    if root not in statements:
        statements.append(root)
    trimmer = Trimmer(statements, names, typed_dicts_as_models=names.kind(root) == "typed dict")
    needed = _needed(statements, root, trimmer)
    kept = [node for node in statements if node in needed or _is_standard_import(node)]
    skipped = [node for node in statements if node not in needed and not _goes_without_saying(node)]
    lines = {line for node in [*skipped, *trimmer.skipped] for line in _lines(node)}
    if not isinstance(root, ast.ClassDef):
        lines -= set(_lines(root))
    if others := [name for node in skipped if names.kind(node) for name in bound_names(node)]:
        listed = ", ".join(others[:5]) + (" and others" if len(others) > 5 else "")
        notes.append(Note(f"The schema is {bound_names(root)[0]}, on line {root.lineno}. It does not use {listed}."))
    if lines:
        notes.append(Note(f"Passed over {_ranges(lines)}, which the schema does not need."))
    return Script(kept, root, trimmer.notes + notes, list(_misplaced(statements, needed, names)))


def _opened(statements: list[ast.stmt], find_classes: bool) -> Iterator[ast.stmt]:
    """One statement for each import, also a guarded one. With `find_classes`, blocks that hold a class are opened."""
    for node in statements:
        body = node.body if isinstance(node, ast.Try | ast.If | ast.With | FUNCTIONS) else []
        only_imports = all(isinstance(inner, ast.Import | ast.ImportFrom) for inner in body)
        if isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        elif isinstance(node, ast.Try | ast.If) and only_imports and not node.orelse:
            yield from _opened(body, False)
        elif find_classes and any(isinstance(part, ast.ClassDef) for inner in body for part in ast.walk(inner)):
            yield from _opened(body, True)
        else:
            yield node


def _needed(statements: list[ast.stmt], root: ast.stmt, trimmer: Trimmer) -> set[ast.stmt]:
    """The root, and whatever defines or changes a name that it reads, directly or not."""
    writers: dict[str, list[int]] = defaultdict(list)
    bound = [set(bound_names(node)) for node in statements]
    for index, node in enumerate(statements):
        for name in bound[index] | changed_names(node):
            writers[name].append(index)
    classes = {node.name for node in statements if isinstance(node, ast.ClassDef)}
    needed, pending = set[int](), [statements.index(root)]
    while pending:
        if (index := pending.pop()) in needed:
            continue
        needed.add(index)
        node = statements[index]
        if isinstance(node, ast.ClassDef):
            trimmer.trim(node)
            # Code that changes a class after its definition changes the schema.
            pending += (other for other in writers[node.name] if other > index and node.name not in bound[other])
        for name in read_names(node):
            # A name with no earlier definition is a forward reference, which means the last one.
            at = bisect_left(writers[name], index)
            if not at and (name not in WITHOUT_IMPORT or name in classes):
                at = len(writers[name])
            while at and (writer := writers[name][at - 1]) not in needed:
                pending.append(writer)
                at = 0 if name in bound[writer] else at - 1
    return {statements[index] for index in needed}


def _misplaced(statements: list[ast.stmt], needed: set[ast.stmt], names: Names) -> Iterator[LineError]:
    """Parts of a class that lost their indent. To pass over them would drop a field or a rule."""
    code = (node.value if isinstance(node, ast.AnnAssign) else node for node in statements if node not in needed)
    parts = (part for node in code if node for part in ast.walk(node))
    read = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
    follows_class = False
    for node in statements:
        what = None
        match node:
            case _ if node in needed:
                pass
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if not name[0].isupper():
                is_field = isinstance(value, ast.Call) and names.original(value.func) == "Field"
                if isinstance(node, ast.AnnAssign) and not isinstance(value, ast.Call | ast.Await | ast.Subscript):
                    # A script's own variable shows at most one of these signs.
                    is_field = (value is None) + follows_class + (name not in read) >= 2
                if is_field or (name == "model_config" and name not in read):
                    what = name if name == "model_config" else f'the field "{name}"'
            case ast.AnnAssign(ast.Name(name), _, value) if value is None or (
                follows_class and isinstance(value, ast.Call) and names.original(value.func) == "Field"
            ):
                what = f'the field "{name}"'
            case ast.ClassDef("Config", [], [], body) if "Config" not in read:
                if SETTINGS.intersection(name for inner in body for name in bound_names(inner)):
                    what = "class Config"
            case ast.FunctionDef() if _VALIDATORS & set(map(names.original, node.decorator_list)):
                why = f"is a validator, and schema text is never run. Remove it, or {FROM_PYTHON}."
                yield place(_lines(node)[0], None, f"{node.name} {why}")
        if what:
            yield place(node.lineno, None, f"{what} {_OUTSIDE}")
        follows_class = bool(what) or (isinstance(node, ast.ClassDef) and names.kind(node) is not None)


def _is_standard_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return node.names[0].name in MODULES
    return isinstance(node, ast.ImportFrom) and node.module in MODULES and not node.level


def _goes_without_saying(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "model_rebuild" | "update_forward_refs"))):
            return True
    return _is_standard_import(node)


def _lines(node: ast.stmt) -> range:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return range(first, (node.end_lineno or first) + 1)


def _ranges(lines: set[int]) -> str:
    """Such as "lines 1, 4-9 and 12"."""
    starts = sorted(line for line in lines if line - 1 not in lines)
    ends = sorted(line for line in lines if line + 1 not in lines)
    *first, last = [str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]
    if len(first) > 15:
        first, last = first[:15], f"others up to {max(lines)}"
    return f"line{'s' if len(lines) > 1 else ''} {', '.join(first)}{' and ' if first else ''}{last}"
