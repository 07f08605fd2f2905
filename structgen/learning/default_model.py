"""Which embedding model suits some texts, where the operator has named none."""

import re
from collections.abc import Collection, Sequence

from structgen.engines.base import Progress
from structgen.engines.download import model_folder

ACCURATE = "sentence-transformers/all-mpnet-base-v2"
QUICK = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_ONLY = (ACCURATE, QUICK)
# With more characters to read than this, the accurate model would keep the user waiting for several minutes.
_MOST_FOR_ACCURATE = 500_000
_SAMPLE, _SAMPLE_CHARS = 500, 500
# Shorter words, such as "de" and "la", are in an English vocabulary too.
_WORD = re.compile(r"[^\W\d_]{4,}|[^\x00-\u036f\W\d]+")


def default_model(groups: Sequence[Sequence[str]], chars: float, progress: Progress) -> str:
    """`groups` are the kinds of text, such as rows and a list's names, and `chars` the size of all that is embedded."""
    english = QUICK if chars > _MOST_FOR_ACCURATE else ACCURATE
    vocabulary = set((model_folder(english, progress, weights=False) / "vocab.txt").read_text("utf-8").split())
    return english if all(is_english(texts, vocabulary) for texts in groups) else MULTILINGUAL


def is_english(texts: Sequence[str], vocabulary: Collection[str]) -> bool:
    """Whether an English model knows most words whole, in the texts together and in nine of ten longer ones."""
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    known = [
        [word.isascii() and (word in vocabulary or word.removesuffix("s") in vocabulary) for word in words]
        for words in (_WORD.findall(text[:_SAMPLE_CHARS].lower()) for text in sample)
    ]
    foreign = sum(len(words) >= 3 and sum(words) < len(words) / 2 for words in known)
    return sum(map(sum, known)) >= 0.6 * sum(map(len, known)) and foreign <= len(known) / 10
