"""Getting a model past its thinking block. A regex leaves no room to think, and JSON forced inside one is poor."""

import re

from structgen.errors import EngineError

_TAG = re.compile(r"<\|channel>thought|<channel\|>|[<\[◁][^<>\[\]\s◁]*(?:think|thought|reason)[^<>\[\]\s]*[>\]▷]", re.I)
_CLOSES = re.compile(r"/|end|<channel\|>|no_?think", re.I)
_OPENS_ANSWER = re.compile("final|answer|response|think", re.I)  # as in the header of a final channel
_ANNOUNCES = re.compile(r"\b(?:think(?:ing)?|thoughts?|reasoning|analysis)\b", re.I)


def answer_opening(asked: str, answered: str, known: str) -> str:
    """The text to add to a prompt so that the final answer comes next. Raises EngineError if there is none.

    `asked` is what the chat template writes after the last message, `answered` what it writes between a question
    and an earlier answer, and `known` holds every tag of the template and the vocabulary.
    """
    skipped = answered.removeprefix(asked) if answered.startswith(asked) else ""
    opening = skipped if _OPENS_ANSWER.search(skipped) else ""
    tags = _TAG.findall(asked + opening)
    if tags and not _CLOSES.search(tags[-1]):
        closer = next((closer for closer in _closers(tags[-1]) if closer in known), None)
        if closer is None:
            raise _cannot_close(tags[-1])
        # Models that break the line after the tag were trained with blank lines around its end.
        return opening + (f"\n{closer}\n\n" if (asked + opening).endswith("\n") else closer)
    if not tags and _ANNOUNCES.search(asked) and not _ANNOUNCES.search(answered):
        raise _cannot_close(asked.strip()[-60:])
    return opening


def _closers(tag: str) -> list[str]:
    if tag == "<|channel>thought":
        return ["<channel|>"]
    ended = re.sub("START|BEGIN", "END", re.sub("start|begin", "end", tag))
    return [closer for closer in (f"{tag[0]}/{tag[1:]}", f"{tag[:2]}/{tag[2:]}", ended) if closer != tag]


def _cannot_close(opener: str) -> EngineError:
    return EngineError(
        f"This model's chat template opens a thinking block ({opener!r:.80}) and shows no way to close it, "
        "so the answer would be forced inside its thoughts. Use an instruct model, or one whose thinking can be off."
    )
