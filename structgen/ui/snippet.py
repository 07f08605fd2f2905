"""Client code for the recipe on the page."""

from pprint import pformat
from typing import Any

from structgen.recipe import Recipe
from structgen.records import Row


def client_code(recipe: Recipe, rows: list[Row], url: str) -> str:
    arguments: dict[str, Any] = {
        "rows": [row["name"] if list(row) == ["name"] and isinstance(row["name"], str) else row for row in rows],
        "schema": recipe.schema,
        "prompt": recipe.prompt,
        "sampling": recipe.sampling or None,
        "examples": recipe.examples or None,
    }
    # Only /stream takes these two.
    extras = {"chat": None if recipe.chat else False, "samples": None if recipe.samples == 1 else recipe.samples}
    method, route = (
        ("submit", "/stream") if any(item is not None for item in extras.values()) else ("predict", "/generate")
    )
    lines = [f"    {name}={_literal(value)}," for name, value in (arguments | extras).items() if value is not None]
    return "\n".join(
        [
            "from gradio_client import Client",
            "",
            f"client = Client({url!r})",
            f"records = client.{method}(",
            *lines,
            f'    api_name="{route}",',
            ")",
            "for record in records:",
            '    print(record["status"], record["output"])',
        ]
    )


def _literal(value: Any) -> str:
    if not isinstance(value, str):
        return pformat(value, width=88, sort_dicts=False).replace("\n", "\n        ")
    readable = "\n" in value and value.replace("\n", "").isprintable()
    if readable and '"""' not in value and not value.endswith(('"', "\\")):
        return f'r"""{value}"""' if "\\" in value else f'"""{value}"""'
    return repr(value)
