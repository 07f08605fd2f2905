"""The client API: /generate, /stream and /compile. Plain JSON goes in and out, and nothing is stored."""

import json
import threading
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from contextlib import aclosing
from itertools import islice
from typing import Any

import gradio as gr

from structgen.compiler import compile_schema
from structgen.errors import EngineError, InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.records import Record
from structgen.run.service import Options, Service
from structgen.schema import load_schema
from structgen.settings import Limits
from structgen.tables import Table, as_table
from structgen.ui.backlog import Backlog
from structgen.ui.guard import holds_file
from structgen.ui.visitor import caller_of
from structgen.ui.worker import explain, in_thread

_JSON_NAMES = {str: "a string", list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}
_OPTIONS = (
    "examples",
    "chat",
    "samples",
    "system",
    "retries",
    "count",
    "unique",
    "nearest",
    "date_order",
    "passages",
    "choices",
)


class Blocks(gr.Blocks):
    """Gradio wants every argument of a plain HTTP call, so a new one would break the calls written before it."""

    def validate_inputs(self, block_fn: Any, inputs: list[Any]) -> None:
        if block_fn.api_visibility == "public":
            inputs += [argument.value for argument in block_fn.inputs[len(inputs) :]]
        super().validate_inputs(block_fn, inputs)


def add_routes(blocks: Blocks, service: Service, limits: Limits) -> None:
    backlog = Backlog(blocks)

    # Gradio shows these annotations on its API page and enforces none of them. New arguments go last.
    async def generate(
        request: gr.Request,
        rows: list,
        schema: str | dict | None = None,
        prompt: str | None = None,
        sampling: dict | list | None = None,
        examples: list | None = None,
        system: str | None = None,
        retries: int | None = None,
        count: int | None = None,
        unique: list | None = None,
        nearest: int | None = None,
        date_order: str | None = None,
        passages: int | None = None,
        choices: dict | None = None,
    ) -> list[dict]:
        """Answer every row and return the row records in input order."""
        async with aclosing(answer(request, locals() | {"chat": True, "samples": 1}, whole=True)) as records:
            return [dict(record) async for record in records]

    async def stream(
        request: gr.Request,
        rows: list,
        schema: str | dict | None = None,
        prompt: str | None = None,
        sampling: dict | list | None = None,
        examples: list | None = None,
        chat: bool = True,
        samples: int = 1,
        system: str | None = None,
        retries: int | None = None,
        count: int | None = None,
        unique: list | None = None,
        nearest: int | None = None,
        date_order: str | None = None,
        passages: int | None = None,
        choices: dict | None = None,
    ) -> AsyncGenerator[Any, None]:
        """Yield one row record at a time, in input order. Cancelling the job aborts the rest."""
        async with aclosing(answer(request, dict(locals()), whole=False)) as records:
            async for record in records:
                yield record

    async def answer(request: gr.Request, given: dict[str, Any], whole: bool) -> AsyncGenerator[Record, None]:
        def work(cancel: threading.Event) -> Generator[Record, None, None]:
            _expect("rows", rows := given["rows"], list)
            job, options = Job(_recipe(given), limits=limits), Options(owner=caller_of(request), store=False)
            table = as_table(rows, limits) if rows or given["count"] is None else None
            with service.start(job, table, options, cancel) as records:
                yield from map(_sendable, _completed(records, job.prepare(table)) if whole else records)

        try:
            async with aclosing(in_thread(work)) as records:
                async for record in records:
                    await backlog.make_room(request.session_hash)
                    yield record
        except Exception as error:
            raise _refusal(error) from None
        finally:
            backlog.expire(request.session_hash)

    def compile(schema: str | dict) -> dict:
        """Return the schema's regex and the rules that are checked after generation."""
        try:
            _expect("schema", schema, str, dict)
            constraint = compile_schema(load_schema(_schema_text(schema)))
        except Exception as error:
            raise _refusal(error) from None
        return {"regex": constraint.regex, "checked_after": constraint.checked_after}

    # Runs are limited by the service, which refuses at once where Gradio's queue would wait.
    gr.api(generate, api_name="generate", concurrency_limit=None)
    gr.api(stream, api_name="stream", concurrency_limit=None)
    gr.api(compile, api_name="compile", concurrency_limit=2)


def _completed(records: Iterable[Record], table: Table) -> Iterator[Record]:
    """If the engine fails midway, the rows that are left get its error, so that the caller keeps the others."""
    done = 0
    try:
        for record in records:
            done += 1
            yield record
    except EngineError as error:
        if not done:
            raise
        for index, row in islice(enumerate(table.input_rows()), done, None):
            yield Record(
                row=index,
                sample=0,
                input=row.cells,
                status="error",
                output=None,
                confidence={},
                error=str(explain(error)),
                warnings=[],
                raw="",
            )


def _recipe(given: dict[str, Any]) -> Recipe:
    schema, prompt, sampling = given["schema"], given["prompt"], given["sampling"]
    _expect("schema", schema, str, dict, optional=True)
    _expect("prompt", prompt, str, optional=True)
    _expect("sampling", sampling, dict, list, optional=True)
    _expect("examples", given["examples"], list, optional=True)
    _expect("chat", given["chat"], bool)
    _expect("samples", given["samples"], int)
    _expect("choices", given["choices"], dict, optional=True)
    for field, values in (given["choices"] or {}).items():
        _expect(f"choices.{field}", values, list)  # Text could name one of the server's files.
    text = None if schema in (None, "") else _schema_text(schema)
    if prompt:
        base = Recipe(text, prompt)
    elif text is None:
        base = gallery()[DEFAULT]
    else:
        raise InputError('A schema needs a prompt. Pass one such as prompt="Describe {{name}}."')
    return base.amended(sampling, **{name: given[name] for name in _OPTIONS})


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
        safe["warnings"].append("Gradio cannot send an integer past 64 bits, so it became text.")
    return safe


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _refusal(error: Exception) -> gr.Error:
    # A message may repeat the lone surrogate that it refuses, which would break Gradio's response stream.
    return gr.Error(str(explain(error)).encode(errors="backslashreplace").decode(), print_exception=False)
