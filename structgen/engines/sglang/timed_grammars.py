"""SGLang's server, but a row whose regex is too slow fails. For a server with visitors.

SGLang matches all rows' regexes between two steps of the model, and an ambiguous one can take seconds a token, which
every other row waits for. This file is the child's main program, so each process that SGLang spawns imports it too.
It imports nothing of ours.
"""

import runpy
import time
from typing import Any

from sglang.srt.constrained.xgrammar_backend import XGrammarGrammar

_SECONDS, _SECONDS_PER_TOKEN = 0.25, 0.1  # of processor time, so that a busy machine fails no row
_too_slow: set[int] = set()  # hashes of regexes; later rows with one of them fail at once
_fill_vocab_mask, _accept_token = XGrammarGrammar.fill_vocab_mask, XGrammarGrammar.accept_token


def fill_vocab_mask(grammar: Any, mask: Any, row: int) -> None:
    if hash(grammar.key_string) in _too_slow:
        return
    began = time.thread_time()
    _fill_vocab_mask(grammar, mask, row)
    # Quick tokens earn no more than the first allowance, so a long easy start cannot pay for a stall.
    left = min(getattr(grammar, "seconds_left", _SECONDS), _SECONDS) + _SECONDS_PER_TOKEN
    grammar.seconds_left = left - (time.thread_time() - began)
    if grammar.seconds_left < 0:
        _too_slow.add(hash(grammar.key_string))


def accept_token(grammar: Any, token: int) -> None:
    if hash(grammar.key_string) in _too_slow:
        # On this error SGLang aborts the one request.
        raise ValueError(
            "The regex takes too long to match on this shared server. "
            "Simplify any repeat inside a repeat, so that a text can match it in only one way."
        )
    _accept_token(grammar, token)


XGrammarGrammar.fill_vocab_mask, XGrammarGrammar.accept_token = fill_vocab_mask, accept_token

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
