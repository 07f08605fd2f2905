"""What a server's refusal means: try again, give up on this row, or end the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from structgen.errors import EngineError, RowError, TooLong

# How OpenAI, OpenRouter, vLLM, SGLang, LM Studio and Gemini say that a prompt does not fit.
_TOO_LONG = re.compile(r"context[ _](length|window)|maximum allowed length|input token count.*exceeds", re.IGNORECASE)


class Retryable(Exception):
    """An attempt failed, and another may succeed."""

    def __init__(self, cause: str, *, busy: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.busy, self.wait = busy, wait


class AccessDenied(EngineError):
    """The server wants a key, or another one."""


class NotFound(EngineError):
    """The server lacks the route, or the model that was named."""


class Forbidden(AccessDenied):
    """A 403, which some servers also send for one prompt or one parameter."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.cause = cause


def message(reply: object) -> str:
    """The words of an error, which servers nest in different ways."""
    reply = reply[0] if isinstance(reply, list) and len(reply) == 1 else reply
    while isinstance(reply, dict) and (key := next((k for k in ("error", "message", "detail") if k in reply), None)):
        reply = reply[key]
    return str(reply)


def status_inside(reply: object) -> int:
    """A gateway that has already sent 200 puts the status of a later failure into the body."""
    if not isinstance(reply, dict):
        return 200
    error = reply.get("error")
    code = error.get("code") if isinstance(error, dict) else None
    return code if type(code) is int and code >= 400 else 400 if error else 200


def ending(url: str, status: int, reply: object, cause: str) -> EngineError | None:
    """The error, if no wait mends this refusal and it may hold for every row."""
    if status == 402 or (status == 429 and "insufficient_quota" in str(reply)):
        return EngineError(f"The account at {url} has no credit left ({cause}). Add some, then resume the run.")
    if status == 407:
        return EngineError(f"The proxy wants a login ({cause}). Name it as http://user:password@host:port.")
    if status in (401, 403):
        text = f"The server at {url} refused access ({cause}). Set STRUCTGEN_API_KEY to its key."
        return Forbidden(text, cause) if status == 403 else AccessDenied(text)
    return None


def of_one_request(cause: str) -> RowError:
    return (TooLong if _TOO_LONG.search(cause) else RowError)(f"The server refused this request ({cause})")


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds for which the server asks to be left alone."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["Retry-After"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time())
    return 0
