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


@pytest.mark.parametrize("pieces", [["b", "illing"], ["bill", "ing"], ["billing"]])
def test_a_sampled_spelling_is_scored_as_the_likeliest(pieces):
    listed = {"billing": 0.6, "sales": 0.2, "bill": 0.15, "b": 0.05, "x": 1e-5}
    steps = [step(pieces[0], listed[pieces[0]], **listed), *(step(piece, 0.5) for piece in pieces[1:])]
    found = shares("billing,y", [*steps, step(",", 0.1), step("y", 0.3, y=0.3, n=0.7, x=1e-5)], "(billing|sales),[yn]")
    assert (math.prod(found[:-1]), found[-1]) == pytest.approx((0.6, 0.3))


def test_so_is_one_that_begins_with_forced_text():
    steps = [step(" ", 0.01, **{" null": 0.6, " true": 0.39, "x": 1e-5}), step("null", 0.01, true=0.99, x=1e-5)]
    assert shares(" null", steps, " (null|true)") == pytest.approx([0.6, 1])


def test_a_likelier_token_that_leaves_a_choice_open_does_not_count():
    steps = [step("bills", 0.1, bill=0.9, bills=0.1, x=1e-5)]
    assert shares("bills", steps, "bills|billing") == pytest.approx([0.1])


def test_follows():
    assert [follows(text, "é[0-9]{2}") for text in ("", "é1", "é12", "é123", "e")] == [True, True, True, False, False]
