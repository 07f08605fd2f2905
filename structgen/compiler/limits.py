"""Caps bound what a model may write where the schema does not. Limits bound what a schema may ask of us."""

DIGITS = 20  # cap: digits before the point, and after it
ITEMS = 100  # cap: items of a list, set or dict
RECURSION = 5  # cap: levels of a model inside itself
ANY_DEPTH = 3  # cap: levels of lists and dicts inside Any

MAX_SIZE = 1_000_000  # characters of regex, as Node.size counts them
MAX_DEPTH = 230  # nesting, as Node.depth counts it; llguidance refuses a regex past 250
MAX_STEPS = 100_000  # types visited in one schema
MAX_LENGTH = 100_000  # a string's length, and any count in a pattern
MAX_ITEMS = 10_000
MAX_PATTERN = 20_000  # characters of one pattern
MAX_GROUPS = 50  # nesting in one pattern

# The most regex that one rule may take. A rule that needs more is checked afterwards.
RULE_SIZE = 12_000
STEP_SIZE = 40_000  # the same for multiple_of, whose digits cost the engines little
