"""Each runner against the model's ordinary forward pass."""

import copy
import random

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from structgen.engines.local.choice import QUANTISED
from structgen.engines.local.cpu import CpuRunner
from structgen.engines.local.families import BULK_HYBRIDS, FAMILIES, takes_int8
from structgen.engines.local.gpu.runner import GpuRunner
from structgen.engines.local.loading import make_runner
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Read, Stream
from structgen.engines.local.sampler import Draw, mask_of
from structgen.sampling import Sampling
from tests.conftest import SMALL_MODEL
from tests.engines.local.tiny import GPU

VOCABULARY = 400
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.3,
}
# Shorter than the prefix and than a row, so that the window cuts through both.
WINDOW = {"sliding_window": 9}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
# Each family takes those of these that it has.
WHERE_KNOWN = MIXED | {
    "use_sliding_window": True,
    "logits_scaling": 4.0,
    "logit_scale": 0.3,
    "attn_logit_softcapping": 0.5,
    "final_logit_softcapping": 3.0,
    "no_rope_layer_interval": 2,
    "no_rope_layers": [1, 0],
    "mlp_layer_types": ["dense", "sparse"],
    "first_k_dense_replace": 1,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 8,
    "ffn_dim": 48,
    "word_embed_proj_dim": 32,
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_experts_per_tok", "moe_k", "moe_topk"], 2),
    **dict.fromkeys(["n_group", "topk_group", "n_shared_experts"], 1),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size", "shared_intermediate_size"], 16),
}
LATENT = {"num_key_value_heads": 4, "kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 4}
ATTENTION_ONLY = {"layer_types": ["full_attention"] * 2}
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
DELTA = HYBRID | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 8, "mamba_chunk_size": 8, "mamba_n_groups": 1}
SHARED_KEYS = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": MIXED["layer_types"] * 2}
PARTICULAR = {
    **dict.fromkeys(["deepseek_v2", "deepseek_v3", "glm4_moe_lite", "minicpm3", "youtu"], LATENT | {"v_head_dim": 6}),
    "gemma3n_text": SHARED_KEYS | {"activation_sparsity_pattern": [0.9, 0.0, 0.0, 0.0]},
    "gemma4_text": SHARED_KEYS | {"global_head_dim": 16, "num_experts": None},
    "gemma4_unified_text": SHARED_KEYS | {"global_head_dim": 16},
    "granitemoehybrid": ATTENTION_ONLY | MAMBA | {"position_embedding_type": "rope"},
}
OTHERS = {
    "gptj": {"rotary_dim": 4},
    "bloom": {},
    "mamba": {},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 8},
    "falcon_mamba": {},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": DELTA,
    "granitemoehybrid": HYBRID | MAMBA,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "nemotron_h": {"layers_block_type": ["mamba", "attention"], "mamba_num_heads": 8, "mamba_head_dim": 8},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "qwen3_5_moe_text": DELTA,
    "qwen3_next": DELTA,
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64},
}
# Those that also read images or sound, and the model type of their text part.
WRAPPED = {"gemma3": "gemma3_text", "gemma4": "gemma4_text"}


def settings(family, particular):
    known = AutoConfig.for_model(family).to_dict()
    return SIZES | {name: value for name, value in WHERE_KNOWN.items() if name in known} | particular


def tiny(family, particular=None):
    torch.manual_seed(0)
    text = WRAPPED.get(family, family)
    options = settings(text, PARTICULAR.get(text, {}) if particular is None else particular)
    if family in WRAPPED:
        options = {"text_config": options} | ({"vision_config": VISION} if family == "gemma3" else {})
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **options), attn_implementation="eager")
    network.eval()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.3)
    return network


