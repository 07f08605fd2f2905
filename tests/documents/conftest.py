import pytest

from structgen.documents import contents
from structgen.documents.document import Budget
from structgen.settings import Limits


@pytest.fixture
def read():
    """Reads a file in this process, so that the models are loaded once."""

    def read(path, **limits):
        return contents.read(path.name, path.read_bytes(), Budget(Limits(**limits), 1, lambda: None))

    return read
