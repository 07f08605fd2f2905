import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import openpyxl
import pytest

import structgen
from structgen.cli import main
from structgen.engines.base import Answer
from structgen.errors import EngineError, RowError
from structgen.run import host
from tests.conftest import SMALL_MODEL
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, SOURCE, asked, person

JOB = ["run", "in.csv", "--schema", "schema.py", "--prompt", PROMPT, "-o", "out.jsonl"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("Name;gold_age\nAnn;3\n007;9\n")
    Path("schema.py").write_text(SOURCE)


@pytest.fixture
def serve(monkeypatch):
    """Makes the next commands use a fake engine, and returns its requests."""

    def start(reply=person):
        requests = []
        engine = lambda *_: FakeEngine(lambda request: requests.append(request) or reply(request))  # noqa: E731
        monkeypatch.setattr(host, "start_engine", engine)
        return requests

    return start


def records():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_the_main_job_on_a_real_model(capsys):
    Path("names.txt").write_text("Hermione Granger\nRon Weasley\n")
    command = ["run", "names.txt", "--recipe", "harry-potter", "-o", "out.jsonl", "--model", SMALL_MODEL]
    assert main([*command, "--engine", "local"]) == 0
    assert [list(record["output"]) for record in records()] == [["name", "eye_color", "house"]] * 2
    assert f"Engine local on CPU, model {SMALL_MODEL}" in capsys.readouterr().err


def test_progress_summary_scores_and_plot(serve, capsys):
    serve(lambda request: Answer(person(request), "end", [(len(person(request)), -0.1)]))
    assert main([*JOB, "--plot", "plot.svg"]) == 0
    assert [record["input"]["Name"] for record in records()] == ["Ann", "007"]
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"2/2 \[\d\d:\d\d<\d\d:\d\d, .*rows", err)
    assert "2 of 2 rows valid" in err
    assert "Accuracy of age: 50.0% (1 of 2)" in err
    assert Path("plot.svg").read_text().startswith("<svg")


def test_a_saved_recipe_asks_the_same(serve):
    Path("examples.csv").write_text("name,gold_name,gold_age\nCy,Cy,2\n")
    first = serve()
    assert main([*JOB, "--top-k", "5", "--stop", "END", "--examples", "examples.csv", "--save-recipe", "r.toml"]) == 0
    second = serve()
    assert main(["run", "in.csv", "--recipe", "r.toml", "-o", "out.csv"]) == 0
    assert first == second
    assert (first[0].sampling.top_k, first[0].sampling.stop) == (5, ("END",))


def test_failed_rows_are_written_and_can_be_retried(serve, capsys):
    serve(lambda request: "{" if asked(request) == "007" else person(request))
    assert main(JOB) == 1
    assert [record["status"] for record in records()] == ["valid", "invalid"]
    assert "Row 2, invalid" in capsys.readouterr().err
    requests = serve()
    assert main([*JOB, "--retry-failed"]) == 0
    assert [asked(request) for request in requests] == ["007"]


def test_a_dead_engine_keeps_the_finished_rows(serve, capsys):
    def reply(request):
        if asked(request) == "007":
            raise EngineError("The server is gone.")
        return person(request)

    serve(reply)
    assert main(JOB) == 1
    assert "Repeat the command" in capsys.readouterr().err
    assert main(["runs"]) == 0
    listed = capsys.readouterr().out
    assert re.search("unfinished +1 of 2 rows, 1 valid  in.csv", listed)
    assert main(["runs", "--delete", listed.split()[0]]) == main(["runs"]) == 0
    assert "No run is stored" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "in.csv"], "also an input"),
        (["--save-recipe", "out.jsonl"], "also an input"),
        (["-o", "out.doc"], ".parquet"),
        (["--top-p", "2"], "top_p is 2.0"),
        (["--prompt", "{{nam}}"], 'Did you mean "Name"'),
        (["--schema", "missing.py"], "missing.py cannot be read"),
        (["--preview", "3"], "from 1 to 2"),
    ],
)
def test_refused_input_exits_2_before_an_engine_opens(flags, message, monkeypatch, capsys):
    monkeypatch.setattr(host, "start_engine", None)
    assert main(JOB + flags) == 2
    assert message in capsys.readouterr().err


def test_preview(serve, capsys):
    requests = serve()
    assert main([*JOB, "--preview", "2"]) == 0
    assert "Who is 007?" in capsys.readouterr().out
    assert not requests


def test_regex(capsys):
    Path("schema.py").write_text(SOURCE + '    part: Annotated[str, Quote("text")]\n')
    assert main(["regex", "schema.py"]) == 0
    out, err = capsys.readouterr()
    assert re.fullmatch(out.strip(), '{"name": "Zoë", "age": 3, "part": "x"}')
    assert "Checked afterwards: part" in err
    Path("schema.py").write_text(SOURCE + "    import os\n")
    assert main(["regex", "schema.py"]) == 2
    assert "Line 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from structgen.cli import parser; parser()", "pydantic gradio torch sglang pandas numpy"),
        ("from structgen import *", "gradio torch sglang pandas"),
    ],
)
def test_imports_stay_light(code, absent):
    code += f"; import sys; print([name for name in {absent.split()} if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == "[]\n"


