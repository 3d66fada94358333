"""Sixteen floats as one value, for kernels.

LLVM maps the type onto whatever SIMD registers the CPU has; each float is a lane. Offsets count
elements from the start of a C-ordered array and are not checked. Every operation gives the same
bits on every CPU, except `multiply_add`, which rounds once where the CPU has an FMA instruction.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from hisosom_cli.neighbors.numba_internals import declare_function

LANES = 16
ALL = (1 << LANES) - 1  # as bits
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic  # callers omit the `_`
Typed = tuple[Any, Callable[..., Any]] | None


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    """Emit a call of one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(declare_function(builder.module, kind, name), args, **flags)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    """Emit a pointer to an element of an array whose numba type is `kind`."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.bitcast(address(context, builder, kind, args[0], offset), vector.as_pointer())


def broadcast(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector of `count` copies of an LLVM value."""
    empty = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), count), None)
    return builder.shuffle_vector(first, empty, zeros)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=4)

    return (Lanes(array.dtype)(array, offset), emit) if array.layout == "C" else None


@intrinsic
def load_strided(_: Any, array: Any, offset: Any, stride: Any) -> Typed:
    """The elements at `offset`, `offset + stride`, ..."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(array.dtype)
        start = builder.bitcast(_pointer(context, builder, signature, args), element.as_pointer())
        lanes = ir.Constant(ir.VectorType(element, LANES), None)
        for lane in range(LANES):
            value = builder.load(builder.gep(start, [builder.mul(args[2], args[2].type(lane))]))
            lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
        return lanes

    return (Lanes(array.dtype)(array, offset, types.int64), emit) if array.layout == "C" else None


@intrinsic
def load_wide(_: Any, array: Any, offset: Any) -> Typed:
    """As `load`, but in float64 whatever the array holds."""
    wide = Lanes(types.float64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature, args), align=4)
        return builder.fpext(value, context.get_value_type(wide))

    return (wide(array, offset), emit) if array.layout == "C" else None


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Typed:
    """As `load`, but only `count` elements are read, and the other lanes are 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, i32 = _pointer(context, builder, signature, args), ir.IntType(32)
        lanes = ir.Constant(ir.VectorType(i32, LANES), list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, broadcast(builder, builder.trunc(args[2], i32)))
        zeros = ir.Constant(context.get_value_type(signature.return_type), None)
        name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
        return call(builder, name, zeros.type, pointer, i32(4), mask, zeros)

    return (Lanes(array.dtype)(array, offset, types.int64), emit) if array.layout == "C" else None


