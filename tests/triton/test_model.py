"""The model's own logic, with a stand-in for Triton's module and a mock SGLang."""

import asyncio
import json
import re
import runpy
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import structgen
from structgen.engines.servers import http
from structgen.errors import StructgenError
from structgen.recipe import Recipe, load_recipe
from structgen.recipe.gallery import DEFAULT, gallery
from tests.support.mock_sglang import MockServer, reply

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "assets" / "triton" / "character_generation"
SCHEMA = "from pydantic import BaseModel\nclass Echo(BaseModel):\n    said: str\n"


class TritonError(SimpleNamespace):
    INVALID_ARG, UNAVAILABLE = "invalid", "unavailable"

    def __init__(self, message, code):
        super().__init__(message=message, code=code)


TRITON = SimpleNamespace(
    TritonError=TritonError,
    Tensor=lambda name, data: data,
    InferenceResponse=lambda output_tensors, error=None: error or SimpleNamespace(texts=output_tensors[0].tolist()),
    get_input_tensor_by_name=lambda request, name: SimpleNamespace(as_numpy=lambda: np.array(request, dtype=object)),
)


async def say_it_back(body):
    return reply("not JSON" if "Boggart" in body["text"] else json.dumps({"said": body["text"]}))


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", TRITON)
    monkeypatch.setattr(http, "TIMEOUTS", http.Timeouts(pauses=(0.01,) * 6))
    with ExitStack() as stack:

        def start(prompt="{{name}}", answer=say_it_back, **options):
            server = MockServer(answer)
            stack.callback(server.stop)
            (tmp_path / "recipe.toml").write_text(Recipe(SCHEMA, prompt, chat=False, **options).dumps())
            config = {"parameters": {"SGLANG_URL": {"string_value": server.url}}}
            model = runpy.run_path(str(MODEL / "1" / "model.py"))["TritonPythonModel"]()
            model.initialize({"model_config": json.dumps(config), "model_repository": str(tmp_path)})
            stack.callback(model.finalize)
            return server, model

        yield start


def said(response):
    return [json.loads(text)["said"] for text in response.texts]


def test_all_requests_go_out_together_and_a_bad_one_fails_alone(start):
    async def answer(body):
        while len(server.bodies) < 5:
            await asyncio.sleep(0.005)
        return await say_it_back(body)

    server, model = start(answer=answer)
    requests = [[b"Ron", "Zoë".encode()], [b"a", b"\xff"], [b"Luna", b"Boggart"], [], [b" "], [b"Cho"]]
    first, undecodable, unanswered, empty, blank, last = model.execute(requests)
    assert (said(first), said(empty), said(last)) == (["Ron", "Zoë"], [], ["Cho"])
    assert "index 1 is not UTF-8" in undecodable.message
    assert "index 1 has no valid answer" in unanswered.message
    assert "index 0 is empty" in blank.message


def test_a_prompt_with_several_columns_takes_json_objects(start):
    _, model = start("{{first}} {{ Last }}")
    good, bad = model.execute([[b'{"last": "Chang", "First": "Cho"}'], [b"Cho"]])
    assert said(good) == ["Cho Chang"]
    assert "keys first, last" in bad.message


def test_it_recovers_when_sglang_comes_back(start):
    server, model = start()
    assert said(model.execute([[b"a"]])[0]) == ["a"]
    server.stop()
    (down,) = model.execute([[b"a"]])
    assert (down.code, server.url in down.message) == ("unavailable", True)
    again = MockServer(say_it_back, port=int(server.url.rpartition(":")[2]))
    try:
        assert said(model.execute([[b"b"]])[0]) == ["b"]
    finally:
        again.stop()


def test_a_recipe_with_several_samples_is_refused_at_load(start):
    with pytest.raises(StructgenError, match="samples = 1"):
        start(samples=2)


def test_the_shipped_recipe_is_the_opening_one():
    ours, opening = load_recipe(MODEL / "recipe.toml"), gallery()[DEFAULT]
    assert (ours.schema, ours.prompt, ours.sampling) == (opening.schema, opening.prompt, opening.sampling)


def test_the_requirements_are_those_of_the_package():
    lines = (MODEL.parent / "requirements.txt").read_text().splitlines()
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {line for line in lines if not line.startswith("#")} - set(package) == {"numpy<2"}


def test_the_model_uses_only_public_names():
    source = (MODEL / "1" / "model.py").read_text()
    used = set(re.findall(r"structgen(?:\.| import )(\w+)", source))
    assert {"stream", "StructgenError"} <= used <= set(structgen.__all__)


def test_the_model_needs_no_package_that_its_requirements_lack():
    code = f"""
import runpy, sys
absent = "torch gradio pandas pyarrow openpyxl charset_normalizer tomli_w xlsxwriter lxml docx bs4 pypdfium2"
sys.modules |= dict.fromkeys(absent.split())
sys.modules["triton_python_backend_utils"] = sys
model = runpy.run_path({str(MODEL / "1" / "model.py")!r})["TritonPythonModel"]()
config = '{{"parameters": {{"SGLANG_URL": {{"string_value": ""}}}}}}'
model.initialize({{"model_config": config, "model_repository": {str(MODEL)!r}}})
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
