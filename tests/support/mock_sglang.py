"""A scriptable stand-in for SGLang's HTTP routes, for the faults that a real server cannot be asked to show."""

import asyncio
import threading
import time
from collections import Counter
from dataclasses import replace

from aiohttp import web

from structgen.engines.base import Cell, Prompt, Request
from structgen.engines.servers.client import PROBE
from structgen.sampling import Sampling

SAMPLING = Sampling(temperature=0.0, max_new_tokens=16)


def request(cell, grammar=None, *, before="", turns=None, **sampling):
    return Request(Prompt(turns, (before, Cell(cell))), replace(SAMPLING, **sampling), grammar)


def reply(text, **meta):
    return {"text": text, "meta_info": {"finish_reason": {"type": "stop", "matched": 2}} | meta}


def refusal(status, message="no", **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


async def echo(body):
    return reply(body.get("text", "ids"))


class MockServer:
    """`answer(body)` is a coroutine that gives a reply, a response, or None to drop the connection."""

    def __init__(self, answer=echo, *, port=0, key=None, probe=None, context=None, **info):
        self.answer, self.key, self.context = answer, key, context
        self.probe = probe or reply(PROBE)
        self.info = {"model_path": "/on/another/machine", "device": "cpu"} | info
        self.bodies, self.aborted = [], []
        self.frozen = False
        self.broken = set()  # routes that answer 500
        self.only_in_options = {}  # what /server_info tells and /get_model_info does not
        self.change = lambda reply: reply  # applied to each answer before it is sent
        self.asked = Counter()  # requests, by route
        self.held = self.most_held = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(port), self._loop).result()

    def stop(self):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _listen(self, port):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, call):
        while self.frozen:
            await asyncio.sleep(0.01)
        if self.key and call.path != "/health" and call.headers.get("Authorization") != self.key:
            return refusal(401, f"{call.headers.get('Authorization')} is not the key")
        self.asked[call.path] += 1
        return refusal(500) if call.path in self.broken else await self._route(call)

    async def _route(self, call):
        if call.path == "/v1/models":
            return web.json_response({"data": [{"id": self.info["model_path"], "max_model_len": self.context}]})
        if call.path in ("/health", "/server_info", "/get_model_info"):
            return web.json_response(self.info | (self.only_in_options if call.path == "/server_info" else {}))
        if call.path == "/abort_request":
            self.aborted.append((await call.json())["rid"])
            return web.json_response({})
        if call.path not in ("/generate", "/v1/chat/completions"):
            return refusal(404)
        body = await call.json()
        found = self.probe if body.get("sampling_params", body).get("regex") == PROBE else await self._hold(body)
        if found is None:
            call.transport.abort()
            return web.Response()
        if isinstance(found, dict) and "messages" in body:
            found = {"choices": [{"message": {"content": found["text"]}, "finish_reason": "stop"}]}
        return web.json_response(self.change(found)) if isinstance(found, dict) else found

    async def _hold(self, body):
        self.bodies.append(body)
        self.held += 1
        self.most_held = max(self.held, self.most_held)
        try:
            return await self.answer(body)
        finally:
            self.held -= 1
