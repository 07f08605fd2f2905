"""The keys and values of every token that the tuned path has seen, each in a slot of its own."""

import sys

import torch
from torch import Tensor, nn

_FIRST_GPU_SLOTS, _FIRST_CPU_SLOTS = 1024, sys.maxsize


class Cache:
    """Layers differ in their heads and sizes, so each gets its shape from its first write.

    The system gives the CPU a page of memory only once it is written. On a GPU, the layers double as they fill.
    """

    def __init__(self, dtype: torch.dtype, device: torch.device, capacity: int = 1) -> None:
        self.device, self._dtype = device, dtype
        self.reset(capacity)

    @property
    def slot_bytes(self) -> int:
        return sum(layer[0].nbytes for layer in self._layers.values())

    def reset(self, capacity: int) -> None:
        self._layers: dict[nn.Module, Tensor] = {}  # [slots, key heads, key size + value size]
        self._capacity = capacity
        self._size = min(capacity, _FIRST_CPU_SLOTS if self.device.type == "cpu" else _FIRST_GPU_SLOTS)
        self._freed: list[int] = []
        self._unused = iter(range(capacity))

    def take(self, count: int) -> list[int]:
        # Freed slots are used before new ones, which take memory.
        slots = [self._freed.pop() if self._freed else next(self._unused) for _ in range(count)]
        while slots[-1] >= self._size:
            self._grow()
        return slots

    def free(self, slots: list[int]) -> None:
        self._freed += reversed(slots)

    def write(self, module: nn.Module, slots: Tensor, entries: Tensor) -> None:
        """Entries past the number of slots are padding."""
        self.room(module, entries.shape[1:]).index_copy_(0, slots, entries[: len(slots)].to(self._dtype))

    def room(self, module: nn.Module, shape: tuple[int, ...]) -> Tensor:
        """A layer to write to, whose slots have this shape."""
        if module not in self._layers:
            self._layers[module] = torch.empty(self._size, *shape, dtype=self._dtype, device=self.device)
        return self._layers[module]

    def layer(self, module: nn.Module) -> Tensor:
        return self._layers[module]

    def read(self, module: nn.Module, slots: Tensor) -> Tensor:
        return self._layers[module].index_select(0, slots.flatten()).unflatten(0, slots.shape)

    def _grow(self) -> None:
        self._size = min(2 * self._size, self._capacity)
        for module in self._layers:
            layer = self._layers[module]
            self._layers[module] = layer.new_empty(self._size, *layer.shape[1:])
            self._layers[module][: len(layer)] = layer
