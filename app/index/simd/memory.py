"""Reaching memory, and the bits of a mask."""

from typing import Any

from llvmlite import ir
from numba import types

from app.index.memory import LINE
from app.index.simd.emitting import (
    F32,
    I8,
    I32,
    I64,
    Definition,
    Value,
    call,
    each_block,
    instruction,
    pointer_to,
    views,
)


@instruction
def fetch(_: Any, array: Any) -> Definition:
    """Start loading an array into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (view,) = views(context, builder, [array], args)
        start = builder.bitcast(view.data, I8.as_pointer())

        def line(at: Value) -> None:
            call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(start, [at]), I32(0), I32(3), I32(1))

        each_block(builder, builder.mul(view.nitems, I64(array.dtype.bitwidth // 8)), LINE, line)

    return types.void(array), emit


@instruction
def float_at(_: Any, array: Any, index: Any) -> Definition:
    """The float32 whose bytes begin at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        (view,) = views(context, builder, [array], args[:1])
        return builder.load(pointer_to(builder, view, args[1], F32), align=1)

    return types.float32(array, types.int64), emit


@instruction
def lowest_bit(_: Any, mask: Any) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        return builder.zext(builder.cttz(args[0], ir.IntType(1)(1)), I64)

    return types.int64(types.uint32), emit
