"""Keywords that neither Pydantic nor JSON Schema acts on: which are harmless, and what the others were meant to be."""

import difflib
from typing import NamedTuple


class Rule(NamedTuple):
    """One rule, as Field() and as JSON Schema spell it."""

    pydantic: str
    json_schema: str


# Keywords are compared in lower case and without underscores.
_SPELLINGS = {
    Rule("ge", "minimum"): "ge gte geq min minimum minvalue minval greaterthanorequal greaterequal atleast",
    Rule("le", "maximum"): "le lte leq max maximum maxvalue maxval lessthanorequal lessequal atmost",
    Rule("gt", "exclusiveMinimum"): "gt exclusiveminimum greaterthan",
    Rule("lt", "exclusiveMaximum"): "lt exclusivemaximum lessthan",
    Rule("min_length", "minLength"): "minlength minlen minchars minsize",
    Rule("max_length", "maxLength"): "maxlength maxlen maxchars maxsize",
    Rule("min_length", "minItems"): "minitems",
    Rule("max_length", "maxItems"): "maxitems",
    Rule("multiple_of", "multipleOf"): "multipleof",
    Rule("pattern", "pattern"): "pattern regex regexp",
    Rule("max_digits", ""): "maxdigits",
    Rule("decimal_places", ""): "decimalplaces",
    Rule("", "enum"): "enum enums choices options values allowed allowedvalues possiblevalues validvalues",
    Rule("description", "description"): "description",
}
_RULES = {spelling: rule for rule, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_HARMLESS = """title description desc doc help helptext hint comment note notes label name displayname placeholder unit
units example examples default deprecated readonly writeonly id version author category tags group order env index
primarykey foreignkey strict discriminator propertyordering propertyorder externaldocs xml markdowndescription
enumdescriptions enumnames contentmediatype contentencoding definitions prefix instructions"""


def meant_rule(keyword: str) -> Rule | None:
    """The rule that a keyword is another spelling of, or a misspelling of."""
    bare = _bare(keyword)
    close = difflib.get_close_matches(bare, [known for known in _RULES if known[:2] == bare[:2]], n=1, cutoff=0.87)
    return _RULES[close[0]] if close else None


def lists_choices(keyword: str) -> bool:
    return meant_rule(keyword) == Rule("", "enum")


def is_harmless(keyword: str) -> bool:
    """Whether the keyword only describes a value."""
    return keyword.startswith(("x-", "x_", "$", "ui:")) or _bare(keyword) in _HARMLESS.split()


def _bare(keyword: str) -> str:
    return keyword[:80].lower().replace("_", "").replace("-", "")
