"""Compile times, xgrammar's mask times against Outlines' regex, and soundness beside the peers.

    python -m benchmarks.compiler --peer-python PYTHON

PYTHON is an interpreter that has outlines-core; this environment needs the dev group.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from random import Random
from statistics import median
from typing import Any

import xgrammar
from pydantic import BaseModel, Field, ValidationError, create_model
from transformers import AutoTokenizer

from structgen import compile_schema
from tests.compiler.engines import CASES, LLGuidance, XGrammar, define

PROSE = 'The quick "brown" fox jumps over the lazy dog,\nand considers international affairs. '
DENSE = 'a "b" "c" "d"\n\\ '  # eight escapes, so that the shortest string has that many too
OUTLINES = """
import json, sys
from outlines_core.json_schema import build_regex_from_schema
for schema in json.load(sys.stdin):
    try:
        print(json.dumps(build_regex_from_schema(json.dumps(schema))))
    except Exception:
        print("null")
"""


def outlines_regexes(python: str, models: list[type[BaseModel]]) -> list[str | None]:
    schemas = json.dumps([model.model_json_schema() for model in models])
    done = subprocess.run([python, "-c", OUTLINES], input=schemas, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    result = function(*arguments)
    return result, (time.process_time() - start) * 1_000


def compile_in_xgrammar(info: Any, regex: str) -> tuple[Any, float]:
    return timed(xgrammar.GrammarCompiler(info, max_threads=1).compile_regex, regex)


def report_compile_times(models: dict[str, type[BaseModel]], info: Any) -> None:
    ours = {name: timed(compile_schema, model)[1] for name, model in models.items()}
    theirs = {name: compile_in_xgrammar(info, compile_schema(model).regex)[1] for name, model in models.items()}
    print("| Compiler | Median ms | Slowest ms | Slowest case |\n| --- | --- | --- | --- |")
    for label, times in (("structgen", ours), ("xgrammar, one thread, on our regex", theirs)):
        slowest = max(times, key=times.__getitem__)
        print(f"| {label} | {median(times.values()):.1f} | {times[slowest]:.1f} | {slowest} |")


def mean_mask_ms(info: Any, regex: str, tokens: list[int], every: int = 1) -> tuple[float, float]:
    compiled, compile_ms = compile_in_xgrammar(info, regex)
    matcher, mask = xgrammar.GrammarMatcher(compiled), xgrammar.allocate_token_bitmask(1, info.vocab_size)
    times = []
    for place, token in enumerate(tokens):
        if place % every == 0:
            times.append(timed(matcher.fill_next_token_bitmask, mask)[1])
        if not matcher.accept_token(token):
            raise SystemExit("The regex refused the text.")
    return sum(times) / len(times), compile_ms


def report_mask_times(bounds: list[int], python: str, tokenizer: Any, info: Any) -> None:
    print("\n| Bound | Our mask ms | Outlines' mask ms | Ratio | Our regex compiles in ms | Outlines' in ms |")
    print("| --- | --- | --- | --- | --- | --- |")
    for bound in bounds:
        model = create_model("Row", text=(str, Field(max_length=bound)))
        tokens = tokenizer.encode(json.dumps({"text": (DENSE + PROSE * bound)[:bound]}), add_special_tokens=False)
        ours, our_compile = mean_mask_ms(info, compile_schema(model).regex, tokens)
        # Outlines' masks take up to seconds each, so about 20 are timed, evenly spaced.
        regex = outlines_regexes(python, [model])[0] or ""
        theirs, their_compile = mean_mask_ms(info, regex, tokens, every=max(1, len(tokens) // 20))
        masks = f"{ours:.2f} | {theirs:.1f} | {theirs / ours:.0f}"
        print(f"| {bound} | {masks} | {our_compile:.0f} | {their_compile:.0f} |")


def is_sound(engine: Any, model: type[BaseModel], walks: int) -> bool:
    """Walks that never end, or that meet a dead end, give no text and count for nothing."""
    random = Random(0)
    for _ in range(walks):
        try:
            for text in engine.walks(random, 1):
                model.model_validate_json(text)
        except ValidationError:
            return False
        except AssertionError:
            continue
    return True


def report_soundness(models: list[type[BaseModel]], python: str, walks: int) -> None:
    outlines = dict(zip(models, outlines_regexes(python, models), strict=True))
    routes: dict[str, Callable[[type[BaseModel]], Any]] = {
        "structgen in xgrammar": lambda model: XGrammar(compile_schema(model).regex),
        "structgen in llguidance": lambda model: LLGuidance(compile_schema(model)._grammar.compact),
        "Outlines' regex in xgrammar": lambda model: outlines[model] and XGrammar(outlines[model]),
        "xgrammar's JSON Schema compiler": lambda model: XGrammar(schema=model.model_json_schema()),
        "llguidance's JSON Schema compiler": lambda model: LLGuidance(schema=model.model_json_schema()),
    }
    print(f"\n| Route | Compiles, of {len(models)} | No invalid text in {walks} walks |\n| --- | --- | --- |")
    for label, route in routes.items():
        verdicts = []
        for model in models:
            try:
                engine = route(model)
            except (RuntimeError, ValueError, AssertionError):
                continue
            if engine:
                verdicts.append(is_sound(engine, model, walks))
        print(f"| {label} | {len(verdicts)} | {sum(verdicts)} |", flush=True)
    print(f"\nCases with nothing checked afterwards: {sum(not compile_schema(m).checked_after for m in models)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--cases", type=int, default=len(CASES))
    parser.add_argument("--bounds", type=int, nargs="*", default=[64, 256, 2_000])
    parser.add_argument("--walks", type=int, default=100)
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
    models = {case["name"]: define(case["source"]) for case in CASES[: options.cases]}
    report_compile_times(models, info)
    report_mask_times(options.bounds, options.peer_python, tokenizer, info)
    report_soundness(list(models.values()), options.peer_python, options.walks)


if __name__ == "__main__":
    main()
