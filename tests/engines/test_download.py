import pytest
from huggingface_hub import constants

from structgen.engines.download import model_folder
from structgen.errors import EngineError
from tests.conftest import SMALL_MODEL


@pytest.mark.install
def test_a_first_download_reports_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    reports = []
    folder = model_folder(SMALL_MODEL, lambda *report: reports.append(report))
    assert folder.is_relative_to(tmp_path)
    assert (folder / "model.safetensors").is_file()
    assert not (folder / "onnx").exists()
    message, share = reports[-1]
    assert message.startswith(f"Downloading {SMALL_MODEL}: ")
    assert 0 < share <= 1


def test_a_name_that_is_no_model_is_explained():
    with pytest.raises(EngineError, match="give the path of a model folder"):
        model_folder("./no/such/folder", print)


def test_a_revision_and_trusted_code_are_fetched(monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda model, **how: asked.append(how) or ".")
    model_folder("some/model", print)
    model_folder("some/model", print, revision="v2", code=True)
    assert [(how["revision"], "*.py" in how["allow_patterns"]) for how in asked] == [(None, False), ("v2", True)]
