"""The order in which checks teach most."""

import torch
from torch import Tensor

from structgen.learning.blend import Guess
from structgen.learning.points import Graph

_MOST = 1_000
# Rows with less doubt are left to the order by confidence, which also knows the model's fields.
_LEAST_DOUBT = 0.1
# How much a row's worth comes from the doubt of the rows that lean on it, and what is left once a neighbour is picked.
_FOR_OTHERS, _BESIDE_A_PICK = 0.3, 0.1


def doubt(guess: Guess) -> float:
    """1 where the two likeliest values are level, and 0 where one is certain."""
    first, second, *_ = *guess.values(), 0.0
    return 1 - first + second


def teaching_order(doubts: Tensor, graph: Graph) -> list[int]:
    """The places of the rows with some doubt: the most doubtful first, and no two alike close together."""
    worth = doubts.lerp(graph.influence(doubts), _FOR_OTHERS).double().masked_fill(doubts < _LEAST_DOUBT, 0)
    order = []
    for _ in range(min(_MOST, int(torch.count_nonzero(worth)))):
        order.append(place := int(worth.argmax()))
        worth[graph.neighbours[place]] *= _BESIDE_A_PICK
        worth[(graph.neighbours == place).any(dim=1)] *= 0.5
        worth[place] = -1
    return order
