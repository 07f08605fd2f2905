import math

import pytest

from structgen.engines.servers.rescoring import Step, follows, rescore


def step(piece, share, **listed):
    return Step(piece.encode(), math.log(share), [(text.encode(), math.log(one)) for text, one in listed.items()])


def shares(text, steps, constraint):
    return [math.exp(logprob) for _, logprob in rescore(text, steps, constraint)]


def test_only_the_allowed_alternatives_count_and_forced_text_is_certain():
    steps = [step("a", 1e-4, Hello=0.9), step("cat", 0.3, cow=0.4, cat=0.3, do=0.1, zebra=0.001)]
    assert shares("acat", steps, "a(cat|dog)") == pytest.approx([1, 0.75])
    assert shares("acat", steps, None) == pytest.approx([1e-4, 0.3])


def test_a_choice_whose_alternatives_are_not_listed_is_unknown():
    assert math.isnan(*shares("cat", [step("cat", 1e-4, Hello=0.9, Hi=0.01)], "cat|dog"))


def test_a_json_schema_allows_the_servers_own_layout():
    schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
    steps = [step('{\n "a": ', 0.9, x=0.001), step("true", 0.2, true=0.2, false=0.2, no=0.5, x=0.001), step("}", 1)]
    assert shares('{\n "a": true}', steps, schema)[1] == pytest.approx(0.5)


def test_follows():
    assert [follows(text, "é[0-9]{2}") for text in ("", "é1", "é12", "é123", "e")] == [True, True, True, False, False]
