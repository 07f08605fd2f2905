"""Requests as text, for a server whose tokenizer we cannot get. The server applies the chat template."""

import asyncio
import re

from structgen.engines.base import Cell, Prompt
from structgen.engines.sglang.wire import Json, Reply, Transport, read_reply
from structgen.errors import RowError

_LOOKS_LIKE_CONTROL = re.compile(r"<[^<>\s]{1,64}>|\[[^\[\]\s]{1,64}\]")
_BREAK = "\u200b"
_MOST_LOOKUPS = 256


class ByText:
    def __init__(self, transport: Transport, model: str) -> None:
        self._transport = transport
        self._model = model
        self._is_control: dict[str, bool] = {}
        self._asking = asyncio.Lock()

    def preview(self, prompt: Prompt) -> str:
        if prompt.turns is None:
            return prompt.text
        return "\n\n".join(f"[{role}]\n{text}" for role, text in prompt.messages)

    async def ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply:
        if not prompt.text.strip():
            raise RowError("The prompt is empty for this row. Fill in its cells, or add text to the prompt.")
        if prompt.turns is None:
            return await self._complete(prompt.parts, params, logprobs)
        turns = prompt.messages
        return await self._chat([(role, await self._disarm((Cell(text),))) for role, text in turns], params, logprobs)

    async def _complete(self, parts: tuple[str, ...], params: Json, logprobs: bool) -> Reply:
        body = {"text": await self._disarm(parts), "sampling_params": params, "return_logprob": logprobs}
        found = await self._transport.post("/generate", body | {"return_text_in_logprobs": logprobs})
        scores = found["meta_info"].get("output_token_logprobs") or ()
        return read_reply(found, [((text or "").encode(), logprob) for logprob, _, text in scores] or None)

    async def _chat(self, turns: list[tuple[str, str]], params: Json, logprobs: bool) -> Reply:
        renamed = {"max_new_tokens": "max_tokens", "sampling_seed": "seed"}
        body = {renamed.get(key, key): value for key, value in params.items() if value != []} | {
            "model": self._model,
            "messages": [{"role": role, "content": text} for role, text in turns],
            "logprobs": logprobs,
            "repetition_penalty": 1.0,  # This route would take the model's own default.
            "chat_template_kwargs": {"enable_thinking": False},
            "separate_reasoning": False,
        }
        found = await self._transport.post("/v1/chat/completions", body)
        choice, usage = found["choices"][0], found.get("usage") or {}
        meta = {
            "finish_reason": {"type": choice["finish_reason"], "matched": choice.get("matched_stop")},
            "prompt_tokens": usage.get("prompt_tokens"),
            "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        }
        scores = (choice.get("logprobs") or {}).get("content") or ()
        spelled = [(bytes(score["bytes"] or ()), score["logprob"]) for score in scores]
        return read_reply({"text": choice["message"]["content"] or "", "meta_info": meta}, spelled or None)

    async def _disarm(self, parts: tuple[str, ...]) -> str:
        """The joined text, with a zero-width space in each control token that is not whole in template text."""
        text, start, own = "".join(parts), 0, []
        for part in parts:
            if not isinstance(part, Cell):
                own.append((start, start + len(part)))
            start += len(part)
        pieces, done = [], 0
        for found in _LOOKS_LIKE_CONTROL.finditer(text):
            ours = any(start <= found.start() and found.end() <= end for start, end in own)
            if not ours and await self._acts(found[0]):
                pieces.append(text[done : found.start() + 1])
                done = found.start() + 1
        return _BREAK.join([*pieces, text[done:]])

    async def _acts(self, word: str) -> bool:
        """Whether the server reads `word` as one token. Past a bound on asking, it is taken to."""
        async with self._asking:
            if word not in self._is_control and len(self._is_control) < _MOST_LOOKUPS:
                self._is_control[word] = await self._count(word * 2) - await self._count(word) == 1
        return self._is_control.get(word, True)

    async def _count(self, text: str) -> int:
        # The router has no tokenizer route, but every reply counts the prompt's tokens.
        found = await self._transport.post("/generate", {"text": text, "sampling_params": {"max_new_tokens": 1}})
        return found["meta_info"]["prompt_tokens"]
