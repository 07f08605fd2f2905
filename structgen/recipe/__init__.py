"""Jobs saved as files, and the ready ones."""

from structgen.recipe.format import OPTIONS, Recipe, load_recipe, parse_recipe, read_recipe, read_source

__all__ = ["OPTIONS", "Recipe", "load_recipe", "parse_recipe", "read_recipe", "read_source"]
