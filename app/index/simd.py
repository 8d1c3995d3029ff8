"""The vector instructions that Numba does not find by itself, written as LLVM code.

All of it is generic and runs on any CPU, except `_vnni_products`, which is used only where the CPU has it.
Arguments are contiguous one-dimensional arrays, and no bounds are checked.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from app.index.arrays import LINE

_FEATURES = (codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(
    ","
)
VNNI = "+avx512vnni" in _FEATURES
_REGISTER = 64 if "+avx512f" in _FEATURES else 32
KEYS = _REGISTER // 8
"""64-bit keys in one register."""

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()
Value = Any
Definition = tuple[Any, Callable[..., Value]]


def _instruction(define: Callable[..., Definition]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def _call(builder: Any, name: str, result: Any, *args: Value, **options: Any) -> Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _constant(element: Any, values: Any) -> Value:
    values = list(values)
    return ir.VectorType(element, len(values))(values)


def _splat(builder: Any, value: Value, lanes: int) -> Value:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(one, one, _constant(I32, [0] * lanes))


def _block(builder: Any, array: Any, start: Value, kind: Any) -> Value:
    """A pointer to the vector of type `kind` that begins at array[start]."""
    return builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer())


def _arrays(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [context.make_array(kind)(context, builder, value) for kind, value in zip(kinds, values, strict=True)]


def _each_block(builder: Any, size: Value, stride: int, emit: Callable[[Value], None]) -> None:
    """A loop over range(0, size, stride) with its first turn set apart, since that is often the only one."""
    emit(I64(0))
    with cgutils.for_range_slice(builder, I64(stride), size, I64(stride)) as (at, _):
        emit(at)


@_instruction
def fetch(_: Any, array: Any) -> Definition:
    """Start loading an array into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (view,) = _arrays(context, builder, [array], args)
        start = builder.bitcast(view.data, I8.as_pointer())

        def line(at: Value) -> None:
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(start, [at]), I32(0), I32(3), I32(1))

        _each_block(builder, builder.mul(view.nitems, I64(array.dtype.bitwidth // 8)), LINE, line)

    return types.void(array), emit


@_instruction
def float_at(_: Any, array: Any, index: Any) -> Definition:
    """The float32 whose bytes begin at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        (view,) = _arrays(context, builder, [array], args[:1])
        return builder.load(_block(builder, view, args[1], F32), align=1)

    return types.float32(array, types.int64), emit


def _vnni_products(builder: Any, total: Value, unsigned: Value, signed: Value) -> Value:
    return _call(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, unsigned, signed)


def _generic_products(builder: Any, total: Value, unsigned: Value, signed: Value) -> Value:
    """Add the products of the bytes to `total`, four to a lane, in the shape that LLVM turns into `pmaddwd`."""
    lanes = total.type.count
    words, wide = ir.VectorType(I16, 2 * lanes), ir.VectorType(I32, 2 * lanes)
    left, right, eight = builder.bitcast(unsigned, words), builder.bitcast(signed, words), words([8] * 2 * lanes)
    even = builder.and_(left, words([255] * 2 * lanes)), builder.ashr(builder.shl(right, eight), eight)
    odd = builder.lshr(left, eight), builder.ashr(right, eight)
    for a, b in (even, odd):
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        halves = (builder.shuffle_vector(products, products, _constant(I32, range(i, 2 * lanes, 2))) for i in (0, 1))
        total = builder.add(total, builder.add(*halves))
    return total


def _code_dot(bits: int, record: Any, probe: Any) -> Definition:
    products = _vnni_products if VNNI else _generic_products
    octets, sums = ir.VectorType(I8, _REGISTER), ir.VectorType(I32, _REGISTER // 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        codes, query = _arrays(context, builder, signature.args, args)
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(8 // bits)]

        def accumulate(at: Value) -> None:
            code = builder.load(_block(builder, codes, at, octets), align=1)
            planes = [(code, at)]
            if bits == 4:
                low, high = builder.and_(code, octets([15] * _REGISTER)), builder.lshr(code, octets([4] * _REGISTER))
                planes = [(low, at), (high, builder.add(at, codes.nitems))]
            for total, (plane, start) in zip(totals, planes, strict=True):
                weights = builder.load(_block(builder, query, start, octets), align=1)
                builder.store(products(builder, builder.load(total), plane, weights), total)

        _each_block(builder, codes.nitems, _REGISTER, accumulate)
        total = builder.add(*map(builder.load, totals)) if bits == 4 else builder.load(totals[0])
        return _call(builder, f"llvm.vector.reduce.add.v{sums.count}i32", I32, total)

    return types.int32(record, probe), emit


@_instruction
def byte_dot(_: Any, record: Any, probe: Any) -> Definition:
    """The dot product of whole cache lines of uint8 with as many int8."""
    return _code_dot(8, record, probe)


@_instruction
def nibble_dot(_: Any, record: Any, probe: Any) -> Definition:
    """As `byte_dot`, with the low nibbles against the first half of `probe` and the high against the second."""
    return _code_dot(4, record, probe)


def _tile(subtract: bool, lefts: Any, rights: Any) -> Definition:
    """Σ (a − b)² or Σ a b in float32 for every pair, loading each value once."""
    lanes = _REGISTER // 4
    floats, result = ir.VectorType(F32, lanes), types.UniTuple(types.float32, len(lefts) * len(rights))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        a, b = (
            _arrays(context, builder, kinds, cgutils.unpack_tuple(builder, values))
            for kinds, values in zip(signature.args, args, strict=True)
        )
        totals = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(len(result))]

        def accumulate(load: Callable[[Any], Value]) -> None:
            xs, ys = [load(array) for array in a], [load(array) for array in b]
            for total, (x, y) in zip(totals, ((x, y) for x in xs for y in ys), strict=True):
                factors = [builder.fsub(x, y)] * 2 if subtract else [x, y]
                builder.store(_call(builder, f"llvm.fmuladd.v{lanes}f32", floats, *factors, builder.load(total)), total)

        rest = builder.and_(a[0].nitems, I64(lanes - 1))
        whole = builder.sub(a[0].nitems, rest)
        with cgutils.for_range_slice(builder, I64(0), whole, I64(lanes)) as (at, _):
            accumulate(lambda array: builder.load(_block(builder, array, at, floats), align=4))
        with builder.if_then(builder.icmp_signed(">", rest, I64(0))):
            mask = builder.icmp_signed(
                "<", _constant(I32, range(lanes)), _splat(builder, builder.trunc(rest, I32), lanes)
            )
            name = f"llvm.masked.load.v{lanes}f32.p0"
            accumulate(
                lambda array: _call(
                    builder, name, floats, _block(builder, array, whole, floats), I32(4), mask, floats(None)
                )
            )
        name = f"llvm.vector.reduce.fadd.v{lanes}f32"
        sums = [_call(builder, name, F32, F32(-0.0), builder.load(total), fastmath=("reassoc",)) for total in totals]
        return context.make_tuple(builder, result, sums)

    return result(lefts, rights), emit


@_instruction
def squared_gaps(_: Any, lefts: Any, rights: Any) -> Definition:
    """The squared distance from each vector of one tuple to each of another, in row-major order."""
    return _tile(True, lefts, rights)


@_instruction
def dots(_: Any, lefts: Any, rights: Any) -> Definition:
    """The dot product of each vector of one tuple with each of another, in row-major order."""
    return _tile(False, lefts, rights)


@_instruction
def count_below(_: Any, keys: Any, size: Any, key: Any) -> Definition:
    """How many of keys[:size] are below `key`, with no branch on the data. Larger keys must pad the last block."""
    block = ir.VectorType(I64, KEYS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        (view,) = _arrays(context, builder, [keys], args[:1])
        wanted, total = _splat(builder, args[2], KEYS), cgutils.alloca_once_value(builder, I64(0))
        with cgutils.for_range_slice(builder, I64(0), args[1], I64(KEYS)) as (at, _):
            below = builder.icmp_signed("<", builder.load(_block(builder, view, at, block), align=8), wanted)
            count = builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(KEYS)), I64))
            builder.store(builder.add(builder.load(total), count), total)
        return builder.load(total)

    return types.int64(keys, types.int64, types.int64), emit


@_instruction
def insert_sorted(_: Any, keys: Any, size: Any, key: Any) -> Definition:
    """Insert into the sorted keys[:size], padded likewise: keys[i] = min(max(key, keys[i − 1]), keys[i])."""
    block = ir.VectorType(I64, KEYS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (view,) = _arrays(context, builder, [keys], args[:1])
        new = _splat(builder, args[2], KEYS)
        previous = cgutils.alloca_once_value(builder, new)
        with cgutils.for_range_slice(builder, I64(0), builder.add(args[1], I64(1)), I64(KEYS)) as (at, _):
            pointer = _block(builder, view, at, block)
            old = builder.load(pointer, align=8)
            shifted = builder.shuffle_vector(builder.load(previous), old, _constant(I32, range(KEYS - 1, 2 * KEYS - 1)))
            raised = _call(builder, f"llvm.smax.v{KEYS}i64", block, new, shifted)
            builder.store(_call(builder, f"llvm.smin.v{KEYS}i64", block, raised, old), pointer, align=8)
            builder.store(old, previous)

    return types.void(keys, types.int64, types.int64), emit
