"""Checks of a job's plain options. Each error names the option and the fix."""

from typing import Any

from structgen.errors import InputError, LimitError, check_characters, suggestion
from structgen.records import OutputField
from structgen.settings import Limits


def check_messages(prompt: str, system: Any, chat: Any, limits: Limits) -> None:
    check_size("The prompt has", prompt, limits)
    if not isinstance(chat, bool):
        raise InputError(f"chat is {chat!r:.60}. Use true, or false to send the prompt alone.")
    if not isinstance(system, str):
        raise InputError(f"system is {system!r:.60}. Give the system prompt as text.")
    check_size("The system prompt has", system, limits)
    check_characters(system, "The system prompt")
    if system.strip() and not chat:
        raise InputError("Raw mode sends the prompt alone. Write the system prompt into it, or turn raw mode off.")


def check_size(subject: str, text: str, limits: Limits) -> None:
    if len(text) > limits.max_prompt_chars:
        raise LimitError(
            f"{subject} more than {limits.max_prompt_chars:,} characters. "
            "Use less text, or raise STRUCTGEN_MAX_PROMPT_CHARS."
        )


def named_fields(option: str, names: Any, fields: list[OutputField]) -> list[OutputField]:
    by_name = {field.name: field for field in fields}
    names = [names] if isinstance(names, str) else names
    for name in names if isinstance(names, list | tuple) else [names]:
        if not isinstance(name, str) or name not in by_name:
            raise InputError(
                f'{option} names "{name!s:.60}", which is not a field.{suggestion(str(name), by_name)} '
                f"The fields are {', '.join(list(by_name)[:50])}."
            )
    return [by_name[name] for name in names]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} is {value!r:.60}. Use a whole number from {least} to {most:,}.")
    return value
