"""The keys and values of every token that the tuned path has seen, each in a slot of its own."""

import torch
from torch import Tensor, nn


class Cache:
    """Layers differ in their heads and sizes, so each gets its shape from its first write."""

    def __init__(self, capacity: int, dtype: torch.dtype, device: torch.device) -> None:
        self.device, self._dtype = device, dtype
        self._layers: dict[nn.Module, Tensor] = {}  # [slots, key heads, key size + value size]
        self.resize(capacity)

    @property
    def slot_bytes(self) -> int:
        return sum(layer[0].nbytes for layer in self._layers.values())

    def resize(self, capacity: int) -> None:
        """Forgets what the cache held."""
        self._capacity = capacity
        self._layers = {module: layer.new_empty(capacity, *layer.shape[1:]) for module, layer in self._layers.items()}
        self._freed: list[int] = []
        self._unused = iter(range(capacity))

    def take(self, count: int) -> list[int]:
        # Only the pages that get written take memory, so freed slots are used before new ones.
        return [self._freed.pop() if self._freed else next(self._unused) for _ in range(count)]

    def free(self, slots: list[int]) -> None:
        self._freed += reversed(slots)

    def write(self, module: nn.Module, slots: Tensor, entries: Tensor) -> None:
        """Entries past the number of slots are padding."""
        if module not in self._layers:
            self._layers[module] = entries.new_empty(self._capacity, *entries.shape[1:], dtype=self._dtype)
        self._layers[module].index_copy_(0, slots, entries[: len(slots)].to(self._dtype))

    def layer(self, module: nn.Module) -> Tensor:
        return self._layers[module]

    def read(self, module: nn.Module, slots: Tensor) -> Tensor:
        return self._layers[module].index_select(0, slots.flatten()).unflatten(0, slots.shape)
