"""Files through a whole run, from the command line and from Python."""

import json
import re
from pathlib import Path

import openpyxl
import pytest

import structgen
from structgen.cli import main
from structgen.run import host
from structgen.tables import open_table
from tests.support.fake import FakeEngine


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch):
    """Runs a schema of these fields with an engine that always gives this answer, and returns its requests."""

    def run(fields, answer, *arguments):
        requests = []
        Path("schema.py").write_text("class Row(BaseModel):\n" + "".join(f"    {field}\n" for field in fields))
        engine = FakeEngine(lambda request: requests.append(request) or answer)
        monkeypatch.setattr(host, "start_engine", lambda *_: engine)
        assert main(["run", *arguments, "--schema", "schema.py", "--prompt", "Read: {{text}}"]) == 0
        return requests

    return run


KIND = ['kind: Literal["pub", "cafe"]']
PUB = '{"kind": "pub"}'


@pytest.fixture
def checked(run, store):
    """A run of 30 rows, of which 20 are checked and one of those corrected."""
    Path("in.csv").write_text("text\n" + "".join(f"place {number}\n" for number in range(30)))
    run(KIND, PUB, "in.csv", "-o", "first.csv")
    result = structgen.open_run(store.runs(None)[0].id)
    for number, record in enumerate(result.to_check(20)):
        result.check(record, {} if number else {"kind": "cafe"})
    return result


@pytest.mark.parametrize("kind", ["xlsx", "csv", "jsonl"])
def test_only_checked_rows_teach(run, checked, kind):
    checked.save(f"checked.{kind}")
    Path("new.csv").write_text("text\nelsewhere")
    [request] = run(KIND, PUB, "new.csv", "--examples", f"checked.{kind}", "-o", "out.csv")
    taught = set(re.findall(r"place \d+", request.prompt.transcript))
    assert len(taught) == 20 and taught == {one["input"]["text"] for one in checked.records() if one.get("checked")}


def test_a_checked_result_as_input_gives_an_unchecked_one(run, checked):
    checked.save("checked.csv")
    run(["open: bool"], '{"open": true}', "checked.csv", "-o", "out.csv")
    assert [name for name in open_table("out.csv").columns if not name.startswith("_confidence")] == [
        *("text", "kind", "open", "_status", "_error", "_warnings")
    ]


def test_the_workbook_has_counts_and_the_settings_that_were_used(checked):
    checked.save("out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    counts = {
        value: dict(zip(("count", "low", "high"), rest, strict=False))
        for _, value, *rest in [*book["Counts"].values][1:]
    }
    assert counts == checked.counts("kind") and counts["cafe"]["low"] == 1 < counts["cafe"]["high"]
    assert "temperature: 0" in [str(text).removesuffix(".0") for _, text in book["About"].values]


def test_a_hidden_column_does_not_leak(run, capsys):
    book = openpyxl.Workbook()
    for row in (["text", "salary"], ["Ann", 91234]):
        book.active.append(row)
    book.active.column_dimensions["B"].hidden = True
    book.save("in.xlsx")
    run(KIND, PUB, "in.xlsx", "-o", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active.column_dimensions["B"].hidden
    run(KIND, PUB, "in.xlsx", "-o", "out.csv")
    assert "left out: salary" in capsys.readouterr().err
    with FakeEngine(lambda _: "Hello") as engine:
        structgen.generate(structgen.read_table("in.xlsx"), None, "{{text}}", engine=engine).save("out.json")
    assert "91234" not in Path("out.csv").read_text() + Path("out.json").read_text()


def test_a_quoted_amount_is_written_with_its_places_and_its_words(run):
    Path("in.csv").write_text("text\nTotal 19.9 paid")
    run(
        ['total: Annotated[Decimal, Quote("text"), Field(decimal_places=2)]'],
        json.dumps({"total": "19.9"}),
        "in.csv",
        "-o",
        "out.csv",
    )
    [row] = open_table("out.csv")
    assert (row["total"], row["_evidence.total"]) == ("19.90", "Total «19.9» paid")


def test_scores_know_the_whole_gold_column(run, capsys):
    Path("in.csv").write_text("text,gold_city\nOslo,Oslo\nOslo or not,null\nOslo too,\nOslo again,Bergen\n")
    run(['city: Annotated[str, Quote("text")] | None'], '{"city": "Oslo"}', "in.csv", "-o", "out.csv")
    said = capsys.readouterr().err
    assert "Accuracy of city: 33.3% (1 of 3)\n" in said and '"Bergen", is not in the cell "text"' in said
