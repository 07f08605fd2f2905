"""How fast one long prompt is read, by the built-in engine and by llama-server, each up to its first token.

    python -m benchmarks.long_prompt --llama-server URL

Start llama-server on a Q8_0 copy of the model, with as many threads and a context that holds the prompt.
"""

import argparse
import json
import random
import time
import urllib.request
from collections import defaultdict
from statistics import median

import structgen
from benchmarks.workloads import hardware
from structgen.engines.base import Cell, Prompt, Request
from structgen.sampling import Sampling

# Each is one token, with the space before it.
WORDS = ["the", "party", "shall", "pay", "within", "days", "of", "notice", "and", "may", "end", "this", "agreement"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--llama-server", metavar="URL")
    parser.add_argument("--tokens", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    engine = structgen.open_engine("local", options.model)

    def ours(text: str) -> None:
        engine.submit(Request(Prompt(None, (Cell(text),)), Sampling(temperature=0, max_new_tokens=1))).result()

    def llama_server(text: str) -> None:
        body = json.dumps({"prompt": text, "n_predict": 1, "temperature": 0, "cache_prompt": False}).encode()
        urllib.request.urlopen(f"{options.llama_server.rstrip('/')}/completion", body).close()

    contenders = {"structgen": ours} | ({"llama-server": llama_server} if options.llama_server else {})
    rates = defaultdict(list)
    for seed, tokens in enumerate([8] + [options.tokens] * options.repeats):
        text = "".join(f" {word}" for word in random.Random(seed).choices(WORDS, k=tokens))
        for name, read in contenders.items():
            start = time.perf_counter()
            read(text)
            rates[name].append(tokens / (time.perf_counter() - start))
    print(f"{options.model} in {engine.precision}, {options.tokens:,} tokens, {hardware()}")
    for name, (_, *measured) in rates.items():
        print(f"{name}: {median(measured):.0f} tokens/s")


if __name__ == "__main__":
    main()
