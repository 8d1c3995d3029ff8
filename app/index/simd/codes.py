"""Dot products of 4- and 8-bit codes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.index.simd.emitting import (
    F32,
    I8,
    I16,
    I32,
    I64,
    REGISTER,
    VNNI,
    Definition,
    Value,
    call,
    constant,
    each_block,
    instruction,
    load,
    pointer_to,
    splat,
    spread,
    views,
)

TILE = 32
"""Rows whose codes are interleaved, four features at a time."""
GROUP = 8 if REGISTER == 64 else 2
"""Queries whose sums against a tile fit in the registers."""


def _vnni_products(builder: Any, total: Value, unsigned: Value, signed: Value) -> Value:
    return call(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, unsigned, signed)


def _generic_products(builder: Any, total: Value, unsigned: Value, signed: Value) -> Value:
    """Add the products of the bytes to `total`, four to a lane, in the shape that LLVM turns into `pmaddwd`."""
    lanes = total.type.count
    words, wide = ir.VectorType(I16, 2 * lanes), ir.VectorType(I32, 2 * lanes)
    left, right, eight = builder.bitcast(unsigned, words), builder.bitcast(signed, words), words([8] * 2 * lanes)
    even = builder.and_(left, words([255] * 2 * lanes)), builder.ashr(builder.shl(right, eight), eight)
    odd = builder.lshr(left, eight), builder.ashr(right, eight)
    for a, b in (even, odd):
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        halves = (builder.shuffle_vector(products, products, constant(I32, range(i, 2 * lanes, 2))) for i in (0, 1))
        total = builder.add(total, builder.add(*halves))
    return total


_products = _vnni_products if VNNI else _generic_products


def _code_dot(bits: int, record: Any, probe: Any) -> Definition:
    octets, sums = ir.VectorType(I8, REGISTER), ir.VectorType(I32, REGISTER // 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        codes, query = views(context, builder, signature.args, args)
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(8 // bits)]

        def accumulate(at: Value) -> None:
            code = builder.load(pointer_to(builder, codes, at, octets), align=1)
            planes = [(code, at)]
            if bits == 4:
                low, high = builder.and_(code, octets([15] * REGISTER)), builder.lshr(code, octets([4] * REGISTER))
                planes = [(low, at), (high, builder.add(at, codes.nitems))]
            for total, (plane, start) in zip(totals, planes, strict=True):
                weights = builder.load(pointer_to(builder, query, start, octets), align=1)
                builder.store(_products(builder, builder.load(total), plane, weights), total)

        each_block(builder, codes.nitems, REGISTER, accumulate)
        total = builder.add(*map(builder.load, totals)) if bits == 4 else builder.load(totals[0])
        return call(builder, f"llvm.vector.reduce.add.v{sums.count}i32", I32, total)

    return types.int32(record, probe), emit


@instruction
def byte_dot(_: Any, record: Any, probe: Any) -> Definition:
    """The dot product of whole cache lines of uint8 with as many int8."""
    return _code_dot(8, record, probe)


@instruction
def nibble_dot(_: Any, record: Any, probe: Any) -> Definition:
    """As `byte_dot`, with the low nibbles against the first half of `probe` and the high against the second."""
    return _code_dot(4, record, probe)


def _sift(count: int, *kinds: Any) -> Definition:
    lanes = REGISTER // 4
    octets, floats = ir.VectorType(I8, REGISTER), ir.VectorType(F32, lanes)
    parts = range(0, TILE, lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Value:
        codes, row_terms, weights, terms, masks = views(context, builder, kinds, args)
        dim = builder.udiv(codes.nitems, I64(TILE))

        def four_bytes(q: int, at: Value) -> Value:
            start = builder.add(builder.mul(builder.add(dim, I64(4)), I64(q)), at)
            return splat(builder, load(builder, weights, start, I32), lanes)

        totals = [[cgutils.alloca_once_value(builder, four_bytes(q, dim)) for _ in parts] for q in range(count)]
        with cgutils.for_range_slice(builder, I64(0), dim, I64(4)) as (at, _):
            tile = [load(builder, codes, builder.add(builder.mul(at, I64(TILE)), I64(4 * i)), octets) for i in parts]
            for q in range(count):
                signed = builder.bitcast(four_bytes(q, at), octets)
                for total, unsigned in zip(totals[q], tile, strict=True):
                    builder.store(_products(builder, builder.load(total), unsigned, signed), total)
        some = I32(0)
        for q in range(count):
            mask, theirs = I32(0), [spread(builder, terms, I64(4 * q + j), lanes) for j in range(4)]
            for total, i in zip(totals[q], parts, strict=True):
                *ours, bound = (load(builder, row_terms, I64(TILE * j + i), floats) for j in range(4))
                ours[0] = builder.fmul(ours[0], builder.sitofp(builder.load(total), floats))
                for a, b in zip(ours, theirs, strict=False):
                    bound = call(builder, f"llvm.fmuladd.v{lanes}f32", floats, builder.fneg(a), b, bound)
                bits = builder.bitcast(builder.fcmp_ordered("<=", bound, theirs[3]), ir.IntType(lanes))
                mask = builder.or_(mask, builder.shl(builder.zext(bits, I32), I32(i)))
            builder.store(mask, builder.gep(masks.data, [I64(q)]))
            some = builder.or_(some, mask)
        return some

    return types.uint32(*kinds), emit


@instruction
def sift_one(_: Any, codes: Any, row_terms: Any, weights: Any, terms: Any, masks: Any) -> Definition:
    """Set a bit of masks[0] for each row of a tile with r₃ − r₀ t₀ dot − r₁ t₁ − r₂ t₂ ≤ t₃, and return the bits.

    r are the row's terms and t the query's. `dot` starts from the int32 that ends the query's weights.
    """
    return _sift(1, codes, row_terms, weights, terms, masks)


@instruction
def sift_group(_: Any, codes: Any, row_terms: Any, weights: Any, terms: Any, masks: Any) -> Definition:
    """As `sift_one`, for GROUP queries. It returns the union of their bits."""
    return _sift(GROUP, codes, row_terms, weights, terms, masks)
