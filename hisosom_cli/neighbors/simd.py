"""Sixteen floats as one value, for kernels.

LLVM maps the type onto whatever vector registers the CPU has. Writing the distance loops with it
makes them as fast as BLAS on direct differences, which do not cancel as the norm expansion does
and which can skip unknown cells. Offsets count elements from the start of a C-ordered array and
are not checked.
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


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    data = context.make_array(kind)(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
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
        return _broadcast(builder, builder.load(pointer))

    return (Lanes(array.dtype)(array, offset), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Typed:
    """`value` in every lane, in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, context.cast(builder, args[1], signature.args[1], like.dtype))

    return Lanes(like.dtype)(like, value), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{LANES}f{a.dtype.bitwidth}"
        return builder.call(declare_function(builder.module, kind, name), args)

    return a(a, b, c), emit


@intrinsic
def if_less(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Typed:
    """Lane by lane, `yes if a < b else no`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return a(a, b, yes, no), emit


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
            kind = ir.FunctionType(args[0].type.element, [args[0].type])
            full = f"llvm.vector.reduce.{name}.v{LANES}f{a.dtype.bitwidth}"
            function = declare_function(builder.module, kind, full)
            return builder.call(function, args, fastmath=("nnan",))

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
