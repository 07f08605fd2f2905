import re
import tomllib
from pathlib import Path

import pytest

from structgen.errors import InputError
from structgen.settings import SPACE_LIMITS, load_settings

ROOT = Path(__file__).parents[1]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_requirements_match_the_project():
    project = tomllib.loads(text("pyproject.toml"))["project"]
    listed = [line for line in text("requirements.txt").splitlines() if line and not line.startswith("#")]
    assert listed == project["dependencies"] + project["optional-dependencies"]["sglang"]
    assert "gradio==" + re.search("sdk_version: (.*)", text("README.md"))[1] in listed


def test_the_operator_sets_limits_on_a_space_too(monkeypatch):
    assert load_settings().host == "127.0.0.1"
    monkeypatch.setenv("SPACE_ID", "someone/structgen")
    monkeypatch.setenv("STRUCTGEN_MAX_ROWS", "7")
    limits = load_settings().limits
    assert (limits.max_rows, limits.max_new_tokens) == (7, SPACE_LIMITS.max_new_tokens)


@pytest.mark.parametrize(
    ("name", "value"), [("MAX_ROWS", "many"), ("PORT", "0"), ("LOGIN", "x"), ("SGLANG_OPTIONS", "[]")]
)
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(f"STRUCTGEN_{name}", value)
    with pytest.raises(InputError, match=f"STRUCTGEN_{name}"):
        load_settings()
