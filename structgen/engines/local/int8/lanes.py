"""64 float32 numbers that a kernel treats as one, so that they stay in the processor's vector registers.

Lanes take `+`, `-`, `*` and `/`, with each other or with a number. Only kernels can call the functions here.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from structgen.engines.local.int8.jit import kernel

LANES = 64
# The lanes can be seen as four rows of this many.
TILE = 16
_VECTOR, _ORDER = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def can_convert_from(self, typing: Any, other: Any) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@lower_cast(types.Number, _lanes)
def _broadcast(context: Any, builder: Any, kind: Any, to: Any, number: Any) -> Any:
    number = context.cast(builder, number, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _ORDER(None))


def _arithmetic(instruction: str, *operations: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["contract"])

    def result(first: Any, second: Any) -> Any:
        return _lanes(_lanes, _lanes) if _lanes in (first, second) else None

    for operation in operations:
        type_callable(operation)(lambda context: result)
        lower_builtin(operation, _lanes, _lanes)(generate)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


def _plain(signature: Any, build: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code, where the code needs only the builder and the arguments."""
    return signature, lambda context, builder, _, values: build(builder, *values)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _swapped(builder: Any, lanes: Any, distance: int) -> Any:
    return builder.shuffle_vector(lanes, lanes, _ORDER([lane ^ distance for lane in range(LANES)]))


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """From a contiguous float32 array, counted as if it were flat."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def outer(typing: Any, left: Any, left_start: Any, stride: Any, right: Any, right_start: Any) -> Any:
    """The table of products of four numbers of `left`, which are `stride` apart, and a row of `right`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (context.make_array(signature.args[at])(context, builder, values[at]).data for at in (0, 3))
        row = builder.bitcast(builder.gep(right, [values[4]]), ir.VectorType(ir.FloatType(), TILE).as_pointer())
        row, numbers, place = builder.load(row, align=4), _VECTOR(None), values[1]
        for lane in range(LANES // TILE):
            numbers = builder.insert_element(numbers, builder.load(builder.gep(left, [place])), cgutils.int32_t(lane))
            place = builder.add(place, values[2])
        return builder.fmul(
            builder.shuffle_vector(numbers, numbers, _ORDER([lane // TILE for lane in range(LANES)])),
            builder.shuffle_vector(row, row, _ORDER([lane % TILE for lane in range(LANES)])),
            flags=["contract"],
        )

    return _lanes(left, types.intp, types.intp, right, types.intp), generate


@intrinsic
def fill(typing: Any, number: Any) -> Any:
    return _plain(_lanes(_lanes), lambda builder, lanes: lanes)


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    return _plain(_lanes(_lanes, _lanes), _maximum)


@intrinsic
def highest(typing: Any, lanes: Any) -> Any:
    def build(builder: Any, lanes: Any) -> Any:
        for distance in (32, 16, 8, 4, 2, 1):
            lanes = _maximum(builder, lanes, _swapped(builder, lanes, distance))
        return builder.extract_element(lanes, cgutils.int32_t(0))

    return _plain(types.float32(_lanes), build)


@intrinsic(prefer_literal=True)
def swapped(typing: Any, lanes: Any, distance: Any) -> Any:
    """Each lane changes places with the one this far away. The distance is a constant power of two."""
    return _plain(_lanes(_lanes, distance), lambda builder, x, _: _swapped(builder, x, distance.literal_value))


@intrinsic
def hadamard(typing: Any, lanes: Any) -> Any:
    """The product with the Hadamard matrix of 1 and -1, which is a rotation times 8."""

    def build(builder: Any, lanes: Any) -> Any:
        for distance in (1, 2, 4, 8, 16, 32):
            signs = _VECTOR([-1.0 if lane & distance else 1.0 for lane in range(LANES)])
            signed = builder.fmul(lanes, signs, flags=["contract"])
            lanes = builder.fadd(signed, _swapped(builder, lanes, distance), flags=["contract"])
        return lanes

    return _plain(_lanes(_lanes), build)


@kernel
def exp(power: Any) -> Any:
    """For powers up to zero, within 0.00001: the series of a 64th of the power, squared six times."""
    small = maximum(power, -40) * (1 / 64)
    result = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(6):
        result *= result
    return result
