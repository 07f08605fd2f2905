"""The ready recipes, each with a few made-up rows."""

from importlib.resources import files

from structgen.recipe.format import Recipe, parse_recipe

DEFAULT = "harry-potter"
_NAMES = (
    DEFAULT,
    "support-tickets",
    "receipts",
    "invoices",
    "contracts",
    "job-adverts",
    "orders",
    "invented-customers",
    "synthetic-reviews",
    "dates",
)


def gallery() -> dict[str, Recipe]:
    """Every ready recipe by name, the default first."""
    return {
        name: parse_recipe((files("structgen.recipe") / "ready" / f"{name}.toml").read_text(encoding="utf-8"))
        for name in _NAMES
    }
