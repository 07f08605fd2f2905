"""An error in the page's own words, and the part of the form that it belongs beside."""

import re

from structgen.ui.form import SLIDERS
from structgen.ui.worker import explain

# An error about an option starts with its name in Python. Here it is the control's label, and its part.
_CONTROLS = {name: (slider.label, "sampling") for name, slider in SLIDERS.items()} | {
    "count": ("Rows to invent", "invention"),
    "unique": ("Fields that must not repeat", "invention"),
    "nearest": ("Nearest examples for each row", "examples"),
    "passages": ("Words to read of a long text", "texts"),
    "choices": ("Long lists of choices", "texts"),
    "retries": ("Retries", "sampling"),
    "samples": ("Samples per row", "sampling"),
    "sampling_seed": ("Seed", "sampling"),
    "stop": ("Stop strings", "sampling"),
}
_OPTION = re.compile(rf"({'|'.join(_CONTROLS)})\b")


def placed(error: Exception, part: str | None = None) -> tuple[str | None, str]:
    """`part` stands where the error names none."""
    message = str(explain(error))
    if option := _OPTION.match(message):
        label, part = _CONTROLS[option[0]]
        return part, f'"{label}"{message[option.end() :]}'
    return getattr(error, "part", None) or part, message
