"""Install the project outside the checkout, as a Space does and without torch, and do the main job."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from packaging.specifiers import SpecifierSet

from structgen.recipe.gallery import DEFAULT, gallery
from tests.install.scheduler import Scheduler
from tests.support.stand_ins import Ollama
from tests.ui.site import Visitor, free_port, until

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
    """A copy of the working tree, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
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


def client_of(url, token=None):
    return Client(url, verbose=False, headers=token and {"x-ip-token": token})


def test_a_zerogpu_space(repository, environment, tmp_path, request):
    front_matter = (repository / "README.md").read_text(encoding="utf-8").split("---")[1]
    settings = dict(re.findall(r"""^(\w+): *["']?(.+?)["']?$""", front_matter, re.M))
    # A Space installs before the repository is there.
    (build := tmp_path / "build").mkdir()
    shutil.copy(repository / "requirements.txt", build)
    its_own = [f"gradio[oauth,mcp]=={settings['sdk_version']}", "spaces==0.51.3", "torch<=2.13.0"]
    call("uv", "pip", "install", "--python", environment, "-r", "requirements.txt", *its_own, cwd=build)

    request.addfinalizer((scheduler := Scheduler(ann=9, bo=9, cy=1)).stop)
    space = {
        "SPACE_ID": "example/structgen",
        "SPACES_ZERO_GPU": "1",
        "SPACES_ZERO_DEVICE_API_URL": scheduler.url,
        "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "tensors"),
        "ZEROGPU_MMAP_AUTOPRUNE_PATTERN": str(tmp_path / "none"),  # It would delete the cached model.
        "STRUCTGEN_DTYPE": "float32",  # Few processors are quick in bfloat16.
    }
    program = [environment / "bin" / "python", Path(__file__).with_name("cpu_for_gpu.py"), settings["app_file"]]
    with serving(*program, cwd=repository, **space) as url:
        assert scheduler.asked["/startup-report"] == 1
        check_that_each_visitor_pays_for_their_own_rows(url, scheduler)
        check_that_a_visitor_with_no_time_left_keeps_their_rows(url, scheduler)
        with pytest.raises(AppError, match="500"):
            client_of(url).predict(["Ron Weasley"] * 501, api_name="/generate")


def stored_run(visitor):
    until(lambda: visitor.ask("runs")["runs"])
    until(lambda: not visitor.ask("runs")["runs"][0]["running"], 300)
    return visitor.ask("runs")["runs"][0]


def check_that_each_visitor_pays_for_their_own_rows(url, scheduler):
    job = client_of(url, "bo").submit(["Luna Lovegood", "Ron Weasley"], api_name="/generate")
    (ann := Visitor(url)).http.headers["x-ip-token"] = "ann"
    ann.start()
    assert stored_run(ann)["valid"] == len(gallery()[DEFAULT].rows)
    assert [record["status"] for record in job.result()] == ["valid", "valid"]
    assert set(scheduler.charged) == {"ann", "bo"}
    until(lambda: scheduler.asked["/release"] == len(scheduler.charged))


def check_that_a_visitor_with_no_time_left_keeps_their_rows(url, scheduler):
    # The second row is cut short, and its retry would take a second call.
    sampling = [{}, {"max_new_tokens": 2}]
    kept, refused = client_of(url, "cy").predict(["Ann", "Bo"], SCHEMA, "{{name}}", sampling, api_name="/generate")
    assert (kept["status"], refused["status"]) == ("valid", "error")
    assert "exceeded your ZeroGPU quota" in refused["error"]

    (cy := Visitor(url, "c" * 32)).http.headers["x-ip-token"] = "cy"
    cy.start(schema=SCHEMA)
    stopped = stored_run(cy)
    assert "Try again in 1:00:00" in stopped["error"]
    scheduler.calls_left["cy"] = 9
    cy.ask("resume", run=stopped["id"])
    until(lambda: stored_run(cy)["valid"] == stopped["total"], 300)


def test_the_light_install(repository, tmp_path, request):
    [command] = re.findall(r"^uv tool install .*", (repository / "docs/servers.md").read_text(encoding="utf-8"), re.M)
    folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    call(*command.split(), cwd=repository, env=variables(UV_PYTHON=sys.executable, **folders))
    request.addfinalizer(lambda: shutil.rmtree(tmp_path / "tools"))
    files = [path for path in (tmp_path / "tools").rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 1e9

    request.addfinalizer((server := Ollama()).stop)
    structgen, its = tmp_path / "bin" / "structgen", {"STRUCTGEN_ENGINE": server.url, "STRUCTGEN_MODEL": "small"}
    (tmp_path / "names.txt").write_text("Luna Lovegood\nRon Weasley\n")
    run = [structgen, "run", "names.txt", "--recipe", "harry-potter", "-o", "out.jsonl"]
    alone = subprocess.run(run, cwd=tmp_path, env=variables(), capture_output=True, text=True)
    assert "installed without torch" in alone.stderr
    call(*run, cwd=tmp_path, env=variables(**its))
    assert [json.loads(line)["status"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == ["valid"] * 2
    with serving(structgen, "ui", cwd=tmp_path, **its) as url:
        page = httpx.get(url, trust_env=False).text
        assert all(recipe.title in page for recipe in gallery().values())
        assert client_of(url).predict(["Luna Lovegood"], api_name="/generate")[0]["status"] == "valid"


@pytest.mark.parametrize("system", ["x86_64-manylinux_2_34", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_newest_python_that_uv_may_take_has_every_wheel(repository, system):
    """On a machine with no Python that the project admits, uv fetches the newest one that it does."""
    project = tomllib.loads((repository / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    *_, newest = SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    locked = call("uv", "export", "--python", sys.executable, "--no-hashes", "--no-emit-project", cwd=repository)
    target = ["--python-version", newest, "--python-platform", system, "--only-binary", ":all:"]
    its = variables(MACOSX_DEPLOYMENT_TARGET="14.0", UV_PYTHON_DOWNLOADS="never")
    call("uv", "pip", "compile", "-", "--python", sys.executable, *target, input=locked, env=its)
