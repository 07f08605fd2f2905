"""HTTP to a server or a router: retries, aborts, and telling a dead server from a slow one."""

import asyncio
import base64
import json
import random
import time
import uuid
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp

from structgen.engines.sglang.wire import Json
from structgen.errors import EngineError, InputError, RowError

_CANARY = {"text": "Hello", "sampling_params": {"max_new_tokens": 1, "temperature": 0}}
_FAULTS = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError.


class Patience(NamedTuple):
    """All in seconds."""

    pauses: tuple[float, ...] = (0.25, 0.5, 1, 2, 3, 3)  # between the attempts of one request
    busy: float = 60  # refusals for load, while the server neither holds nor answers any request of ours
    quiet: float = 3  # silence after which we ask for a sign of life
    mute: float = 25  # the wait for that sign
    request: float = 600  # one attempt; doubled whenever it runs out
    per_token: float = 4  # added to that for each new token asked for


PATIENCE = Patience()


class _Setback(Exception):
    """An attempt failed, and another may succeed."""

    def __init__(self, cause: str, *, busy: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.busy, self.wait = busy, wait


class Http:
    """`url` is safe to show. Use it from one event loop only."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError("The server's URL cannot be read. Write it like http://localhost:30000.")
        path = parts.path.rstrip("/").removesuffix("/generate").removesuffix("/v1")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self._query = f"?{parts.query}" if parts.query else ""
        self._headers: dict[str, str] = {}
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else None
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise InputError("The API key holds a line break or a character outside ASCII. Copy it again.")
            self._headers["Authorization"] = f"Bearer {api_key}"
        elif basic:
            self._headers["Authorization"] = f"Basic {basic}"
        self._secrets = [secret for secret in (api_key, basic, password or user, parts.query) if secret]
        self._answered = self._heard = time.monotonic()
        self._sent: dict[str, float] = {}
        self._aborts: set[asyncio.Task[None]] = set()
        self._watcher: asyncio.Task[None] | None = None

    async def get(self, *routes: str, slow: bool = False) -> Json:
        """The answer of the first route that has one, or an empty dict."""
        for route in routes:
            for pause in (*PATIENCE.pauses[:3], None):
                try:
                    return await self._exchange("GET", route, None, PATIENCE.request if slow else PATIENCE.mute)
                except RowError:
                    break
                except (_Setback, *_FAULTS) as error:
                    if isinstance(error, _Setback) and pause is None:
                        break
                    if pause is None or isinstance(error, TimeoutError):
                        raise self._dead(error) from None
                    await asyncio.sleep(pause)
        return {}

    async def post(self, route: str, body: Json) -> Json:
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
        work = asyncio.create_task(self._persist(route, body))
        try:
            await asyncio.wait([work, self._watcher], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise self._dead(TimeoutError())
            return work.result()
        finally:
            work.cancel()

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        await asyncio.sleep(0)  # Lets cancelled requests start their aborts.
        await asyncio.gather(*self._aborts)
        await self._session.close()

    async def _persist(self, route: str, body: Json) -> Json:
        budget = body.get("max_tokens") or body.get("sampling_params", {}).get("max_new_tokens", 0)
        limit = PATIENCE.request + PATIENCE.per_token * budget
        pauses, began, failures, refusals = PATIENCE.pauses, time.monotonic(), 0, 0
        while True:
            try:
                return await self._attempt(route, body, limit)
            except _Setback as error:
                setback = error
            except aiohttp.ConnectionTimeoutError as error:
                setback = _Setback(self._describe(error))
            except TimeoutError:
                limit *= 2  # The watcher would have noticed a dead server, so this one is slow or lost the request.
                continue
            except _FAULTS as error:
                setback = _Setback(self._describe(error))
            if setback.busy:
                if self._idle_since(began) > PATIENCE.busy:
                    raise EngineError(f"The SGLang server at {self.url} stays too busy ({setback}). Try again later.")
                refusals += 1
            else:
                failures += 1
            if failures > len(pauses) + 1:
                raise RowError(f"SGLang failed on this row {failures} times, though it answers others: {setback}")
            if failures > len(pauses) and not setback.busy:
                await self._check_alive(limit)
            pause = pauses[min(failures + refusals, len(pauses)) - 1]
            await asyncio.sleep(max(setback.wait, pause * random.uniform(0.75, 1.25)))

    def _idle_since(self, began: float) -> float:
        """How long the server has done nothing for us. It is at work while it holds a request."""
        now = time.monotonic()
        holds_one = now - next(iter(self._sent.values()), now) > PATIENCE.quiet
        return 0 if holds_one else now - max(began, self._answered)

    async def _check_alive(self, limit: float) -> None:
        """Raise EngineError unless the server can answer a request with nothing wrong in it."""
        for last in (False, True):
            try:
                await self._attempt("/generate", _CANARY, limit)
            except (_Setback, RowError, *_FAULTS) as error:
                if time.monotonic() - self._answered < PATIENCE.pauses[-1] or getattr(error, "busy", False):
                    return
                if last:
                    raise self._dead(error) from None
            else:
                return

    async def _attempt(self, route: str, body: Json, limit: float) -> Json:
        rid = uuid.uuid4().hex
        if not self._sent:
            self._heard = time.monotonic()
        self._sent[rid] = time.monotonic()
        try:
            reply = await self._exchange("POST", route, body | {"rid": rid}, limit)
        except (asyncio.CancelledError, TimeoutError):
            # SGLang takes seconds to notice a closed connection. Behind the router, that is the only signal.
            abort = asyncio.create_task(self._abort(rid))
            self._aborts.add(abort)
            abort.add_done_callback(self._aborts.discard)
            raise
        finally:
            del self._sent[rid]
        reason = (reply.get("meta_info") or {}).get("finish_reason") or {}
        if "abort" in (reason.get("type"), *(choice.get("finish_reason") for choice in reply.get("choices", ()))):
            raise _Setback(self._scrub(f"the server aborted it: {reason.get('message') or 'no reason given'}"))
        self._answered = time.monotonic()
        return reply

    async def _exchange(self, method: str, route: str, body: Json | None, limit: float) -> Json:
        timeout = aiohttp.ClientTimeout(total=limit, sock_connect=PATIENCE.mute)
        address = self.url + route + self._query
        async with self._session.request(method, address, json=body, timeout=timeout, allow_redirects=False) as found:
            content, status = await found.read(), found.status
        self._heard = time.monotonic()
        try:
            reply = json.loads(content)
        except ValueError:
            reply = content.decode(errors="replace")
        if status == 200 and isinstance(reply, dict):
            return reply
        cause = f"HTTP {status}: {self._scrub(_message(reply))}"
        if status in (401, 403):
            raise EngineError(f"The server at {self.url} refused access ({cause}). Set STRUCTGEN_API_KEY to its key.")
        if status in (200, 408, 429) or status >= 500:
            wait = found.headers.get("Retry-After", "")
            busy = status == 429 or "queue is full" in cause
            raise _Setback(cause, busy=busy, wait=min(int(wait), PATIENCE.busy) if wait.isdecimal() else 0)
        if method == "POST" and (status < 400 or status in (404, 405)):
            raise EngineError(f"{self.url} has no {route} route ({cause}). Give the URL of an SGLang server or router.")
        raise RowError(f"SGLang refused this request ({cause})")

    async def _abort(self, rid: str) -> None:
        with suppress(_Setback, RowError, EngineError, *_FAULTS):
            await self._exchange("POST", "/abort_request", {"rid": rid}, 2)

    async def _watch(self) -> None:
        """Return once the server holds requests and answers nothing at all, as when its machine is gone."""
        while True:
            await asyncio.sleep(PATIENCE.quiet)
            asked = time.monotonic()
            if self._sent and asked - self._heard > PATIENCE.quiet:
                try:
                    # Not /health: it generates a token, and so fails on a server that is only slow.
                    await self._exchange("GET", "/v1/models", None, PATIENCE.mute)
                except TimeoutError:
                    # A time-out that fired late means that our own process was held up, not the server.
                    if self._heard < asked and time.monotonic() - asked < PATIENCE.mute + PATIENCE.quiet:
                        return
                except (_Setback, RowError, EngineError, *_FAULTS):
                    pass

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # SGLang closes a connection that is idle for 5 s; leaving first avoids writing to a closed one.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3)
        return aiohttp.ClientSession(connector=connector, headers=self._headers)

    def _dead(self, error: Exception) -> EngineError:
        return EngineError(
            f"The SGLang server at {self.url} does not answer ({self._describe(error)}). "
            "Check the URL and that the server is running, then try again."
        )

    def _describe(self, error: Exception) -> str:
        return "timed out" if isinstance(error, TimeoutError) else self._scrub(str(error) or type(error).__name__)

    def _scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:400]


def _message(reply: object) -> str:
    """The words of an error, which SGLang's routes and the router nest in different ways."""
    while isinstance(reply, dict) and (key := next((k for k in ("error", "message", "detail") if k in reply), None)):
        reply = reply[key]
    return str(reply)
