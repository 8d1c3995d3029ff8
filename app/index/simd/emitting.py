"""What the CPU has, and helpers that write LLVM code."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
VNNI = "+avx512vnni" in _FEATURES.split(",")
REGISTER = 64 if "+avx512f" in _FEATURES.split(",") else 32

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()
Value = Any
Definition = tuple[Any, Callable[..., Value]]


def instruction(define: Callable[..., Definition]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def call(builder: Any, name: str, result: Any, *args: Value, **options: Any) -> Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def constant(element: Any, values: Any) -> Value:
    values = list(values)
    return ir.VectorType(element, len(values))(values)


def splat(builder: Any, value: Value, lanes: int) -> Value:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(one, one, constant(I32, [0] * lanes))


def pointer_to(builder: Any, array: Any, start: Value, kind: Any) -> Value:
    """A pointer to the vector of type `kind` that begins at array[start]."""
    return builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer())


def views(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [context.make_array(kind)(context, builder, value) for kind, value in zip(kinds, values, strict=True)]


def each_block(builder: Any, size: Value, stride: int, emit: Callable[[Value], None]) -> None:
    """A loop over range(0, size, stride) with its first turn set apart, since that is often the only one."""
    emit(I64(0))
    with cgutils.for_range_slice(builder, I64(stride), size, I64(stride)) as (at, _):
        emit(at)


def load(builder: Any, array: Any, start: Value, kind: Any) -> Value:
    return builder.load(pointer_to(builder, array, start, kind), align=1)


def spread(builder: Any, array: Any, index: Value, lanes: int) -> Value:
    """array[index] in every lane."""
    return splat(builder, builder.load(builder.gep(array.data, [index])), lanes)
