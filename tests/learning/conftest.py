import pytest

from structgen.learning import learner, step
from structgen.learning.default_model import QUICK
from structgen.learning.embedding import Embedder


@pytest.fixture(autouse=True)
def small_model_and_nothing_in_memory(home, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_EMBEDDING_MODEL", QUICK)
    step._latest.clear()
    learner._indexes.clear()


@pytest.fixture
def embedded(monkeypatch):
    """The texts that were embedded."""
    texts, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, some, **how: texts.extend(some) or embed(self, some, **how))
    return texts
