"""Keeping integer keys in order."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.index.simd.emitting import (
    I32,
    I64,
    REGISTER,
    Definition,
    Value,
    call,
    constant,
    instruction,
    load,
    pointer_to,
    splat,
    views,
)

KEYS = REGISTER // 8
"""64-bit keys in one register."""
LANES = 16
SPENT = 2**31 - 1


@instruction
def count_below(_: Any, keys: Any, size: Any, key: Any) -> Definition:
    """How many of keys[:size] are below `key`, with no branch on the data. Larger keys must pad the last block."""
    block = ir.VectorType(I64, KEYS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        (view,) = views(context, builder, [keys], args[:1])
        wanted, total = splat(builder, args[2], KEYS), cgutils.alloca_once_value(builder, I64(0))
        with cgutils.for_range_slice(builder, I64(0), args[1], I64(KEYS)) as (at, _):
            below = builder.icmp_signed("<", builder.load(pointer_to(builder, view, at, block), align=8), wanted)
            count = builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(KEYS)), I64))
            builder.store(builder.add(builder.load(total), count), total)
        return builder.load(total)

    return types.int64(keys, types.int64, types.int64), emit


@instruction
def insert_sorted(_: Any, keys: Any, size: Any, key: Any) -> Definition:
    """Insert into the sorted keys[:size], padded likewise: keys[i] = min(max(key, keys[i − 1]), keys[i])."""
    block = ir.VectorType(I64, KEYS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (view,) = views(context, builder, [keys], args[:1])
        new = splat(builder, args[2], KEYS)
        previous = cgutils.alloca_once_value(builder, new)
        with cgutils.for_range_slice(builder, I64(0), builder.add(args[1], I64(1)), I64(KEYS)) as (at, _):
            pointer = pointer_to(builder, view, at, block)
            old = builder.load(pointer, align=8)
            shifted = builder.shuffle_vector(builder.load(previous), old, constant(I32, range(KEYS - 1, 2 * KEYS - 1)))
            raised = call(builder, f"llvm.smax.v{KEYS}i64", block, new, shifted)
            builder.store(call(builder, f"llvm.smin.v{KEYS}i64", block, raised, old), pointer, align=8)
            builder.store(old, previous)

    return types.void(keys, types.int64, types.int64), emit


@instruction
def pop_least(_: Any, keys: Any) -> Definition:
    """The least of LANES distinct int32, which is replaced by SPENT."""
    block = ir.VectorType(I32, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        (view,) = views(context, builder, [keys], args)
        old = load(builder, view, I64(0), block)
        least = call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", I32, old)
        taken = builder.icmp_signed("==", old, splat(builder, least, LANES))
        builder.store(builder.select(taken, block([SPENT] * LANES), old), pointer_to(builder, view, I64(0), block), 4)
        return least

    return types.int32(keys), emit
