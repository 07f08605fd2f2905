"""Rows in from files, documents, pasted text and Python; records out to files. Importing it loads no heavy library."""

from structgen.documents import Cancelled
from structgen.tables.documents import DOCUMENT_FORMATS
from structgen.tables.files import INPUT_FORMATS, list_sheets, open_table, read_table
from structgen.tables.labels import join_labels
from structgen.tables.layout import Layout
from structgen.tables.objects import as_table
from structgen.tables.pasted import parse_pasted
from structgen.tables.results import flatten_records, label_results
from structgen.tables.split import split_table
from structgen.tables.table import Table
from structgen.tables.write import FORMATS, check_output, write_records

__all__ = [
    "DOCUMENT_FORMATS",
    "FORMATS",
    "INPUT_FORMATS",
    "Cancelled",
    "Layout",
    "Table",
    "as_table",
    "check_output",
    "flatten_records",
    "join_labels",
    "label_results",
    "list_sheets",
    "open_table",
    "parse_pasted",
    "read_table",
    "split_table",
    "write_records",
]
