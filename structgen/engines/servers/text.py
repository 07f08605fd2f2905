"""Prompts for a server that tokenizes them itself, with users' text kept as text."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from structgen.engines.base import Cell, Prompt
from structgen.engines.servers.client import Json
from structgen.errors import RowError

_LOOKS_LIKE_CONTROL = re.compile(r"<[^<>\s]{1,64}>|\[[^\[\]\s]{1,64}\]")
_BREAK = "\u200b"
_MOST_LOOKUPS = 256


class TextPrompts:
    """Puts a zero-width space into each control token that is not whole in template text, so that it cannot act.

    `is_control` says whether the server reads a word such as <|im_end|> as a control token.
    """

    def __init__(self, is_control: Callable[[str], Awaitable[bool]]) -> None:
        self._ask = is_control
        self._known: dict[str, bool] = {}
        self._asking = asyncio.Lock()

    async def raw(self, prompt: Prompt) -> str:
        _refuse_empty(prompt)
        return await self._escape(prompt.parts)

    async def messages(self, prompt: Prompt) -> list[Json]:
        _refuse_empty(prompt)
        return [{"role": role, "content": await self._escape((Cell(text),))} for role, text in prompt.messages]

    async def _escape(self, parts: tuple[str, ...]) -> str:
        text, start, own = "".join(parts), 0, []
        for part in parts:
            if not isinstance(part, Cell):
                own.append((start, start + len(part)))
            start += len(part)
        pieces, done = [], 0
        for found in _LOOKS_LIKE_CONTROL.finditer(text):
            ours = any(start <= found.start() and found.end() <= end for start, end in own)
            if not ours and await self._is_control(found[0]):
                pieces.append(text[done : found.start() + 1])
                done = found.start() + 1
        return _BREAK.join([*pieces, text[done:]])

    async def _is_control(self, word: str) -> bool:
        """Once many words have been looked up, a new one is taken to be a control token without asking."""
        async with self._asking:
            if word not in self._known and len(self._known) < _MOST_LOOKUPS:
                self._known[word] = await self._ask(word)
        return self._known.get(word, True)


def _refuse_empty(prompt: Prompt) -> None:
    if not prompt.text.strip():
        raise RowError("The prompt is empty for this row. Fill in its cells, or add text to the prompt.")
