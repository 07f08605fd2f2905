"""What every request to SGLang and every reply from it have in common."""

import random
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from structgen.engines.base import Answer, Prompt, Request
from structgen.engines.servers.client import Json
from structgen.engines.servers.replies import measure, text_of, typed
from structgen.engines.servers.rescoring import Step
from structgen.errors import RowError

_NO_ROOM = re.compile(r"context length (?:of|is) (\d+) tokens.*? (\d+) tokens from the input")


class Reply(NamedTuple):
    answer: Answer
    prompt_tokens: int
    cached_tokens: int
    steps: Sequence[Step] = ()  # with the likeliest tokens, for a sample under a regex


class Dialect(Protocol):
    """One way of putting a request to SGLang."""

    async def ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply: ...

    def preview(self, prompt: Prompt) -> str: ...

    def tokens_left(self, prompt: Prompt) -> int | None: ...


def sampling_params(request: Request, info: Json) -> Json:
    """A request's settings as SGLang takes them. `info` holds the server's options, as far as they are known."""
    params: Json = request.sampling.as_dict() | {"stop": list(request.sampling.stop)}
    del params["regex"]
    if params["temperature"] == 0:
        params["min_p"] = 0.0
    if params.get("min_p") and info.get("enable_deterministic_inference"):
        # SGLang asserts this in its scheduler, which takes the whole server down.
        raise RowError("SGLang cannot use min_p together with enable_deterministic_inference. Set min_p to 0.")
    seed = params.pop("sampling_seed", None)
    if info.get("enable_deterministic_inference"):
        # Such a server gives all unseeded requests the same seed.
        seed = random.SystemRandom().getrandbits(31) if seed is None else seed
    elif info.get("device") == "cpu":
        seed = None  # There SGLang 0.5 ignores it, and 1.0 dies for want of a kernel.
    if seed is not None:
        params["sampling_seed"] = seed % 2**63  # The router refuses negative ones.
    if request.grammar:
        compact = info.get("grammar_backend") == "llguidance"
        params["regex"] = request.grammar.compact if compact else request.grammar.regex
        # The mask reads a control token as its text, so the answer must keep it in order to match.
        params |= {"skip_special_tokens": False, "spaces_between_special_tokens": False}
    return params


def room_left(error: RowError) -> int:
    """How many new tokens fit, where SGLang refused a request for asking more; otherwise 0."""
    found = _NO_ROOM.search(str(error))
    return max(0, int(found[1]) - int(found[2])) if found else 0


def read_reply(reply: Json, spelled: Iterable[tuple[bytes, float]] | None) -> Reply:
    """`reply` has the shape of /generate's; `spelled` holds each new token's bytes and log-probability."""
    text, meta = text_of(reply["text"]), reply["meta_info"]
    reason = meta["finish_reason"]
    tokens = None if spelled is None else measure(text, spelled)
    if typed(reason["type"], str) == "length":
        answer = Answer(text, "length", tokens)
    else:
        answer = Answer(text, "stop" if isinstance(reason.get("matched"), str) else "end", tokens)
    return Reply(answer, typed(meta.get("prompt_tokens") or 0, int), typed(meta.get("cached_tokens") or 0, int))
