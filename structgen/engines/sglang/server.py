"""Someone else's SGLang server, or a router in front of several."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.sglang.by_ids import ByIds, load_tokenizer
from structgen.engines.sglang.by_text import ByText
from structgen.engines.sglang.client import PROBE, Client
from structgen.engines.sglang.over_http import Http
from structgen.engines.sglang.wire import Json
from structgen.errors import EngineError

_DECIDES_ANSWERS = (
    *("model_path", "tokenizer_path", "served_model_name", "revision", "weight_version", "version"),
    *("dtype", "quantization", "kv_cache_dtype", "grammar_backend", "preferred_sampling_params", "max_model_len"),
)


def connect(url: str, model: str | None, api_key: str | None, progress: Progress) -> Client:
    """`model` names the tokenizer, for a server whose own model path means nothing on this machine."""
    http = Http(url, api_key)
    client = Client("server", http)
    try:
        progress(f"Connecting to {http.url}", None)
        facts = client.call(lambda: describe(http)).result()
        served = facts.get("served_model_name") or facts.get("model_path") or model or "default"
        client.model = hub_name(served)
        client.reason = f"The SGLang server at {http.url} was chosen."
        by_ids = _find_tokenizer(http, facts, model, client.probe(), progress)
        if by_ids:
            client.start(by_ids, facts, plain_logprobs=False)
        else:
            by_text = ByText(http, served)
            client.probe_chat(by_text)
            client.start(by_text, facts, plain_logprobs=False)
            client.reason += " Its tokenizer is not available here, so prompts are sent as text."
        client.identity = identity(facts, http.url, model, bool(by_ids))
    except BaseException:
        client.close()
        raise
    return client


async def describe(http: Http) -> Json:
    """The server's options and model. A router tells only some of them."""
    cards = (await http.get("/v1/models")).get("data") or [{}]
    options = await http.get("/server_info", "/get_server_info", slow=True)  # It waits for the running batch.
    model = await http.get("/model_info", "/get_model_info")
    facts = {"served_model_name": cards[0].get("id")} | options | model
    return facts | {"max_model_len": cards[0].get("max_model_len")}


def identity(facts: Json, *more: Any) -> str:
    return json.dumps(["sglang", *more, *(facts.get(key) for key in _DECIDES_ANSWERS)], default=str)


def weights_stamp(folder: Path) -> list[tuple[str, int, int]]:
    """Changes when a model is saved again into the same folder."""
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def hub_name(path: str) -> str:
    """The model's id, where `path` is a folder in a Hugging Face cache."""
    found = re.search(r"models--([^/]+?)--([^/]+)/snapshots/", path)
    return f"{found[1]}/{found[2]}" if found else path


def _find_tokenizer(http: Http, facts: Json, model: str | None, probe: list[int], progress: Progress) -> ByIds | None:
    def load(name: str) -> ByIds:
        by_ids = ByIds(http, load_tokenizer(model_folder(name, progress, weights=False)), facts.get("max_model_len"))
        if probe and PROBE.encode() not in b"".join(map(by_ids.spell, probe)):
            raise EngineError(
                f'The tokenizer of "{name}" is not that of the server at {http.url}, which runs '
                f'"{facts.get("model_path")}". Name the server\'s model, or leave the model out.'
            )
        return by_ids

    if model:
        return load(model)
    path = facts.get("tokenizer_path") or facts.get("model_path") or ""
    for name in dict.fromkeys((path, hub_name(path))):
        with suppress(EngineError, OSError):
            if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or (name and Path(name).is_dir()):
                return load(name)
    return None
