"""A list of names or a spreadsheet in, a validated table out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from structgen.errors import StructgenError

if TYPE_CHECKING:
    from structgen.api import generate, open_run, stream
    from structgen.compiler import compile_schema
    from structgen.engines import open_engine
    from structgen.recipe import load_recipe
    from structgen.schema import load_schema
    from structgen.schema.quote import Quote
    from structgen.tables import read_table

__all__ = [
    "Quote",
    "StructgenError",
    "compile_schema",
    "generate",
    "load_recipe",
    "load_schema",
    "open_engine",
    "open_run",
    "read_table",
    "stream",
]

# Loaded on first use, so that the command line starts quickly.
_MODULES = {
    "Quote": "schema.quote",
    "compile_schema": "compiler",
    "generate": "api",
    "load_recipe": "recipe",
    "load_schema": "schema",
    "open_engine": "engines",
    "open_run": "api",
    "read_table": "tables",
    "stream": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'structgen' has no attribute {name!r}")
    return getattr(import_module(f"structgen.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
