"""Plain logistic regression on embeddings: the baseline for learning."""

import torch

# The inverse strength of the penalty on the weights, as C in scikit-learn.
_FREEDOM = 100
_STEPS = 50
_CHUNK = 8_192


class Regression:
    """`labels` are class numbers below `classes`. A class with no example gets a probability of almost 0."""

    def __init__(self, vectors: torch.Tensor, labels: torch.Tensor, classes: int) -> None:
        self._weights = torch.zeros(vectors.shape[1], classes, requires_grad=True)
        self._bias = torch.zeros(classes, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [self._weights, self._bias], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            total = self._weights.square().sum() / (2 * _FREEDOM)
            total.backward()
            for some, their_labels in zip(vectors.split(_CHUNK), labels.split(_CHUNK), strict=True):
                part = torch.nn.functional.cross_entropy(self._logits(some), their_labels, reduction="sum")
                part.backward()
                total = total.detach() + part.detach()
            return total

        optimizer.step(loss)

    @torch.no_grad()
    def probabilities(self, vectors: torch.Tensor) -> torch.Tensor:
        return self._logits(vectors).softmax(dim=1)

    def _logits(self, vectors: torch.Tensor) -> torch.Tensor:
        return vectors @ self._weights + self._bias
