"""Install the project in each supported way, outside the checkout, and do the main job with a real model."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from structgen.recipe.gallery import gallery
from tests.ui.site import free_port, until

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = 'class Character(BaseModel):\n    house: Literal["Gryffindor", "Ravenclaw"]'


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1_800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository of the working tree, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Copy"]):
        call("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *command, cwd=folder)
    return folder


@pytest.fixture
def environment(tmp_path):
    """An empty virtual environment."""
    call("uv", "venv", "--python", sys.executable, tmp_path / "venv")
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv")


def variables(**extra):
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    return inherited | {"STRUCTGEN_MODEL": MODEL, "STRUCTGEN_HOST": "127.0.0.1"} | extra


@contextmanager
def serving(*command, cwd, **extra):
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    with subprocess.Popen(command, cwd=cwd, env=variables(STRUCTGEN_PORT=str(port), **extra)) as server:

        def answers():
            assert server.poll() is None, "The server ended."
            try:
                return httpx.get(url + "config", trust_env=False).is_success
            except httpx.TransportError:
                return False

        try:
            until(answers, 300)
            yield url
        finally:
            server.terminate()
            try:
                server.wait(60)
            finally:
                server.kill()


def check_page(url):
    page = httpx.get(url, trust_env=False).text
    assert all(recipe.title in page for recipe in gallery().values())
    client = Client(url, verbose=False, analytics_enabled=False)
    records = client.predict(["Luna Lovegood", "Ron Weasley"], SCHEMA, "The house of {{name}}?", api_name="/generate")
    assert [record["status"] for record in records] == ["valid", "valid"]
    return client


def test_a_space(repository, environment, tmp_path):
    front_matter = (repository / "README.md").read_text(encoding="utf-8").split("---")[1]
    settings = dict(re.findall(r"""^(\w+): *["']?(.+?)["']?$""", front_matter, re.M))
    # A Space installs before the repository is there.
    (build := tmp_path / "build").mkdir()
    shutil.copy(repository / "requirements.txt", build)
    gradio = f"gradio[oauth,mcp]=={settings['sdk_version']}"
    call("uv", "pip", "install", "--python", environment, "-r", "requirements.txt", gradio, cwd=build)
    python = environment / "bin" / "python"
    with serving(python, settings["app_file"], cwd=repository, SPACE_ID="example/structgen") as url:
        client = check_page(url)
        with pytest.raises(AppError, match="500"):
            client.predict(["Ron Weasley"] * 501, api_name="/generate")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_package(repository, environment, tmp_path, way):
    source = f"git+{repository.as_uri()}"
    if way == "wheel":
        call("uv", "build", "--wheel", "--out-dir", tmp_path / "dist", repository)
        [source] = (tmp_path / "dist").glob("*.whl")
    call("uv", "pip", "install", "--python", environment, source, cwd=tmp_path)
    structgen = environment / "bin" / "structgen"

    [recipe] = environment.glob("lib/*/site-packages/structgen/recipe/ready/dates.toml")
    (tmp_path / "dates.txt").write_text("3 March 2021\n4 May 1999\n")
    call(structgen, "run", "dates.txt", "--recipe", recipe, "-o", "out.jsonl", cwd=tmp_path, env=variables())
    outputs = [json.loads(line)["output"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [bool(re.fullmatch(r"\d{4}-\d{2}-\d{2}", output)) for output in outputs] == [True, True]

    with serving(structgen, "ui", cwd=tmp_path) as url:
        check_page(url)
