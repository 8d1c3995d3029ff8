"""Costs in float32, as `metrics.cost_of` defines them. Under a general Minkowski metric they are lower bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.index.metrics import CHEBYSHEV, COSINE, EUCLIDEAN, INNER_PRODUCT, MANHATTAN
from app.index.simd.emitting import (
    F32,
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
    spread,
    views,
)
from app.index.simd.keys import LANES, SPENT

_ONE = float(127 << 23)
_HIGHEST = float(227 << 23)
"""The bits of 2¹⁰⁰, at which powers are capped so that their sum stays finite."""
_GENERAL = None


def _math(builder: Any, name: str, *args: Value) -> Value:
    return call(builder, f"llvm.{name}.v{args[0].type.count}f32", args[0].type, *args)


def _larger(builder: Any, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _power(builder: Any, x: Value, p: Value) -> Value:
    """A lower bound on xᵖ. Read as an integer, a float is its logarithm, too low by at most 0.0861 (Mitchell, 1962)."""
    floats, lanes = x.type, x.type.count
    bits = builder.sitofp(builder.bitcast(x, ir.VectorType(I32, lanes)), floats)
    logarithm = builder.fsub(bits, floats([_ONE + 256] * lanes))
    bits = _math(builder, "fmuladd", logarithm, splat(builder, p, lanes), floats([_ONE - 730_112] * lanes))
    bits = _math(builder, "minnum", _larger(builder, bits, floats(None)), floats([_HIGHEST] * lanes))
    power = builder.bitcast(builder.fptosi(bits, ir.VectorType(I32, lanes)), floats)
    return builder.select(builder.fcmp_ordered(">=", x, floats([2.0**-126] * lanes)), power, floats(None))


def _fold(builder: Any, form: float | None, p: Value, total: Value, gap: Value) -> Value:
    """`total` with one more feature's gap in it."""
    if form == EUCLIDEAN:
        return _math(builder, "fmuladd", gap, gap, total)
    gap = _math(builder, "fabs", gap)
    if form == CHEBYSHEV:
        return _larger(builder, total, gap)
    return builder.fadd(total, gap if form == MANHATTAN else _power(builder, gap, p))


def _by_metric(builder: Any, metric: Value, forms: list[float], emit: Callable[[float | None], None]) -> None:
    """Emit each form and the general one, and run the one for this metric. Cosine has the Euclidean form."""
    if not forms:
        return emit(_GENERAL)
    chosen = builder.fcmp_ordered("==", metric, metric.type(forms[0]))
    if forms[0] == EUCLIDEAN:
        chosen = builder.or_(chosen, builder.fcmp_ordered("==", metric, metric.type(COSINE)))
    with builder.if_else(chosen) as (then, otherwise):
        with then:
            emit(forms[0])
        with otherwise:
            return _by_metric(builder, metric, forms[1:], emit)


def _pairs(builder: Any, form: float | None, p: Value, a: list[Any], b: list[Any]) -> list[Value]:
    """The fold over the features of every pair, loading each value once."""
    lanes = REGISTER // 4
    floats = ir.VectorType(F32, lanes)
    totals = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(len(a) * len(b))]

    def accumulate(read: Callable[[Any], Value]) -> None:
        xs, ys = [read(array) for array in a], [read(array) for array in b]
        for total, (x, y) in zip(totals, ((x, y) for x in xs for y in ys), strict=True):
            if form == INNER_PRODUCT:
                builder.store(_math(builder, "fmuladd", x, y, builder.load(total)), total)
            else:
                builder.store(_fold(builder, form, p, builder.load(total), builder.fsub(x, y)), total)

    rest = builder.and_(a[0].nitems, I64(lanes - 1))
    whole = builder.sub(a[0].nitems, rest)
    with cgutils.for_range_slice(builder, I64(0), whole, I64(lanes)) as (at, _):
        accumulate(lambda array: load(builder, array, at, floats))
    with builder.if_then(builder.icmp_signed(">", rest, I64(0))):
        mask = builder.icmp_signed("<", constant(I32, range(lanes)), splat(builder, builder.trunc(rest, I32), lanes))
        name, options = f"llvm.masked.load.v{lanes}f32.p0", (I32(4), mask, floats(None))
        accumulate(lambda array: call(builder, name, floats, pointer_to(builder, array, whole, floats), *options))
    name, start = ("fmax", []) if form == CHEBYSHEV else ("fadd", [F32(-0.0)])
    name = f"llvm.vector.reduce.{name}.v{lanes}f32"
    return [call(builder, name, F32, *start, builder.load(total), fastmath=("reassoc", "nnan")) for total in totals]


