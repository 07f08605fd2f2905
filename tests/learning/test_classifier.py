"""The algorithms, on made-up vectors."""

import random
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import normalize

from structgen.learning import classifier
from structgen.learning.classifier import Classifier
from structgen.learning.contest import ALWAYS, Contest, decide
from structgen.learning.guesser import HeldOut
from structgen.learning.order import teaching_order
from structgen.learning.points import Graph, Labels, Points
from structgen.learning.words import Words


def clusters(count=8, each=40):
    """Points, their classes, and a name for each class that is well off its centre."""
    torch.manual_seed(0)
    centres, classes = torch.randn(count, 32), torch.arange(count).repeat(each)
    vectors = normalize(centres[classes] + torch.randn(len(classes), 32))
    points = Points.of([f"row{place}" for place in range(len(classes))], vectors, torch.zeros(32))
    return points, classes, normalize(centres + 1.5 * torch.randn(count, 32))


def accuracy(points, classes, names, linked, labelled):
    places = torch.arange(labelled)
    fitted = Classifier(points, Graph(points.vectors[:linked]), names, Labels(places, classes[places]))
    guessed = fitted.usual_blend.probabilities(fitted.own_scores(torch.arange(len(classes)))).argmax(dim=1)
    return float((guessed == classes)[labelled:].float().mean())


def test_unlabelled_rows_improve_on_the_names():
    assert accuracy(*clusters(), linked=320, labelled=0) > accuracy(*clusters(), linked=0, labelled=0) + 0.1


@pytest.mark.parametrize("landmarks", [2_000, 40])
def test_labels_overrule_misleading_names(landmarks, monkeypatch):
    monkeypatch.setattr(classifier, "_LANDMARKS", landmarks)
    points, classes, names = clusters()
    assert accuracy(points, classes, names.roll(1, dims=0), linked=0, labelled=160) > 0.95


def test_the_order_starts_with_doubt_and_parts_rows_that_are_alike():
    points, classes, _ = clusters(each=9)
    doubts = torch.where(classes < 3, 0.9 - 0.1 * classes, 0.2)
    doubts[0] = 0
    order = teaching_order(doubts, Graph(points.vectors))
    assert sorted(classes[order[:3]].tolist()) == [0, 1, 2]
    assert sorted(order) == list(range(1, 72))


def test_words_compare_spelling():
    words = Words.of(["red fox", "", "Red  FOX!", "foxes", "blue"])
    same, empty, shouted, plural, other = words.similarity(words.take(torch.tensor([0])))[:, 0].tolist()
    assert (same, empty, shouted, other) == pytest.approx((1, 0, 1, 0))
    assert 0 < plural < 0.5


class Memory(dict):
    cached, cache = dict.get, dict.update


def contest(classifier_share, model_share, model_holds=False, seed=0, cache=None):
    """The verdict, and how many rows the model was asked."""
    chance, asked = random.Random(seed), []

    class Row:
        def __init__(self, text):
            self.text, self.values = text, {"kind": "a"}

    rows = [HeldOut(Row(str(n)), {"a": 0.5, "b": 0.4}, chance.random() < classifier_share) for n in range(200)]

    def ask(some):
        asked.extend(some)
        return [{"kind": "a" if chance.random() < model_share else "b"} for _ in some]

    contests = [Contest(SimpleNamespace(field="kind", held_out=rows, is_search=False), model_holds)]
    return decide(contests, ask, Memory() if cache is None else cache, b"", lambda *_: None)["kind"], len(asked)


@pytest.mark.parametrize(("model_share", "fewest", "most"), [(0.35, 0, 1), (0.5, 0, 12), (0.9, 180, 200)])
def test_the_model_takes_over_by_merit_and_seldom_by_luck(model_share, fewest, most):
    assert fewest <= sum(contest(0.5, model_share, seed=seed)[0].model_below > 0 for seed in range(200)) <= most


def test_a_model_that_holds_a_field_keeps_it_until_it_is_beaten():
    assert contest(0.6, 0.6, model_holds=True)[0].model_below == ALWAYS
    assert contest(0.9, 0.3, model_holds=True)[0].model_below == 0


def test_the_model_is_not_asked_twice():
    (first, asked), (again, asked_again) = (contest(0.5, 0.2, cache=cache) for cache in [Memory()] * 2)
    assert (first, asked_again) == (again, 0)
    assert 8 <= asked <= 24
