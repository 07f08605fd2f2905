"""Compiling kernels, and running them on torch's threads. Kernels do not check their indices."""

import ctypes
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INDEX, _FLAG = ir.IntType(64), ir.IntType(8)(1)
VERSION = zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))

# Threads of our own would compete with torch's, which keep spinning between its operations.
_torch = ctypes.CDLL(
    str(Path(torch.__file__).parent / "lib/torch_cpu.dll") if sys.platform == "win32" else torch._C.__file__
)
binding.add_symbol("torch_parallel_for", ctypes.cast(_torch.torch_parallel_for, ctypes.c_void_p).value)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


@intrinsic
def prefetch(typing: Any, array: Any) -> Any:
    """Asks for a small contiguous array to be brought into the processor's cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        start, size = builder.bitcast(array.data, cgutils.voidptr_t), builder.mul(array.nitems, array.itemsize)
        kind = ir.FunctionType(ir.VoidType(), [start.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, _INDEX(0), size, _INDEX(64)) as (offset, _):
            builder.call(function, [builder.gep(start, [offset]), *map(cgutils.int32_t, (0, 3, 1))])  # to read, as data

    return types.void(array), generate


def parallel(task: Callable[..., None]) -> Callable[..., None]:
    """Turns `task(index, *arguments)` into `run(count, *arguments)`, which calls it for each index below `count`.

    Each thread begins with a range of its own, so that the tokens which it wrote in one kernel are in its cache for the
    next. Then it takes what others have left, so a slow core holds no other up.
    """
    compiled = kernel(task)

    @intrinsic
    def on_threads(typing: Any, count: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # What the threads share: which tasks are taken, whether one failed, the count and the arguments.
            taken = builder.alloca(_FLAG.type, values[0])
            cgutils.memset(builder, taken, values[0], 0)
            start = [taken, cgutils.false_bit, values[0], _borrowed(context, builder, arguments, values[1])]
            shared = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, start))
            result = compiled.get_compile_result(types.void(count, *arguments))
            worker = _worker(context, builder.module, result, shared.type)
            call = [_INDEX(0), values[0], _INDEX(1), worker, shared]
            kind = ir.FunctionType(ir.IntType(32), [value.type for value in call])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "torch_parallel_for"), call)
            return builder.load(cgutils.gep_inbounds(builder, shared, 0, 1))

        return types.boolean(count, arguments), generate

    # Numba keeps compiled code on disk under a function's name. It notices no change in another file, and cannot
    # recognise a closure. So each task gets a copy of `_run` with a name and globals of its own.
    copy = FunctionType(_run.__code__, {"__name__": __name__, "_on_threads": on_threads})
    copy.__qualname__ = f"{task.__name__}_{VERSION}"
    run: Any = numba.njit(nogil=True, **_OPTIONS)(copy)
    with suppress(RuntimeError):  # With no folder to write to, every process compiles.
        run.enable_caching()
    return run


_on_threads: Any


def _run(count: int, *arguments: Any) -> None:
    if _on_threads(count, arguments):  # noqa: F821
        raise MemoryError("a kernel could not allocate its working memory")  # No task fails in another way.


def _borrowed(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """The arguments, with arrays that count no references, since threads would wait for each other at every count."""
    for place, kind in enumerate(kinds):
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, builder.extract_value(arguments, place))
            array.meminfo = array.meminfo.type(None)
            arguments = builder.insert_value(arguments, array._getvalue(), place)
    return arguments


def _worker(context: Any, module: Any, task: Any, shared_type: Any) -> Any:
    """The C function that each thread runs, with the start and end of its range."""
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INDEX, _INDEX, shared_type]), "worker")
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    first, _, shared = worker.args
    taken, failed, count, arguments = (cgutils.gep_inbounds(builder, shared, 0, place) for place in range(4))
    taken, count, arguments = map(builder.load, (taken, count, arguments))
    context.add_linking_libs([task.library])
    with cgutils.for_range(builder, count) as loop:
        index = builder.urem(builder.add(first, loop.index), count)
        flag = builder.gep(taken, [index])
        # Looking first is cheaper than trying to take a task that another thread has.
        with (
            builder.if_then(cgutils.is_null(builder, builder.load_atomic(flag, "monotonic", 1))),
            builder.if_then(cgutils.is_null(builder, builder.atomic_rmw("xchg", flag, _FLAG, "monotonic"))),
        ):
            values = [index, *cgutils.unpack_tuple(builder, arguments)]
            status, _ = context.call_internal_no_propagate(builder, task.fndesc, task.signature, values)
            with builder.if_then(status.is_error):
                builder.store(cgutils.true_bit, failed)
    builder.ret_void()
    return worker