@instruction
def dot(_: Any, left: Any, right: Any) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        a, b = views(context, builder, signature.args, args)
        return _pairs(builder, INNER_PRODUCT, None, [a], [b])[0]

    return types.float32(left, right), emit


@instruction
def costs(_: Any, metric: Any, lefts: Any, rights: Any) -> Definition:
    """The cost from each vector of one tuple to each of another, in row-major order."""
    result = types.UniTuple(types.float32, len(lefts) * len(rights))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        a, b = (views(context, builder, signature.args[i], cgutils.unpack_tuple(builder, args[i])) for i in (1, 2))
        out = cgutils.alloca_once(builder, context.get_value_type(result))

        def fill(form: float | None) -> None:
            factor = F32({EUCLIDEAN: 0.5, INNER_PRODUCT: -1.0}.get(form or 0, 1.0))
            sums = _pairs(builder, form, builder.fptrunc(args[0], F32), a, b)
            builder.store(context.make_tuple(builder, result, [builder.fmul(each, factor) for each in sums]), out)

        _by_metric(builder, args[0], [EUCLIDEAN, INNER_PRODUCT, MANHATTAN, CHEBYSHEV], fill)
        return builder.load(out)

    return result(types.float64, lefts, rights), emit


@instruction
def lane_keys(_: Any, metric: Any, query: Any, regions: Any, count: Any, keys: Any) -> Definition:
    """Fill `keys` for LANES regions: a lower bound on the distance to each, with the lane in its last four bits.

    `regions` is (points,) or (low corners, high corners, margins), laid out feature by lane.
    Lanes past `count` are SPENT.
    """
    floats, ints = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, out = views(context, builder, [query, keys], [args[1], args[4]])
        low, *box = views(context, builder, regions, cgutils.unpack_tuple(builder, args[2]))
        total, p = cgutils.alloca_once_value(builder, floats(None)), builder.fptrunc(args[0], F32)

        def norm(form: float | None) -> None:
            with cgutils.for_range(builder, vector.nitems) as loop:
                at, x = builder.mul(loop.index, I64(LANES)), spread(builder, vector, loop.index, LANES)
                gap = builder.fsub(load(builder, low, at, floats), x)
                if box:
                    past = builder.fsub(x, load(builder, box[0], at, floats))
                    gap = _larger(builder, _larger(builder, gap, past), floats(None))
                builder.store(_fold(builder, form, p, builder.load(total), gap), total)
            if form == EUCLIDEAN:
                builder.store(_math(builder, "sqrt", builder.load(total)), total)
            elif form is _GENERAL:
                builder.store(_power(builder, builder.load(total), builder.fdiv(F32(1), p)), total)

        _by_metric(builder, args[0], [EUCLIDEAN, MANHATTAN, CHEBYSHEV], norm)
        rounding = builder.fmul(builder.sitofp(builder.add(vector.nitems, I64(16)), F32), F32(2.0**-23))
        bound = builder.fmul(builder.load(total), splat(builder, builder.fsub(F32(1), rounding), LANES))
        if box:
            bound = _larger(builder, builder.fsub(bound, load(builder, box[1], I64(0), floats)), floats(None))
        lanes = constant(I32, range(LANES))
        found = builder.or_(builder.and_(builder.bitcast(bound, ints), ints([-LANES] * LANES)), lanes)
        real = builder.icmp_signed("<", lanes, splat(builder, builder.trunc(args[3], I32), LANES))
        builder.store(builder.select(real, found, ints([SPENT] * LANES)), pointer_to(builder, out, I64(0), ints), 4)

    return types.void(types.float64, query, regions, types.int64, keys), emit
