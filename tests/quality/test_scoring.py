import pickle
import random
from xml.etree import ElementTree

import pytest

from structgen.quality.scoring import Scores, gold_columns
from structgen.records import OutputField

FIELD = OutputField(("x",), "text")


def record(value, gold, confidence=0.5, status="valid", name="x"):
    valid = status == "valid"
    return {
        "input": {f"gold_{name}": gold},
        "status": status,
        "output": {name: value} if valid else None,
        "confidence": {name: confidence} if valid else {},
    }


def scored(cells):
    scores = Scores([FIELD])
    for right, confidence in cells:
        scores.add(record("a", "a" if right else "b", confidence))
    return scores


@pytest.mark.parametrize(
    ("kind", "value", "gold", "right"),
    [
        ("text", "The Mill", "  the MILL ", True),
        ("text", "Zürich", "Zu\u0308rich", True),
        ("text", "007", "7", False),
        ("text", "1.50", 1.5, True),
        ("text", "true", True, True),
        ("text", None, " ", True),
        ("text", None, None, True),
        ("text", "a", "", False),
        ("text", "", "", False),
        ("text", None, "None", False),
        ("integer", 12, "12.0", True),
        ("integer", 0, "", False),
        ("integer", 1, "one", False),
        ("integer", 2**60 + 1, str(2**60), False),
        ("integer", None, "null", True),
        ("number", 0.1, "1e-1", True),
        ("number", 1.0, "sNaN", False),
        ("decimal", "1.50", "1.5", True),
        ("boolean", True, "TRUE", True),
        ("boolean", False, "no", True),
        ("boolean", False, 0, True),
        ("boolean", False, "", False),
        ("boolean", True, "false", False),
        ("json", ["A", "b"], '["a","B"]', True),
        ("json", ["a", "b"], "['a', 'b']", True),
        ("json", [1, 2], "1; 2", True),
        ("json", ["a", "b"], ["b", "a"], False),
        ("json", ["a", "b"], "a", False),
        ("json", [], "", True),
        ("json", [], "[]", True),
        ("json", [{"n": 1, "k": None}], '[{"k": null, "n": 1.0}]', True),
        ("json", {"n": 1}, '{"n": 2}', False),
    ],
)
def test_comparison(kind, value, gold, right):
    scores = Scores([OutputField(("x",), kind)])
    scores.add(record(value, gold))
    assert scores.accuracy() == {"x": (right, 1)}


def test_gold_columns_take_dotted_paths_in_any_case():
    city, whole = OutputField(("address", "city"), "text"), OutputField((), "text")
    columns = ["x", "Gold_Address.City", "gold_output", "gold_other"]
    assert gold_columns(columns, [FIELD, city, whole]) == {city: "Gold_Address.City", whole: "gold_output"}


def test_without_gold_there_are_no_scores():
    scores = Scores([FIELD])
    scores.add(record("a", "a", name="y"))
    assert not scores
    assert (scores.accuracy(), scores.curve(), scores.auroc(), scores.svg()) == ({}, [], None, "")


def test_a_row_that_is_not_valid_is_wrong_even_against_null_and_is_kept_last():
    scores = scored([(True, 0.9), (False, 0.6), (True, 0.2)])
    scores.add(record(None, "", status="truncated"))
    assert scores.accuracy() == {"x": (2, 4)}
    assert scores.curve() == [(0.25, 1), (0.5, 0.5), (0.75, 2 / 3), (1, 0.5)]
    assert scores.auroc() == 0.5


@pytest.mark.parametrize(
    ("cells", "auroc"),
    [
        ([(True, 1.0), (False, 0.0)], 1),
        ([(True, 0.999999), (False, 0.99999)], 1),
        ([(True, 0.1), (False, 0.9)], 0),
        ([(True, 0.7), (False, 0.7)], 0.5),
        ([(True, 0.7), (True, 0.2)], None),
        ([(True, None), (False, None)], None),
    ],
)
def test_auroc(cells, auroc):
    assert scored(cells).auroc() == auroc


def test_auroc_agrees_with_counting_pairs():
    draw = random.Random(0)
    cells = [(draw.random() < (confidence := draw.random() ** 0.3), confidence) for _ in range(600)]
    pairs = [good > bad for right, good in cells if right for other, bad in cells if not other]
    assert scored(cells).auroc() == pytest.approx(sum(pairs) / len(pairs), abs=1e-3)


def test_memory_and_the_curve_do_not_grow_with_the_rows():
    draw = random.Random(0)
    few, many = (scored((draw.random() < 0.8, draw.uniform(0.3, 0.7)) for _ in range(n)) for n in (3_000, 30_000))
    assert len(pickle.dumps(many)) < 1.2 * len(pickle.dumps(few))
    assert 100 < len(many.curve()) <= 201


def test_the_plot_is_plain_svg_without_users_text():
    name = "<img onerror=x>"
    scores = Scores([OutputField((name,), "text")])
    for gold, confidence in [("a", 0.9), ("b", 0.1)]:
        scores.add(record("a", gold, confidence, name=name))
    line = ElementTree.fromstring(scores.svg()).find("{*}polyline")
    (x1, y1), (x2, y2) = (map(float, point.split(",")) for point in line.get("points").split())
    assert x1 < x2 and y1 < y2
    assert "onerror" not in scores.svg()
