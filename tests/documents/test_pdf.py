import textwrap

import pytest

from structgen.documents.document import Unreadable
from tests.support.documents import draw_photo, pdf_picture, pdf_text, write_pdf

STORY = (
    "The bridge over the mill stream will be closed for a month while its beams are replaced with new ones of oak. "
    "Walkers should follow the lane past the chapel and cross at the ford, where the water is low in this season. "
    "The council hopes that the work will be finished before the harvest fair, and thanks everybody for their patience."
)


def lines_of(document):
    return [" ".join(line.split()) for line in document.text.splitlines() if line.strip()]


@pytest.fixture
def read_pdf(tmp_path, read):
    def read_pdf(*pages, **options):
        write_pdf(tmp_path / "t.pdf", pages, **options)
        return read(tmp_path / "t.pdf")

    return read_pdf


@pytest.mark.parametrize(
    ("turn", "settings"),
    [("", ""), ("", "/Rotate 180"), ("0 1 -1 0 842 0 cm ", "/Rotate 90"), ("0 -1 1 0 -300 700 cm ", "")],
)
def test_values_stand_beside_their_labels_in_whatever_order_they_were_drawn(read_pdf, turn, settings):
    pairs = [("Invoice number", "K-77"), ("Name of the insured person", "Ida Marsh of Leeds"), ("Total", "9.50")] * 2
    drawn = [pdf_text(50 + 250 * side, 300 + 14 * row, pair[side]) for side in (0, 1) for row, pair in enumerate(pairs)]
    document = read_pdf(turn + "".join(drawn), settings=settings)
    assert lines_of(document) == [" ".join(pair) for pair in pairs]
    assert document.notes == []


def test_an_amount_stays_under_its_heading_when_the_cell_before_is_empty(read_pdf):
    cells = [(50, 50, "Item"), (250, 50, "Debit"), (400, 50, "Credit"), (50, 64, "Refund"), (400, 64, "12.00")]
    head, row = read_pdf("".join(pdf_text(*cell) for cell in cells)).text.splitlines()
    assert row.index("12.00") == head.index("Credit")


