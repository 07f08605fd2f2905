import io
import os
import random
import re
import sys
import threading
import zipfile
from email.message import EmailMessage

import docx
import pandas
import pytest
from docx.oxml import parse_xml

from structgen.errors import InputError, LimitError
from structgen.settings import Limits
from structgen.tables import as_table, open_table, read_table, split_table
from structgen.tables.split import split_text
from tests.support.documents import write_document, write_invoices, write_pdf


def text_of(path):
    [row] = open_table(path).input_rows()
    assert row.fault is None
    return row.cells["text"]


def test_a_folder_gives_a_row_for_each_document_in_name_order(tmp_path):
    answers = write_invoices(tmp_path, 10)
    for name in ("song.mp3", ".DS_Store", "~$open.docx"):
        (tmp_path / name).touch()
    (tmp_path / "old").mkdir()
    table = open_table(tmp_path)
    assert table.columns == ["file", "text"]
    assert [row["file"] for row in table] == sorted(answers)
    assert table.notes == ["Left out, since they are not documents: song.mp3."]
    for row in table:
        answer = answers[row["file"]]
        assert answer["supplier"] in row["text"] and answer["number"] in row["text"]
        for item in answer["items"]:
            assert any(all(str(value) in line for value in item.values()) for line in row["text"].splitlines())


def test_several_files_and_one_text_file(tmp_path):
    (tmp_path / "x").mkdir()
    paths = [tmp_path / "b.txt", tmp_path / "A.md", tmp_path / "x" / "b.txt"]
    for path in paths:
        path.write_text("Luna\nRon")
    assert list(read_table(paths)["file"]) == ["A.md", f"{tmp_path.name}/b.txt", "x/b.txt"]
    assert list(open_table(paths[:1])) == [{"name": "Luna"}, {"name": "Ron"}]
    assert list(open_table(paths[0], split=50)) == [{"file": "b.txt", "part": 1, "text": "Luna\nRon"}]
    with pytest.raises(InputError, match=r"gone\.pdf cannot be read"):
        open_table([paths[0], tmp_path / "gone.pdf"])


@pytest.mark.parametrize("ending", ["docx", "html"])
def test_tables_keep_their_rows_and_empty_cells(tmp_path, ending):
    path = tmp_path / f"t.{ending}"
    write_document(path, ["Zoë <&> £3"], [("a", "b", "c"), ("1", "", "3")], ["End"])
    assert re.sub(" +", " ", text_of(path)) == "Zoë <&> £3\n\na | b | c\n1 | | 3\n\nEnd"


def test_html_gives_what_a_browser_shows(tmp_path):
    page = """<meta charset="windows-1251"><style>p {}</style><script>run()</script><!-- hidden -->
    <h1>При<b>вет</b></h1><p>one
    two<br>three<ul><li>a<li>b</ul><pre>x\ny</pre><table><tr><td><p>1</p><td><div>2</div><tr><td><td>4</table>"""
    (tmp_path / "t.html").write_bytes(page.encode("cp1251"))
    assert text_of(tmp_path / "t.html") == "Привет\n\none two\nthree\n\n- a\n- b\n\nx\ny\n\n1 | 2\n| 4"


