"""The GPU's path. Its logits are tested for every family beside the other runners'."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM

from structgen.compiler.grammar import Grammar
from structgen.engines.base import Cell, Prompt, Request
from structgen.engines.local import cache, loading
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.gpu import attention, check
from structgen.engines.local.gpu.runner import GpuRunner
from structgen.engines.local.runner import Read, Stream
from structgen.engines.local.sampler import Draw, mask_of
from structgen.errors import EngineError
from structgen.sampling import Sampling, check_sampling
from structgen.settings import load_settings
from tests.conftest import SMALL_MODEL
from tests.engines.local.test_runners import SIZES, VOCABULARY, largest_error, tiny
from tests.engines.local.tiny import GPU, tiny_runner

EVERYTHING = mask_of(np.ones(VOCABULARY, bool))
GREEDY = Draw(EVERYTHING, Sampling(temperature=0), None, {})


class Counted(TorchDispatchMode):
    """The "meta" device stands in for a GPU. It holds no numbers, so any other look at one raises an error."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        target = (kwargs or {}).get("device")
        if function is torch.ops.aten._to_copy.default and target not in (None, args[0].device):
            self.counts[f"to {target.type}"] += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype, device=target)
        self.counts["views" if function.is_view else "operations"] += 1
        return function(*args, **kwargs or {})


def on_gpu(network, cache_bytes):
    return GpuRunner(network.to(GPU), cache_bytes)


def deep(family):
    config = AutoConfig.for_model(family, **SIZES | {"num_hidden_layers": 24})
    return AutoModelForCausalLM.from_config(config).eval()


def busy_step(runner, rows):
    """A step in which rows of two prefixes read prompts or write, greedily or sampled, with penalties."""
    prefixes = [Stream([5] * 40), Stream([6] * 9)]
    streams = [Stream([7] * (1 + row % 50), prefixes[row % 2]) for row in range(rows)]
    runner.run([(stream, stream.pending) for stream in prefixes + streams], [])
    for row, stream in enumerate(streams):
        stream.ids += [8] * (1 + row % 3 if row % 16 else 60)
    sampled = Draw(EVERYTHING, Sampling(top_p=0.9), 0.5, {3: 1.0})
    reads = [Read(stream, len(stream.ids), GREEDY if row % 2 else sampled) for row, stream in enumerate(streams)]
    with Counted() as step:
        runner.run([(stream, stream.pending) for stream in streams], reads)
    return step.counts


@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma3_text"])
@torch.no_grad()
def test_a_step_has_few_operations_however_many_rows(family, monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK_PAIRS", 0)  # two blocks, wherever there are two rows
    network = deep(family)
    with Counted() as plain:
        network(torch.tensor([[5]]), past_key_values=network(torch.tensor([[5]])).past_key_values)
    runner = GpuRunner(network, 1 << 26)
    one, some, many = (busy_step(runner, rows)["operations"] for rows in (1, 8, 64))
    assert one <= some == many <= 1.5 * plain.counts["operations"] / 2


@pytest.mark.parametrize("rows", [1, 64])
@torch.no_grad()
def test_a_step_has_one_transfer_each_way(rows):
    counts = busy_step(GpuRunner(tiny("llama").to("meta"), 1 << 26), rows)
    assert (counts["to meta"], counts["to cpu"]) == (1, 1)


@pytest.mark.parametrize("family", ["mistral", "gemma2", "gpt_oss", "deepseek_v3"])
def test_two_blocks_and_a_growing_cache_give_the_same_logits(family, monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK_PAIRS", 0)
    monkeypatch.setattr(cache, "_FIRST_GPU_SLOTS", 2)
    monkeypatch.setattr(cache, "_FIRST_CPU_SLOTS", 2)
    network = tiny(family)
    assert largest_error(network, on_gpu(copy.deepcopy(network), 1 << 20), rounds=4) < 1e-3


def test_the_cache_grows_as_it_fills_up_to_its_capacity():
    kept, layer, sizes = cache.Cache(torch.float16, torch.device("meta"), 5000), torch.nn.Module(), []
    kept.write(layer, torch.zeros(1, dtype=torch.long, device="meta"), torch.zeros(1, 2, 8, device="meta"))
    for count in (1000, 1000, 3000):
        kept.free(kept.take(count))
        kept.take(count)
        sizes.append(len(kept.layer(layer)))
    assert sizes == [1024, 2048, 5000]


@torch.inference_mode()
def test_a_row_that_overflows_spoils_no_other():
    network = tiny("llama")
    network.get_input_embeddings().weight[9] = torch.inf
    runner = on_gpu(network, 1 << 20)

    def run(*rows):
        streams = list(map(Stream, rows))
        return runner.run([(stream, 3) for stream in streams], [Read(stream, 3, GREEDY) for stream in streams])

    (alone,), (broken, beside) = run([5, 6, 7]), run([5, 9, 7], [5, 6, 7])
    assert np.isnan(broken.logprob)
    assert beside[:2] == pytest.approx(alone[:2], abs=1e-4)


def test_answers_are_those_of_the_cpu(tokenizer):
    regex, answers = r'\{"name": "[A-Za-z ]{1,30}", "age": [1-9][0-9]?\}', []
    settings = check_sampling({"temperature": 0, "frequency_penalty": 1, "max_new_tokens": 20})
    prompts = [Prompt((), ("Who is ", Cell("the very " * row + "first?"))) for row in range(12)]
    for make in (loading.make_runner, on_gpu):
        with LocalEngine(*tiny_runner(tokenizer, 150, make), 1) as engine:
            futures = [engine.submit(Request(prompt, settings, Grammar(regex, regex))) for prompt in prompts]
            answers.append([future.result() for future in futures])
    for expected, found in zip(*answers, strict=True):
        assert found.text == expected.text
        assert np.array(found.tokens) == pytest.approx(np.array(expected.tokens), abs=1e-2)


def test_the_check_at_load_passes_rounding_and_refuses_a_wrong_kernel(monkeypatch):
    monkeypatch.setenv("STRUCTGEN_DTYPE", "bfloat16")
    monkeypatch.setattr(loading, "make_runner", lambda network, cache_bytes, *_: on_gpu(network, cache_bytes))
    loaded = loading.prepare(SMALL_MODEL, load_settings(), print, "cpu")
    ids = loaded.vocabulary.encode(Prompt(None, (check.TEXT,)))
    loaded = loaded._replace(probe=(ids, check.logits_on_cpu(loaded.network, ids)))
    assert check.error_of(on_gpu(loaded.network, 1 << 24), *loaded.probe) < check.TOLERANCE / 3

    attend = attention._attention
    monkeypatch.setattr(attention, "_attention", lambda *parts: attend(*parts[:3], parts[3].clamp(min=0), parts[4]))
    with pytest.raises(EngineError, match="GPU's results differ from the CPU's"):
        loading.start(loaded, load_settings())
