"""Whose runs a request may see."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field

import gradio as gr

from structgen.errors import InputError


def owner_of(token: object) -> str:
    """The store's name for a browser. A hash, so that the store holds no token and none names the command line."""
    if not (isinstance(token, str) and re.fullmatch("[0-9a-f]{32}", token)):
        raise InputError("This browser has no key for its runs. Reload the page.")
    return hashlib.sha256(token.encode()).hexdigest()


def caller_of(request: gr.Request) -> str:
    """Callers of the API have no key, so their share of the queue goes by their address. A Space has a proxy."""
    forwarded = request.headers.get("x-forwarded-for", "").partition(",")[0].strip()
    return f"api {forwarded or request.client.host}"


@dataclass(frozen=True)
class Invitation:
    """Opens one run of the operator's to whoever has the key, for as long as this server runs."""

    run_id: str
    key: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    def accepts(self, key: str) -> bool:
        return key.isascii() and secrets.compare_digest(key, self.key)

    def address(self, url: str) -> str:
        # A browser sends no fragment in a Referer, and it stays out of the server's log.
        return f"{url}#review={self.key}"
