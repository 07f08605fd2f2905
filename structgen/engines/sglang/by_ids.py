"""Requests as token ids: the usual way, open wherever we have the model's tokenizer."""

import json
import re
from typing import Any

from structgen.engines.base import Prompt
from structgen.engines.servers.client import Json, Transport
from structgen.engines.servers.replies import number, too_long, typed
from structgen.engines.servers.rescoring import LISTED_FOR_SPELLING, Step
from structgen.engines.sglang.wire import Reply, read_reply
from structgen.engines.tokens import Tokens

# Byte-level vocabularies write a printable byte as itself, and the others as code points from 256 up.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_RESERVED = 2  # places of the context that SGLang keeps to itself


class ByIds:
    def __init__(self, transport: Transport, tokenizer: Any, context: int | None) -> None:
        self._transport = transport
        self._tokenizer = tokenizer
        self._tokens = Tokens(tokenizer)
        self._context = context
        self._spellings = {at: token.content.encode() for at, token in tokenizer.added_tokens_decoder.items()}
        self._special = {at for at, token in tokenizer.added_tokens_decoder.items() if token.special}
        decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
        kind = json.loads(decoder.__getstate__()) if decoder else {}
        self._byte_level = any(step.get("type") == "ByteLevel" for step in kind.get("decoders", [kind]))

    def preview(self, prompt: Prompt) -> str:
        return self._tokens.text(prompt)

    def tokens_left(self, prompt: Prompt) -> int | None:
        return self._context - len(self._tokens.encode(prompt)) - _RESERVED if self._context else None

    async def ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply:
        ids = self._tokens.encode(prompt)
        if self._context:
            room = self._context - len(ids) - _RESERVED
            if room < 1:
                raise too_long(len(ids), self._context)
            params = params | {"max_new_tokens": min(params["max_new_tokens"], room)}
        body = {"input_ids": ids, "sampling_params": params, "return_logprob": logprobs}
        if logprobs and params["temperature"] and "regex" in params:
            body["top_logprobs_num"] = LISTED_FOR_SPELLING
        found = await self._transport.post("/generate", body)
        unseen = self._special if params.get("skip_special_tokens", True) else ()
        scores = found["meta_info"].get("output_token_logprobs") if logprobs else None
        spelled = [(b"" if at in unseen else self.spell(typed(at, int)), logprob) for logprob, at, *_ in scores or ()]
        reply = read_reply(found, spelled or None)
        if 0 < reply.prompt_tokens < len(ids):  # A server with allow_auto_truncate answers half a question.
            raise too_long(len(ids), reply.prompt_tokens)
        listed = found["meta_info"].get("output_top_logprobs") or ()
        return reply._replace(steps=[Step(*own, self._listed(top)) for own, top in zip(spelled, listed, strict=False)])

    def _listed(self, top: Any) -> list[tuple[bytes, float]]:
        return [(self.spell(typed(at, int)), number(logprob)) for logprob, at, *_ in top or () if logprob is not None]

    def spell(self, token_id: int) -> bytes:
        """A token's bytes, which may be part of a character."""
        if token_id not in self._spellings:
            token = self._tokenizer.convert_ids_to_tokens(token_id) or ""
            if self._byte_level:
                spelling = bytes(_BYTES[letter] for letter in token)
            elif re.fullmatch("<0x[0-9A-F]{2}>", token):
                spelling = bytes.fromhex(token[3:5])
            else:
                spelling = token.replace("▁", " ").encode()
            self._spellings[token_id] = spelling
        return self._spellings[token_id]
