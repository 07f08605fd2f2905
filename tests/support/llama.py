"""A real llama-server and a real Ollama, with a GGUF file made from the model that the other tests use."""

import atexit
import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np

from structgen.engines.download import model_folder
from tests.support.mock_sglang import until
from tests.support.sglang import MODEL, fetch, free_port, quiet

_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
_OTHER_NAMES = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"}

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def gguf_file(folder, model=MODEL):
    """Writes a SmolLM2 model into the folder, in float32, unless it is there already."""
    path = Path(folder) / f"{model.rpartition('/')[2]}.gguf"
    if not path.exists():
        _convert(model_folder(model, quiet), path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


@contextmanager
def llama_server(path, *flags, port=None):
    """Yields the server's URL."""
    port = port or free_port()
    command = ["llama-server", "--host", "127.0.0.1", "--port", str(port), "--threads", "1", *flags]
    with _serving([*command, *(["--model", str(path)] if path else [])], f"http://127.0.0.1:{port}", "/health") as url:
        yield url


@contextmanager
def ollama(path, home):
    """Yields the URL of an Ollama that has the file as its model "smol", with a context of 256 tokens."""
    host = f"127.0.0.1:{free_port()}"
    own = {"HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": "256", "OLLAMA_NO_CLOUD": "1"}
    environment = {"PATH": os.environ["PATH"]} | own
    (home / "Modelfile").write_text(f"FROM {path}\nPARAMETER num_thread 1\n")
    with _serving(["ollama", "serve"], f"http://{host}", "/api/version", environment) as url:
        subprocess.run(["ollama", "create", "smol"], cwd=home, env=environment, check=True, capture_output=True)
        yield url


@contextmanager
def _serving(command, url, route, environment=None):
    assert shutil.which(command[0]), f"{command[0]} is not on PATH; conda-forge has it"
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, start_new_session=True, **silent) as process:

        def ready():
            assert process.poll() is None, f"{command[0]} ended"
            return fetch(url + route)

        try:
            until(ready, 120)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@cache
def shared_gguf():
    return gguf_file(_until_exit.enter_context(TemporaryDirectory()))


@cache
def shared_llama():
    """The URL of a server that every test of a run may use."""
    # conda-forge's build has no fast kernels for float16, which the cache would otherwise use.
    return _until_exit.enter_context(llama_server(shared_gguf(), "--cache-type-k", "f32", "--cache-type-v", "f32"))


@cache
def shared_ollama():
    home = Path(_until_exit.enter_context(TemporaryDirectory()))
    return _until_exit.enter_context(ollama(shared_gguf(), home))


def random_walker(path):
    """Writes a tiny model that finds every byte equally likely, so that sampling it is a walk through the grammar."""
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, context=2048, width=32, inner=32, layers=1, heads=1, kv_heads=1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256)
    writer.add_tensor("token_embd.weight", np.zeros((259, 32), np.float32))
    for name in ("output_norm", *(f"blk.0.{name}" for name in _LAYER_NAMES.values())):
        writer.add_tensor(f"{name}.weight", np.zeros(32 if name.endswith("norm") else (32, 32), np.float32))
    _finish(writer)
    return path


def _add_shape(writer, context, width, inner, layers, heads, kv_heads):
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)


def _convert(source, path):
    from safetensors.torch import load_file

    config, tokenizer, options = (
        json.loads((source / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    sizes = ("max_position_embeddings", "hidden_size", "intermediate_size", "num_hidden_layers")
    _add_shape(writer, *map(config.get, sizes), config["num_attention_heads"], config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(options["chat_template"])

    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for key, tensor in load_file(source / "model.safetensors").items():
        key = key.removesuffix(".weight")
        if (name := _OTHER_NAMES.get(key)) is None:
            _, _, layer, part = key.split(".", 3)
            name = f"blk.{layer}.{_LAYER_NAMES[part]}"
            if count := heads.get(_LAYER_NAMES[part]):
                # llama.cpp rotates neighbouring pairs of a head's dimensions, where transformers pairs its halves.
                tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
        writer.add_tensor(f"{name}.weight", tensor.float().numpy())
    _finish(writer)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
