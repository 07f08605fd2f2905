import pytest

from structgen.cli import main
from structgen.engines import hardware
from tests.support.machines import install_driver, machine


@pytest.mark.parametrize(
    ("found", "flags", "status", "said"),
    [
        (machine("L4"), [], 0, ["22.0 of 22.5 GB free", "Engine     sglang", "Qwen3-4B", "context_length=32768"]),
        (machine("L4"), ["--sglang-option", "context_length=99"], 0, ["context_length=99"]),
        (machine("T4"), [], 0, ["Engine     local", "Device     T4", "float16", "Fix        The fast path needs"]),
        (machine("L4", compiler=None), ["--engine", "sglang"], 1, ["C++        not found", "Fix        Install g++"]),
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
