import pickle
import random
from xml.etree import ElementTree

import pytest

from structgen.quality.gold import Gold
from structgen.quality.scoring import Scores
from structgen.quality.wording import percent
from structgen.records import OutputField

FIELD = OutputField(("x",), "text")


def record(value, gold, confidence=0.5, status="valid", name="x"):
    valid = status == "valid"
    return {
        "row": 0,
        "input": {f"gold_{name}": gold},
        "status": status,
        "output": {name: value} if valid else None,
        "confidence": {name: confidence} if valid else {},
    }


def scored(cells, field=FIELD):
    scores = Scores([field])
    for right, confidence in cells:
        scores.add(record("a", "a" if right else "b", confidence))
    return scores


def test_rows_without_a_label_and_examples_are_not_scored():
    scores = Scores([FIELD], is_example=lambda row: row["gold_x"] == "shown")
    for gold in ["a", "a", "", None, " ", "shown"]:
        scores.add(record("a", gold))
    assert scores.lines() == [
        "Accuracy of x: 100.0% (2 of 2)",
        "Not scored: 3 rows with no right answer.",
        "Not scored: 1 row that the model was shown as an example.",
    ]


def test_nearly_all_is_never_written_as_all():
    assert [percent(share) for share in (249 / 250, 1, 0.001, 0, 0.5)] == ["99.6%", "100%", "0.1%", "0%", "50%"]
    assert scored([(True, 1)] * 9_999 + [(False, 1)]).lines() == ["Accuracy of x: 99.99% (9,999 of 10,000)"]


def test_confused_classes_and_labels_outside_the_choices_are_named():
    scores = Scores([OutputField(("x",), "text", choices=("cat", "dog"))])
    for value, gold in [("cat", "Dog"), ("cat", "dog"), ("dog", "cat"), ("dog", "dogs"), ("dog", "dogs")]:
        scores.add(record(value, gold))
    assert scores.confusions() == {"x": [("dog", "cat", 2), ("cat", "dog", 1)]}
    assert scores.notes() == [
        'Row 1: the right answer for x, "dogs", is not one of the choices. Did you mean "dog"?',
        "Counted as wrong: 2 right answers that no output could equal.",
    ]


def test_lists_get_credit_by_item():
    scores = Scores([OutputField(("x",), "json", items=(OutputField((), "text"),))])
    scores.add(record(["a", "a", "c"], "c; a; b"))
    scores.add(record(None, "d", status="error"))
    assert (scores.accuracy(), scores.items()) == ({"x": (0, 2)}, {"x": (2, 4, 3)})
    assert scores.lines()[1] == "  By item: 2 of 4 found, and 1 wrong or extra"


def test_the_model_gets_no_credit_for_corrections():
    scores = Scores([FIELD])
    scores.add(record("a", "a") | {"checked": True, "model_output": {"x": "b"}})
    scores.add(record("a", "a") | {"checked": True, "model_output": None})
    assert scores.accuracy() == {"x": (0, 2)}


def test_without_gold_there_are_no_scores():
    scores = Scores([FIELD])
    scores.add(record("a", "a", name="y"))
    assert not scores
    assert (scores.accuracy(), scores.curve(), scores.auroc(), scores.svg()) == ({}, [], None, "")


def test_a_row_that_is_not_valid_is_wrong_even_against_null_and_is_kept_last():
    scores = scored([(True, 0.9), (False, 0.6), (True, 0.2)], FIELD._replace(nullable=True))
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


def test_blanks_that_may_be_null_or_unlabelled_give_both_figures():
    field = FIELD._replace(nullable=True)

    def lines(golds):
        records = [record("Oslo", gold) for gold in golds]
        scores = Scores([field], gold=Gold(["gold_x"], [field], rows=[one["input"] for one in records]))
        for one in records:
            scores.add(one)
        return scores.lines()

    figures, why = lines(["Oslo"] * 10 + [""] * 90)
    assert figures == "Accuracy of x: 10.0% (10 of 100) if a blank is null, or 100.0% (10 of 10) if it is not labelled"
    assert "90 rows" in why and "100.0% (10 of 10)" in why and "Type null" in why
    assert lines(["Oslo"] * 10 + [""] * 89 + ["null"]) == [
        "Accuracy of x: 90.9% (10 of 11)",
        "Not scored: 89 rows with no right answer.",
    ]


def test_a_quote_that_is_not_in_its_cell_is_named():
    scores = Scores([FIELD._replace(quote="Text")])
    for gold in ("Harbour Marine", "Harbor Marine"):
        scores.add(record("Harbour", gold) | {"input": {"text": "To Harbour\nMarine", "gold_x": gold}})
    assert scores.accuracy() == {"x": (0, 2)}
    [note] = scores.notes()
    assert '"Harbor Marine", is not in the cell "Text"' in note


def test_a_skipped_row_is_not_scored():
    scores = scored([(True, 1)])
    assert not scores.add(record(None, "a", status="invalid") | {"skipped": True})
    assert scores.accuracy() == {"x": (1, 1)}
