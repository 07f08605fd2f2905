"""The text of one document. A library parses each format; paragraphs end in a blank line, and `|` parts table cells."""

import re
import threading
import warnings
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from structgen.encoding import open_text
from structgen.errors import InputError
from structgen.tables.table import Source

_PDFIUM = threading.Lock()  # PDFium crashes if two threads are in it at once
_LOCKED = "{} is locked with a password. Save a copy without one."

_WORD_PARTS = ("header", "officeDocument", "footnotes", "endnotes", "footer")
_WORD_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Paragraph settings (whose tab stops are also called `tab`), tracked deletions, and a second copy of each text box.
_WORD_SKIPPED = {"pPr", "del", "moveFrom", "Fallback"}

_HTML_BLOCKS = "address article aside blockquote dl footer h1 h2 h3 h4 h5 h6 header ol p pre section table title ul"
_HTML_LINES = "br caption dd div dt figcaption hr li tr"
# These stand for the breaks that tags make, while the source's own white space is being collapsed.
_BLOCK, _LINE, _CELL = "\ufdd0", "\ufdd1", "\ufdd2"
_HTML_BREAKS = dict.fromkeys(_HTML_BLOCKS.split(), _BLOCK) | dict.fromkeys(_HTML_LINES.split(), _LINE)


def _read_pdf(path: Path, source: Source) -> list[str]:
    import pypdfium2 as pdfium

    pages, size = [], 0
    with _PDFIUM:
        try:
            document = pdfium.PdfDocument(path)
        except pdfium.PdfiumError as error:
            if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
                raise InputError(_LOCKED.format(source.name)) from None
            raise
        with closing(document):
            for page in document:
                with closing(page):
                    # PDFium joins a word that was broken at a line's end, and marks the hyphen with U+FFFE.
                    pages.append(page.get_textpage().get_text_range().replace("\ufffe", "-"))
                size += len(pages[-1])
                source.check_unpacked(size)
    return pages


def _read_docx(path: Path, source: Source) -> list[str]:
    from docx.opc.pkgreader import PackageReader
    from docx.oxml.parser import parse_xml

    with path.open("rb") as file:
        # Word wraps a document that has a password in its old container format.
        if file.read(4) == b"\xd0\xcf\x11\xe0":
            raise InputError(_LOCKED.format(source.name))
        with zipfile.ZipFile(file) as archive:
            source.check_unpacked(sum(member.file_size for member in archive.infolist()))
        # docx.Document would also parse the styles, which are often far larger than the text.
        parts = [(role.rpartition("/")[2], xml) for _, _, role, xml in PackageReader.from_file(file).iter_sparts()]
    texts = (_word_text(parse_xml(xml)) for wanted in _WORD_PARTS for role, xml in parts if role == wanted)
    # Each section has its own copy of the header and footer.
    return [re.sub(r"\n{3,}", "\n\n", "".join(dict.fromkeys(texts)))]


def _word_text(element: Any) -> str:
    """python-docx's own `text` leaves out text boxes, form fields and tracked insertions."""
    tag = str(element.tag).rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag in _WORD_CHARACTERS or tag in _WORD_SKIPPED:
        return _WORD_CHARACTERS.get(tag, "")
    text = "".join(map(_word_text, element))
    if tag == "tc":
        return " ".join(text.split()) + " | "
    if tag == "tr":
        return text.removesuffix(" | ") + "\n"
    return text + "\n\n" if tag in ("p", "tbl") else text


def _read_html(path: Path, source: Source) -> list[str]:
    from bs4 import UnicodeDammit

    # A page can declare its own encoding.
    return [_html_text(UnicodeDammit(path.read_bytes(), is_html=True, user_encodings=["utf-8"]).unicode_markup or "")]


def _html_text(html: str) -> str:
    from bs4 import BeautifulSoup, UnusualUsageWarning

    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        soup = BeautifulSoup(html, "lxml")
    for tag in soup.find_all(["td", "th", *_HTML_BREAKS]):
        if tag.name == "pre":
            tag.string = tag.get_text().replace("\n", _LINE)
        # A cell's only paragraph stays on the line of its row.
        in_cell = tag.parent and tag.parent.name in ("td", "th") and tag.name in ("p", "div")
        if in_cell and not (tag.find_previous_sibling() or tag.find_next_sibling()):
            continue
        tag.insert(0, _HTML_BREAKS.get(tag.name, _CELL))
        tag.append(_HTML_BREAKS.get(tag.name, " "))
    text = " ".join(soup.get_text().split())
    soup.decompose()
    return re.sub(
        f" ?[{_BLOCK}{_LINE}{_CELL}][ {_BLOCK}{_LINE}{_CELL}]*", lambda run: _html_break(run[0]), text
    ).strip()


def _html_break(marks: str) -> str:
    """What a run of marks becomes. A row's first cell follows a line break, and needs no bar."""
    before, cell, _ = marks.partition(_CELL)
    if cell and _LINE not in marks:
        return " | " * marks.count(_CELL)
    empty_cells = marks.rpartition(_LINE)[2].count(_CELL) - 1
    return ("\n\n" if _BLOCK in before else "\n") + "| " * empty_cells


def _read_email(path: Path, source: Source) -> list[str]:
    import email.policy

    message: Any = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    headers = [f"{name}: {message[name]}" for name in ("From", "To", "Cc", "Date", "Subject") if message[name]]
    text = ""
    if (body := message.get_body(("plain", "html"))) is not None:
        if body.get_content_charset() is None:
            body.set_param("charset", "utf-8")
        text = _html_text(body.get_content()) if body.get_content_subtype() == "html" else body.get_content()
    if attached := ", ".join(filter(None, (part.get_filename() for part in message.walk()))):
        source.notes.append(f"{source.name} has attachments, which are not read: {attached:.200}. Save them as files.")
    return ["\n".join([*headers, "", text])]


def _read_plain(path: Path, source: Source) -> list[str]:
    with open_text(path, source.notes, source.name) as file:
        return [file.read()]


# By file ending. Each reader gives the text of each page; only a PDF has more than one.
READERS: dict[str, Callable[[Path, Source], list[str]]] = {
    "pdf": _read_pdf,
    "docx": _read_docx,
    "html": _read_html,
    "htm": _read_html,
    "eml": _read_email,
    "md": _read_plain,
    "markdown": _read_plain,
    "txt": _read_plain,
}
