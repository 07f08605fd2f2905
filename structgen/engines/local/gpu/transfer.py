"""Sending all that a step needs to the GPU at once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Arrays = dict[str, NDArray[Any]]


def upload(arrays: Arrays, device: torch.device) -> dict[str, Tensor]:
    """Each array must hold int32 or float32."""
    words = np.concatenate([array.reshape(-1).view(np.int32) for array in arrays.values()])
    parts = torch.from_numpy(words).to(device).split([array.size for array in arrays.values()])
    return {
        name: (part.view(torch.float32) if array.dtype == np.float32 else part).view(array.shape)
        for (name, array), part in zip(arrays.items(), parts, strict=True)
    }
