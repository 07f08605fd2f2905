"""Client code for the recipe on the page."""

from pprint import pformat
from typing import Any

from structgen.recipe import Recipe
from structgen.records import InputRow, Row
from structgen.tables import Table

_PRINT = '    print(record["status"], record["error"] or record["output"])'


def client_code(recipe: Recipe, table: Table, url: str, login: bool) -> str:
    """A script that asks the server at `url` for these rows."""
    arguments: dict[str, Any] = {
        "rows": [_as_sent(row) for row in table.input_rows()],
        "schema": recipe.schema,
        "prompt": recipe.prompt,
        "sampling": recipe.sampling or None,
        "examples": recipe.examples or None,
        "system": recipe.system or None,
        "retries": recipe.retries,
        "count": recipe.count,
        "unique": recipe.unique or None,
        "nearest": recipe.nearest,
    }
    stream_only = {"chat": None if recipe.chat else False, "samples": None if recipe.samples == 1 else recipe.samples}
    given = [f"    {name}={_literal(value)}," for name, value in (arguments | stream_only).items() if value is not None]
    lines = ["from getpass import getpass", ""] if login else []
    auth = ', auth=(input("User name: "), getpass())' if login else ""
    lines += ["from gradio_client import Client", "", f"client = Client({url!r}{auth})"]
    if any(value is not None for value in stream_only.values()):
        lines += ["job = client.submit(", *given, '    api_name="/stream",', ")", "for record in job:", _PRINT]
        lines.append("job.result()  # raises the error, if one ended the stream")
    else:
        lines += [
            "records = client.predict(",
            *given,
            '    api_name="/generate",',
            ")",
            "for record in records:",
            _PRINT,
        ]
    return "\n".join(lines) + "\n"


def _as_sent(row: InputRow) -> str | Row:
    """A name where that is all there is. A sheet's cells go as it shows them, which is what a prompt gets."""
    cells = row.cells | (row.shown or {})
    return cells["name"] if list(cells) == ["name"] and isinstance(cells["name"], str) else cells


def _literal(value: Any) -> str:
    if not isinstance(value, str):
        return pformat(value, width=88, sort_dicts=False).replace("\n", "\n        ")
    readable = "\n" in value and value.replace("\n", "").isprintable()
    if readable and '"""' not in value and not value.endswith(('"', "\\")):
        return f'r"""{value}"""' if "\\" in value else f'"""{value}"""'
    return repr(value)