@torch.inference_mode()
def largest_error(network, runner, rounds):
    """Feed rows of two prefixes and of none in uneven pieces, replacing some on the way."""
    chance = random.Random(0)

    def tokens(count):
        return [chance.randrange(1, VOCABULARY) for _ in range(count)]

    prefixes = [None]
    if runner.shares_prefixes:
        prefixes += [Stream(tokens(14)), Stream(tokens(3))]
        runner.run([(prefixes[1], 5), (prefixes[2], 3)], [])
        runner.run([(prefixes[1], 9)], [])
    streams = [Stream([], prefixes[at % len(prefixes)]) for at in range(5)]
    errors = []
    for number in range(rounds):
        for stream in streams:
            stream.ids += tokens(chance.choice([1, 1, 2, 3, 7, 20]))
        if number == 1:
            runner.release(streams[1])
        if number == 2:
            runner.revise(streams[2], 0, streams[2].ids[:1] + tokens(4))
        allowed = [
            np.isin(range(network.config.get_text_config().vocab_size), tokens(chance.choice([3, 3000])))
            for _ in streams
        ]
        # So hot a draw takes an unlikely token, with which the likeliest are reported.
        draws = [Draw(mask_of(row), Sampling(temperature=1e3), chance.random(), {}) for row in allowed]
        reads = [Read(stream, len(stream.ids), draw) for stream, draw in zip(streams, draws, strict=True)]
        results = runner.run([(stream, stream.pending) for stream in streams], reads)
        for stream, row, drawn in zip(streams, allowed, results, strict=True):
            ids = (stream.prefix.ids if stream.prefix else []) + stream.ids
            logits = network(torch.tensor([ids])).logits[0, -1].float()
            expected = logits.masked_fill(torch.from_numpy(~row), -torch.inf).log_softmax(-1)
            errors += [abs(found - expected[token]) / logits.std() for token, found in [drawn[:2], *drawn.likelier]]
    return np.max(errors)


@pytest.mark.parametrize("family", [*sorted(FAMILIES), *WRAPPED])
def test_the_tuned_path_gives_the_logits_of_the_ordinary_pass(family):
    network = tiny(family)
    runner = make_runner(copy.deepcopy(network), 1 << 20)
    assert type(runner) is CpuRunner
    assert not runner.notes
    assert largest_error(network, runner, rounds=3) < 1e-3
    assert largest_error(network, GpuRunner(copy.deepcopy(network).to(GPU), 1 << 20), rounds=3) < 1e-3
    if takes_int8(network.config):
        for precision in QUANTISED:
            stored = copy.deepcopy(network).to(torch.bfloat16)
            assert largest_error(network, make_runner(stored, 1 << 20, precision), rounds=1) < 1


@pytest.mark.parametrize("family", sorted(OTHERS.keys() | BULK_HYBRIDS))
def test_so_does_the_slow_path(family):
    network = tiny(family, OTHERS[family])
    runner = make_runner(network, 1 << 20)
    assert type(runner) is PlainRunner
    assert runner.shares_prefixes == (family not in ("mamba", "falcon_mamba", "jamba"))
    assert "slow path" in runner.notes[0]
    assert largest_error(network, runner, rounds=3) < 1e-3


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.5), ("int8", 1), ("int8-weights", 0.3)]
)
def test_logits_on_smollm2(precision, tolerance):
    network = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    stored = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype="auto" if precision in QUANTISED else precision)
    assert largest_error(network, make_runner(stored, 1 << 26, precision), rounds=1) < tolerance


@torch.inference_mode()
def test_int8_does_not_round_the_likeliest_tokens_logits():
    runner = make_runner(tiny("llama"), 1 << 20, "int8")
    states = runner.feed([(Stream([5, 6, 7]), 3)], [2])
    (logits,) = runner.logits(states, [np.arange(50, VOCABULARY)])
    exact = runner.network.lm_head(states)[0, 50:].numpy()
    order = exact.argsort()
    assert np.allclose(logits[order[-16:]], exact[order[-16:]], atol=1e-5)
    assert 1e-3 < np.abs(logits - exact).max() < 0.2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["mistral", "gemma2"])
def test_16_bits_under_a_window_that_hides_the_prefix(family, dtype):
    network = tiny(family)
    assert largest_error(network, make_runner(copy.deepcopy(network).to(dtype), 1 << 20), rounds=3) < 0.5
    assert largest_error(network, GpuRunner(copy.deepcopy(network).to(GPU, dtype), 1 << 20), rounds=3) < 0.5


def test_rows_stay_within_the_short_rotation_of_longrope():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
    sizes = {"max_position_embeddings": 512, "original_max_position_embeddings": 128}
    config = AutoConfig.for_model("phi3", **SIZES, **sizes, rope_parameters=rope)
    assert make_runner(AutoModelForCausalLM.from_config(config), 1 << 20).context == 128
