"""A document's text, pages and notes, read in worker processes. Importing it loads no parser."""

from structgen.documents.files import DocumentFile
from structgen.documents.reading import Cancelled, Known, convert_workbook, read_files, render_page

__all__ = ["Cancelled", "DocumentFile", "Known", "convert_workbook", "read_files", "render_page"]
