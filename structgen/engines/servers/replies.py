"""Reading what a server sends. A value of the wrong type raises TypeError, which becomes that row's error."""

from collections.abc import Iterable
from typing import Any, TypeVar

from structgen.errors import TooLong

T = TypeVar("T")


def typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.60} is not of type {kind.__name__}")
    return value


def text_of(value: Any) -> str:
    """JSON can spell a lone surrogate, which no file can hold; encoding it raises."""
    return typed(value, str).encode().decode()


def number(value: Any) -> float:
    return float(value) if type(value) is int else typed(value, float)


def token_bytes(score: Any) -> bytes:
    """The bytes of a token in OpenAI's list of log-probabilities."""
    return score["token"].encode() if score.get("bytes") is None else bytes(typed(score["bytes"], list))


def measure(text: str, spelled: Iterable[tuple[bytes, Any]]) -> list[tuple[int, float]] | None:
    """Each token's share of `text` in bytes and its log-probability, or None where the tokens do not spell it."""
    data, at, tokens = text.encode(), 0, []
    for piece, logprob in spelled:
        if at == len(data):
            break  # The end token or a stop string follows.
        if at == 0 and not data.startswith(b" "):
            piece = piece.removeprefix(b" ")  # SentencePiece drops the space before the first word.
        piece = piece[: len(data) - at]
        if logprob is None or not data.startswith(piece, at):
            return None
        tokens.append((len(piece), number(logprob)))
        at += len(piece)
    return tokens if at == len(data) else None


def too_long(length: int, context: int) -> TooLong:
    return TooLong(
        f"The prompt is too long: it has {length:,} tokens, and the model's context holds {context:,}. "
        "Shorten this row's cells, or use a model with a longer context."
    )
