"""The ' that keeps a spreadsheet from running a CSV cell as a formula."""

import re

# A cell that already starts with ' gets one more, so that taking one off always gives the text back.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@])")
_NEGATIVE = re.compile(r"-([0-9]+([.,][0-9]+)*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE.fullmatch(text)


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and needs_guard(text[1:]) else text
