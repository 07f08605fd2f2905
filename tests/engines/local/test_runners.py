"""Each runner against the model's ordinary forward pass."""

import copy
import random

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from structgen.engines.local.loading import make_runner
from structgen.engines.local.packed import FAMILIES, PackedRunner
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Stream
from tests.conftest import SMALL_MODEL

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
    "initializer_range": 0.3,
}
# Shorter than the prefix and than a row, so that the window cuts through both.
WINDOW = {"sliding_window": 9}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
CONFIGS = {
    "llama": SIZES,
    "mistral": SIZES | WINDOW,
    "qwen2": SIZES | MIXED | {"use_sliding_window": True},
    "qwen3": SIZES,
    "gemma": SIZES,
    "gemma2": SIZES | MIXED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
    "gemma3_text": SIZES | MIXED,
    "gemma3": {"text_config": SIZES | MIXED, "vision_config": VISION},
    "phi": SIZES,
    "phi3": SIZES | WINDOW,
}
OTHERS = {
    "gpt2": {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.3},
    "bloom": {"vocab_size": VOCABULARY, "hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mamba": {"vocab_size": VOCABULARY, "hidden_size": 32, "num_hidden_layers": 2},
}


def tiny(family):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **(CONFIGS | OTHERS)[family])
    network = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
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
        runner.feed([(prefixes[1], 5), (prefixes[2], 3)])
        runner.feed([(prefixes[1], 9)])
    streams = [Stream([], prefixes[at % len(prefixes)]) for at in range(5)]
    errors = []
    for number in range(rounds):
        for stream in streams:
            stream.ids += tokens(chance.choice([1, 1, 2, 3, 7, 20]))
        if number == 1:
            runner.release(streams[1])
        states = runner.feed([(stream, stream.pending) for stream in streams])
        allowed = [np.array(sorted(set(tokens(chance.choice([3, 3000]))))) for _ in streams]
        for stream, few, logits in zip(streams, allowed, runner.logits(states, allowed), strict=True):
            ids = (stream.prefix.ids if stream.prefix else []) + stream.ids
            expected = network(torch.tensor([ids])).logits[0, -1].float().numpy()
            errors.append(np.abs(logits - expected[few]).max() / expected.std())
    return np.max(errors)


def test_every_tuned_family_is_tested():
    assert CONFIGS.keys() == FAMILIES


@pytest.mark.parametrize("family", CONFIGS | OTHERS)
def test_logits_are_those_of_the_ordinary_pass(family):
    network = tiny(family)
    runner = make_runner(copy.deepcopy(network), 1 << 20)
    assert type(runner) is (PackedRunner if family in CONFIGS else PlainRunner)
    assert largest_error(network, runner, rounds=4) < 1e-3


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.5)])
def test_logits_on_smollm2(dtype, tolerance):
    network = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    runner = make_runner(copy.deepcopy(network).to(dtype), 1 << 26)
    assert largest_error(network, runner, rounds=2) < tolerance


def test_rows_stay_within_the_short_rotation_of_longrope():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
    sizes = {"max_position_embeddings": 512, "original_max_position_embeddings": 128}
    config = AutoConfig.for_model("phi3", **SIZES, **sizes, rope_parameters=rope)
    assert make_runner(AutoModelForCausalLM.from_config(config), 1 << 20).context == 128
