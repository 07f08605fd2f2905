import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.errors import InputError
from structgen.tables import json_rows, open_table, parse_pasted

CLEAN = "name,city\nLuna,Zürich\nJosé,São Paulo\n"
ROWS = [{"name": "Luna", "city": "Zürich"}, {"name": "José", "city": "São Paulo"}]
LINES = [json.dumps(row) for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path)

    return read


def cells(table):
    return [table.columns, *(list(row.values()) for row in table)]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",\n", "\n,\n", "\n  \n")),
        CLEAN.strip(),
        CLEAN.replace("name,city", " name , city "),
        "\ufeffsep=;\r\n" + CLEAN.replace(",", ";"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        f"```csv\n{CLEAN}```\n",
        "\n" * 200 + CLEAN,
        "Pupils\n" + CLEAN,
        "Pupils,\n,\n" + CLEAN,
        "Pupils, by city\n\n" + CLEAN.replace(",", ";"),
        "Exported by,Minerva\nDate,2025-04-03\n\n" + CLEAN,
        "# made by a script\n" + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert list(read(content)) == ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b,c,d,e\n007,NA,1e5,03/04/2025, x ", [list("abcde"), ["007", "NA", "1e5", "03/04/2025", " x "]]),
        ('a,b\r\n"x\r\ny","say ""hi"", ok"', [["a", "b"], ["x\r\ny", 'say "hi", ok']]),
        ("a;b\n1,5;2,5\n3,5;4,5", [["a", "b"], ["1,5", "2,5"], ["3,5", "4,5"]]),
        ("a,b\nx;y;z,1\nx;y;z,2", [["a", "b"], ["x;y;z", "1"], ["x;y;z", "2"]]),
        ("Pupil\nPotter, Harry\nChang, Cho", [["Pupil"], ["Potter, Harry"], ["Chang, Cho"]]),
        ("Price\n1,5\n2,5", [["Price"], ["1,5"], ["2,5"]]),
        ("Tags\na,b\nc\nd,e,f", [["Tags"], ["a,b"], ["c"], ["d,e,f"]]),
        ('text\n"Hi" she said\n"open\n"a, b"', [["text"], ['"Hi" she said'], ['"open'], ["a, b"]]),
        ('a\tb\n"open\t1\n"x"\t2', [["a", "b"], ['"open', "1"], ["x", "2"]]),
        ('a,b\n"Weird" Al,"x, y"', [["a", "b"], ['"Weird" Al', "x, y"]]),
        ('a, b\n1, "x, y"', [["a", "b"], ["1", "x, y"]]),
        ("a,b,c\n1\n1,2,3", [["a", "b", "c"], ["1", "", ""], ["1", "2", "3"]]),
        (",Pupil\n0,Luna\n1,Ron", [["column_1", "Pupil"], ["0", "Luna"], ["1", "Ron"]]),
        ("Pet,\nOwl,\nCat,odd\nRat,", [["Pet", "column_2"], ["Owl", ""], ["Cat", "odd"], ["Rat", ""]]),
        ("name,\nOwl,odd\nCat,odd", [["name", "column_2"], ["Owl", "odd"], ["Cat", "odd"]]),
        ("My pets\n\nname\nOwl", [["name"], ["Owl"]]),
        ("Sales\nShop,2024,2025\nA,1,2", [["Shop", "2024", "2025"], ["A", "1", "2"]]),
        ("Who,,Where,\nA,B,C,D\nw,x,y,z", [list("ABCD"), list("wxyz")]),
    ],
)
def test_cells_stay_as_typed(read, content, expected):
    assert cells(read(content)) == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    grid=st.lists(st.lists(st.text('aB1 ,;\t|"\n\ré:#', max_size=6), min_size=3, max_size=3), max_size=6),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, grid, separator):
    expected = [["Full name", "Age", "Note"], *(row for row in grid if "".join(row).strip()), ["x", "y", "z"]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(expected)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())
    assert cells(open_table(path)) == expected


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Pupils\n\n" + CLEAN, 'the header is line 3. "Pupils" above it was skipped'),
        (CLEAN.encode("cp1252"), "Windows-1252"),
        ("item,cost\na,1\nTotal,1", "line 3 looks like a row of totals"),
        ("item,mass\n,kg\na,1", "line 2 looks like a row of units"),
    ],
)
def test_choices_are_told(read, content, note, caplog):
    assert note in read(content).notes[0]
    assert note in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,city\n", r"header \(name, city\) and no rows"),
        ('a,b\n"x\ny",1\nPotter, Harry,2', "line 4 has 3 cells, but the header has 2"),
        ('a,b\n1,2\n"open,1\nx,2', "line 3: a double quote opens"),
        ('a,b\n"open,1\n"x",2', "line 2: a double quote opens"),
        pytest.param(("имя;город\n" + "Иван Петров;Москва\n" * 30).encode("cp1251"), "Save it as UTF-8", id="cp1251"),
        pytest.param(("name\n" + "東京、大阪\n" * 30).encode("shift_jis"), "Save it as UTF-8", id="shift_jis"),
        pytest.param(CLEAN.encode("utf-16")[:-1], "is not text in", id="cut"),
        pytest.param(bytes(range(256)) * 4, "is not text in", id="binary"),
        (b"\x1f\x8b\x08", "gzip"),
    ],
)
def test_a_refusal_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_overlong_cell_is_read(read):
    assert [len(row["b"]) for row in read(f'a,b\n1,"{"x" * 3_000_000}"\n2,y')] == [3_000_000, 1]


