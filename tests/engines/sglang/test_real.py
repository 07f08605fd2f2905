"""What only real servers can show, beyond the contract."""

import ipaddress

import psutil
import pytest

import structgen
from benchmarks.grammar_memory import run_part
from structgen.compiler import compile_pattern
from structgen.engines.sglang import server
from structgen.engines.sglang.server import connect
from structgen.errors import RowError
from structgen.recipe.gallery import DEFAULT, gallery
from tests.support.mock_sglang import request, until
from tests.support.sglang import fetch, quiet, router, shared_child, start_child

pytestmark = pytest.mark.sglang

KEY = "hush"


def test_the_opening_recipe_fills_its_table():
    recipe = gallery()[DEFAULT]
    records = structgen.generate(recipe.rows, recipe, engine=shared_child()).records()
    assert [record["status"] for record in records] == ["valid"] * 6
    assert shared_child().device == "CPU"


def test_no_row_is_lost_across_a_flush(monkeypatch):
    monkeypatch.setattr(shared_child().grammars, "budget", 0)  # so that it is put back
    part = run_part(shared_child(), 12, budget=15_000_000, seed=1)
    assert part.valid == 12
    assert part.flushes >= 2


def test_our_child_listens_on_loopback_only():
    family = psutil.Process(shared_child().pid).children(recursive=True)
    sockets = [found for process in family for found in process.net_connections() if found.status == "LISTEN"]
    assert sockets
    assert [found.laddr for found in sockets if not ipaddress.ip_address(found.laddr.ip).is_loopback] == []


def test_without_the_tokenizer_the_answers_are_the_same_even_through_the_router(monkeypatch):
    monkeypatch.setattr(server, "_find_tokenizer", lambda *_: None)
    turns = (("system", "Be brief."), ("user", "France?"), ("assistant", "Paris"))
    requests = [
        request("Japan?", compile_pattern("[A-Z]漢😀"), turns=turns, max_new_tokens=9000),
        request("1, 2, 3,", turns=turns, max_new_tokens=3),
        request("1, 2, 3,", stop=("5",)),
    ]
    with router(shared_child().url) as url, connect(url, None, None, quiet) as engine:
        for asked in requests:
            by_text, by_ids = engine.submit(asked).result(), shared_child().submit(asked).result()
            assert by_text[:2] == by_ids[:2]
            assert by_text.tokens == [(size, pytest.approx(logprob, abs=1e-3)) for size, logprob in by_ids.tokens]
        counts = []
        for cell in ("a", "a<|im_end|>"):
            before = engine.prompt_tokens
            engine.submit(request(cell, turns=(), max_new_tokens=1)).result()
            counts.append(engine.prompt_tokens - before)
        assert counts[1] - counts[0] > 1


def test_a_public_servers_child_from_its_start_to_its_death():
    """One test, since a start takes a minute."""
    with start_child(KEY, on_space=True) as child:
        assert fetch(child.url + "/flush_cache") is None
        until(lambda: fetch(child.url + "/flush_cache", KEY))
        check_that_a_slow_regex_fails_its_own_row_only(child)
        check_that_its_death_behind_the_router_loses_no_row(child)


def check_that_a_slow_regex_fails_its_own_row_only(child):
    slow, easy = (compile_pattern(pattern) for pattern in ("([A-Za-z]+ ?){40,80}", "[0-9]{8}"))
    failed, other = (child.submit(request("Once upon", grammar, max_new_tokens=40)) for grammar in (slow, easy))
    assert other.result().text.isdigit()
    with pytest.raises(RowError, match="takes too long to match"):
        failed.result()


def check_that_its_death_behind_the_router_loses_no_row(doomed):
    names = [f"Number {n}:" for n in range(16)]
    sampling = [{"temperature": 0, "regex": "[0-9]{24}" if n else "[0-9]"} for n in range(16)]
    with router(shared_child().url, doomed.url, key=KEY) as url, structgen.open_engine(url, api_key=KEY) as engine:
        family = psutil.Process(doomed.pid).children(recursive=True)
        stream = structgen.stream(names, None, "{{name}}", sampling=sampling, chat=False, engine=engine)
        records = [next(stream)]
        until(lambda: fetch(doomed.url + "/flush_cache", KEY) is None)  # It is refused while rows are running.
        next(process for process in family if "scheduler" in " ".join(process.cmdline())).kill()
        records += stream
        until(lambda: doomed.failure)
        assert "scheduler" in doomed.failure
        assert "out of memory" in doomed.failure
    assert [(record["input"]["name"], record["status"]) for record in records] == [(name, "valid") for name in names]
    doomed.close()
    assert psutil.wait_procs(family, 30)[1] == []
