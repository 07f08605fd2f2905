"""A caller's own `sglang.Engine`, sent the same requests as a server. We never shut it down."""

import asyncio
import concurrent.futures
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import psutil

from structgen.engines.base import Answer, Request
from structgen.engines.servers.client import Json
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.grammars import cache_warning
from structgen.engines.sglang.server import context_length, folder_files, hub_name, identity, weights_stamp
from structgen.errors import EngineError, InputError, RowError


class InProcess:
    """Runs requests on the Engine's own event loop, to which its replies are tied.

    That loop turns only while someone runs it. We do so while we have requests out, and hand it back after the last.
    """

    faults = 0

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._manager = engine.tokenizer_manager
        self.loop: asyncio.AbstractEventLoop = getattr(self._manager, "event_loop", None) or engine.loop
        try:
            self._workers = [psutil.Process(pid) for pid in getattr(engine, "get_all_child_pids", list)()]
        except psutil.NoSuchProcess:
            raise _gone() from None
        self._pending = 0
        self._watcher: asyncio.Future[Any] | None = None

    async def post(self, route: str, body: Json) -> Json:
        if self.loop.is_closed():
            raise _gone()
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
        if not self._pending:
            self._released: Future[None] = Future()
            self._driver = threading.Thread(target=self._drive, args=[self._released], daemon=True)
            self._driver.start()
        self._pending += 1
        rid = uuid.uuid4().hex
        work = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._generate(body, rid), self.loop))
        try:
            await asyncio.wait([work, self._watcher], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise _gone()
            return work.result()
        finally:
            if work.cancel() and not self._watcher.done():
                self.loop.call_soon_threadsafe(self._manager.abort_request, rid)
            self._pending -= 1
            if not self._pending:
                self._released.set_result(None)
                self._driver.join()

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    def model(self) -> Json:
        """What changes when the caller loads other weights into the Engine."""
        option = getattr(self._manager, "config_value", None) or vars(self._manager.server_args).get
        return {"model_path": self._manager.model_path, "weight_version": option("weight_version")}

    def is_alive(self) -> bool:
        try:
            return all(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in self._workers)
        except psutil.NoSuchProcess:
            return False

    async def _generate(self, body: Json, rid: str) -> Json:
        arguments = {"prompt" if key == "text" else key: value for key, value in body.items()}
        try:
            reply = await self._engine.async_generate(**arguments, rid=rid)
        except Exception as error:  # ValueError for a bad request, FastAPI's HTTPException for the rest.
            raise RowError(f"SGLang refused this request ({getattr(error, 'detail', error)})") from error
        reason = reply["meta_info"]["finish_reason"]
        if reason["type"] == "abort":
            raise RowError(f"SGLang aborted this request ({reason.get('message') or 'no reason given'})")
        return reply

    def _drive(self, released: Future[None]) -> None:
        while not released.done() and not self.loop.is_closed():
            if self.loop.is_running():
                concurrent.futures.wait([released], 0.05)
            else:
                self.loop.run_until_complete(asyncio.wrap_future(released, loop=self.loop))

    async def _watch(self) -> None:
        """Return once a worker is gone; the Engine itself would wait for it for ever."""
        while self.is_alive():
            await asyncio.sleep(0.5)


class Adopted(SGLangClient):
    def __init__(self, transport: InProcess) -> None:
        _refuse_on(transport.loop)
        super().__init__("sglang", transport)
        self._in_process = transport
        self._described = transport.model()

    def submit(self, request: Request) -> Future[Answer]:
        _refuse_on(self._in_process.loop)
        return super().submit(request)

    def notes(self, request: Request) -> list[str]:
        return super().notes(request) + cache_warning(request)

    async def _describe_model(self, thorough: bool) -> Json:
        if thorough and not self._in_process.is_alive():
            raise _gone()
        return self._in_process.model()


def adopt(sglang_engine: Any) -> SGLangClient:
    manager = getattr(sglang_engine, "tokenizer_manager", None)
    if manager is None or getattr(manager, "tokenizer", None) is None:
        raise InputError(
            f"The engine given ({type(sglang_engine).__name__}) is not an sglang.Engine with a tokenizer. "
            'Pass "auto", "sglang", "local", a URL, or an sglang.Engine made without skip_tokenizer_init.'
        )
    options = sglang_engine.server_args
    info = dict(options.resolved_dict() if hasattr(options, "resolved_dict") else vars(options))
    info |= {"model_path": manager.model_path, "max_model_len": manager.context_len}
    transport = InProcess(sglang_engine)
    client = Adopted(transport)
    with client.opening():
        client.probe()
        plain = client.call(lambda: _gives_plain_logprobs(transport)).result()
        client.start(ByIds(transport, manager.tokenizer, context_length(info)), info, plain_logprobs=plain)
    client.model = hub_name(manager.model_path)
    client.identity_v1 = identity(info, weights_stamp(Path(manager.model_path)))
    client.identity = identity(info, folder_files(str(Path(manager.model_path).absolute())), transport.model())
    client.reason = "The caller's own sglang.Engine was given."
    return client


async def _gives_plain_logprobs(transport: InProcess) -> bool:
    """Whether the workers were started with SGLANG_RETURN_ORIGINAL_LOGPROB, which only their answers show."""
    scores = []
    for sampling in ({"temperature": 0}, {"temperature": 10, "top_k": 2, "top_p": 1e-9}):  # Both pick the top token.
        body = {"text": "One, two,", "sampling_params": sampling | {"max_new_tokens": 1}, "return_logprob": True}
        scores.append((await transport.post("/generate", body))["meta_info"]["output_token_logprobs"][0][0])
    return abs(scores[0] - scores[1]) < 0.5


def _refuse_on(loop: asyncio.AbstractEventLoop) -> None:
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return
    if running is loop:
        raise InputError(
            "This call would block the event loop that the sglang.Engine needs, as in a notebook. "
            "Make it from another thread: await asyncio.to_thread(structgen.generate, …)."
        )


def _gone() -> EngineError:
    return EngineError("The sglang.Engine has been shut down, or one of its workers has died. Make a new one.")
