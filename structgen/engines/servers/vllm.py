"""vLLM, which takes our regex and gives log-probabilities after the mask."""

import asyncio
from dataclasses import replace

from structgen.engines.base import Answer, Prompt, Request
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import HELLO, Dialect, cards_by_id, settings
from structgen.engines.servers.openai import read_choice
from structgen.engines.servers.replies import measure, number, too_long, typed
from structgen.engines.servers.rescoring import LISTED_FOR_SPELLING, Step, read_step, respell
from structgen.errors import RowError


class Vllm(Dialect):
    title = "vLLM"
    window = 256

    async def describe(self, thorough: bool) -> Json:
        card = cards_by_id(await self.http.get("/v1/models")).get(self.model, {})
        described = {"model path": card.get("root"), "context": card.get("max_model_len")}
        return described | ({"version": (await self.http.get("/version")).get("version")} if thorough else {})

    async def probe(self) -> None:
        await super().probe()
        self.http.canary = ("/v1/completions", {"model": self.model, "prompt": HELLO.text, "max_tokens": 1})

    def notes(self, request: Request) -> list[str]:
        if not (request.grammar and request.grammar.quotes):
            return []
        return [
            "vLLM gives a regex 5 s to compile, and fails a row that needs longer, as a quote from a long cell may. "
            "Set passages, or start vLLM with a larger VLLM_REGEX_COMPILATION_TIMEOUT_S."
        ]

    async def tokens_left(self, prompt: Prompt) -> int:
        length, context = await self._count(await self._prompt_body(prompt))
        return context - length

    async def is_control(self, word: str) -> bool:
        return (await self._count({"model": self.model, "prompt": word, "add_special_tokens": False}))[0] == 1

    async def ask(self, request: Request) -> Answer:
        prompt = await self._prompt_body(request.prompt)
        try:
            return await self._complete(prompt, request)
        except RowError:
            # vLLM refuses a request whose answer might not fit, where others would end the answer early.
            length, context = await self._count(prompt)
            if length >= context:
                raise too_long(length, context) from None
            if length + request.sampling.max_new_tokens <= context:
                raise
        fitted = replace(request.sampling, max_new_tokens=context - length)
        return await self._complete(prompt, request._replace(sampling=fitted))

    async def _complete(self, prompt: Json, request: Request) -> Answer:
        sampling, is_chat = request.sampling, "messages" in prompt
        body = prompt | settings(sampling, "max_tokens", 2**63)
        # What is left out comes from the model's own defaults.
        body |= {"top_k": sampling.top_k, "min_p": sampling.min_p, "repetition_penalty": 1.0}
        if request.grammar:
            # The mask reads a control token as its text, so the answer must keep it in order to match.
            body |= {"structured_outputs": {"regex": request.grammar.regex}, "skip_special_tokens": False}
            body["spaces_between_special_tokens"] = False
        if request.logprobs:
            listed = LISTED_FOR_SPELLING if request.grammar and not sampling.greedy else 0
            body |= {"logprobs": True, "top_logprobs": listed} if is_chat else {"logprobs": listed}
        choice = (await self.http.post("/v1/chat/completions" if is_chat else "/v1/completions", body))["choices"][0]
        answer, scores = read_choice(choice, constrained=bool(request.grammar)), choice.get("logprobs")
        if isinstance(choice.get("stop_reason"), str):
            answer = answer._replace(finish="stop")
        if not scores:
            return answer
        if is_chat:
            steps = [read_step(score) for score in scores["content"]]
        else:
            tops = scores.get("top_logprobs") or [None] * len(scores["tokens"])
            steps = [
                Step(token.encode(), logprob, [(other.encode(), number(its)) for other, its in (top or {}).items()])
                for token, logprob, top in zip(scores["tokens"], scores["token_logprobs"], tops, strict=True)
            ]
        tokens = measure(answer.text, [step[:2] for step in steps])
        if tokens and request.grammar and not sampling.greedy:
            tokens = await asyncio.to_thread(respell, answer.text, tokens, steps, request.grammar.compact)
        return answer._replace(tokens=tokens)

    async def _prompt_body(self, prompt: Prompt) -> Json:
        if prompt.turns is None:
            return {"model": self.model, "prompt": await self.prompts.raw(prompt)}
        messages = await self.prompts.messages(prompt)
        return {"model": self.model, "messages": messages, "chat_template_kwargs": {"enable_thinking": False}}

    async def _count(self, prompt: Json) -> tuple[int, int]:
        """The tokens in the prompt, and the most that the context holds."""
        reply = await self.http.post("/tokenize", prompt)
        return typed(reply["count"], int), typed(reply["max_model_len"], int)
