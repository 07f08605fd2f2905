"""Refuse the requests that Gradio would act on before any handler of ours sees them."""

import ipaddress
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from structgen.settings import is_loopback

# Routes of Gradio's that fetch a URL, run a program or copy a session to disk. The page uses none of them.
_CLOSED = ("/gradio_api/proxy=", "/gradio_api/deep_link", "/gradio_api/process_recording")
_FORM_OVERHEAD = 64 << 10


class Guard:
    """`hosts` are the names that the server answers to besides loopback's, with `*` for any text."""

    def __init__(self, app: ASGIApp, megabytes: int, hosts: Sequence[str]) -> None:
        self._app = app
        self._megabytes = megabytes
        self._hosts = [_host_name(host) for host in hosts]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def refuse(status: int, message: str) -> None:
            await JSONResponse({"detail": message, "error": message}, status)(scope, receive, send)

        # Any web page can point its own name at this machine, and the browser then takes us for that page's server.
        if not self._answers_to(name := _host_name(Headers(scope=scope).get("host", ""))):
            fix = "If that is its reverse proxy, add the name to STRUCTGEN_ALLOWED_HOSTS."
            return await refuse(403, f"This server does not answer to the name {name!r:.100}. {fix}")
        path = scope["path"]
        if "://" in path or any(route in path for route in _CLOSED):
            return await refuse(404, "Not Found")
        if scope["method"] in ("GET", "HEAD", "OPTIONS"):
            return await self._app(scope, receive, send)

        body = await _read(receive, (self._megabytes << 20) + _FORM_OVERHEAD)
        if body is None:
            return await refuse(413, f"This server takes at most {self._megabytes:,} MB at a time. Send fewer rows.")
        if not Headers(scope=scope).get("content-type", "").startswith("multipart/") and (fault := _fault(body)):
            return await refuse(400, fault)
        waiting: list[Message] = [{"type": "http.request", "body": body}]
        del body

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replay, send)

    def _answers_to(self, name: str) -> bool:
        try:
            ipaddress.ip_address(name)  # An address cannot be pointed elsewhere.
        except ValueError:
            return is_loopback(name) or any(fnmatchcase(name, host) for host in self._hosts)
        return True


def _host_name(address: str) -> str:
    """The host in a `Host` header, or in a URL as the operator pasted it."""
    host = address.lower().rpartition("://")[2].partition("/")[0]
    return re.sub(r":\d*$", "", host).strip("[]").rstrip(".")


def looks_like_file(value: Any) -> bool:
    """Whether Gradio, which searches every input and output for files, would open this value or trip over it."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("path"), str)
        and "meta" in value
        and (not isinstance(value["meta"], dict) or value["meta"].get("_type") == "gradio.FileData")
    )


def holds_file(value: Any) -> bool:
    if isinstance(value, dict):
        return looks_like_file(value) or any(map(holds_file, value.values()))
    return isinstance(value, list) and any(map(holds_file, value))


async def _read(receive: Receive, limit: int) -> bytes | None:
    """The body, or None if it is too long. It is read to its end, or the client would miss the refusal."""
    chunks, size = [], 0
    while True:
        message = await receive()
        size += len(chunk := message.get("body", b""))
        if size <= limit:
            chunks.append(chunk)
        if not message.get("more_body"):
            return b"".join(chunks) if size <= limit else None


def _fault(body: bytes) -> str | None:
    faults = []

    def inspect(value: dict[str, Any]) -> dict[str, Any]:
        if looks_like_file(value):
            if not isinstance(value["meta"], dict):
                faults.append('Gradio takes an object with the keys "path" and "meta" for a file. Rename one of them.')
            elif "://" in value["path"]:
                faults.append("This server does not fetch URLs. Send the rows themselves.")
        return value

    try:
        json.loads(body, object_hook=inspect)
    except RecursionError:
        return "The request is nested too deeply."
    except ValueError:
        pass  # The login form is not JSON, and Gradio refuses broken JSON itself.
    return faults[0] if faults else None
