"""Python's parser, with our errors and two allowances for pasted code."""

import ast
import re

from structgen.schema.errors import located, place
from structgen.schema.limits import TOO_DEEP
from structgen.schema.text import dedent

# `type X = …` parses only on Python 3.12 and later. Respelt as `X: <this> = …` it reads the same on all.
TYPE_STATEMENT = "__type_statement__"
_TYPE_STATEMENT = re.compile(r"^( *+)type +(\w+) *=", re.MULTILINE)


def parse(code: str) -> list[ast.stmt]:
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
        return ast.parse(code).body
    except IndentationError as error:
        # A selection that starts at the first word leaves only that line without its indent.
        first, *rest = code.split("\n")
        try:
            return ast.parse("\n".join([first, *dedent(rest)])).body
        except SyntaxError:
            raise error from None
