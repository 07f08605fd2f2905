"""Someone else's SGLang server, or a router in front of several."""

import hashlib
import json
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from structgen.engines.base import Answer, Progress, Request
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.engines.servers.client import PROBE, Json
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.by_text import ByText
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.grammars import GrammarGate, cache_warning
from structgen.engines.sglang.over_http import SGLangHttp
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError

_DECIDES_ANSWERS = (
    *("model_path", "tokenizer_path", "served_model_name", "revision", "weight_version", "version"),
    *("dtype", "quantization", "kv_cache_dtype", "grammar_backend", "preferred_sampling_params", "max_model_len"),
)
_WATCHED = (*_DECIDES_ANSWERS, "listed_name")


class Connected(SGLangClient):
    """A server that others may restart or load another model into."""

    def __init__(self, http: SGLangHttp) -> None:
        super().__init__("server", http)
        self._http = http
        self._gate = GrammarGate(cores=2)  # We cannot know how many it has, so this is a low guess.
        self.remote = http.remote

    def notes(self, request: Request) -> list[str]:
        return super().notes(request) + cache_warning(request)

    def watch_model(self, info: Json) -> Json:
        """From now on, answers count only while the server has the model of `info`. Returns what stands for it."""
        self._described = self._decisive(info, _WATCHED, with_files=True)
        return self._described

    async def _answer(self, request: Request) -> Answer:
        async with self._gate.admit(request):
            return await super()._answer(request)

    async def _describe_model(self, thorough: bool) -> Json:
        if "workers_count" in self._info:
            # A router passes /model_info on to one worker, which may have died while the others work.
            listed = await _listed(self._http)
            with suppress(EngineError):
                listed |= await _model_info(self._http) if thorough else {}
            return self._decisive(listed, listed, with_files=False)
        if thorough:
            return self._decisive(await describe(self._http), _WATCHED, with_files=True)
        info = await _model_info(self._http) or await _listed(self._http)
        return self._decisive(info, info, with_files=False)

    def _decisive(self, info: Json, told: Container[str], *, with_files: bool) -> Json:
        decisive = {key: info.get(key) for key in _WATCHED if key in told}
        if with_files and not self.remote:
            decisive["files"] = folder_files(info.get("model_path") or "")
        return decisive


def connect(url: str, model: str | None, api_key: str | None, progress: Progress) -> Connected:
    """`model` names the tokenizer, for a server whose own model path means nothing on this machine."""
    http = SGLangHttp(url, api_key)
    client = Connected(http)
    with client.opening():
        progress(f"Connecting to {http.url}", None)
        info = client.call(lambda: describe(http)).result()
        served = info.get("served_model_name") or info.get("model_path") or model or "default"
        client.model = hub_name(served)
        client.reason = f"The SGLang server at {http.url} was chosen."
        by_ids, template = _find_tokenizer(http, info, model, client.probe(), progress) or (None, None)
        if by_ids:
            client.start(by_ids, info, plain_logprobs=False)
        else:
            by_text = ByText(http, served)
            client.probe_chat(by_text)
            client.start(by_text, info, plain_logprobs=False)
            client.reason += " Its tokenizer is not available here, so prompts are sent as text."
        client.identity_v1 = identity(info, http.url, model, bool(by_ids))
        client.identity = identity(info, http.url, client.watch_model(info).get("files"), template)
    return client


async def describe(http: SGLangHttp) -> Json:
    """The server's options and model. A router tells only some of them."""
    listed = await _listed(http)
    options = await http.get("/server_info", "/get_server_info", slow=True)  # It waits for the running batch.
    return {"served_model_name": listed["listed_name"]} | options | await _model_info(http) | listed


def context_length(info: Json) -> int | None:
    """The most tokens in one request. A small cache makes that far less than the model's context."""
    context, longest_prompt = info.get("max_model_len"), info.get("max_req_input_len")
    return min(context, longest_prompt + 1) if context and longest_prompt else context


def identity(info: Json, *more: Any) -> str:
    return json.dumps(["sglang", *more, *(info.get(key) for key in _DECIDES_ANSWERS)], default=str)


def weights_stamp(folder: Path) -> list[tuple[str, int, int]]:
    """Changes when a model is saved again into the same folder."""
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def hub_name(path: str) -> str:
    """The model's id, where `path` is a folder in a Hugging Face cache."""
    found = re.search(r"models--([^/]+?)--([^/]+)/snapshots/", path)
    return f"{found[1]}/{found[2]}" if found else path


async def _listed(http: SGLangHttp) -> Json:
    card = ((await http.get("/v1/models")).get("data") or [{}])[0]
    return {"listed_name": card.get("id"), "max_model_len": card.get("max_model_len")}


async def _model_info(http: SGLangHttp) -> Json:
    return await http.get("/model_info", "/get_model_info")


def folder_files(path: str) -> str | None:
    """The fingerprint of a model's folder, if we can read it."""
    with suppress(OSError):
        if Path(path).is_absolute():
            return fingerprint(Path(path))
    return None


def _find_tokenizer(
    http: SGLangHttp, info: Json, model: str | None, probe: list[int], progress: Progress
) -> tuple[ByIds, str] | None:
    """The dialect, and a digest of its chat template."""

    def load(name: str) -> tuple[ByIds, str]:
        tokenizer = load_tokenizer(model_folder(name, progress, weights=False))
        by_ids = ByIds(http, tokenizer, context_length(info))
        if probe and PROBE.encode() not in b"".join(map(by_ids.spell, probe)):
            raise EngineError(
                f'The tokenizer of "{name}" is not that of the server at {http.url}, which runs '
                f'"{info.get("model_path")}". Name the server\'s model, or leave the model out.'
            )
        return by_ids, hashlib.sha256(str(tokenizer.chat_template).encode()).hexdigest()[:16]

    if model:
        return load(model)
    path = info.get("tokenizer_path") or info.get("model_path") or ""
    for name in dict.fromkeys((path, hub_name(path))):
        with suppress(EngineError, OSError):
            if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or (name and Path(name).is_dir()):
                return load(name)
    return None