def test_word_headers_and_tracked_changes(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    paragraph = document.add_paragraph("Pay ")
    word = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph._p.append(parse_xml(f"<w:del {word}><w:r><w:delText>40</w:delText></w:r></w:del>"))
    paragraph._p.append(parse_xml(f"<w:ins {word}><w:r><w:t>50</w:t></w:r></w:ins>"))
    document.save(tmp_path / "t.docx")
    assert text_of(tmp_path / "t.docx") == "Acme Ltd\n\nPay 50"


def test_an_email_gives_its_headers_and_body_and_names_attachments(tmp_path):
    message = EmailMessage()
    message["From"], message["Subject"] = "zoe@example.com", "Größe"
    message.set_content("<p>Hej <b>då</b></p>", subtype="html", charset="iso-8859-1")
    message.add_attachment(b"x", "application", "pdf", filename="bill.pdf")
    (tmp_path / "t.eml").write_bytes(bytes(message))
    text = text_of(tmp_path / "t.eml")
    assert text == "From: zoe@example.com\nSubject: Größe\n\nHej då\n\nAttachment: bill.pdf (not read)"


def test_a_document_that_cannot_be_read_fails_its_own_row(tmp_path):
    lock = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'01' * 32}>/U<{'02' * 32}>>>"
    write_pdf(tmp_path / "locked.pdf", [["secret"]], lock)
    write_pdf(tmp_path / "scan.pdf", [[]])
    write_pdf(tmp_path / "half.pdf", [["text"], []])
    (tmp_path / "cut.pdf").write_bytes(b"%PDF-1.4 cut")
    (tmp_path / "cut.docx").write_bytes(b"PK\x03\x04")
    with zipfile.ZipFile(tmp_path / "huge.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(2 << 20))
    table = open_table(tmp_path, Limits(max_unpacked_mb=1))
    faults = {row.cells["file"]: row.fault for row in table.input_rows()}
    assert faults.pop("half.pdf") is None
    reasons = {"cut": "is damaged", "locked": "password", "scan": "no text", "huge": "1 MB when unpacked"}
    assert len(faults) == 5
    for name, fault in faults.items():
        assert fault.startswith(name) and reasons[name.partition(".")[0]] in fault
    assert [row.fault for row in split_table(table, 9).input_rows() if row.fault] == list(faults.values())


def test_the_limits_apply_to_the_whole_folder(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text("word " * 80_000)
    for limits, message in [(Limits(max_rows=2), "2 rows"), (Limits(max_file_mb=1), "1 MB")]:
        with pytest.raises(LimitError, match=message):
            open_table(tmp_path, limits)
    with pytest.raises(LimitError, match="5 rows"):
        open_table(tmp_path, Limits(max_rows=5), split=100)


def test_a_long_pdf_is_split_into_parts_that_know_their_page(tmp_path):
    pages = [[f"Page {page} has line {line} here." for line in range(40)] for page in range(1, 21)]
    write_pdf(tmp_path / "t.pdf", pages)
    table = open_table(tmp_path / "t.pdf", split=100)
    rows = list(table)
    assert table.columns == ["file", "part", "page", "text"]
    assert [row["part"] for row in rows] == list(range(1, len(rows) + 1))
    assert {row["page"] for row in rows} == set(range(1, 21))
    assert all(row["text"].startswith(f"Page {row['page']} ") and row["text"].rstrip().endswith(".") for row in rows)
    assert "".join(row["text"] for row in rows) == text_of(tmp_path / "t.pdf")


@pytest.mark.parametrize(
    ("text", "words", "parts"),
    [
        ("One two three.\n\nFour. Five six.", 4, ["One two three.\n\n", "Four. Five six."]),
        ("Title\n\nOne two three. Four five six.", 5, ["Title\n\nOne two three. ", "Four five six."]),
        ("Hi there. Mr. J. Fox came in.", 5, ["Hi there. ", "Mr. J. Fox came in."]),
        ("a b\nc d e", 3, ["a b\n", "c d e"]),
        ("a b c", 2, ["a b ", "c"]),
        ("今日は晴れ。明日は雨。", 7, ["今日は晴れ。", "明日は雨。"]),
    ],
)
def test_where_a_text_is_cut(text, words, parts):
    assert [part for _, part in split_text(text, words)] == parts


def test_the_parts_hold_all_of_the_text_in_order():
    draw, cut = random.Random(0), 0
    pieces = ["word", "End.", "Mr.", " ", " ", "\n", "\n\n", "\r\n", "\t", '?"', "晴", "。", "x" * 150]
    for _ in range(500):
        text, words = "".join(draw.choices(pieces, k=draw.randrange(120))), draw.randint(1, 20)
        parts = list(split_text(text, words))
        assert "".join(part for _, part in parts) == text
        assert all(text.startswith(part, start) and len(part.split()) <= words for start, part in parts)
        assert all(part.strip() for _, part in parts) or not text.strip()
        cut += len(parts) > 1
    assert cut > 300


def test_splitting_a_table_repeats_its_other_columns():
    frame = pandas.DataFrame({"part": ["p", "q"], "Text": ["One. Two.", None]}, index=[7, 3])
    table = split_table(as_table(frame), 1)
    assert table.columns == ["part", "part_2", "Text"]
    assert [list(row.values()) for row in table] == [["p", 1, "One. "], ["p", 2, "Two."], ["q", 1, None]]
    assert list(table.index) == [7, 7, 3]
    with pytest.raises(InputError, match='cuts the column "text"'):
        split_table(as_table([{"a": "x", "b": "y"}]), 5)


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        (b"Potter, Harry\nChang, Cho\n", {}, [{"name": "Potter, Harry"}, {"name": "Chang, Cho"}]),
        (b"name\nLuna\n", {}, [{"name": "Luna"}]),
        (b"name,city\nLuna,Oslo\n", {}, [{"name": "Luna", "city": "Oslo"}]),
        (b"phone\n555\n", {}, [{"phone": "555"}]),
        (b"apple\npear\n", {}, [{"name": "apple"}, {"name": "pear"}]),
        (b"City\nOslo\n", {"header_row": 1}, [{"City": "Oslo"}]),
        (b'{"a": 1}\n{"a": 2}\n', {}, [{"a": 1}, {"a": 2}]),
        (b"[draft] one\n", {}, [{"name": "[draft] one"}]),
        (
            b"Yes, it is.\nNo, never.",
            {"split": 9},
            [{"file": "input.txt", "part": 1, "text": "Yes, it is.\nNo, never."}],
        ),
        (pandas.DataFrame({"a": [1]}).to_parquet(), {}, [{"a": 1}]),
    ],
    ids=range(10),
)
def test_standard_input(monkeypatch, content, options, rows):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert list(open_table("-", **options)) == rows


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "t.csv")
    threading.Thread(target=(tmp_path / "t.csv").write_text, args=["city\nOslo"], daemon=True).start()
    assert list(open_table(tmp_path / "t.csv")) == [{"city": "Oslo"}]
