import os
import random
from contextlib import closing
from functools import partial

import pytest

import structgen
from structgen.store import Store

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Gradio's client would report every test server.


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's settings or store."""
    for name in [name for name in os.environ if name.startswith(("STRUCTGEN_", "SPACE_ID", "SPACES_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("STRUCTGEN_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def seeded_samples(monkeypatch):
    monkeypatch.setattr("structgen.run.carry.new_salt", partial(random.Random(0).getrandbits, 63))


@pytest.fixture
def store(home):
    with closing(Store(home)) as opened:
        yield opened


@pytest.fixture(scope="session")
def local_engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRUCTGEN_DTYPE", "float32")
        engine = structgen.open_engine("local", SMALL_MODEL)
    with engine:
        yield engine
