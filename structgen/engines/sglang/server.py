"""Someone else's SGLang server, or a router in front of several."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.servers.client import PROBE, Json
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.by_text import ByText
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.over_http import SGLangHttp
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError

_DECIDES_ANSWERS = (
    *("model_path", "tokenizer_path", "served_model_name", "revision", "weight_version", "version"),
    *("dtype", "quantization", "kv_cache_dtype", "grammar_backend", "preferred_sampling_params", "max_model_len"),
)


def connect(url: str, model: str | None, api_key: str | None, progress: Progress) -> SGLangClient:
    """`model` names the tokenizer, for a server whose own model path means nothing on this machine."""
    http = SGLangHttp(url, api_key)
    client = SGLangClient("server", http)
    try:
        progress(f"Connecting to {http.url}", None)
        info = client.call(lambda: describe(http)).result()
        served = info.get("served_model_name") or info.get("model_path") or model or "default"
        client.model = hub_name(served)
        client.reason = f"The SGLang server at {http.url} was chosen."
        by_ids = _find_tokenizer(http, info, model, client.probe(), progress)
        if by_ids:
            client.start(by_ids, info, plain_logprobs=False)
        else:
            by_text = ByText(http, served)
            client.probe_chat(by_text)
            client.start(by_text, info, plain_logprobs=False)
            client.reason += " Its tokenizer is not available here, so prompts are sent as text."
        client.identity = identity(info, http.url, model, bool(by_ids))
    except BaseException:
        client.close()
        raise
    return client


async def describe(http: SGLangHttp) -> Json:
    """The server's options and model. A router tells only some of them."""
    cards = (await http.get("/v1/models")).get("data") or [{}]
    options = await http.get("/server_info", "/get_server_info", slow=True)  # It waits for the running batch.
    model = await http.get("/model_info", "/get_model_info")
    info = {"served_model_name": cards[0].get("id")} | options | model
    return info | {"max_model_len": cards[0].get("max_model_len")}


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


def _find_tokenizer(
    http: SGLangHttp, info: Json, model: str | None, probe: list[int], progress: Progress
) -> ByIds | None:
    def load(name: str) -> ByIds:
        by_ids = ByIds(http, load_tokenizer(model_folder(name, progress, weights=False)), context_length(info))
        if probe and PROBE.encode() not in b"".join(map(by_ids.spell, probe)):
            raise EngineError(
                f'The tokenizer of "{name}" is not that of the server at {http.url}, which runs '
                f'"{info.get("model_path")}". Name the server\'s model, or leave the model out.'
            )
        return by_ids

    if model:
        return load(model)
    path = info.get("tokenizer_path") or info.get("model_path") or ""
    for name in dict.fromkeys((path, hub_name(path))):
        with suppress(EngineError, OSError):
            if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or (name and Path(name).is_dir()):
                return load(name)
    return None
