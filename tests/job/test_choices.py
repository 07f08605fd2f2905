import json
from enum import StrEnum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel, create_model

from structgen.errors import InputError, LimitError
from structgen.job.choices import Entries, as_listed, long_lists, read_entries
from structgen.schema import load_schema
from structgen.schema.fields import json_schema, output_fields
from structgen.settings import Limits

VALUES = tuple(f"entry {number}" for number in range(1_001))
JOBS = [["Cook", "chef", "kitchen hand"], ["Waiter", "server", "kitchen hand"], "Head chef"]


def test_a_file_gives_values_and_other_names(tmp_path, caplog):
    path = tmp_path / "jobs.csv"
    path.write_text("job,also,more\nCook, chef ;,kitchen hand\nWaiter,server,\nHead chef,,\nWaiter,kitchen hand,\n")
    assert read_entries(path, Limits(), "job") == JOBS
    assert not caplog.text
    path.write_text("Cook\nWaiter\n")
    assert read_entries(path, Limits(), "job") == ["Waiter"]
    assert '"Cook", was read as its heading' in caplog.text


def test_entries_that_were_read_are_read_again_unchanged():
    entries = [*JOBS, "a; b", ["c", "d; e"]]
    assert read_entries(entries, Limits()) == entries
    assert read_entries({"Cook": "chef", 12: []}, Limits()) == [["Cook", "chef"], "12"]


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ("jobs.csv", InputError, "Path"),
        ([], InputError, "is empty"),
        (["a", ["", "b"]], InputError, "entry 2 has other names but no value"),
        (range(100_001), LimitError, "more than 100,000"),
    ],
)
def test_a_bad_list_is_refused(given, error, words):
    with pytest.raises(error, match=words):
        read_entries(given, Limits(), "job")


def test_typed_words_find_entries_by_any_name():
    entries = Entries(JOBS)
    assert entries.matching("CHEF", 5) == [("Cook", "chef"), ("Head chef", "Head chef")]
    assert entries.matching("hand kit", 1) == [("Cook", "kitchen hand")]
    assert [entries.spelling("job", text) for text in ("cook", "Server")] == ["Cook", "Waiter"]
    with pytest.raises(ValueError, match="not one of"):
        entries.spelling("job", "kitchen hand")


Flat = create_model("Flat", job=(Literal[VALUES] | None, Field(description="The trade")), age=(int, ...))
Listed = create_model("Listed", job=(StrEnum("Job", {f"n{n}": value for n, value in enumerate(VALUES)}), ...))


class Nested(BaseModel):
    person: Listed | None


@pytest.mark.parametrize("model", [Flat, Nested, RootModel[Literal[VALUES]]], ids=["flat", "nested", "root"])
@pytest.mark.parametrize("as_document", [False, True])
def test_a_long_list_leaves_the_schema(model, as_document):
    model = load_schema(json_schema(model) | {"title": "Row"}) if as_document else model
    plain, lists = long_lists(model, {})
    assert [tuple(entries.names) for entries in lists.values()] == [VALUES]
    assert output_fields(plain) == [field._replace(choices=()) for field in output_fields(model)]
    assert "entry" not in json.dumps(json_schema(plain))


def test_a_list_needs_a_field_that_can_hold_it():
    for name, words in [("age", "Make its type str"), ("jbo", 'Did you mean "job"'), ("job", "does not allow")]:
        with pytest.raises(InputError, match=words):
            long_lists(Flat, {name: JOBS})


def test_an_answer_is_spelt_as_the_list_has_it():
    model = create_model("Row", job=(str | None, ...))
    lists = {output_fields(model)[0]: Entries(JOBS)}
    assert as_listed('{"job": "CHEF"}', model, lists) == '{"job": "Cook"}'
    assert as_listed('{"job": null}', model, lists) == '{"job": null}'
    with pytest.raises(ValueError, match=r'"wait" is not one of its 3 choices\. Did you mean "Waiter"'):
        as_listed('{"job": "wait"}', model, lists)
