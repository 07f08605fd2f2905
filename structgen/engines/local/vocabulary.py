"""A model's tokens as llguidance sees them."""

from functools import lru_cache
from typing import Any

from llguidance import LLMatcher, LLParserLimits
from llguidance.hf import from_tokenizer

from structgen.engines.tokens import Tokens
from structgen.errors import RowError

# The defaults give up on the spans of a quoted cell from about 100 words on.
_LIMITS = LLParserLimits(initial_lexer_fuel=50_000_000, step_lexer_fuel=50_000_000, max_lexer_states=1_000_000)


class Vocabulary(Tokens):
    def __init__(self, tokenizer: Any, network: Any) -> None:
        super().__init__(tokenizer)
        configured = network.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
        self.ends = list(dict.fromkeys(token for token in ends if token is not None))
        # A model may have more outputs than the tokenizer has tokens, as padding, or fewer.
        self.size = min(len(tokenizer), network.config.get_text_config().vocab_size)
        self._guide = from_tokenizer(tokenizer, eos_token=self.ends)
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def matcher(self, regex: str) -> LLMatcher:
        return self._compiled(regex).deep_copy()

    def spell(self, token: int) -> bytes:
        return b"" if self._guide.is_special_token(token) else self._guide.decode_bytes([token])

    def _compile(self, regex: str) -> LLMatcher:
        matcher = LLMatcher(self._guide, LLMatcher.grammar_from_regex(regex), log_level=0, limits=_LIMITS)
        check_matcher(matcher)
        return matcher


def check_matcher(matcher: LLMatcher) -> None:
    if matcher.is_error():
        cause = matcher.get_error().strip().partition("\n")[0][:200]
        raise RowError(f"The built-in engine cannot follow this regex: {cause}. Use a simpler schema or pattern.")
