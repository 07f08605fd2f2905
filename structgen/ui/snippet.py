"""Client code for the recipe on the page."""

from pprint import pformat
from typing import Any
from urllib.parse import urlsplit

from structgen.engines.network import is_this_machine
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
        "date_order": recipe.date_order,
        "passages": recipe.passages,
        "choices": recipe.choices or None,
    }
    stream_only = {"chat": None if recipe.chat else False, "samples": None if recipe.samples == 1 else recipe.samples}
    given = [f"    {name}={_literal(value)}," for name, value in (arguments | stream_only).items() if value is not None]
    lines = _connection(url, login)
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


def _connection(url: str, login: bool) -> list[str]:
    host = urlsplit(url).hostname or ""
    options = [repr(url), "analytics_enabled=False"]
    if not host.endswith(".hf.space"):  # A Space counts GPU time by the token, and a private one needs it.
        options.append("token=False")
    if is_this_machine(host):
        options.append('httpx_kwargs={"trust_env": False}')
    if login:
        options.append('auth=(input("User name: "), getpass())')
    return [
        "import os",
        *(["from getpass import getpass"] if login else []),
        "",
        "from gradio_client import Client",
        "",
        "# Left alone, the client reports the server's address to Hugging Face, and sends any server your token.",
        'os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"',
        f"client = Client({', '.join(options)})",
    ]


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
