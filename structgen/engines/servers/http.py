"""HTTP to a server: keys, retries, and telling a dead server from a slow one."""

import asyncio
import base64
import json
import random
import re
import time
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp

from structgen.engines.network import is_this_machine, proxy_for
from structgen.engines.servers import refusals
from structgen.engines.servers.client import Json
from structgen.engines.servers.refusals import Forbidden, NotFound, Retryable
from structgen.errors import EngineError, InputError, RowError

# People paste the address of a route as often as that of the server.
_ROUTE = re.compile(r"/api/(chat|generate)$|(/v1)?(/generate|/chat/completions|/completions?|/models)?$")


class Timeouts(NamedTuple):
    """All in seconds."""

    pauses: tuple[float, ...] = (0.25, 0.5, 1, 2, 3, 3)  # between the attempts of one request
    busy: float = 60  # refusals for load, while the server neither holds nor answers any request of ours
    silence: float = 3  # with no reply for this long, we ping the server
    ping: float = 25  # the wait for its reply to that
    request: float = 600  # one attempt; doubled whenever it runs out
    per_token: float = 4  # added to that for each new token asked for


TIMEOUTS = Timeouts()


FAULTS = (Retryable, aiohttp.ClientError, OSError)  # TimeoutError is an OSError.


class Http:
    """`url` is safe to show. Use it from one event loop only."""

    kind = "an OpenAI-compatible server"  # what the URL should lead to
    canary: tuple[str, Json] | None = None  # the route and body of a request that a working server always answers
    not_retried: tuple[str, ...] = ()  # words of the server's faults that the caller mends itself
    faults = 0

    def __init__(self, url: str, api_key: str | None = None) -> None:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError("The server's URL cannot be read. Write it like http://localhost:30000.")
        path = _ROUTE.sub("", parts.path.rstrip("/"), count=1)
        self.remote = not is_this_machine(parts.hostname or "")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self._query = parts.query
        self._headers: dict[str, str] = {}
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else None
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise InputError("The API key holds a line break or a character outside ASCII. Copy it again.")
            self._headers["Authorization"] = f"Bearer {api_key}"
        elif basic:
            self._headers["Authorization"] = f"Basic {basic}"
        self._proxy = proxy_for(self.url)
        if self._proxy and not self._proxy.startswith(("http://", "https://")):
            raise InputError(f"Only an HTTP proxy can be used. Name one, or add {parts.hostname} to NO_PROXY.")
        proxy_login = (self._proxy or "").partition("://")[2].rpartition("@")[0]
        self._secrets = [secret for secret in (api_key, basic, password or user, parts.query, proxy_login) if secret]
        self._answered = self._heard = time.monotonic()
        self._sent: dict[object, float] = {}  # when each attempt in flight began, oldest first
        self._watcher: asyncio.Task[None] | None = None

    async def get(self, *routes: str, slow: bool = False) -> Json:
        """The reply of the first route that exists, or an empty dict. A route that fails is an EngineError."""
        for route in routes:
            for pause in (*TIMEOUTS.pauses[:3], None):
                try:
                    return await self._exchange("GET", route, None, TIMEOUTS.request if slow else TIMEOUTS.ping)
                except RowError:
                    break
                except FAULTS as error:
                    self.faults += 1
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
        await self._session.close()

    async def _persist(self, route: str, body: Json) -> Json:
        timeout = TIMEOUTS.request + TIMEOUTS.per_token * _new_tokens(body)
        pauses, began, failures, waits = TIMEOUTS.pauses, time.monotonic(), 0, 0
        while True:
            try:
                return await self._attempt(route, body, timeout)
            except Retryable as error:
                failure = error
            except Forbidden as error:
                if not self.canary:
                    raise
                await self._check_alive(self.canary, timeout)  # It is forbidden too if the key is at fault.
                raise refusals.of_one_request(error.cause) from None
            except aiohttp.ConnectionTimeoutError as error:
                failure = Retryable(self._describe(error))
            except TimeoutError:
                timeout *= 2  # The watcher would have noticed a dead server, so this one is slow or lost the request.
                continue
            except FAULTS as error:
                failure = Retryable(self._describe(error))
            self.faults += 1
            if failure.busy:
                if self._idle_since(began) > TIMEOUTS.busy:
                    raise EngineError(f"The server at {self.url} stays too busy ({failure}). Try again later.")
                waits += 1
            else:
                failures += 1
            if failures > len(pauses) + 1:
                raise RowError(f"The server failed on this row {failures} times: {failure}")
            if failures > len(pauses) and not failure.busy:
                await self._check_alive(self.canary or (route, body), timeout)
            pause = pauses[min(failures + waits, len(pauses)) - 1]
            await asyncio.sleep(max(failure.wait, pause * random.uniform(0.75, 1.25)))

    def _idle_since(self, began: float) -> float:
        """How long the server has done nothing for us. It is at work while it holds a request."""
        now = time.monotonic()
        holds_one = now - next(iter(self._sent.values()), now) > TIMEOUTS.silence
        return 0 if holds_one else now - max(began, self._answered)

    async def _check_alive(self, canary: tuple[str, Json], timeout: float) -> None:
        """Raise EngineError unless the server can answer a request with nothing wrong in it."""
        for last in (False, True):
            try:
                await self._attempt(*canary, timeout)
            except (RowError, *FAULTS) as error:
                if time.monotonic() - self._answered < TIMEOUTS.pauses[-1] or getattr(error, "busy", False):
                    return
                if last:
                    raise self._dead(error) from None
            else:
                return

    async def _attempt(self, route: str, body: Json, timeout: float) -> Json:
        attempt = object()
        if not self._sent:
            self._heard = time.monotonic()
        self._sent[attempt] = time.monotonic()
        try:
            reply = await self._exchange("POST", route, body, timeout)
        finally:
            del self._sent[attempt]
        self._check_finished(reply)
        self._answered = time.monotonic()
        return reply

    def _check_finished(self, reply: Json) -> None:
        for choice in reply.get("choices", ()):
            if choice.get("finish_reason") in ("abort", "error"):
                raise Retryable(self._scrub(refusals.message(choice.get("error") or "the server aborted it")))

    async def _exchange(self, method: str, route: str, body: Json | None, timeout: float) -> Json:
        response, content = await self._send(method, route, body, timeout)
        status = response.status
        try:
            reply = json.loads(content)
        except (ValueError, RecursionError):
            reply = content.decode(errors="replace")
        if status == 200 and method == "POST":
            status = refusals.status_inside(reply)
        if status == 200 and isinstance(reply, dict):
            return reply
        cause = f"HTTP {status}: {self._scrub(refusals.message(reply))}"
        if error := refusals.ending(self.url, status, reply, cause):
            raise error
        # A server with a web page may send that for every route that it lacks.
        is_page = method == "GET" and response.content_type == "text/html"
        may_pass = (status == 200 and not is_page) or status in (408, 429) or status >= 500
        if may_pass and not any(words in cause for words in self.not_retried):
            wait = min(refusals.retry_after(response.headers), TIMEOUTS.busy)
            raise Retryable(cause, busy=status == 429 or "queue is full" in cause, wait=wait)
        if method == "POST" and (status < 400 or status in (404, 405)):
            raise NotFound(f"{self.url} does not serve {route} ({cause}). Give the URL of {self.kind}.")
        raise refusals.of_one_request(cause)

    async def _send(
        self, method: str, route: str, body: Json | None, timeout: float
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=TIMEOUTS.ping)
        address = self.url + route + (f"{'&' if '?' in route else '?'}{self._query}" if self._query else "")
        # The key is no header of the session's, since aiohttp shows those to a proxy.
        async with self._session.request(
            method, address, json=body, headers=self._headers, timeout=limits, proxy=self._proxy, allow_redirects=False
        ) as response:
            content = await response.read()
        self._heard = time.monotonic()
        return response, content

    async def _watch(self) -> None:
        """Return once the server holds requests and answers nothing at all, as when its machine is gone."""
        while True:
            await asyncio.sleep(TIMEOUTS.silence)
            asked = time.monotonic()
            if self._sent and asked - self._heard > TIMEOUTS.silence:
                try:
                    # Not /health: it generates a token, and so fails on a server that is only slow.
                    await self._exchange("GET", "/v1/models", None, TIMEOUTS.ping)
                except TimeoutError:
                    # A time-out that fired late means that our own process was held up, not the server.
                    if self._heard < asked and time.monotonic() - asked < TIMEOUTS.ping + TIMEOUTS.silence:
                        return
                except (RowError, EngineError, *FAULTS):
                    pass

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # Most servers close a connection that is idle for 5 s; leaving first avoids writing to a closed one.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3)
        return aiohttp.ClientSession(connector=connector)

    def _dead(self, error: Exception) -> EngineError:
        proxied = " It is reached through your proxy; NO_PROXY lists the hosts that are not." if self._proxy else ""
        return EngineError(
            f"The server at {self.url} does not answer ({self._describe(error)}). "
            f"Check the URL and that the server is running, then try again.{proxied}"
        )

    def _describe(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own text holds the proxy's login.
            return f"the proxy answered HTTP {error.status}"
        return "timed out" if isinstance(error, TimeoutError) else self._scrub(str(error) or type(error).__name__)

    def _scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:400]


def _new_tokens(body: Json) -> int:
    """The most tokens that a request asks for, under any dialect's name for that."""
    settings = body.get("sampling_params") or body.get("options") or body
    names = ("max_new_tokens", "max_tokens", "max_completion_tokens", "n_predict", "num_predict")
    return max(settings.get(name, 0) for name in names)