def test_a_text_file_is_names_without_a_header(read):
    assert cells(read('name\r\n\r\n Potter, Harry \n"Al"', "t.TXT")) == [
        ["name"],
        ["name"],
        ["Potter, Harry"],
        ['"Al"'],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Potter, Harry\r\n\nChang, Cho\t\nChang, Cho", [["name"], ["Potter, Harry"], ["Chang, Cho"], ["Chang, Cho"]]),
        ("Name\nLuna", [["name"], ["Luna"]]),
        ('Name \tNote\nLuna\t"a\nb"\nRon, W\t\n', [["Name", "Note"], ["Luna", "a\nb"], ["Ron, W", ""]]),
        (" \n", [["name"]]),
    ],
)
def test_pasted_text(text, expected):
    assert cells(parse_pasted(text)) == expected


def test_pasted_cells_need_a_header():
    with pytest.raises(InputError, match="no rows"):
        parse_pasted("Luna\tRavenclaw")


@pytest.mark.parametrize("chunk", [1, 1 << 18])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        "\r\n\r\n".join(LINES),
        "\r".join(LINES).encode("utf-16"),
        "// a comment, longer than any token\n" + "\n".join(LINES),
        f"```json\n[{','.join(LINES)},]\n```",
        LINES[0] + '\n{"City ": "São Paulo", "NAME": "José"}',
        json.dumps({"count": 2, "results": ROWS}),
        json.dumps({"name": ["Luna", "José"], "city": ["Zürich", "São Paulo"]}),
        json.dumps({"name": {"0": "Luna", "1": "José"}, "city": {"0": "Zürich", "1": "São Paulo"}}),
        json.dumps(dict(enumerate(ROWS))),
        json.dumps({"columns": ["name", "city"], "index": [0, 1], "data": [list(row.values()) for row in ROWS]}),
    ],
)
def test_json_in_its_usual_shapes(read, content, chunk, monkeypatch):
    monkeypatch.setattr(json_rows, "_CHUNK_CHARS", chunk)
    assert list(read(content, "t.json")) == ROWS


def test_json_keeps_types_and_gathers_keys(read):
    table = read('{"a": 1, "b": [NaN, {"c": true}]}\n{"d": "x\u2028y", "a": 100000000000000000000}', "t.jsonl")
    assert cells(table) == [["a", "b", "d"], [1, [None, {"c": True}], None], [10**20, None, "x\u2028y"]]


