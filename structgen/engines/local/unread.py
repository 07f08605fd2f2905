"""What the last layer does after attention serves only a token's logits, so it is left out where nobody reads them."""

from typing import Any

from torch import Tensor, nn

from structgen.engines.local.families import is_dense


class OnlyRead(nn.Module):
    """Runs a part that treats each token alone and keeps the model's width on the tokens at `places`. Others get 0."""

    def __init__(self, part: nn.Module, width: int, length_unit: int) -> None:
        super().__init__()
        self._part, self._width, self._length_unit = part, width, length_unit
        self.places: list[int] = []

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = inputs.new_zeros(1, inputs.shape[1], self._width)
        if places := self.places + self.places[:1] * (-len(self.places) % self._length_unit):
            outputs[:, places] = self._part(inputs[:, places])
        return outputs


def skip_unread_tokens(body: Any, length_unit: int) -> list[OnlyRead]:
    """Wraps those parts of the last layer, if it is built like Llama's. Set each one's `places` before a step."""
    layer: Any = getattr(body, "layers", [None])[-1]
    if not (hasattr(layer, "mlp") and hasattr(getattr(layer, "self_attn", None), "o_proj") and is_dense(body.config)):
        return []
    layer.mlp = OnlyRead(layer.mlp, body.config.hidden_size, length_unit)
    layer.self_attn.o_proj = OnlyRead(layer.self_attn.o_proj, body.config.hidden_size, length_unit)
    return [layer.mlp, layer.self_attn.o_proj]
