"""One contender in a process of its own: a JSON request on each line of stdin, and its reply on stdout.

python -m benchmarks.worker structgen|outlines MODEL THREADS DTYPE
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.workloads import GREEDY, WORKLOADS

# Yields (row index, text, confidence) as rows finish.
Answers = Iterator[tuple[int, str, dict[str, float]]]


def start_structgen(model: str, threads: int, dtype: str) -> Callable[[dict[str, Any]], Answers]:
    import structgen
    from structgen.engines.local import callers

    os.environ.update(STRUCTGEN_THREADS=str(threads), STRUCTGEN_DTYPE=dtype)
    engine = structgen.open_engine("local", model)
    if engine.precision != dtype:
        sys.exit(engine.reason)
    submit, first_wave = engine.submit, callers.FIRST_WAVE

    def prepare(request: dict[str, Any]) -> Answers:
        schema, prompt = WORKLOADS[request["workload"]]
        # The engine keeps the last prompt's beginning. An unrelated one keeps earlier runs from counting.
        structgen.generate(["x"], None, "{{name}}", sampling={"max_new_tokens": 1}, retries=0, engine=engine)
        engine.submit = lambda one: submit(one._replace(logprobs=request.get("confidence", True)))
        callers.FIRST_WAVE = first_wave if request.get("first_wave", True) else engine.window
        # With no retries, every contender answers each row once.
        records = structgen.stream(
            request["rows"], schema, prompt, sampling=GREEDY, examples=request.get("examples"), retries=0, engine=engine
        )
        return ((record["row"], record["raw"], record["confidence"]) for record in records)

    return prepare


def start_outlines(model: str, threads: int, dtype: str) -> Callable[[dict[str, Any]], Answers]:
    import outlines
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(threads)
    network = AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    wrapped = outlines.from_transformers(network, AutoTokenizer.from_pretrained(model))

    def answers(generator: Any, chats: list[Any], size: int) -> Answers:
        # Batches of like length have the least padding.
        order = sorted(range(len(chats)), key=lambda index: len(json.dumps(chats[index])))
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            inputs = [outlines.inputs.Chat(chats[index]) for index in batch]
            texts = generator.batch(inputs, max_new_tokens=GREEDY["max_new_tokens"], do_sample=False)
            yield from ((index, text, {}) for index, text in zip(batch, texts, strict=True))

    def prepare(request: dict[str, Any]) -> Answers:
        generator = outlines.Generator(wrapped, WORKLOADS[request["workload"]].schema)
        return answers(generator, request["chats"], request["batch"])

    return prepare


def timed(answers: Answers) -> dict[str, Any]:
    start, found, first = time.perf_counter(), [], None
    for answer in answers:
        found.append(answer)
        first = first or time.perf_counter() - start
    seconds = time.perf_counter() - start
    _, texts, confidence = zip(*sorted(found), strict=True)
    return {"texts": texts, "confidence": confidence, "seconds": seconds, "first": first}


def main() -> None:
    name, model, threads, dtype = sys.argv[1:]
    replies, sys.stdout = sys.stdout, sys.stderr
    # Loading the model and compiling the schema are outside the clock, for every contender.
    prepare = {"structgen": start_structgen, "outlines": start_outlines}[name](model, int(threads), dtype)
    for line in sys.stdin:
        reply = timed(prepare(json.loads(line)))
        reply["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
