"""Opens the page. This is also a Hugging Face Space's entry point."""

import sys

from structgen.errors import StructgenError
from structgen.settings import load_settings
from structgen.ui import launch

if __name__ == "__main__":
    try:
        launch(load_settings())
    except StructgenError as error:
        sys.exit(f"structgen: {error}")