@pytest.mark.parametrize("columns", [2, 3])
def test_columns_are_read_one_by_one_between_a_title_and_a_table(read_pdf, columns):
    lines = textwrap.wrap(STORY, 90 // columns)
    height = -(-len(lines) // columns)
    places = sorted(range(len(lines)), key=lambda place: place % height)
    body = [
        pdf_text(50 + 500 // columns * (place // height), 90 + 13 * (place % height), lines[place]) for place in places
    ]
    table = [("Beams", "1200.00"), ("Labour", "800.00"), ("Total", "2000.00")]
    below = [
        pdf_text(50 + 400 * side, 93 + 13 * (height + n), row[side]) for n, row in enumerate(table) for side in (0, 1)
    ]
    document = read_pdf("".join([*below, *body, pdf_text(200, 50, "News from the village hall", 18)]))
    assert lines_of(document) == ["News from the village hall", *lines, *map(" ".join, table)]


@pytest.mark.parametrize("cells", [1, 2])
def test_wrapped_cells_do_not_part_the_prices_from_their_items(read_pdf, cells):
    lines = textwrap.wrap(STORY, 45)
    drawn = [pdf_text(30 + 240 * n, 90 + 13 * row, line) for row, line in enumerate(lines) for n in range(cells)]
    drawn += [pdf_text(520, 90 + 13 * row, f"{row}10.00") for row in range(0, len(lines), 2)]
    assert lines_of(read_pdf("".join(drawn)))[2] == f"{lines[2]} " * cells + "210.00"


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        ("(4 x 10) Tj /F 7 Tf 4 Ts (6) Tj /F 11 Tf 0 Ts ( cells) Tj", "4 x 10⁶ cells"),
        ("(10) Tj /F 7 Tf 5 Ts (-3) Tj /F 11 Tf 0 Ts (/L) Tj", "10⁻³/L"),
        ("(10) Tj 4 Ts (2) Tj", "10²"),
        ("(CO) Tj /F 7 Tf -2 Ts (2) Tj /F 11 Tf 0 Ts ( on the 1) Tj /F 7 Tf 4 Ts (st) Tj", "CO₂ on the 1st"),
        ("(1) Tj /F 9 Tf (06) Tj", "106"),
        ("(50 ) Tj /S 11 Tf (m) Tj /F 11 Tf (g, pH ) Tj /S 11 Tf <B3> Tj /F 11 Tf ( 6) Tj", "50 µg, pH ≥ 6"),
        ("/W 11 Tf <FE> Tj /F 11 Tf ( Oak) Tj", "☑ Oak"),
    ],
)
def test_raised_text_and_symbols(read_pdf, shown, text):
    assert read_pdf(f"BT /F 11 Tf 50 700 Td {shown} ET").text.replace("μ", "µ") == text


def test_a_filled_form_and_its_comments(read_pdf):
    box = "/FT/Btn/AP<</N<</Yes 8 0 R/Off 8 0 R>>>>"
    fields = ["/FT/Tx/V(Ida Marsh)", "/FT/Ch/Ff 131072/Opt[[(1)(Oak)][(2)(Ash)]]/V(2)"]
    fields += [f"{box}/V/Yes/AS/Yes", f"{box}/V/Off/AS/Off"]
    extra = [
        f"<</Type/Annot/Subtype/Widget/T(f{row})/Rect[150 {737 - 30 * row} 300 {753 - 30 * row}]{field}>>"
        for row, field in enumerate(fields)
    ]
    extra += ["<</Type/Annot/Subtype/Text/Rect[0 0 9 9]/Contents(Paid twice)>>", "<</Length 0>>stream\n\nendstream"]
    labels = "".join(pdf_text(50, 100 + 30 * row, label) for row, label in enumerate(["Name", "Wood", "Oiled", "Sent"]))
    links = "3 0 R 4 0 R 5 0 R 6 0 R"
    document = read_pdf(
        labels, extra=extra, catalog=f"/AcroForm<</Fields[{links}]>>", settings=f"/Annots[{links} 7 0 R]"
    )
    assert lines_of(document) == ["Name Ida Marsh", "Wood Ash", "Oiled ☒", "Sent ☐", "Comment: Paid twice"]


def test_a_scan_among_typed_pages_keeps_its_stamp_once(read_pdf):
    scan = pdf_picture(draw_photo(["Rent\t735.00", "Deposit\t1470.00"]), 50, 100, 400, 160)
    document = read_pdf(["First page"], scan + pdf_text(50, 60, "RECEIVED 0O1"), [], ["Last page"])
    assert lines_of(document) == ["First page", "RECEIVED 0O1", "Rent 735.00", "Deposit 1470.00", "Last page"]
    starts = {number: document.text[start:][:4] for start, number in document.pages}
    assert [starts[number] for number in (1, 2, 4)] == ["Firs", "RECE", "Last"]
    assert document.notes == ["Text on page 2 was recognised from a picture.", "No text was found on page 3."]


def test_a_scan_with_a_text_layer_and_a_logo_are_not_recognised_again(tmp_path, read):
    picture = draw_photo(["Acme"])
    layer = pdf_picture(picture) + "3 Tr " + pdf_text(50, 60, "From the layer")
    write_pdf(tmp_path / "t.pdf", [layer, pdf_picture(picture, 400, 20, 120, 50) + pdf_text(50, 60, "Typed")])
    assert lines_of(read(tmp_path / "t.pdf", max_scanned_pages=0)) == ["From the layer", "Typed"]


def test_a_wrong_table_of_characters_is_overruled_by_what_the_page_shows(tmp_path, read):
    table = "1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfrange <41> <79> <0042> endbfrange"
    lines = ["Statement for the second quarter", "Please transfer the balance within thirty days", "Balance due 64.90"]
    write_pdf(tmp_path / "t.pdf", [lines], extra=[f"<</Length {len(table)}>>stream\n{table}\nendstream"])
    data = (tmp_path / "t.pdf").read_bytes()
    (tmp_path / "t.pdf").write_bytes(data.replace(b"/Encoding/WinAnsiEncoding", b"/ToUnicode 3 0 R".ljust(25), 1))
    document = read(tmp_path / "t.pdf")
    assert lines_of(document) == lines
    assert document.notes == ["Text on page 1 was recognised from a picture."]


def test_typed_codes_that_look_garbled_stay_exact(read_pdf):
    lines = ["MSFT NFLX SBUX TSMC", "BRKB CMCSA PYPL KLAC", "LRCX MRVL CRWD FTNT"]
    document = read_pdf(lines)
    assert (lines_of(document), document.notes) == (lines, [])


def test_too_many_scanned_pages_are_refused_before_any_is_recognised(tmp_path, read, monkeypatch):
    monkeypatch.delattr("structgen.documents.scans.Scans.recognise")
    write_pdf(tmp_path / "t.pdf", [pdf_picture(draw_photo(["x"]))] * 3)
    with pytest.raises(Unreadable, match=r"more than 2 pages.*STRUCTGEN_MAX_SCANNED_PAGES"):
        read(tmp_path / "t.pdf", max_scanned_pages=2)
