"""The operator's settings. Every `STRUCTGEN_*` variable is read here and nowhere else."""

import ipaddress
import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from structgen.errors import InputError


@dataclass(frozen=True)
class Limits:
    """Each is set by `STRUCTGEN_<NAME>`, such as `STRUCTGEN_MAX_ROWS`."""

    max_rows: int = 10_000_000  # rows times samples, in one run
    max_columns: int = 1_000
    max_new_tokens: int = 32_768
    max_prompt_chars: int = 1_000_000  # a filled template; also the schema and examples together
    max_file_mb: int = 2_048
    max_unpacked_mb: int = 4_096
    max_upload_mb: int = 200
    max_queue: int = 64
    max_store_mb: int = 10_240
    max_run_mb: int = 1_048_576  # the size of the rows times the samples, in one run
    max_visitor_mb: int = 10_240  # one visitor's share of the store
    max_visitor_runs: int = 64  # one visitor's share of the queue
    max_read_seconds: int = 120  # to read one page, or one document that has no pages
    max_read_mb: int = 1_536  # the memory of one process that reads documents
    max_scanned_pages: int = 2_000  # pages and pictures to recognise in one document


SPACE_LIMITS = Limits(
    max_rows=500,
    max_columns=100,
    max_new_tokens=1_024,
    max_prompt_chars=40_000,
    max_file_mb=5,
    max_unpacked_mb=50,
    max_upload_mb=5,
    max_queue=32,
    max_store_mb=1_024,
    max_run_mb=25,
    max_visitor_mb=64,
    max_visitor_runs=4,
    max_read_seconds=30,
    max_scanned_pages=20,
)


@dataclass(frozen=True)
class Settings:
    engine: str
    model: str | None
    sglang_options: dict[str, Any]
    api_key: str | None = field(repr=False)
    dtype: str
    threads: int | None
    cache_mb: int
    home: Path
    host: str
    port: int | None
    login: tuple[str, str] | None = field(repr=False)
    on_space: bool
    limits: Limits
    embedding_model: str | None = None  # Unset, each run chooses one.
    allowed_hosts: tuple[str, ...] = ()
    zero_gpu: bool = False

    @property
    def shared(self) -> bool:
        """Whether the server is there for other people too."""
        return self.on_space or not is_loopback(self.host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def load_settings() -> Settings:
    """Read the environment as it is now."""
    on_space = bool(os.environ.get("SPACE_ID"))
    defaults = SPACE_LIMITS if on_space else Limits()
    return Settings(
        engine=_text("engine") or "auto",
        model=_text("model"),
        sglang_options=_sglang_options(),
        api_key=_text("api_key"),
        dtype=_text("dtype") or "auto",
        threads=_count("threads"),
        cache_mb=_count("cache_mb") or 2_048,
        home=Path(_text("home") or "~/.structgen").expanduser(),
        host=_text("host") or ("0.0.0.0" if on_space else "127.0.0.1"),
        port=_count("port"),
        login=_login(),
        on_space=on_space,
        limits=Limits(**{limit.name: _count(limit.name) or getattr(defaults, limit.name) for limit in fields(Limits)}),
        embedding_model=_text("embedding_model"),
        allowed_hosts=tuple((_text("allowed_hosts") or "").replace(",", " ").split()),
        zero_gpu=os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"),
    )


def _text(name: str) -> str | None:
    return os.environ.get(f"STRUCTGEN_{name.upper()}", "").strip() or None


def _count(name: str) -> int | None:
    text = _text(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) > 0):
        raise InputError(f"STRUCTGEN_{name.upper()} is {text!r}. Set it to a whole number above 0, or unset it.")
    return int(text)


def _sglang_options() -> dict[str, Any]:
    try:
        options = json.loads(_text("sglang_options") or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise InputError('STRUCTGEN_SGLANG_OPTIONS is not a JSON object. Write it like {"tp_size": 2}.')
    return options


def _login() -> tuple[str, str] | None:
    text = _text("login")
    if text is None:
        return None
    user, _, password = text.partition(":")
    if not (user and password):
        raise InputError("STRUCTGEN_LOGIN needs a user name and a password. Write it as user:password.")
    return user, password
