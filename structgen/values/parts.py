"""Cutting a long text into parts, between its paragraphs, sentences or words."""

from collections.abc import Iterator
from itertools import islice

from structgen.values.dates import find_dates
from structgen.values.found import pattern

# These scripts have no spaces, so each letter counts as a word, with its marks. So does each 100 of an unbroken run.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff5e"
# Thai and Lao write some vowels before their consonant and some after it, and Khmer and Burmese stack consonants.
_WORD = rf"""[เ-ไເ-ໄ]? (?=[{_UNSPACED}]) \X (?: (?<=[\u17d2\u1039]) \X | \p{{M}} | [ะาๅະາ] ){{0,8}}
    [。！？、」』]{{0,3}} | [^\s{_UNSPACED}]{{1,100}} \p{{M}}*"""
_PARAGRAPH_END = r"(?<=\S) [^\S\n]*+ (?:\n[^\S\n]*+){2,}+ \s*+"
# No sentence ends at the stop of an initial, of a title such as "Mr.", of "No. 4471" or of "3. Juni".
_SENTENCE_END = r"""(?<!\b[A-Z]|\b[DMS][rst]|\bMrs) (?! (?<=\b\d\d?)\.[^\S\n] | (?<=\b\p{L}{1,4})\.\s+\d )
    [.!?…।؟။។] ["'”’)\]]*+ \s++ (?!\p{Ll}) | [。！？][」』]?\s*"""
_LINE_END = r"(?<=\S) [^\S\n]*+ \n \s*+"
# A number stays with the words on either side of it: "EUR 1 200", "No. 4471", "5 kg".
_BETWEEN_WORDS = r"(?<=[^\s\d]) (?<!\d[.,]) \s++ (?!\d)"
_DATE_CHARS = 50


def count_words(text: str, most: int | None = None) -> int:
    """Counting stops at `most`."""
    return sum(1 for _ in islice(pattern(_WORD).finditer(text), most))


def split_text(text: str, words: int) -> Iterator[tuple[int, str]]:
    """Parts of at most `words` words, each with its start. Joined, they are the text."""
    start = 0
    while beyond := next(islice(pattern(_WORD).finditer(text, start), min(words, len(text)), None), None):
        end = _best_cut(text, start, beyond.start())
        yield start, text[start:end]
        start = end
    yield start, text[start:]


def _best_cut(text: str, start: int, limit: int) -> int:
    """The last end of a paragraph if that leaves the part half full, or else of a sentence, a line or a word."""
    first = limit - len(text[start:limit].lstrip())

    def last(source: str, after: int = first) -> int:
        # One character past the limit shows whether a sentence goes on.
        ends = [match.end() for match in pattern(source).finditer(text, first, limit + 1)]
        return next((end for end in reversed(ends) if after < end <= limit and not _is_in_date(text, end)), 0)

    paragraph = last(_PARAGRAPH_END)
    if paragraph * 2 >= start + limit:
        return paragraph
    return max(paragraph, last(_SENTENCE_END)) or last(_LINE_END) or last(_BETWEEN_WORDS, (first + limit) // 2) or limit


def _is_in_date(text: str, at: int) -> bool:
    start = max(at - _DATE_CHARS, 0)
    return any(one.start < at - start < one.end for one in find_dates(text[start : at + _DATE_CHARS]))
