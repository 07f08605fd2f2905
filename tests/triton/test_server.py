"""A real Triton server in an environment of its own, backed by real SGLang."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from structgen.recipe import Recipe
from tests.support.mock_sglang import until
from tests.support.sglang import fetch, free_port, shared_child

pytestmark = pytest.mark.triton

ROOT = Path(__file__).parents[2]
ASSETS = ROOT / "assets" / "triton"
PACKAGES = ["nvidia-pytriton==0.7.0", "tritonclient[http,grpc]>=2.60,<3"]
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture(scope="module")
def venv():
    """Holds Triton, the model's requirements file and structgen with no dependencies."""
    wanted = f"{sys.base_prefix}{PACKAGES}{(ASSETS / 'requirements.txt').read_text()}"
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "structgen-tests"
    folder = cache / f"triton-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    install = ["uv", "pip", "install", "--quiet", "--python", folder]
    if not (folder / "complete").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*install, *PACKAGES, "-r", ASSETS / "requirements.txt"], check=True)
        (folder / "complete").touch()
    subprocess.run([*install, "--no-deps", "--reinstall", ROOT], check=True)
    return folder


def add_model(repository, name, recipe=None):
    folder = shutil.copytree(ASSETS / "character_generation", repository / name)
    config = (folder / "config.pbtxt").read_text()
    config, changed = re.subn("http://localhost:30000", shared_child().url, config)
    assert changed == 1
    (folder / "config.pbtxt").write_text(config.replace("character_generation", name).replace("count: 4", "count: 1"))
    if recipe:
        (folder / "recipe.toml").write_text(recipe.dumps())


@pytest.fixture(scope="module")
def infer(venv, tmp_path_factory):
    work = tmp_path_factory.mktemp("triton")
    add_model(work / "models", "character_generation")
    add_model(work / "models", "years", Recipe(None, "When was {{event}}?", {"temperature": 0, "regex": r"\d{4}"}))

    packages = venv / "lib" / f"python{VERSION}" / "site-packages"
    bundle = packages / "pytriton" / "tritonserver"
    backend = shutil.copytree(bundle / "backends" / "python", work / "backends" / "python")
    shutil.copy(bundle / "python_backend_stubs" / VERSION / "triton_python_backend_stub", backend)
    env = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "STRUCTGEN_"))}
    env["PATH"] = f"{venv / 'bin'}:{env['PATH']}"
    env["LD_LIBRARY_PATH"] = f"{sysconfig.get_config_var('LIBDIR')}:{packages / 'nvidia_pytriton.libs'}"
    ports = {"http": free_port(), "grpc": free_port()}
    command = [bundle / "bin" / "tritonserver", "--allow-metrics=false"]
    command += [f"--model-repository={work / 'models'}", f"--backend-directory={work / 'backends'}"]
    for protocol, port in ports.items():
        command += [f"--{protocol}-address=127.0.0.1", f"--{protocol}-port={port}"]

    def ask(protocol, names, model="character_generation"):
        arguments = [protocol, f"127.0.0.1:{ports[protocol]}", model, json.dumps(names)]
        script = Path(__file__).with_name("client.py")
        return json.loads(subprocess.check_output([venv / "bin" / "python", script, *arguments], timeout=600))

    with subprocess.Popen(command, env=env, cwd=work, start_new_session=True) as server:

        def ready():
            assert server.poll() is None, "Triton ended"
            return fetch(f"http://127.0.0.1:{ports['http']}/v2/health/ready") is not None

        try:
            until(ready, 120)
            yield ask
        finally:
            if server.poll() is None:
                server.terminate()  # A clean exit frees its shared memory.
                try:
                    server.wait(30)
                except subprocess.TimeoutExpired:
                    os.killpg(server.pid, signal.SIGKILL)


def test_the_environment_has_none_of_the_heavy_packages(venv):
    installed = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert not installed & {"torch", "gradio", "pandas", "pyarrow", "sglang"}
    assert any(name.startswith("numpy-1.") for name in installed)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_each_name_gets_one_validated_json_text_in_order(infer, protocol):
    texts = infer(protocol, ["Hermione Granger", "Ron Weasley", "Hermione Granger"])
    assert isinstance(texts, list), texts
    characters = [json.loads(text) for text in texts]
    assert [list(character) for character in characters] == [["name", "eye_color", "house"]] * 3
    assert characters[0] == characters[2] != characters[1]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_name_with_no_valid_answer_fails_its_request_and_gives_its_index(infer, protocol):
    error = infer(protocol, ["the moon landing", "word " * 9000], "years")
    assert re.search("index 1 has no valid answer.*too long", error)


def test_another_recipe_is_another_job(infer):
    (year,) = infer("http", ["la Révolution française"], "years")
    assert re.fullmatch(r"\d{4}", year)
