"""A random model of one layer, with a real tokenizer."""

from functools import cache

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from structgen.engines.local.loading import make_runner
from structgen.engines.local.vocabulary import Vocabulary

TOKEN_BYTES = 256
# Where there is no GPU, its path is tested on the CPU.
GPU = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def tiny_network(tokenizer, family="llama"):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    config = AutoConfig.for_model(family, vocab_size=len(tokenizer) + 64, initializer_range=1.0, **sizes, **ends)
    return AutoModelForCausalLM.from_config(config).eval()


def tiny_runner(tokenizer, tokens=10_000, make=make_runner):
    """A runner whose cache holds so many tokens, and its vocabulary. `runner.steps` has the tokens that it was fed."""
    runner = make(tiny_network(tokenizer), tokens * TOKEN_BYTES)
    runner.steps, run = [], runner.run

    def recorded(pieces, reads):
        runner.steps.append([stream.ids[stream.fed : stream.fed + count] for stream, count in pieces])
        return run(pieces, reads)

    runner.run = recorded
    return runner, _vocabulary(tokenizer)


@cache
def _vocabulary(tokenizer):
    return Vocabulary(tokenizer, tiny_network(tokenizer))
