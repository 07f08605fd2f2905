import pytest
from transformers import AutoTokenizer

from tests.conftest import SMALL_MODEL


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL_MODEL)
