import io
import os
import random
import shutil
import sys
import threading
import zipfile

import pandas
import pytest

from structgen.errors import InputError, LimitError
from structgen.settings import Limits
from structgen.tables import as_table, open_table, read_table, split_table
from structgen.tables.split import split_text
from tests.support.documents import write_invoices, write_pdf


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


def test_subfolders_and_zip_files_give_relative_names(tmp_path):
    folder = tmp_path / "in"
    names = ["2030/May/a.txt", "2031/a.txt", "Größe.md"]
    for name in [*names, ".git/b.txt", "__MACOSX/._a.txt"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, "utf-8")
    packed = shutil.make_archive(tmp_path / "all", "zip", folder)
    (folder / "2031" / "loop").symlink_to(folder)
    expected = [{"file": name, "text": name} for name in names]
    assert list(open_table(folder)) == list(open_table(packed)) == expected
    shutil.move(packed, folder)
    (folder / "cut.zip").write_bytes(b"PK")
    (folder / "mail.msg").write_bytes(b"\xd0\xcf\x11\xe0")
    faults = {row.cells["file"]: row.fault for row in open_table(folder).input_rows()}
    assert "damaged" in faults.pop("cut.zip") and "Save it from Outlook as .eml" in faults.pop("mail.msg")
    assert faults == dict.fromkeys([*names, *(f"all.zip/{name}" for name in names)])


@pytest.fixture
def labelled(tmp_path):
    for name in ("a/x.txt", "b/x.txt", "café.txt", "y.txt", "z.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("One. Two.")

    def labelled(labels, **options):
        (tmp_path / "labels.csv").write_text(labels, "utf-8")
        return open_table(tmp_path, labels=tmp_path / "labels.csv", **options)

    return labelled


def test_labels_are_joined_by_name_as_people_write_it(labelled):
    labels = "File,gold_total\nB\\x.txt,2\nC:\\in\\a\\x.txt,1\ncafe\u0301.TXT,3\ny,4\ngone.txt,5\n"
    table = labelled(labels)
    assert table.columns == ["file", "text", "gold_total"]
    assert [row["gold_total"] for row in table] == ["1", "2", "3", "4", None]
    assert all(row.origin for row in table.input_rows())
    assert "among the documents: gone.txt." in table.notes[-2] and table.notes[-1] == "labels.csv has no row for z.txt."
    assert [row["gold_total"] for row in labelled(labels, split=1)][:3] == ["1", "1", "2"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("name,gold_total\ny.txt,1", 'needs a column "file"'),
        ("file,gold_total\nx.txt,1", "fits a/x.txt, b/x.txt"),
        ("file,gold_total\ny.txt,1\ny.txt,2", "two rows for y.txt"),
        ("file,gold_total\nq.txt,1", "names none of the documents"),
        ("file,Text\ny.txt,1", 'has a column "Text"'),
    ],
)
def test_labels_that_do_not_fit_are_refused_before_any_reading(labelled, labels, message):
    seen = []
    with pytest.raises(InputError, match=message):
        labelled(labels, progress=lambda *count: seen.append(count))
    assert seen == []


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
