"""Requests as text, for a server whose tokenizer we cannot get. The server applies the chat template."""

from structgen.engines.base import Prompt
from structgen.engines.servers.client import Json, Transport
from structgen.engines.servers.replies import token_bytes
from structgen.engines.servers.text import TextPrompts
from structgen.engines.sglang.wire import Reply, read_reply


class ByText:
    def __init__(self, transport: Transport, model: str) -> None:
        self._transport = transport
        self._model = model
        self._prompts = TextPrompts(self._is_one_token)

    def preview(self, prompt: Prompt) -> str:
        return prompt.transcript

    def tokens_left(self, prompt: Prompt) -> None:
        return None

    async def ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply:
        if prompt.turns is None:
            return await self._complete(await self._prompts.raw(prompt), params, logprobs)
        return await self._chat(await self._prompts.messages(prompt), params, logprobs)

    async def _complete(self, text: str, params: Json, logprobs: bool) -> Reply:
        body = {"text": text, "sampling_params": params, "return_logprob": logprobs}
        found = await self._transport.post("/generate", body | {"return_text_in_logprobs": logprobs})
        scores = found["meta_info"].get("output_token_logprobs") or ()
        return read_reply(found, [((piece or "").encode(), logprob) for logprob, _, piece in scores] or None)

    async def _chat(self, messages: list[Json], params: Json, logprobs: bool) -> Reply:
        renamed = {"max_new_tokens": "max_tokens", "sampling_seed": "seed"}
        body = {renamed.get(key, key): value for key, value in params.items() if value != []} | {
            "model": self._model,
            "messages": messages,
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
        spelled = [(token_bytes(score), score["logprob"]) for score in scores]
        return read_reply({"text": choice["message"]["content"] or "", "meta_info": meta}, spelled or None)

    async def _is_one_token(self, word: str) -> bool:
        return await self._count(word * 2) - await self._count(word) == 1

    async def _count(self, text: str) -> int:
        # The router has no tokenizer route, but every reply counts the prompt's tokens.
        found = await self._transport.post("/generate", {"text": text, "sampling_params": {"max_new_tokens": 1}})
        return found["meta_info"]["prompt_tokens"]
