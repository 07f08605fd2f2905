"""JSON Schema to regex. `logic` turns a schema into alternatives (`shapes`), and `walker` builds a part for each."""

from structgen.compiler.json_schema.walker import compile_json_schema

__all__ = ["compile_json_schema"]
