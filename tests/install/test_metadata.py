"""What a Space reads from the repository."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_a_space_installs_what_the_project_does():
    project = tomllib.loads(text("pyproject.toml"))["project"]
    *listed, _ = [line for line in text("requirements.txt").splitlines() if line and not line.startswith("#")]
    assert listed == project["dependencies"]
    assert project["optional-dependencies"]["sglang"][0].partition(";")[0] in text("requirements.txt")
    assert "gradio==" + re.search("sdk_version: (.*)", text("README.md"))[1] in listed
