"""Prompts to token ids, with users' text kept as text. Needs no torch."""

import json
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from structgen.engines.base import Cell, Prompt
from structgen.engines.thinking import answer_opening
from structgen.errors import EngineError, RowError

# Put inside a control token to hide it from the split. A lone surrogate cannot occur in a prompt.
_MARK = "\ud800"


def load_tokenizer(folder: Path, *, trust_remote_code: bool = False) -> Any:
    from transformers import AutoTokenizer

    try:
        # With no length of its own, it leaves overlong prompts to us and prints no warning.
        # Where mistral_common is installed, Mistral's own format would give a tokenizer that hides its control tokens.
        return AutoTokenizer.from_pretrained(
            folder, trust_remote_code=trust_remote_code, model_max_length=None, mistral_format=False
        )
    except Exception as error:  # The parsers behind it raise errors of many kinds.
        cause = str(error).strip().partition("\n")[0]
        raise EngineError(f"The tokenizer in {folder} cannot be loaded: {cause}") from error


class Tokens:
    """Wraps a transformers tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._control = {
            token.content: token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if len(token.content) > 1 and (token.special or re.fullmatch(r"<.+>|\[.+\]", token.content))
        }
        longest_first = sorted(self._control, key=len, reverse=True)
        self._find_control = re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")
        self._blank = lru_cache(maxsize=16)(self.encode)

    def encode(self, prompt: Prompt) -> list[int]:
        """The ids that the model reads. Raises RowError for an empty prompt."""
        if not prompt.text.strip():
            raise RowError("The prompt is empty for this row. Fill in its cells, or add text to the prompt.")
        text = self._render(prompt)
        ids = (
            self._encode_marked(text)
            if _MARK in text
            else self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        )
        if prompt.turns is not None and self.tokenizer.chat_template:
            return ids
        return ids if ids[: len(self._opening)] == self._opening else self._opening + ids

    def text(self, prompt: Prompt) -> str:
        """What the model reads, with its chat template applied."""
        return self._render(prompt).replace(_MARK, "")

    def shared_length(self, prompt: Prompt, ids: list[int]) -> int:
        """How many of a prompt's ids come before its first cell. The last id never counts."""
        blank = self._blank(prompt.shared("\x00"))
        pairs = zip(ids[:-1], blank, strict=False)
        return next((at for at, (one, other) in enumerate(pairs) if one != other), min(len(ids) - 1, len(blank)))

    def _render(self, prompt: Prompt) -> str:
        if prompt.turns is None:
            return self._render_raw(prompt.parts)
        turns = [(role, self._hide(text)) for role, text in prompt.messages]
        if not self.tokenizer.chat_template:
            return "".join(text + ("\n" if role == "user" else "\n\n") for role, text in turns)
        if turns[0][0] == "system" and not self._takes_system:
            turns[:2] = [("user", f"{turns[0][1]}\n\n{turns[1][1]}")]
        return self._apply_template(turns) + self._answer_opening

    def _render_raw(self, parts: tuple[str, ...]) -> str:
        # Only a control token that lies whole in template text acts; cells cannot form one, even together.
        pieces, plain = [], ""
        for part in parts:
            split = [part] if isinstance(part, Cell) else self._find_control.split(part)
            for text, control in zip(split[::2], split[1::2], strict=False):
                pieces += [self._hide(plain + text), control]
                plain = ""
            plain += split[-1]
        return "".join(pieces) + self._hide(plain)

    def _apply_template(self, turns: list[tuple[str, str]]) -> str:
        messages = [{"role": role, "content": text} for role, text in turns]
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )

    def _hide(self, text: str) -> str:
        return self._find_control.sub(lambda found: _MARK.join(found[0]), text)

    def _encode_marked(self, text: str) -> list[int]:
        ids: list[int] = []
        for place, piece in enumerate(self._find_control.split(text)):
            if place % 2:
                ids.append(self._control[piece])
            else:
                ids += self._plain.encode(piece.replace(_MARK, ""), add_special_tokens=False).ids
        return ids

    @cached_property
    def _plain(self) -> Any:
        """The same tokenizer, knowing no control token."""
        backend = self.tokenizer.backend_tokenizer
        return type(backend).from_str(json.dumps(json.loads(backend.to_str()) | {"added_tokens": []}))

    @cached_property
    def _opening(self) -> list[int]:
        """The beginning-of-text token, for models that expect one."""
        first = self.tokenizer.encode("a")[:1]
        return first if first == [self.tokenizer.bos_token_id] else []

    @cached_property
    def _answer_opening(self) -> str:
        """What must follow the template's own text for the model's next token to begin its answer."""
        from jinja2 import TemplateError

        asked = self._apply_template([("user", _MARK)]).rpartition(_MARK)[2]
        try:
            history = self._apply_template([("user", _MARK), ("assistant", _MARK), ("user", "a")]).split(_MARK)
        except TemplateError:
            history = []
        known = f"{self.tokenizer.chat_template} {' '.join(self._control)}"
        return answer_opening(asked, history[1] if len(history) == 3 else "", known)

    @cached_property
    def _takes_system(self) -> bool:
        from jinja2 import TemplateError

        try:
            return _MARK in self._apply_template([("system", _MARK), ("user", "a")])
        except TemplateError:
            return False
