"""oneDNN's products of unsigned 8-bit inputs and signed 8-bit weights. Both kinds give the same result."""

from functools import cache

import torch
from torch import Tensor

_USUAL_TOKENS = 256
# The stride, padding, dilation and groups of a convolution that sees one token at a time.
_POINTWISE = ([1, 1], [0, 0], [1, 1], 1)
# The output's scale, zero and type, and no operation after the product.
_PLAIN_OUTPUT: tuple[object, ...] = (1.0, 0, torch.float32, "none", [], "")


class MatrixProduct:
    """Gives `inputs @ weights.T * scales + offsets`."""

    def __init__(self, weights: Tensor, scales: Tensor, offsets: Tensor) -> None:
        self._weights = (self._pack(weights, scales), scales, torch.zeros(len(weights), dtype=torch.long), offsets)

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(inputs, 1.0, 0, *self._weights, *_PLAIN_OUTPUT)

    def _pack(self, weights: Tensor, scales: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_prepack(weights, [_USUAL_TOKENS, weights.shape[1]])


class Convolution(MatrixProduct):
    """The same, with the tokens as the pixels of an image that is one pixel high."""

    def __call__(self, inputs: Tensor) -> Tensor:
        image = inputs.reshape(1, 1, -1, inputs.shape[-1]).permute(0, 3, 1, 2)
        outputs = torch.ops.onednn.qconv_pointwise(image, 1.0, 0, *self._weights, *_POINTWISE, *_PLAIN_OUTPUT)
        return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)

    def _pack(self, weights: Tensor, scales: Tensor) -> Tensor:
        usual_image = [1, weights.shape[1], 1, _USUAL_TOKENS]
        return torch.ops.onednn.qconv_prepack(weights[:, :, None, None], scales, 1.0, 0, *_POINTWISE, usual_image)


@cache
def fastest_product() -> type[MatrixProduct]:
    """With only AVX2, oneDNN's matrix product lays its weights out again on every call, and its convolution does not.

    With newer instructions it is the other way round. Weights that were laid out for good show by their padding.
    """
    weights = torch.ones(3, 5, dtype=torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(weights, [_USUAL_TOKENS, 5])
    return MatrixProduct if torch.ops.mkldnn._nbytes(packed) > weights.nbytes else Convolution
