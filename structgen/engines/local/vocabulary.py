"""A model's tokens as llguidance sees them."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from structgen.engines.local.sampler import Mask, mask_of
from structgen.engines.tokens import Tokens
from structgen.errors import RowError

# llguidance counts its work in fuel, about 10 million a second, and gives up on a mask that needs more than it has.
_MOST_FUEL = 50_000_000
# The spans of a quoted cell are a long regex, and need about 20 for each of its characters.
_MASK_FUEL, _MASK_FUEL_PER_CHARACTER = 2_000_000, 100


class Vocabulary(Tokens):
    def __init__(self, tokenizer: Any, network: Any) -> None:
        super().__init__(tokenizer)
        configured = network.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
        self.ends = list(dict.fromkeys(token for token in ends if token is not None))
        # A model may have more outputs than the tokenizer has tokens, as padding, or fewer.
        self.size = min(len(tokenizer), network.config.get_text_config().vocab_size)
        self.everything = mask_of(np.ones(self.size, bool))
        settings = json.loads(tokenizer.backend_tokenizer.to_str())
        settings |= {"normalizer": _spaces_only(settings["normalizer"]), "padding": None, "truncation": None}
        self._guide = LLTokenizer(json.dumps(settings), eos_token=self.ends)
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def matcher(self, regex: str) -> LLMatcher:
        return self._compiled(regex).deep_copy()

    def mask(self, matcher: LLMatcher) -> Mask:
        words = np.frombuffer(matcher.compute_bitmask(), np.uint32)
        check_matcher(matcher)
        return words[: len(self.everything)] & self.everything

    def forced(self, matcher: LLMatcher) -> list[int]:
        """The tokens of the text that the regex dictates next, as ordinary text even where it spells a special token.

        llguidance holds back text that could merge with what follows, so tokens stay the usual ones.
        """
        return [token for forced in matcher.compute_ff_tokens() for token in self._as_text(forced)]

    def spell(self, token: int) -> bytes:
        return b"" if self._guide.is_special_token(token) else self._guide.decode_bytes([token])

    def _as_text(self, token: int) -> list[int]:
        if not self._guide.is_special_token(token):
            return [token]
        text = self.tokenizer.convert_ids_to_tokens(token)
        return self._guide.tokenize_str(text[:1]) + self._guide.tokenize_str(text[1:])

    def _compile(self, regex: str) -> LLMatcher:
        fuel = min(_MASK_FUEL + _MASK_FUEL_PER_CHARACTER * len(regex), _MOST_FUEL)
        limits = LLParserLimits(initial_lexer_fuel=_MOST_FUEL, step_lexer_fuel=fuel, max_lexer_states=1_000_000)
        matcher = LLMatcher(self._guide, LLMatcher.grammar_from_regex(regex), log_level=0, limits=limits)
        check_matcher(matcher)
        return matcher


def _spaces_only(normalizer: dict[str, Any] | None) -> dict[str, Any] | None:
    """Forced text must keep its bytes, so of a normaliser only what spells a space as "▁" stays. NFC, for one, goes."""
    if normalizer and normalizer["type"] == "Sequence":
        return normalizer | {"normalizers": list(filter(_spaces_only, normalizer["normalizers"]))}
    spells_spaces = normalizer and (normalizer["type"] == "Prepend" or normalizer.get("pattern") == {"String": " "})
    return normalizer if spells_spaces else None


def check_matcher(matcher: LLMatcher) -> None:
    if matcher.is_error():
        cause = matcher.get_error().strip().partition("\n")[0][:200]
        raise cannot_follow("it takes too long" if "too many expressions" in cause else cause)


def cannot_follow(cause: str) -> RowError:
    return RowError(
        f"The built-in engine cannot follow this regex: {cause}. "
        "Use a simpler schema or pattern, without long repeats inside repeats."
    )
