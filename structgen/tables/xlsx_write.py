"""Writing an Excel workbook.

The XML is written here because openpyxl rounds floats, refuses control characters, cuts long cells without a word,
and leaves its temporary files behind when a run breaks off.
"""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from structgen.records import Record
from structgen.tables.cells import as_text
from structgen.tables.layout import Layout
from structgen.tables.spool import Spool

SHEET_ROWS = 1_048_576
_CELL_UNITS = 32_767  # in UTF-16
_PIECE_CHARS = 16_000
_DIGITS = 15
_LONG_CELLS = "Long cells"

# XML cannot hold these characters, so Excel spells them _xHHHH_, and the same for an underscore that starts such text.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_OOXML = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_OOXML}/spreadsheetml/2006/main"'
_LINKS = f"{_OOXML}/officeDocument/2006/relationships"
_PROLOG = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_FROZEN_HEADER = (
    '<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" '
    'state="frozen"/></sheetView></sheetViews><sheetFormatPr defaultColWidth="18" defaultRowHeight="15"/>'
)
# Style 1 keeps text from turning into a formula when its cell is edited.
_STYLES = (
    f'<styleSheet {_MAIN}><fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    '</fills><borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
    '<cellXfs count="2"><xf xfId="0"/><xf xfId="0" quotePrefix="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


def write_xlsx(records: Iterable[Record], file: IO[bytes], layout: Layout) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        book = _Workbook(archive)
        book.add("Results", layout.header, map(layout.typed, records))
        if book.long_cells:
            book.add(_LONG_CELLS, ["sheet", "cell", "part", "text"], iter(book.long_cells))
        book.finish()


class _Workbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.long_cells = Spool()
        self._archive = archive
        self._titles: list[str] = []

    def add(self, title: str, header: list[str], rows: Iterator[list[Any]]) -> None:
        """Add a sheet, and as many more as the rows need."""
        self._sheet(title, header, islice(rows, SHEET_ROWS - 1))
        for number, first in enumerate(rows, 2):
            self._sheet(f"{title} {number}", header, chain([first], islice(rows, SHEET_ROWS - 2)))

    def _sheet(self, title: str, header: list[str], rows: Iterable[list[Any]]) -> None:
        from openpyxl.utils import get_column_letter

        self._titles.append(title)
        letters = [get_column_letter(number) for number in range(1, len(header) + 1)]
        member = self._archive.open(f"xl/worksheets/sheet{len(self._titles)}.xml", "w")
        with io.TextIOWrapper(member, encoding="utf-8", newline="") as xml:
            xml.write(f"{_PROLOG}<worksheet {_MAIN}>{_FROZEN_HEADER}<sheetData>")
            for number, row in enumerate(chain([header], rows), 1):
                cells = [
                    self._cell(f"{letter}{number}", value)
                    for letter, value in zip(letters, row, strict=True)
                    if value is not None
                ]
                xml.write(f'<row r="{number}">{"".join(cells)}</row>')
            xml.write("</sheetData></worksheet>")

    def _cell(self, place: str, value: Any) -> str:
        if isinstance(value, bool):
            return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
        if isinstance(value, float) or (isinstance(value, int | Decimal) and _fits_excel(value)):
            return f'<c r="{place}"><v>{value}</v></c>'
        text = str(value) if isinstance(value, Decimal) else as_text(value)
        if len(text) > _PIECE_CHARS and len(text.encode("utf-16-le", "surrogatepass")) > 2 * _CELL_UNITS:
            for part, start in enumerate(range(0, len(text), _PIECE_CHARS), 1):
                self.long_cells.append([self._titles[-1], place, part, text[start : start + _PIECE_CHARS]])
            text = f'{text[:_PIECE_CHARS]}… [cut; the whole text is in the sheet "{_LONG_CELLS}"]'
        style = ' s="1"' if text.startswith(("=", "+", "-", "@")) else ""
        text = _UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")
        return f'<c r="{place}"{style} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'

    def finish(self) -> None:
        sheets = [(f"worksheets/sheet{number}.xml", "worksheet") for number in range(1, len(self._titles) + 1)]
        parts = [*sheets, ("styles.xml", "styles")]
        names = "".join(f'<sheet name="{t}" sheetId="{n}" r:id="rId{n}"/>' for n, t in enumerate(self._titles, 1))
        types = "".join(
            f'<Override PartName="/xl/{path}" '
            f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
            for path, kind in [("workbook.xml", "sheet.main"), *parts]
        )
        for path, xml in {
            "xl/styles.xml": _STYLES,
            "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}">'
            f"<bookViews><workbookView/></bookViews><sheets>{names}</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": _relationships(parts),
            "_rels/.rels": _relationships([("xl/workbook.xml", "officeDocument")]),
            "[Content_Types].xml": f'<Types xmlns="{_OOXML}/package/2006/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{types}</Types>',
        }.items():
            self._archive.writestr(path, _PROLOG + xml)


def _relationships(parts: list[tuple[str, str]]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{path}"/>'
        for number, (path, kind) in enumerate(parts, 1)
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{links}</Relationships>'


def _fits_excel(number: int | Decimal) -> bool:
    """Excel keeps 15 digits and zeroes the rest."""
    if isinstance(number, int):
        return abs(number) < 10**_DIGITS
    return number.is_finite() and len(number.as_tuple().digits) <= _DIGITS and abs(number.adjusted()) < 300
