"""The real hub client, against a stand-in for the hub."""

import hashlib
import shutil
from fnmatch import fnmatch

import pytest
from aiohttp import web
from huggingface_hub import constants, hf_api

from structgen.engines.download import is_cached, model_folder
from structgen.errors import EngineError
from tests.support.mock_sglang import MockServer, refusal
from tests.support.sglang import quiet

MODEL, COMMIT = "some/model", "a" * 40
SMALL = ["config.json", "tokenizer.json", "tokenizer_config.json"]
OTHERS = ["code.py", "onnx/config.json", "1_Pooling/config.json", "consolidated.safetensors", "pytorch_model.bin"]


class Hub(MockServer):
    def __init__(self):
        self.files = {name: name.encode() for name in (*SMALL, "model.safetensors", *OTHERS)}
        self.page = None  # what a company's filter sends in place of every answer
        super().__init__()

    async def _route(self, call):
        if self.page:
            return web.Response(text=self.page, content_type="text/html")
        digests = {name: hashlib.sha1(data).hexdigest() for name, data in self.files.items()}
        if fnmatch(call.path, f"/api/models/{MODEL}/tree/*"):
            sizes = {name: len(data) for name, data in self.files.items()}
            return web.json_response([{"type": "file", "path": n, "size": sizes[n], "oid": digests[n]} for n in sizes])
        if call.path.startswith(f"/api/models/{MODEL}"):
            return web.json_response({"id": MODEL, "sha": COMMIT, "siblings": [{"rfilename": n} for n in digests]})
        if (name := call.path.partition(f"/{COMMIT}/")[2]) in digests:
            return web.Response(body=self.files[name], headers={"ETag": digests[name], "X-Repo-Commit": COMMIT})
        return refusal(404)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
    yield hub
    hub.stop()


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_only_what_is_needed_is_fetched(hub):
    assert files(model_folder(MODEL, quiet, weights=False)) == {*SMALL}
    assert not is_cached(MODEL)
    assert files(model_folder(MODEL, quiet)) == {*SMALL, "model.safetensors"}
    assert is_cached(MODEL)
    folder = model_folder(MODEL, quiet, revision="v2", code=True, also=["1_Pooling/config.json", "absent.json"])
    assert files(folder) == {*SMALL, "model.safetensors", "code.py", "1_Pooling/config.json"}
    assert hub.asked[f"/api/models/{MODEL}/revision/v2"]


def test_weights_in_mistrals_format_are_fetched_if_there_are_no_others(hub):
    del hub.files["model.safetensors"]
    assert "consolidated.safetensors" in files(model_folder(MODEL, quiet))


def test_a_first_download_reports_its_progress(hub):
    hub.files["model.safetensors"] = bytes(11_000_000)
    reports = []
    model_folder(MODEL, lambda *report: reports.append(report))
    assert reports[-1] == (f"Downloading {MODEL}: 11 of 11 MB", 1)


@pytest.mark.parametrize("listed", [True, False])
def test_a_cached_model_contacts_nobody_and_a_partial_one_is_completed(hub, listed):
    folder = model_folder(MODEL, quiet)
    if not listed:
        shutil.rmtree(folder.parents[1] / "trees")
    hub.asked.clear()
    assert model_folder(MODEL, quiet) == folder
    assert not hub.asked
    (folder / "model.safetensors").unlink()
    assert "model.safetensors" in files(model_folder(MODEL, quiet))


@pytest.mark.parametrize("fault", [{"frozen": True}, {"page": "<p>This site is blocked."}])
def test_a_stalled_or_blocked_download_ends_with_the_fix(hub, monkeypatch, fault):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    vars(hub).update(fault)
    with pytest.raises(EngineError, match="HTTPS_PROXY"):
        model_folder(MODEL, quiet)


def test_a_name_that_is_no_model_is_explained():
    with pytest.raises(EngineError, match="give the path of a model folder"):
        model_folder("./no/such/folder", print)
