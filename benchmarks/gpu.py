"""The built-in engine on a GPU beside transformers' `generate`, on the same prompts, weights and precision.

    python -m benchmarks.gpu MODEL [--random-weights] [--device cuda:0]

With --random-weights, MODEL needs only its config and tokenizer. structgen writes under a regex and scores every token.
`generate` writes as many tokens on average with no constraint and no scores, at the best of its batch sizes.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import mean, median
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from structgen.compiler import compile_pattern
from structgen.engines.base import Cell, Engine, Prompt, Request
from structgen.engines.local import load
from structgen.engines.tokens import Tokens
from structgen.sampling import check_sampling
from structgen.settings import load_settings

WORDS = ["the", "pub", "near", "river", "serves", "cheap", "food", "and", "is", "not", "for", "children", "in", "town"]
CHOICES = (
    r'\{"venue": (null|"(coffee shop|pub|restaurant)"), "food": (null|"(Chinese|English|French|Indian|Italian)"), '
    r'"area": (null|"(city centre|riverside)"), "family_friendly": (null|true|false)\}'
)
TEXT = r'"[^"]{1000,}"'  # never finished, so that every answer has `max_new_tokens`


class Workload(NamedTuple):
    name: str
    rows: int
    shared_words: int
    own_words: int
    regex: str
    sampling: dict[str, Any]
    batches: tuple[int, ...]


GREEDY, SAMPLED = {"temperature": 0, "max_new_tokens": 64}, {"top_p": 0.9, "max_new_tokens": 64}
WORKLOADS = [
    Workload("Four choices", 1024, 300, 30, CHOICES, GREEDY, (128, 256, 512)),
    Workload("Text", 512, 300, 30, TEXT, GREEDY, (128, 256, 512)),
    Workload("Sampled text", 512, 300, 30, TEXT, SAMPLED, (128, 256, 512)),
    Workload("Four choices from a document", 32, 300, 3000, CHOICES, GREEDY, (8, 32)),
    Workload("Text, one row", 1, 300, 30, TEXT, GREEDY, (1,)),
]


def prompts_of(workload: Workload, seed: int) -> list[Prompt]:
    chance = random.Random(seed)

    def text(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    turns = (("system", text(workload.shared_words)),)
    return [Prompt(turns, (Cell(text(workload.own_words)),)) for _ in range(workload.rows)]


def by_structgen(engine: Engine, workload: Workload, lengths: list[int], prompts: list[Prompt]) -> None:
    grammar, sampling = compile_pattern(workload.regex), check_sampling(workload.sampling)
    futures = [engine.submit(Request(prompt, sampling, grammar)) for prompt in prompts]
    lengths += [len(future.result().tokens or ()) for future in futures]


def by_generate(network: Any, tokens: Tokens, batch: int, options: dict[str, Any], prompts: list[Prompt]) -> None:
    for start in range(0, len(prompts), batch):
        ids = [tokens.encode(prompt) for prompt in prompts[start : start + batch]]
        inputs = tokens.tokenizer.pad({"input_ids": ids}, padding_side="left", return_tensors="pt")
        # Without cuDNN's attention, which is built anew for each length.
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            network.generate(**inputs.to(network.device), **options).tolist()


def measure(run: Callable[[list[Prompt]], None], workload: Workload, repeats: int) -> tuple[float, float]:
    """Rows/s, and the peak of the GPU's allocated memory in GB. Each pass has prompts of its own."""
    run(prompts_of(workload._replace(rows=min(workload.rows, 2)), -repeats))
    if on_cuda := torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    seconds = []
    for seed in range(repeats):
        prompts, start = prompts_of(workload, seed), time.perf_counter()
        run(prompts)
        seconds.append(time.perf_counter() - start)
    return workload.rows / median(seconds), torch.cuda.max_memory_allocated() / 1e9 if on_cuda else float("nan")


def compare(model: str, workloads: list[Workload], options: argparse.Namespace) -> None:
    ours, lengths = [], []
    with load(model, load_settings(), lambda *_: None, options.device) as engine:
        print(f"{engine.device}, {engine.precision}, torch {torch.__version__}, {load_settings().cache_mb} MB of cache")
        for workload in workloads:
            written: list[int] = []
            ours.append(measure(partial(by_structgen, engine, workload, written), workload, options.repeats))
            lengths.append(round(mean(written)))
    network = AutoModelForCausalLM.from_pretrained(model, dtype=engine.precision).to(options.device)
    tokens = Tokens(AutoTokenizer.from_pretrained(model))
    print(
        "| Workload | Rows | Tokens | Rows/s | Peak GB | `generate` | Batch | Peak GB | Lead |\n" + "| --- " * 9 + "|"
    )
    for workload, (rate, peak), length in zip(workloads, ours, lengths, strict=True):
        settings: dict[str, Any] = {"min_new_tokens": length, "max_new_tokens": length, "do_sample": False}
        if workload.sampling is SAMPLED:
            settings |= {"do_sample": True, "top_p": SAMPLED["top_p"], "top_k": 0}
        (theirs, their_peak), batch = max(
            (measure(partial(by_generate, network, tokens, batch, settings), workload, options.repeats), batch)
            for batch in workload.batches
        )
        print(
            f"| {workload.name} | {workload.rows} | {length} | {rate:.3g} | {peak:.1f} "
            f"| {theirs:.3g} | {batch} | {their_peak:.1f} | {rate / theirs:.1f}× |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--rows", type=int, default=1024, help="at most")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    workloads = [workload._replace(rows=min(workload.rows, options.rows)) for workload in WORKLOADS]
    with tempfile.TemporaryDirectory() as folder:
        if options.random_weights:
            torch.manual_seed(0)
            with torch.device(options.device):
                AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(options.model)).save_pretrained(folder)
            AutoTokenizer.from_pretrained(options.model).save_pretrained(folder)
        compare(folder if options.random_weights else options.model, workloads, options)


if __name__ == "__main__":
    main()
