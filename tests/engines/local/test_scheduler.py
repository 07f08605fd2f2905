from concurrent.futures import Future
from itertools import count

import pytest
import torch

from structgen.compiler.grammar import Grammar
from structgen.engines.base import Cell, Prompt, Request
from structgen.engines.local import branch, writer
from structgen.engines.local import scheduler as scheduling
from structgen.engines.local.scheduler import Scheduler
from structgen.sampling import check_sampling
from tests.engines.local.tiny import tiny_runner

TEN_DIGITS = "[0-9]{10}"  # ten steps, since each digit is a token


class Harness:
    def __init__(self, tokenizer, tokens=10_000):
        self.runner, self.vocabulary = tiny_runner(tokenizer, tokens)
        self.scheduler = Scheduler(self.runner, self.vocabulary)

    def submit(self, rows, regex=TEN_DIGITS, examples=lambda row: ()):
        sampling = check_sampling({"temperature": 0, "regex": regex})
        futures = [Future() for _ in range(rows)]
        for row, future in enumerate(futures):
            prompt = Prompt((("system", "Tell the truth."),), (Cell(row),), examples(row))
            self.scheduler.incoming.append((Request(prompt, sampling, Grammar(regex, regex)), future))
        return futures

    @torch.inference_mode()
    def run(self, *futures):
        """Step until these are done. Returns the number of rows and prefixes in each step."""
        known = len(self.runner.steps)
        while not all(future.done() for future in futures):
            assert self.scheduler.step()
        return [len(step) for step in self.runner.steps[known:]]


@pytest.fixture
def harness(tokenizer):
    return Harness(tokenizer)


def test_the_prefix_runs_once_with_examples_and_a_regex_for_each_row(harness, tokenizer):
    def examples(row):
        return ("user", f"{row + 1}"), ("assistant", "Yes.")

    futures = [future for size in (1, 2, 3) for future in harness.submit(3, f"[0-9]{{{size}}}", examples)]
    harness.run(*futures)
    with torch.inference_mode():
        assert not harness.scheduler.step()
    harness.run(*harness.submit(1, examples=examples))
    (tell,) = tokenizer.encode("Tell")
    assert sum(piece.count(tell) for step in harness.runner.steps for piece in step) == 1


def test_prefixes_that_take_turns_run_once_while_the_cache_has_room(tokenizer):
    harness, futures = Harness(tokenizer, tokens=200), []
    for row in range(6):
        futures.append(Future())
        prompt = Prompt((("system", f"Tell {row % 2}."),), (Cell(f"{row} " + "word " * 100),))
        request = Request(prompt, check_sampling({"temperature": 0}), Grammar("[0-9]", "[0-9]"))
        harness.scheduler.incoming.append((request, futures[-1]))
    harness.run(*futures)
    (tell,) = tokenizer.encode("Tell")
    assert sum(piece.count(tell) for step in harness.runner.steps for piece in step) == 2


def test_a_run_starts_with_a_small_wave_and_then_fills_every_place(harness):
    futures = harness.submit(200)
    assert harness.run(futures[0]) == [1] + [8] * 10
    later = harness.run(*futures)
    assert later.count(64) >= 20
    assert all(len(future.result().text) == 10 for future in futures)


def test_a_short_run_is_one_wave(harness):
    assert harness.run(*harness.submit(20)) == [1] + [20] * 10


def test_a_long_first_answer_does_not_keep_the_wave_small(harness):
    assert harness.run(harness.submit(64, "[0-9]{50}")[0])[-10:] == [64] * 10


def test_a_new_caller_does_not_wait_for_a_place(harness):
    crowd = harness.submit(100, "[0-9]{60}")
    harness.run(crowd[0])
    assert len(harness.run(*harness.submit(4))) == 10


def test_a_costly_regex_waits_while_another_caller_has_work(harness, monkeypatch):
    clock, masks, forced = [0.0], [], harness.vocabulary.forced
    monkeypatch.setattr(scheduling, "thread_time", lambda: clock[0])

    def timed(matcher):
        if matcher.validate_tokens(harness.vocabulary.tokenizer.encode("x")):
            clock[0] += 0.3
            masks.append(matcher)
        return forced(matcher)

    monkeypatch.setattr(harness.vocabulary, "forced", timed)
    costly = harness.submit(4, "[xyz]{60}")
    with torch.inference_mode():
        harness.scheduler.step()
    before = len(masks)
    assert before == 4
    assert len(harness.run(*harness.submit(1))) == 10
    assert len(masks) == before
    harness.run(*costly)
    assert [len(future.result().text) for future in costly] == [60] * 4


def test_a_rows_time_for_its_regex_is_bounded(harness, monkeypatch):
    clock = count().__next__
    monkeypatch.setattr(writer, "thread_time", clock)
    monkeypatch.setattr(branch, "thread_time", clock)
    (future,) = harness.submit(1)
    assert len(harness.run(future)) < 10
    assert "takes too long" in str(future.exception())


def test_callers_that_do_not_fit_together_all_finish(tokenizer):
    tight, roomy = Harness(tokenizer, tokens=110), Harness(tokenizer)
    texts = []
    for harness in (tight, roomy):
        futures = [future for size in (40, 50, 60) for future in harness.submit(2, f"[0-9]{{{size}}}")]
        harness.run(*futures)
        texts.append([future.result().text for future in futures])
    assert texts[0] == texts[1]
