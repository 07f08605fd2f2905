"""Log-probabilities after the mask, from a server that gives them before it.

Such a server lists the likeliest tokens at each step. Those that the constraint forbids are dropped here, and the
rest scaled to sum to 1.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from structgen.engines.servers.client import Json
from structgen.engines.servers.replies import measure, number, token_bytes

# An unlisted token may be allowed too, and as likely as the last listed one. The allowed ones that we see must
# outweigh that by this factor, or the step's probability is unknown.
_MARGIN = 4
_LIMITS = LLParserLimits(initial_lexer_fuel=50_000_000, step_lexer_fuel=50_000_000, max_lexer_states=1_000_000)


class Step(NamedTuple):
    piece: bytes
    logprob: float
    listed: list[tuple[bytes, float]]  # the likeliest tokens, which may include the chosen one


def read_step(score: Json) -> Step:
    """From one entry in OpenAI's list of log-probabilities."""
    listed = [(token_bytes(other), number(other["logprob"])) for other in score.get("top_logprobs") or ()]
    return Step(token_bytes(score), number(score["logprob"]), listed)


def rescore(text: str, steps: Sequence[Step], constraint: str | Json | None) -> list[tuple[int, float]] | None:
    """`Answer.tokens` under a regex, a JSON Schema or no constraint."""
    tokens = measure(text, [(step.piece, step.logprob) for step in steps])
    if tokens is None or constraint is None:
        return tokens
    sizes = [size for size, _ in tokens]
    return list(zip(sizes, _masked(text.encode(), sizes, steps, _matcher(constraint)), strict=True))


def follows(text: str, regex: str) -> bool:
    """Whether a match of the regex may begin with this text. True also if llguidance cannot tell."""
    matcher, data = _matcher(regex), list(text.encode())
    return matcher.validate_tokens(data) == len(data) or matcher.is_error()


def _masked(data: bytes, sizes: list[int], steps: Sequence[Step], matcher: LLMatcher) -> Iterator[float]:
    def allowed(piece: bytes) -> bool:
        # A token with no bytes ends the answer.
        return matcher.validate_tokens(list(piece)) == len(piece) if piece else matcher.is_accepting()

    at = 0
    for size, step in zip(sizes, steps, strict=False):
        piece = data[at : at + size]
        at += size
        if matcher.is_error():  # The server's grammar admits a layout that ours does not.
            yield math.nan
        elif matcher.compute_ff_bytes().startswith(piece):  # The constraint left no choice.
            yield 0.0
        else:
            rivals = (math.exp(logprob) for other, logprob in step.listed if other != step.piece and allowed(other))
            seen = math.exp(step.logprob) + sum(rivals)
            least = min((math.exp(logprob) for _, logprob in step.listed), default=math.inf)
            yield step.logprob - math.log(seen) if seen > _MARGIN * least else math.nan
        matcher.consume_tokens(list(piece))


def _matcher(constraint: str | Json) -> LLMatcher:
    build = LLMatcher.grammar_from_regex if isinstance(constraint, str) else LLMatcher.grammar_from_json_schema
    return LLMatcher(_byte_tokenizer(), build(constraint), log_level=0, limits=_LIMITS)  # type: ignore[arg-type]


class _Bytes:
    """A vocabulary of single bytes, in which any server's tokens can be spelled."""

    tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")
    eos_token_id = 256
    bos_token_id = None
    special_token_ids = (256,)

    def __call__(self, text: Any) -> list[int]:
        return list(text if isinstance(text, bytes) else text.encode())


@cache
def _byte_tokenizer() -> LLTokenizer:
    return LLTokenizer(TokenizerWrapper(_Bytes()))
