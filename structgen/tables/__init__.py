"""Rows in from files, pasted text and Python; records out to files. Importing it loads no heavy library."""

from structgen.tables.layout import Layout
from structgen.tables.read import as_table, open_table, parse_pasted, read_table
from structgen.tables.table import Table
from structgen.tables.write import FORMATS, check_output, write_records

__all__ = [
    "FORMATS",
    "Layout",
    "Table",
    "as_table",
    "check_output",
    "open_table",
    "parse_pasted",
    "read_table",
    "write_records",
]
