"""Llama's normalisation as one operation, where transformers writes it as eight."""

from functools import partial
from typing import Any

from torch import Tensor, nn

# Those that scale by their weight and do nothing else.
_PLAIN = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3", "Granite", "Phi3")}


def is_plain_norm(module: nn.Module) -> bool:
    return type(module).__name__ in _PLAIN


def fuse_norms(body: nn.Module) -> None:
    for module in body.modules():
        if is_plain_norm(module):
            module.forward = partial(_norm, module)


def _norm(module: Any, states: Tensor) -> Tensor:
    return nn.functional.rms_norm(states, module.weight.shape, module.weight, module.variance_epsilon)
