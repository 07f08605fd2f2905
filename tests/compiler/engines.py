"""The grammar engines over a vocabulary of single bytes, so that a walk can reach every text that they admit."""

import json
import re
from functools import cache
from itertools import takewhile
from pathlib import Path

import llguidance
import numpy as np
import xgrammar

CASES = json.loads((Path(__file__).parent / "cases.json").read_text(encoding="utf-8"))
END = 256
_CLOSERS = [END, *b'"]},']


def define(source):
    """The last model of one of our own test sources, as Python builds it."""
    names = {"__name__": "case"}
    exec(source, names)
    names["Row"].model_rebuild(_types_namespace=names)
    return names["Row"]


class _Bytes:
    eos_token_id = END
    bos_token_id = None
    tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")
    special_token_ids = (END,)

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


@cache
def _vocabularies():
    info = xgrammar.TokenizerInfo(list(_Bytes.tokens), stop_token_ids=[END])
    return info, llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Bytes()))


class _Engine:
    def admits(self, text):
        self.matcher.reset()
        return all(map(self.take, [*text.encode(), END]))

    def walks(self, random, count, hint=""):
        """The bytes of up to `count` random texts. Pieces of the hint help a walk to words that a pattern needs."""
        return [text for _ in range(count) if (text := self._walk(random, hint.encode()))]

    def _walk(self, random, hint):
        """None if it does not end, though closing bytes grow likelier as it gets longer."""
        self.matcher.reset()
        written = bytearray()
        patience = random.choice([2, 8, 40])
        while len(written) < 1_500:
            if hint and random.random() < 0.1:
                start = random.randrange(len(hint))
                written.extend(takewhile(self.take, hint[start : start + 16]))
            allowed = np.flatnonzero(np.unpackbits(self.mask(), bitorder="little")[: END + 1]).tolist()
            assert allowed, f"dead end after {bytes(written)}"
            closers = [token for token in _CLOSERS if token in allowed]
            if closers and random.random() < min(0.5, len(written) / (10 * patience)):
                allowed = closers[: random.choice([1, 1, 5])]
            elif random.random() < 0.3:
                allowed = [token for token in allowed if chr(token) in "\\09 .-"] or allowed
            token = random.choice(allowed)
            if token == END:
                return bytes(written)
            assert self.take(token)
            written.append(token)
        return None


class XGrammar(_Engine):
    def __init__(self, regex=None, schema=None):
        compiler = xgrammar.GrammarCompiler(_vocabularies()[0], max_threads=1)
        compiled = compiler.compile_json_schema(schema) if schema else compiler.compile_regex(regex)
        self.matcher = xgrammar.GrammarMatcher(compiled)
        self.take = self.matcher.accept_token
        self.bits = xgrammar.allocate_token_bitmask(1, END + 1)

    def mask(self):
        self.matcher.fill_next_token_bitmask(self.bits)
        return self.bits.numpy().view(np.uint8)[0]


class LLGuidance(_Engine):
    def __init__(self, regex=None, schema=None):
        build = llguidance.LLMatcher.grammar_from_json_schema if schema else llguidance.LLMatcher.grammar_from_regex
        grammar = build(schema or regex)
        self.matcher = llguidance.LLMatcher(_vocabularies()[1], grammar, log_level=0)
        assert not self.matcher.is_error(), self.matcher.get_error()

    def take(self, token):
        if token == END:
            return self.matcher.is_accepting()
        return self.matcher.try_consume_tokens([token]) == 1

    def mask(self):
        return np.frombuffer(self.matcher.compute_bitmask(), np.uint8)


class Python:
    def __init__(self, regex):
        self.admits = lambda text: re.fullmatch(regex, text) is not None
