"""The words of a text, in a form in which `governed` matches `governing`."""

from functools import lru_cache

from structgen.values.found import pattern
from structgen.values.locales import word_key

# Two letters at a time stand in for the words of a script without spaces.
_WORD = r"""(?= (?P<word> [\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{2} ) ) .
    | (?P<word> \p{Lu}?[\p{Ll}\p{M}]+ | \p{Lu}+(?!\p{Ll})
        | (?: (?![\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]) [\p{L}\p{M}] )+ )"""
_EMPTY = """a an and any are as at be by each for from how if in is it its no not null of on or than that the their
this to was what when where which who whom whose with"""
_EMPTY_WORDS = frozenset(_EMPTY.split())
_STEM = 6


def stems(text: str) -> list[str]:
    """Names such as `due_date` and `dueDate` count as two words."""
    return [stem for word in pattern(_WORD).findall(text) if (stem := _stem(word))]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    word = word_key(word)
    return "" if word in _EMPTY_WORDS else pattern(r"(?<=\w{3}) (?:ing|ed|ies|es|[sey])$").sub("", word)[:_STEM]