def test_one_line_of_json_lines_is_one_row(read):
    assert list(read('{"items": [{"a": 1}]}', "t.jsonl")) == [{"items": [{"a": 1}]}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": oops}\n{"a": 3}', "line 2 is not valid JSON"),
        ('[{"a": 1},\n{"a": 2}', "ends before its closing"),
        ('["a"]\n["b"]', "more follows"),
        ("[[1, 2]]", r"row 1 is \[1, 2\]"),
        ('{"a": [{}], "b": [{}]}', "rows under both"),
        ("[]", "is empty"),
        pytest.param('{"a": ' + "[" * 100_000, "too deep", id="deep"),
        pytest.param('{"a": ' + "1" * 5_000 + "}", "too long", id="long"),
    ],
)
def test_broken_json(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "t.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("cell", ["£3.50", "€5", "20°C", "15%", "“hi” – it’s", "™©®"])
def test_short_files_with_signs(read, cell, encoding):
    assert list(read(f"a,b\n1,{cell}\n".encode(encoding))) == [{"a": "1", "b": cell}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("offset", range(3))
def test_the_encoding_shows_only_late_in_a_large_file(read, encoding, offset, monkeypatch):
    monkeypatch.setattr("structgen.encoding._SAMPLE_BYTES", 64)
    names = ["x" * offset + "Luna Lovegood"] * 20 + ["José Müller"] * 20
    assert [row["name"] for row in read("\n".join(["name", *names]).encode(encoding))] == names


def test_a_repeated_column_name_is_numbered(read):
    table = read("Note,note ,Note_2\na,b,c")
    assert list(table) == [{"Note": "a", "note_3": "b", "Note_2": "c"}]
    assert 'column 2 repeats "note"' in table.notes[0]


def test_a_short_table_between_a_title_and_a_footnote(read):
    table = read(f"Pupils\n{CLEAN}Source: the school")
    assert list(table)[:2] == ROWS
    assert "line 5 looks like a footnote" in table.notes[1]


def test_stray_quotes_do_not_swallow_rows_in_silence(read):
    text = 'id\ttext\n1\t"Best ever\n2\tfine\n3\t15"\n4\tok\n'
    table = read(text, "t.tsv")
    assert [row["text"] for row in table] == ['"Best ever', "fine", '15"', "ok"]
    for notes in (table.notes, read(text.replace("\t", ",")).notes):
        assert len(notes) == 1 and "line 2: a double quote" in notes[0]


def test_a_chosen_header_line(tmp_path):
    (tmp_path / "t.csv").write_text('"Draft; do not share\nx;y;z\n' + CLEAN)
    assert list(open_table(tmp_path / "t.csv", header_row=3)) == ROWS
    with pytest.raises(InputError, match="has no sheets"):
        open_table(tmp_path / "t.csv", sheet="Data")


def test_pasted_csv_gets_a_hint_and_names_do_not():
    assert "looks like the header" in parse_pasted(CLEAN).notes[0]
    assert list(parse_pasted(CLEAN, header_row=1)) == ROWS
    assert parse_pasted("Potter, Harry\nChang, Cho").notes == []


def test_a_large_file_with_hardly_any_ascii(read, monkeypatch):
    monkeypatch.setattr("structgen.encoding._SAMPLE_BYTES", 64)
    assert list(read("北京市\n" * 50, "t.txt")) == [{"name": "北京市"}] * 50


@pytest.mark.parametrize("stray", [b"Caf\xe9", b"\x81", "é".encode()[:1]])
@pytest.mark.parametrize("place", [0, 200])
@pytest.mark.parametrize("sample_bytes", [64, 1 << 20])
def test_one_stray_byte_among_utf8_is_refused_by_its_line(read, stray, place, sample_bytes, monkeypatch):
    monkeypatch.setattr("structgen.encoding._SAMPLE_BYTES", sample_bytes)
    lines = ["Müller".encode()] * 200
    lines.insert(place, stray)
    with pytest.raises(InputError, match=f"line {place + 2} has a character that is not UTF-8"):
        read(b"\n".join([b"name", *lines]))


def test_a_stray_byte_in_a_file_of_one_line(read):
    with pytest.raises(InputError, match=r'line 1 has .*"Caf\ufffd"'):
        read('["Müller", "Zoë", '.encode() + b'"Caf\xe9"]', "t.json")


def test_windows_1252_that_holds_utf8_by_chance(read):
    assert list(read("name\n„groß“\nMüller\n".encode("cp1252"))) == [{"name": "„groß“"}, {"name": "Müller"}]


@pytest.mark.parametrize(
    ("header", "footer"),
    [("sku,town", "End of report"), ("SKU,Town", "Thank you"), ("sku,town", "End of report\nPrinted on Monday")],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_a_report_of_one_row(read, header, footer, separator):
    table = read(f"Orders\n{header}\n7,Turku\n{footer}\n".replace(",", separator))
    assert cells(table)[:2] == [header.split(","), ["7", "Turku"]]
    assert "looks like a footnote" in table.notes[1]


def test_lines_that_may_be_a_table_or_names_get_a_note(read):
    table = read("Pupils\nPotter,Harry\nChang,Cho\nDobby\n")
    assert table.columns == ["Pupils"] and "If line 2 names the columns" in table.notes[0]
    assert read("Pupils\nPotter, Harry\nChang, Cho\nDobby\n").notes == []


def test_the_note_on_windows_1252_shows_how_words_came_out(read):
    assert "Windows-1252: Dvoøák." in read("name\nDvořák\nSmetana\n".encode("cp1250")).notes[0]
