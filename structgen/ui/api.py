"""The client API: /generate, /stream and /compile. Plain JSON goes in and out, and nothing is stored."""

import json
import threading
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import gradio as gr

from structgen.compiler import compile_schema
from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.records import Record
from structgen.run import run
from structgen.schema import load_schema
from structgen.settings import Limits
from structgen.tables import as_table
from structgen.ui.guard import holds_file
from structgen.ui.host import EngineHost
from structgen.ui.notes import printable
from structgen.ui.worker import Worker, explain

_JSON_NAMES = {str: "a string", list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}


def add_routes(host: EngineHost, limits: Limits) -> None:
    # Gradio shows these annotations on its API page and enforces none of them.
    async def generate(
        rows: list,
        schema: str | dict | None = None,
        prompt: str | None = None,
        sampling: dict | list | None = None,
        examples: list | None = None,
    ) -> list[dict]:
        """Answer every row and return the row records in input order."""
        async with aclosing(stream(rows, schema, prompt, sampling, examples)) as records:
            return [record async for record in records]

    async def stream(
        rows: list,
        schema: str | dict | None = None,
        prompt: str | None = None,
        sampling: dict | list | None = None,
        examples: list | None = None,
        chat: bool = True,
        samples: int = 1,
    ) -> AsyncGenerator[Any, None]:
        """Yield one row record at a time, in input order. Cancelling the job aborts the rest."""
        finished: deque[Record] = deque()

        def work(cancel: threading.Event) -> None:
            with host.place():
                _expect("rows", rows, list)
                job = Job.from_recipe(_recipe(schema, prompt, sampling, examples, chat, samples), limits)
                table = as_table(rows, limits)
                job.check(table)
                if engine := host.wait(cancel):
                    finished.extend(map(_sendable, run(job, table, engine, cancel=cancel)))

        worker = Worker(work)
        async with aclosing(worker.ticks(0.05)) as ticks:
            async for _ in ticks:
                while finished:
                    yield finished.popleft()
        if worker.error:
            raise _refusal(worker.error)

    def compile(schema: str | dict) -> dict:
        """Return the schema's regex and the rules that are checked after generation."""
        try:
            _expect("schema", schema, str, dict)
            constraint = compile_schema(load_schema(_schema_text(schema)))
        except Exception as error:
            raise _refusal(error) from None
        return {"regex": constraint.regex, "checked_after": constraint.checked_after}

    # Runs are limited by `host.place`, which refuses at once where Gradio's queue would wait.
    gr.api(generate, api_name="generate", concurrency_limit=None)
    gr.api(stream, api_name="stream", concurrency_limit=None)
    gr.api(compile, api_name="compile", concurrency_limit=2)


def _recipe(schema: Any, prompt: Any, sampling: Any, examples: Any, chat: Any, samples: Any) -> Recipe:
    _expect("schema", schema, str, dict, optional=True)
    _expect("prompt", prompt, str, optional=True)
    _expect("sampling", sampling, dict, list, optional=True)
    _expect("examples", examples, list, optional=True)
    _expect("chat", chat, bool)
    _expect("samples", samples, int)
    text = None if schema in (None, "") else _schema_text(schema)
    if prompt:
        base = Recipe(text, prompt)
    elif text is None:
        base = gallery()[DEFAULT]
    else:
        raise InputError('A schema needs a prompt. Pass one such as prompt="Describe {{name}}."')
    return base.amended(sampling, examples=examples, chat=chat, samples=samples)


def _expect(name: str, value: Any, *kinds: type, optional: bool = False) -> None:
    if type(value) not in kinds and not (optional and value is None):
        wanted = " or ".join(_JSON_NAMES[kind] for kind in kinds)
        raise InputError(f'"{name}" must be {wanted}, but it is {json.dumps(value):.60}.')


def _schema_text(schema: str | dict[str, Any]) -> str:
    return schema if isinstance(schema, str) else json.dumps(schema)


def _sendable(record: Record) -> Record:
    # A schema can dictate an output that names a server file, which Gradio would then publish.
    if holds_file(record["output"]) or holds_file(record["input"]):
        error = 'Gradio takes an object with the keys "path" and "meta" for a file. Rename one of them, or read "raw".'
        return {**record, "status": "error", "output": None, "confidence": {}, "error": error, "input": {}}
    if (safe := _encodable(record)) != record:
        safe["warnings"].append("Gradio cannot send an integer past 64 bits or half a character, so it became text.")
    return safe


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {printable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    if isinstance(value, str):
        return printable(value)
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _refusal(error: Exception) -> gr.Error:
    return gr.Error(printable(str(explain(error))), print_exception=False)
