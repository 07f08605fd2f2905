"""Choosing every row's token at once, so that only the tokens leave the GPU. It does what `local.sampler` does."""

import numpy as np
import torch
from torch import Tensor

from structgen.engines.local.gpu.transfer import Arrays
from structgen.engines.local.sampler import TOP, Draw, Drawn


def describe(draws: list[Draw]) -> Arrays:
    """What `offsets` and `sample` need on the GPU."""
    arrays: Arrays = {"masks": np.stack([draw.mask for draw in draws]).view(np.int32)}
    if width := max(len(draw.penalties) for draw in draws):
        arrays["penalised"], arrays["penalties"] = (np.zeros((len(draws), width), kind) for kind in ("i4", "f4"))
        for row, draw in enumerate(draws):
            arrays["penalised"][row, : len(draw.penalties)] = list(draw.penalties)
            arrays["penalties"][row, : len(draw.penalties)] = list(draw.penalties.values())
    if any(draw.chance is not None for draw in draws):
        arrays["settings"] = np.array([_settings(draw) for draw in draws], "f4")
    return arrays


def offsets(tensors: dict[str, Tensor], size: int) -> Tensor:
    """What the masks and the penalties add to the logits of a vocabulary of this size."""
    masks = tensors["masks"]
    bits = (masks[..., None] >> torch.arange(32, dtype=torch.int32, device=masks.device)) & 1
    added = torch.zeros(len(masks), size, device=masks.device)
    if "penalties" in tensors:
        added.scatter_add_(1, tensors["penalised"].long(), -tensors["penalties"])
    return added.masked_fill_(bits.flatten(1)[:, :size] == 0, -torch.inf)


def sample(logits: Tensor, tensors: dict[str, Tensor]) -> list[Drawn]:
    """From logits that include the `offsets`."""
    logprobs = logits.log_softmax(-1)
    if "settings" not in tensors:
        tokens = logits.argmax(-1, keepdim=True)
    else:
        ranked, order = logits.sort(descending=True, stable=True)
        tokens = torch.cat([order.gather(1, _ranks(ranked, tensors["settings"])), order[:, :TOP]], dim=1)
    # A float32 holds any token's number exactly.
    found, scores = torch.stack([tokens.float(), logprobs.gather(1, tokens)]).cpu().tolist()
    return [
        Drawn(int(token), logprob, [(int(other), its) for other, its in zip(top, tops, strict=True) if its > logprob])
        for (token, *top), (logprob, *tops) in zip(found, scores, strict=True)
    ]


def _settings(draw: Draw) -> tuple[float, ...]:
    if draw.chance is None:
        return 1, 1, 1, 0, 0
    sampling = draw.sampling
    top_k = np.inf if sampling.top_k == -1 else sampling.top_k
    return sampling.temperature, top_k, sampling.top_p, sampling.min_p, draw.chance


def _ranks(ranked: Tensor, settings: Tensor) -> Tensor:
    """The rank of the token that each row draws. Each filter keeps the best so many tokens."""
    temperature, top_k, top_p, min_p, chance = settings.T[..., None]
    weights = ((ranked - ranked[:, :1]) / temperature).exp_()
    totals = weights.cumsum(-1)
    kept = (weights > 0) & (weights >= min_p) & (totals - weights <= top_p * totals[:, -1:])
    last = (torch.minimum(kept.sum(-1, keepdim=True), top_k).long() - 1).clamp_(min=0)
    return torch.minimum((totals <= chance * totals.gather(1, last)).sum(-1, keepdim=True), last)