def test_standard_input_and_output_with_a_limit(tmp_path):
    command = [sys.executable, "-m", "tests.support.slow_cli", tmp_path / "log", "run", "-", "--limit", "2"]
    command += ["--schema", tmp_path / "schema.py", "--prompt", PROMPT, "-o", "-", "--format", "csv"]
    done = subprocess.run(
        command, input=b"name,id\nAnn,1\nBo,2\nCy,3\n", cwd=Path(__file__).parents[2], capture_output=True
    )
    assert [line.split(",")[3] for line in done.stdout.decode("utf-8-sig").splitlines()] == ["age", "3", "2"]


def test_a_folder_is_split_and_a_damaged_file_fails_alone(serve, capsys):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("One two three.\n\nFour five six.")
    Path("texts/b.pdf").write_text("not a PDF")
    serve()
    assert main(["run", "texts", *JOB[2:], "--prompt", "{{text}}", "--split", "3"]) == 1
    assert [(one["input"]["file"], one["status"]) for one in records()] == [("a.txt", "valid")] * 2 + [
        ("b.pdf", "error")
    ]
    assert "damaged" in capsys.readouterr().err


def test_a_row_that_is_too_long_suggests_splitting(monkeypatch, capsys):
    def reply(request):
        raise RowError("Too long.")

    engine = FakeEngine(reply)
    engine.tokens_left = lambda prompt: -1
    monkeypatch.setattr(host, "start_engine", lambda *_: engine)
    assert main(JOB) == 1
    assert "--split WORDS" in capsys.readouterr().err


def test_a_sheets_number_reaches_the_prompt_as_it_is_shown(serve):
    book = openpyxl.Workbook()
    book.create_sheet("Rates").append(["name"])
    book["Rates"].cell(2, 1, 0.15).number_format = "0%"
    book.save("in.xlsx")
    requests = serve()
    assert main(["run", "in.xlsx", *JOB[2:], "--sheet", "Rates", "--header-row", "1"]) == 0
    assert (asked(requests[0]), records()[0]["input"]) == ("15%", {"name": 0.15})


def test_invented_rows_say_how_many_are_distinct(serve, capsys):
    serve(lambda request: '{"name": "Ann", "age": 1}')
    assert main(["run", *JOB[2:], "--prompt", "Invent someone.", "--count", "3", "--unique", "name"]) == 1
    assert "1 distinct rows; 2 more could not be had" in capsys.readouterr().err


def last_run(store):
    return structgen.open_run(store.runs()[0].id)


def test_repeating_the_command_keeps_the_corrections(serve, store, capsys):
    serve()
    main(JOB)
    first = last_run(store)
    first.check(first.records()[1], {"age": 9})
    Path("in.csv").write_text("Name\nNew\n007\n")
    assert main(JOB) == 0
    assert [record["output"]["age"] for record in records()] == [3, 9]
    assert "Your checks of 1 row apply" in capsys.readouterr().err


def test_a_base_gives_the_rows_and_the_recipe_and_redo_asks_one_field(serve, store, capsys):
    serve()
    main(JOB)
    requests = serve(lambda request: '{"age": 50}')
    assert main(["run", "--base", store.runs()[0].id, "--redo", "age", "--prompt", "Age of {{name}}?", *JOB[-2:]]) == 0
    assert [record["output"] for record in records()] == [{"name": "Ann", "age": 50}, {"name": "007", "age": 50}]
    assert "name" not in requests[0].grammar.regex
    assert "Against its base, 2 unchecked cells changed." in capsys.readouterr().err


def test_an_export_never_replaces_the_runs_input(serve, store, capsys):
    serve()
    main(JOB)
    before = Path("in.csv").read_text()
    assert main(["runs", "--export", store.runs()[0].id, "-o", "in.csv"]) == 2
    assert main(["run", "--base", store.runs()[0].id, "-o", "in.csv"]) == 2
    with Path("in.csv").open() as redirected, mock.patch("sys.stdin", redirected):
        assert main(["run", "-", *JOB[2:-1], "in.csv"]) == 2
    assert capsys.readouterr().err.count("also an input") == 3
    assert Path("in.csv").read_text() == before


def test_an_interrupted_fresh_run_says_how_to_go_on(serve, capsys):
    def reply(request):
        if asked(request) == "007":
            raise EngineError("Gone.")
        return person(request)

    serve(reply)
    assert main([*JOB, "--fresh"]) == 1
    assert "Repeat the command without --fresh" in capsys.readouterr().err
    requests = serve()
    assert (main(JOB), list(map(asked, requests))) == (0, ["007"])


def test_a_preview_saves_the_recipe_too(serve):
    serve()
    assert main([*JOB, "--preview", "1", "--save-recipe", "job.toml"]) == 0
    assert structgen.load_recipe("job.toml").prompt == PROMPT


def test_an_empty_row_is_no_failure(serve, capsys):
    Path("in.csv").write_text("name,town\nAnn,Oslo\n,Lima\n")
    requests = serve()
    assert (main(JOB), len(requests)) == (0, 1)
    assert "1 of 2 rows valid, 1 empty" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--split", "9"]])
def test_documents_are_read_once_and_joined_with_their_labels(serve, monkeypatch, capsys, flags):
    Path("docs").mkdir()
    Path("docs/a.html").write_text("<p>Ann</p>")
    Path("labels.csv").write_text("file,gold_age\na.html,3\n")
    command = ["run", "docs", "--labels", "labels.csv", *JOB[2:], "--prompt", "Who is {{text}}?", *flags]
    serve()
    assert main(command) == 0
    assert "Accuracy of age: 100" in capsys.readouterr().err
    monkeypatch.setattr("subprocess.Popen", None)
    assert (main(command), records()[0]["input"]["text"]) == (0, "Ann")
