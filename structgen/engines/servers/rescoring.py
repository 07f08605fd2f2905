"""Log-probabilities after the mask, from a server that gives them before it.

Such a server lists the likeliest tokens at each step. Those that the constraint forbids are dropped here, and the
rest scaled to sum to 1.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from structgen.engines.servers.client import Json
from structgen.engines.servers.replies import measure, number, token_bytes

# An unlisted token may be allowed too, and as likely as the last listed one. The allowed ones that we see must
# outweigh that by this factor, or the step's probability is unknown.
_MARGIN = 4
# From a server that masks its own log-probabilities, so many tokens are enough for `respell`.
LISTED_FOR_SPELLING = 16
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
    masked = zip(sizes, _masked(text.encode(), sizes, steps, _matcher(constraint)), strict=True)
    return respell(text, list(masked), steps, constraint)


def respell(
    text: str, tokens: Sequence[tuple[int, float]], steps: Sequence[Step], constraint: str | Json
) -> list[tuple[int, float]]:
    """`tokens`, with a sample's unlikely spelling, such as `b` `illing`, scored as the likeliest listed one.

    A listed token counts if the constraint leads from it to where the sample made a later choice, or to the end.
    """
    data, sizes, scores = text.encode(), [size for size, _ in tokens], [score for _, score in tokens]
    starts = list(accumulate(sizes, initial=0))
    rivals = [
        (place, len(other), scores[place] + logprob - step.logprob)
        for place, step in enumerate(steps[: len(tokens)])
        for other, logprob in _likelier(data, starts[place], step)
    ]
    if not rivals:
        return list(tokens)
    choices = _next_choices(data, _matcher(constraint))
    reached = [choices[start] for start in starts]
    scores = [0.0 if starts[place + 1] <= reached[place] else score for place, score in enumerate(scores)]
    covered = 0
    for place, size, score in sorted(rivals, key=lambda rival: (rival[0], -rival[2])):
        target = choices[starts[place] + size]
        if place >= covered and not math.isnan(score) and target > reached[place] and target in reached:
            covered = bisect_right(reached, target) - 1
            scores[place:covered] = [score] + [0.0] * (covered - place - 1)
    return list(zip(sizes, scores, strict=True))


def _likelier(data: bytes, at: int, step: Step) -> list[tuple[bytes, float]]:
    """The listed tokens that beat the chosen one, and could also stand at this place of the text."""
    return [(other, its) for other, its in step.listed if other and its > step.logprob and data.startswith(other, at)]


def _next_choices(data: bytes, matcher: LLMatcher) -> list[int]:
    """For each place in the text, the first one from there at which the constraint leaves a choice."""
    choices: list[int] = []
    while (at := len(choices)) < len(data):
        forced = 0 if matcher.is_error() else len(matcher.compute_ff_bytes())
        choices += [min(at + forced, len(data))] * (forced + 1)
        matcher.consume_tokens(list(data[at : len(choices)]))
    return [*choices, len(data)]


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
        piece, is_outdone = data[at : at + size], bool(_likelier(data, at, step))
        at += size
        if matcher.is_error():  # The server's grammar admits a layout that ours does not.
            yield math.nan
        elif matcher.compute_ff_bytes().startswith(piece) and not is_outdone:  # The constraint left no choice.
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
