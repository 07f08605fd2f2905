"""The product of 8-bit integers for processors that have AVX2 and nothing newer, as many laptops do.

AVX2 multiplies pairs of bytes into 16-bit sums. oneDNN widens each to 32 bits at once, which takes three instructions
in all. Here eight are added first, which takes two each. `rounding` sees to it that such a sum fits.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from structgen.engines.local.int8.jit import parallel
from structgen.engines.local.int8.rounding import BLOCK, ZERO, Rounded

# In one step, a register of 32 bytes multiplies 4 numbers of a token by the weights of 8 outputs.
_REGISTERS, _STEPS = 8, BLOCK // 4
_OUTPUTS = 8 * _REGISTERS
_BLOCK_BYTES = BLOCK * _OUTPUTS
# The weights of this many blocks meet every token of a task while they are in the processor's first cache.
_KEPT_BLOCKS = 8
_TASK_TOKENS = 128

binding.initialize_native_asmparser()


class Avx2Product:
    length_unit = 1

    @staticmethod
    def arrange(integers: Tensor) -> Tensor:
        """In the order in which they are read: [panel of outputs, step, output, number]."""
        return integers.view(len(integers) // _OUTPUTS, _OUTPUTS, -1, 4).transpose(1, 2).contiguous()

    def __init__(self, weights: Rounded) -> None:
        """Takes arranged integers."""
        self._panels = weights.integers.numpy()
        self._scales = weights.scales.view(-1, _OUTPUTS).numpy()

    def __call__(self, inputs: Rounded) -> Tensor:
        integers, scales = inputs.integers.numpy(), inputs.scales.numpy()
        outputs = torch.empty(len(integers), self._scales.size, dtype=torch.float32)
        tasks = len(self._panels) * -(-len(integers) // _TASK_TOKENS)
        _multiply(tasks, integers, scales, self._panels, self._scales, outputs.numpy())
        return outputs


def _assembly(lines: Iterator[str]) -> Any:
    """A kernel that takes a tuple of integers, which the lines know as $0, $1 and so on, and may change."""
    text = "\n".join(lines)

    @intrinsic
    def run(typing: Any, integers: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            operands = cgutils.unpack_tuple(builder, values[0])
            kinds = [operand.type for operand in operands]
            changed = [f"~{{{name}}}" for name in ("memory", "flags", *(f"ymm{number}" for number in range(16)))]
            constraints = ["=r"] * len(operands) + [str(number) for number in range(len(operands))] + changed
            builder.asm(
                ir.FunctionType(ir.LiteralStructType(kinds), kinds), text, ",".join(constraints), operands, True
            )

        return types.void(integers), generate

    return run


def _weights(step: int, register: int) -> str:
    return f"{32 * (step * _REGISTERS + register)}($0)"


def _start_lines() -> Iterator[str]:
    """For the block of weights at $0, writes to $1 the 16-bit sums that take the activations' zero away.

    A sum that starts from these may wrap around on its way, but ends right.
    """
    yield from ("vpcmpeqb %ymm15, %ymm15, %ymm15", "vpabsb %ymm15, %ymm15")  # Every byte is 1.
    for register in range(_REGISTERS):
        yield "vpxor %ymm0, %ymm0, %ymm0"
        for step in range(_STEPS):
            yield from (f"vpmaddubsw {_weights(step, register)}, %ymm15, %ymm1", "vpsubw %ymm1, %ymm0, %ymm0")
        yield from (f"vpsllw $${ZERO.bit_length() - 1}, %ymm0, %ymm0", f"vmovdqu %ymm0, {32 * register}($1)")


def _token_lines() -> Iterator[str]:
    """Adds $4 blocks of the token at $2 times the weights at $0, with their starts at $1, to the 32-bit sums at $3.

    Registers 0 to 7 hold the 16-bit sums, and 8 to 12 those 32-bit sums that there is room for.
    """
    in_registers = range(5)
    yield from ("vpcmpeqw %ymm15, %ymm15, %ymm15", "vpabsw %ymm15, %ymm15")  # Every 16-bit number is 1.
    yield from (f"vmovdqu {32 * register}($3), %ymm{8 + register}" for register in in_registers)
    yield from (".p2align 5", "2:", "prefetcht1 ($0, $5)")
    for step in range(_STEPS):
        yield f"vpbroadcastd {4 * step}($2), %ymm14"
        for register in range(_REGISTERS):
            yield f"vpmaddubsw {_weights(step, register)}, %ymm14, %ymm13"
            before = f"%ymm{register}" if step else f"{32 * register}($1)"
            yield f"vpaddw {before}, %ymm13, %ymm{register}"
    for register in range(_REGISTERS):
        yield f"vpmaddwd %ymm15, %ymm{register}, %ymm13"
        if register in in_registers:
            yield f"vpaddd %ymm13, %ymm{8 + register}, %ymm{8 + register}"
        else:
            yield from (f"vpaddd {32 * register}($3), %ymm13, %ymm13", f"vmovdqu %ymm13, {32 * register}($3)")
    yield from (f"add $${_BLOCK_BYTES}, $0", f"add $${32 * _REGISTERS}, $1", f"add $${BLOCK}, $2", "dec $4", "jnz 2b")
    yield from (f"vmovdqu %ymm{8 + register}, {32 * register}($3)" for register in in_registers)


_write_starts, _add_token = _assembly(_start_lines()), _assembly(_token_lines())


@parallel
def _multiply(task: int, inputs: Any, scales: Any, weights: Any, weight_scales: Any, outputs: Any) -> None:
    """Computes one panel of outputs for some of the tokens."""
    parts = -(-len(inputs) // _TASK_TOKENS)
    part, panel = divmod(task, len(weights))
    first, last = len(inputs) * part // parts, len(inputs) * (part + 1) // parts
    blocks, outputs_count = inputs.shape[1] // BLOCK, weight_scales.shape[1]
    sums = np.zeros((last - first + _KEPT_BLOCKS, outputs_count), np.int32)  # The last rows hold the starts.
    row_bytes, first_sums = sums.strides[0], np.intp(sums.ctypes.data)
    starts = first_sums + (last - first) * row_bytes
    for block in range(0, blocks, _KEPT_BLOCKS):
        kept = min(_KEPT_BLOCKS, blocks - block)
        kept_weights = np.intp(weights.ctypes.data) + (panel * blocks + block) * _BLOCK_BYTES
        for place in range(kept):
            _write_starts((kept_weights + place * _BLOCK_BYTES, starts + place * row_bytes))
        for row in range(last - first):
            numbers = np.intp(inputs.ctypes.data) + ((first + row) * blocks + block) * BLOCK
            # Each token asks for another 64 bytes of each of the next blocks, so that they come from memory meanwhile.
            ahead = _KEPT_BLOCKS * _BLOCK_BYTES + 64 * row % _BLOCK_BYTES
            _add_token((kept_weights, starts, numbers, first_sums + row * row_bytes, kept, ahead))
    for row in range(last - first):
        token, scale = first + row, scales[first + row, 0]
        for output in range(outputs_count):
            scaled = np.float32(sums[row, output]) * weight_scales[panel, output] * scale
            outputs[token, np.uintp(panel * outputs_count + output)] = scaled
