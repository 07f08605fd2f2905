import pytest

from structgen.errors import InputError
from structgen.quality.solved import solved_rows
from structgen.records import OutputField
from structgen.tables import FORMATS, Layout, as_table, label_results, open_table, write_records

FIELDS = [OutputField(("kind",), "text"), OutputField(("city",), "text", nullable=True)]


def record(text, city=None, checked=(), **cells):
    checks = {"checked": True, "checked_fields": list(checked), "corrected": []} if checked else {}
    state = {"row": 0, "sample": 0, "status": "valid", "error": None, "warnings": [], "raw": ""}
    output = {"kind": "pub", "city": city}
    return state | checks | {"input": {"text": text, **cells}, "output": output, "confidence": dict.fromkeys(output, 1)}


def taught(table, fields=FIELDS):
    # A recipe keeps the rows alone.
    kept = as_table(list(label_results(table, fields)))
    return {row.cells["text"]: labels for _, row, labels in solved_rows(kept, fields, ["text"])}


def saved(path, records):
    write_records(records, path, Layout(records[0]["input"], FIELDS, checked=True))
    return open_table(path)


@pytest.mark.parametrize("kind", FORMATS)
def test_only_checked_cells_teach(tmp_path, kind):
    records = [
        record("guess", "Oslo"),
        record("whole", None, ["kind", "city"]),
        record("kind only", None, ["kind"]),
        record("wrong city", "Oslo", ["kind"]),
        record("null only", None, ["city"]),
    ]
    assert taught(saved(tmp_path / f"t.{kind}", records)) == {
        "whole": {"kind": "pub", "city": None},
        "kind only": {"kind": "pub"},
        "wrong city": {"kind": "pub"},
        "null only": {"city": None},
    }


@pytest.mark.parametrize("kind", FORMATS)
def test_a_result_without_checks_teaches_its_valid_rows(tmp_path, kind):
    records = [record("a"), record("b") | {"status": "error", "output": None}]
    assert taught(saved(tmp_path / f"t.{kind}", records)) == {"a": {"kind": "pub", "city": None}}


def test_an_older_result_is_checked_by_whole_rows():
    state = {"kind": "pub", "city": "", "_status": "valid", "_error": ""}
    flat = [{"text": "a", **state, "_checked": "TRUE"}, {"text": "b", **state, "_checked": "FALSE"}]
    records = [record("a") | {"checked": True}, record("b")]
    assert taught(as_table(flat)) == taught(as_table(iter(records))) == {"a": {"kind": "pub", "city": None}}


def test_checks_of_an_earlier_run_do_not_count_for_a_later_one():
    earlier = {"_status": "valid", "_error": "", "_checked": "true"}
    later = {"kind": "pub", "city": "", "_status_generated": "valid", "_checked_generated": "false"}
    rows = [{"text": "a", **earlier, **later}, {"text": "b", **earlier, **later, "_checked_generated": "true"}]
    assert list(taught(as_table(rows))) == ["b"]


def test_gold_cells_teach_beside_checks(tmp_path):
    records = [
        record("gold", gold_kind="cafe"),
        record("checked", "Oslo", ["kind"], gold_kind=""),
        record("both", "Oslo", ["kind", "city"], gold_kind="cafe"),
        record("neither", gold_kind=""),
    ]
    assert taught(saved(tmp_path / "t.csv", records)) == {
        "gold": {"kind": "cafe"},
        "checked": {"kind": "pub"},
        "both": {"kind": "cafe", "city": "Oslo"},
    }


def test_a_record_teaches_the_fields_that_it_has(caplog):
    assert taught(as_table([{"input": {"text": "a"}, "output": {"kind": "pub", "town": "Oslo"}}])) == {
        "a": {"kind": "pub"}
    }
    assert "answers for town" in caplog.text
    with pytest.raises(InputError, match="Example 1: its output has none of the fields"):
        taught(as_table([{"input": {"text": "a"}, "output": "pub"}]))


def test_a_quote_is_taught_as_its_cell_has_it():
    rows = [{"text": "To Harbour\nMarine\u00a0Ltd", "kind": "Harbour Marine Ltd"}]
    [labels] = taught(as_table(rows), [FIELDS[0]._replace(quote="text")]).values()
    assert labels == {"kind": "Harbour\nMarine\u00a0Ltd"}


def test_mostly_blank_examples_are_told_of_and_a_typed_null_leaves_them_out(caplog):
    rows = [{"text": str(number), "gold_city": city} for number, city in enumerate(["Oslo", "", "", ""])]
    assert len(taught(as_table(rows), FIELDS[1:])) == 4 and "3 have only blank answers" in caplog.text
    rows[1]["gold_city"] = "null"
    assert taught(as_table(rows), FIELDS[1:]) == {"0": {"city": "Oslo"}, "1": {"city": None}}
