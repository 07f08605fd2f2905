import shutil
from types import SimpleNamespace

import pytest
import torch

from structgen.engines.local import loading, machine
from structgen.engines.local.kept import KeptWeights
from structgen.settings import load_settings
from tests.engines.local.test_engine import NAMES, texts
from tests.engines.local.tiny import tiny_network

WEIGHTS = torch.ones(64, 256, dtype=torch.int8), torch.rand(64, 1, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def roomy_disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 << 40))


def is_made(folder, version="1", method="a"):
    made = []
    found = KeptWeights(folder, version).get("layer", method, lambda: made.append(1) or WEIGHTS)
    assert all(map(torch.equal, found, WEIGHTS))
    return bool(made)


def test_weights_are_made_again_only_for_another_model_or_method(tmp_path):
    assert [is_made(tmp_path), is_made(tmp_path)] == [True, False]
    assert [is_made(tmp_path, "2"), is_made(tmp_path, "2", "b"), is_made(tmp_path, "2", "b")] == [True, True, False]
    assert [file.name for file in tmp_path.iterdir()] == ["layer.pt"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:9000], lambda data: data[:4096] + bytes(4096) + data[8192:]]
)
def test_a_damaged_file_is_made_again(tmp_path, damage):
    is_made(tmp_path)
    file = tmp_path / "layer.pt"
    file.write_bytes(damage(file.read_bytes()))
    assert [is_made(tmp_path), is_made(tmp_path)] == [True, False]


def test_with_no_place_or_no_room_nothing_is_kept(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert is_made(tmp_path / "file/folder")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 << 30))
    assert [is_made(tmp_path), is_made(tmp_path)] == [True, True]


@pytest.mark.parametrize("precision", machine.precisions()[:-1])
def test_a_second_start_quantises_nothing_until_the_model_changes(tokenizer, tmp_path, monkeypatch, precision):
    monkeypatch.setenv("STRUCTGEN_DTYPE", precision)
    monkeypatch.setattr(loading.hub, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(loading, "_KEPT_PARAMETERS", 0)
    network, folder = tiny_network(tokenizer), tmp_path / "model"
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    def start():
        with loading.load(str(folder), load_settings(), print, "cpu") as engine:
            answers = texts(engine, NAMES[:1], regex="[a-z]{20}")
        return answers, {file: file.stat().st_mtime_ns for file in tmp_path.glob("assets/**/*.pt")}

    answers, files = start()
    assert len(files) == 8
    assert start() == (answers, files)
    network.model.layers[0].mlp.up_proj.weight.data.neg_()
    network.save_pretrained(folder)
    assert start()[0] != answers
