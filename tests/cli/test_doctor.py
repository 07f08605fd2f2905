import json
import re

import pytest

from structgen.cli import main, trial
from structgen.engines import hardware
from tests.support.fake import FakeEngine
from tests.support.machines import install_driver, machine


@pytest.mark.parametrize(
    ("found", "flags", "status", "said"),
    [
        (machine("L4"), [], 0, ["22.0 of 22.5 GB free", "Engine     sglang", "Qwen3-4B", "context_length=32768"]),
        (machine("L4"), ["--sglang-option", "context_length=99"], 0, ["context_length=99"]),
        (machine("T4"), [], 0, ["Engine     local", "Device     T4", "float16", "Fix        The fast path needs"]),
        (machine("L4", compiler=None), ["--engine", "sglang"], 1, ["C++        not found", "Fix        Install g++"]),
        (machine(torch_build=""), [], 1, ["torch      not installed", "Fix        Give a model server's URL"]),
        (machine(), ["--engine", "http://user:secret@127.0.0.1:1"], 0, ["no model runs here", "no NVIDIA GPU"]),
    ],
)
def test_it_prints_the_findings_the_plan_and_each_fix(found, flags, status, said, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "inspect", lambda: found)
    assert main(["doctor", *flags]) == status
    printed = capsys.readouterr().out
    assert [words for words in said if words not in printed] == []
    assert "secret" not in printed


def test_it_asks_the_driver(tmp_path, monkeypatch, capsys):
    install_driver(tmp_path, monkeypatch, "GTX 1080")
    assert main(["doctor"]) == 0
    assert "GTX 1080, compute capability 6.1" in capsys.readouterr().out


@pytest.mark.parametrize(("broken", "status", "valid"), [("nobody", 0, "32 of 32"), ("Oslo", 1, "28 of 32")])
def test_run_fills_a_small_job_and_reports_it(broken, status, valid, monkeypatch, capsys):
    def reply(request):
        name, age, city = re.search(r"(\w+) is (\d+) and lives in (\w+)", request.prompt.text).groups()
        return "{" if city == broken else json.dumps({"name": name, "age": int(age), "city": city})

    monkeypatch.setattr(trial, "start_engine", lambda *_: FakeEngine(reply))
    assert main(["doctor", "--run", "--engine", "http://user:secret@127.0.0.1:1"]) == status
    printed = capsys.readouterr().out
    assert f"Valid      {valid} rows" in printed
    assert f"Right      {valid} rows" in printed
    assert re.search(r"Speed +[\d,.]+ rows/s\n +Memory +\d+\.\d\d GB at its peak", printed)
    assert "secret" not in printed
