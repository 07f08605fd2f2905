"""A real llama-server, with a GGUF file made from the model that the other tests use."""

import atexit
import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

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
    assert shutil.which("llama-server"), "llama-server is not on PATH; conda-forge has it as llama.cpp"
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "--model", str(path), "--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def ready():
            assert process.poll() is None, "llama-server ended"
            return fetch(url + "/health")

        try:
            until(ready, 120)
            yield url
        finally:
            process.kill()


@cache
def shared_gguf():
    return gguf_file(_until_exit.enter_context(TemporaryDirectory()))


@cache
def shared_llama():
    """The URL of a server that every test of a run may use."""
    # conda-forge's build has no fast kernels for float16, which the cache would otherwise use.
    return _until_exit.enter_context(llama_server(shared_gguf(), "--cache-type-k", "f32", "--cache-type-v", "f32"))


def _convert(source, path):
    import gguf
    from safetensors.torch import load_file

    config, tokenizer, options = (
        json.loads((source / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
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
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