@intrinsic
def convert(_: Any, like: Any, a: Any) -> Typed:
    """`a` in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cast = builder.fpext if like.dtype.bitwidth > a.dtype.bitwidth else builder.fptrunc
        return cast(args[1], context.get_value_type(signature.return_type))

    return Lanes(like.dtype)(like, a), emit


@intrinsic
def store_low_bytes(_: Any, array: Any, offset: Any, value: Any) -> Typed:
    """Store the lowest byte of each float32's bit pattern in an array of bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[2], ir.VectorType(ir.IntType(32), LANES))
        low = builder.trunc(bits, ir.VectorType(ir.IntType(8), LANES))
        start = address(context, builder, signature.args[0], args[0], args[1])
        builder.store(low, builder.bitcast(start, low.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, value), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Typed:
    """Ask for the cache line of an element, which need not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, i32 = address(context, builder, signature.args[0], *args), ir.IntType(32)
        start = builder.bitcast(start, ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), start, i32(0), i32(3), i32(1))
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    fits = array.layout == "C" and value == Lanes(array.dtype)
    return (types.none(array, offset, value), emit) if fits else None


@intrinsic
def load_one(_: Any, array: Any, offset: Any) -> Typed:
    """The element at `offset`, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(array.dtype).as_pointer()
        pointer = builder.bitcast(_pointer(context, builder, signature, args), element)
        return broadcast(builder, builder.load(pointer))

    return (Lanes(array.dtype)(array, offset), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Typed:
    """`value` in every lane, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, context.cast(builder, args[1], signature.args[1], like.dtype))

    return Lanes(like.dtype)(like, value), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{LANES}f{a.dtype.bitwidth}", args[0].type, *args)

    return a(a, b, c), emit


@intrinsic
def if_less(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Typed:
    """Lane by lane, `yes if a < b else no`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return a(a, b, yes, no), emit


@intrinsic
def if_precedes(_: Any, order: Any, yes: Any, no: Any) -> Typed:
    """Lane by lane, `yes if (a, b) < (c, d) else no`, where `order` is (a, b, c, d)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_value(args[0], place) for place in range(4))
        tie = builder.and_(builder.fcmp_ordered("==", a, c), builder.fcmp_ordered("<", b, d))
        return builder.select(builder.or_(builder.fcmp_ordered("<", a, c), tie), args[1], args[2])

    return yes(order, yes, no), emit


@intrinsic
def shift_in(_: Any, before: Any, a: Any) -> Typed:
    """The last lane of `before`, then all but the last of `a`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = list(range(LANES - 1, 2 * LANES - 1))
        return builder.shuffle_vector(
            *args, ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
        )

    return a(before, a), emit


@intrinsic
def nan_to_zero(_: Any, a: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        known = builder.fcmp_ordered("==", args[0], args[0])
        return builder.select(known, args[0], ir.Constant(args[0].type, None))

    return a(a), emit


@intrinsic
def less_bits(_: Any, a: Any, b: Any) -> Typed:
    """An integer whose bit i says that `a < b` in lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def nan_bits(_: Any, a: Any) -> Typed:
    """An integer whose bit i says that lane i is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unknown = builder.fcmp_unordered("uno", args[0], args[0])
        return builder.zext(builder.bitcast(unknown, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(a), emit


def _lane_by_lane(name: str) -> Any:
    @intrinsic
    def apply(_: Any, a: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call(builder, f"llvm.{name}.v{LANES}f{a.dtype.bitwidth}", args[0].type, *args)

        return a(a), emit

    return apply


absolute, square_root = _lane_by_lane("fabs"), _lane_by_lane("sqrt")


@intrinsic
def lane_sum(_: Any, a: Any) -> Typed:
    """The sum of the lanes, by adding halves: the same order on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, i32 = args[0], ir.IntType(32)
        while (half := value.type.count // 2) > 0:
            parts = [
                ir.Constant(ir.VectorType(i32, half), list(range(start, start + half)))
                for start in (0, half)
            ]
            value = builder.fadd(*(builder.shuffle_vector(value, value, part) for part in parts))
        return builder.extract_element(value, i32(0))

    return a.dtype(a), emit


@intrinsic
def store_four_sums(_: Any, array: Any, offset: Any, vectors: Any) -> Typed:
    """The `lane_sum` of each of four vectors, side by side. They share the shuffles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halved(a: Any, b: Any, run: int) -> Any:
            """Add the two halves of each run of lanes, of a and then of b."""
            count = a.type.count * (1 if b is None else 2)
            low = [lane for lane in range(count) if lane % run < run // 2]
            halves = low, [lane + run // 2 for lane in low]
            masks = (ir.Constant(ir.VectorType(ir.IntType(32), len(low)), h) for h in halves)
            return builder.fadd(*(builder.shuffle_vector(a, b or a, mask) for mask in masks))

        a, b, c, d = (builder.extract_value(args[2], place) for place in range(4))
        sums = halved(halved(halved(halved(a, b, 16), halved(c, d, 16), 8), None, 4), None, 2)
        start = address(context, builder, signature.args[0], args[0], args[1])
        builder.store(sums, builder.bitcast(start, sums.type.as_pointer()), align=4)
        return context.get_dummy_value()

    fits = array.layout == "C" and vectors.dtype == Lanes(array.dtype)
    return (types.none(array, types.int64, vectors), emit) if fits else None


@intrinsic
def if_bit(_: Any, bits: Any, yes: Any, no: Any) -> Typed:
    """In lane i, `yes` if bit i is set, else `no`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = builder.trunc(args[0], ir.IntType(LANES))
        return builder.select(builder.bitcast(low, ir.VectorType(ir.IntType(1), LANES)), *args[1:])

    return yes(types.int64, yes, no), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Typed:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


def _reduce(name: str) -> Any:
    @intrinsic
    def apply(_: Any, a: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            full = f"llvm.vector.reduce.{name}.v{LANES}f{a.dtype.bitwidth}"
            return call(builder, full, args[0].type.element, *args, fastmath=("nnan",))

        return a.dtype(a), emit

    return apply


# Of the lanes, none of which may be NaN.
least, greatest = _reduce("fmin"), _reduce("fmax")


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Typed:
        return a(a, b), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    @overload(symbol, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
