"""Python's parser, with our errors and allowances for pasted code, and the names that a statement binds and reads."""

import ast
import re
from contextlib import suppress

from structgen.schema.errors import located, place
from structgen.schema.limits import TOO_DEEP
from structgen.schema.text import dedent

# `type X = …` parses only on Python 3.12 and later. Respelt as `X: <this> = …` it reads the same on all.
TYPE_STATEMENT = "__type_statement__"
_TYPE_STATEMENT = re.compile(r"^( *+)type +(\w+) *=", re.MULTILINE)
_NOTEBOOK_COMMAND = re.compile(r"[!%]+ ?[a-z]")
_CHANGING_METHODS = {"append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "add", "discard"}
_CHANGING_METHODS |= {"update", "setdefault"}
_TYPE_CALLS = {"conlist", "conset", "confrozenset", "NewType", "TypeAliasType"}
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def parse(code: str) -> list[ast.stmt]:
    """The statements of the text. A notebook's command, such as `!pip install x`, is read as the statement `...()`."""
    with located(1):
        try:
            return _parse(code)
        except SyntaxError as error:
            if "too many" in error.msg:
                raise place(error.lineno or 1, None, TOO_DEEP) from None
            raise place(error.lineno or 1, None, f"this is not valid Python ({error.msg}). Correct it.") from None


def _parse(code: str) -> list[ast.stmt]:
    code = _TYPE_STATEMENT.sub(rf"\1\2: {TYPE_STATEMENT} =", code)
    try:
        return _parse_notebook(code)
    except IndentationError as error:
        # A selection that starts at the first word leaves only that line without its indent.
        first, *rest = code.split("\n")
        try:
            return ast.parse("\n".join([first, *dedent(rest)])).body
        except SyntaxError:
            raise error from None


def _parse_notebook(code: str) -> list[ast.stmt]:
    try:
        return ast.parse(code).body
    except SyntaxError as error:
        if not _NOTEBOOK_COMMAND.match(error.text or ""):
            raise
    return ast.parse("\n".join("...()" if _NOTEBOOK_COMMAND.match(line) else line for line in code.split("\n"))).body


def bound_names(node: ast.stmt, bare: bool = False) -> list[str]:
    """The names that a statement always defines. With `bare`, also the one in `name: type`."""
    match node:
        case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            return [name]
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.AnnAssign(ast.Name(name), _, value) if value or bare:
            return [name]
        case ast.Assign(targets):
            items = [item for target in targets for item in getattr(target, "elts", [target])]
            return [item.id for item in items if isinstance(item, ast.Name)]
    return []


def changed_names(node: ast.stmt) -> set[str]:
    """The names that running the statement might rebind or change in place, as `LABELS.append("x")` does."""
    found: set[str] = set()
    pending: list[ast.AST] = [] if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) else [node]
    while pending:
        part = pending.pop()
        if isinstance(part, FUNCTIONS | ast.ClassDef):
            found |= {part.name}
            continue
        if isinstance(part, ast.Lambda | ast.comprehension):
            continue
        pending += ast.iter_child_nodes(part)
        is_written = isinstance(getattr(part, "ctx", None), ast.Store | ast.Del)
        if is_written or (isinstance(part, ast.Attribute) and part.attr in _CHANGING_METHODS):
            while isinstance(part, ast.Attribute | ast.Subscript):
                part = part.value
            found |= {part.id} if isinstance(part, ast.Name) else set()
    return found - set(bound_names(node))


def read_names(node: ast.stmt, attributes: bool = False) -> set[str]:
    """The names that a class or an assignment reads, also in quoted types, but not in its methods."""
    found: set[str] = set()
    # Each node comes with whether a string in its place would be a type.
    pending: list[tuple[ast.AST, bool]] = [(node, False)]
    while pending and isinstance(node, ast.ClassDef | ast.Assign | ast.AnnAssign):
        part, is_type = pending.pop()
        types: set[ast.AST] = set()
        match part:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                continue
            case ast.ListComp(_, [loop]) | ast.GeneratorExp(_, [loop]):
                pending.append((loop.iter, False))
                continue
            case ast.Name(name, ast.Load()):
                found.add(name)
            case ast.Attribute(_, name) if attributes:
                found.add(name)
            case ast.Constant(str() as text) if is_type:
                with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                    pending.append((ast.parse(f"({text}\n)", mode="eval").body, True))
            case ast.Assign(_, value) | ast.AnnAssign(_, _, ast.expr() as value) if part is node:
                types = {value}
            case ast.AnnAssign(_, annotation):
                types = {annotation}
            case ast.Subscript(base, inner) if last_name(base) != "Literal":
                items = getattr(inner, "elts", [inner])
                pending += ((item, index == 0 or last_name(base) != "Annotated") for index, item in enumerate(items))
                pending.append((base, False))
                continue
            case ast.BinOp(left, ast.BitOr(), right):
                types = {left, right}
            case ast.Call(function, args, keywords) if last_name(function) in _TYPE_CALLS:
                types = {*args, *keywords}
            case ast.keyword(_, value) if is_type:
                types = {value}
        pending += ((child, child in types) for child in ast.iter_child_nodes(part))
    return found


def joined_choices(code: str, statements: list[ast.stmt]) -> list[ast.Constant]:
    """The choices of a Literal that are two strings with no comma between them, which Python joins into one."""
    lines = code.encode().split(b"\n")  # the parser counts columns in bytes

    def is_joined(node: ast.Constant) -> bool:
        if node.end_lineno != node.lineno:
            return "\n" not in str(node.value)
        written = lines[node.lineno - 1][node.col_offset : node.end_col_offset]
        return bool(re.fullmatch(rb"""(["'])[^"']++\1\s*+["'].+""", written))

    parts = (part for node in statements for part in ast.walk(node))
    literals = (part.slice for part in parts if isinstance(part, ast.Subscript) and last_name(part.value) == "Literal")
    choices = (choice for inner in literals for choice in getattr(inner, "elts", [inner]))
    return [choice for choice in choices if isinstance(choice, ast.Constant) and is_joined(choice)]


def last_name(node: ast.expr) -> str | None:
    """The name, whether it is written alone or after its module."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None
