"""Sixteen floats as one value, for kernels.

LLVM maps the type onto whatever SIMD registers the CPU has; each float is a lane. Offsets count
elements from the start of a C-ordered array and are not checked. Every operation gives the same
bits on every CPU, except `multiply_add`, which rounds once where the CPU has an FMA instruction.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from hisosom_cli.neighbors.numba_internals import declare_function

LANES = 16  # float32 values fill one AVX-512 register, and one cache line
WORD = ir.IntType(32)


class Lanes(types.Type):
    """The numba type of 16 floats in a vector."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    """Tells numba to hold `Lanes` as an LLVM vector."""

    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    """Emit a call of one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(declare_function(builder.module, kind, name), args, **flags)


def broadcast(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector of `count` copies of an LLVM value."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, WORD(0))
    return builder.shuffle_vector(first, first, indices([0] * count))


def indices(numbers: Iterable[int]) -> Any:
    """Return a constant vector of lane numbers, as a shuffle takes them."""
    return ir.Constant(ir.VectorType(WORD, len(numbers := list(numbers))), numbers)


class CallSite(NamedTuple):
    """The place in a kernel where an operation is being compiled."""

    context: Any
    builder: Any
    signature: Any  # the numba types of the arguments and of the result

    @property
    def result(self) -> Any:
        """The LLVM type of the operation's result."""
        return self.context.get_value_type(self.signature.return_type)

    def address(self, array: Any, offset: Any, to: Any = None, argument: int = 0) -> Any:
        """Emit a pointer to an element of the array that is the operation's `argument`.

        With `to`, it points to a value of that LLVM type which starts there.
        """
        data = self.context.make_array(self.signature.args[argument])(*self[:2], array).data
        pointer = self.builder.gep(data, [offset])
        return pointer if to is None else self.builder.bitcast(pointer, to.as_pointer())

    def store(self, array: Any, offset: Any, value: Any, align: int = 4) -> None:
        """Emit a store of a vector into the array that is the operation's first argument."""
        self.builder.store(value, self.address(array, offset, value.type), align=align)

    def math(self, name: str, *vectors: Any, **flags: Any) -> Any:
        """Emit a call of the function of float vectors that LLVM has under this name."""
        full = f"llvm.{name}.v{LANES}f{self.signature.args[0].dtype.bitwidth}"
        return call(self.builder, full, self.result, *vectors, **flags)

    def as_bits(self, mask: Any) -> Any:
        """Emit an integer that has one bit for each lane of a comparison's result."""
        return self.builder.zext(self.builder.bitcast(mask, ir.IntType(LANES)), self.result)


def operation(typing: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits LLVM code into one that kernels can call.

    `typing` maps the arguments' numba types to a signature, or to None if they do not fit. The
    decorated function gets a `CallSite`, and then the arguments as LLVM values.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(CallSite(context, builder, signature), *args)

        @wraps(emit)  # numba reads the names of the parameters
        def typed(_: Any, *kinds: Any) -> Any:
            return (signature, generate) if (signature := typing(*kinds)) else None

        return extending.intrinsic(typed)

    return define


def _reads(array: Any, *numbers: Any) -> Any:
    """Type an operation that takes a C-ordered array and whole numbers, and gives its lanes."""
    return Lanes(array.dtype)(array, *[types.int64] * len(numbers)) if array.layout == "C" else None


def _writes(array: Any, offset: Any, value: Any) -> Any:
    """Type an operation that stores lanes, or a tuple of them, in an array of their precision."""
    fits = array.layout == "C" and Lanes(array.dtype) in (value, value.dtype)
    return types.none(array, types.int64, value) if fits else None


def _like_last(*kinds: Any) -> Any:
    """Type an operation whose result has the type of its last argument."""
    return kinds[-1](*kinds)


@operation(_reads)
def load(site: CallSite, array: Any, offset: Any) -> Any:
    """Load the 16 elements that start at `offset`."""
    return site.builder.load(site.address(array, offset, site.result), align=4)


@operation(_reads)
def load_one(site: CallSite, array: Any, offset: Any) -> Any:
    """Load the element at `offset` into every lane."""
    return broadcast(site.builder, site.builder.load(site.address(array, offset)))


@operation(_reads)
def load_strided(site: CallSite, array: Any, offset: Any, stride: Any) -> Any:
    """Load the elements at `offset`, `offset + stride` and so on."""
    builder, start, lanes = site.builder, site.address(array, offset), site.result(None)
    for lane in range(LANES):
        value = builder.load(builder.gep(start, [builder.mul(stride, stride.type(lane))]))
        lanes = builder.insert_element(lanes, value, WORD(lane))
    return lanes


@operation(_reads)
def load_first(site: CallSite, array: Any, offset: Any, count: Any) -> Any:
    """Load at most `count` elements from `offset` on, and set the other lanes to 0."""
    builder, pointer = site.builder, site.address(array, offset, site.result)
    limit = broadcast(builder, builder.trunc(count, WORD))
    mask = builder.icmp_signed("<", indices(range(LANES)), limit)
    name = f"llvm.masked.load.v{LANES}f{site.signature.args[0].dtype.bitwidth}.p0"
    return call(builder, name, site.result, pointer, WORD(4), mask, site.result(None))


@operation(lambda array, offset: types.none(array, types.int64))
def prefetch(site: CallSite, array: Any, offset: Any) -> None:
    """Ask for the cache line of an element, which need not exist."""
    start = site.address(array, offset, ir.IntType(8))
    call(site.builder, "llvm.prefetch.p0", ir.VoidType(), start, WORD(0), WORD(3), WORD(1))


@operation(_writes)
def store(site: CallSite, array: Any, offset: Any, lanes: Any) -> None:
    """Store 16 elements from `offset` on."""
    site.store(array, offset, lanes)


@operation(lambda array, offset, lanes: types.none(array, types.int64, lanes))
def store_low_bytes(site: CallSite, array: Any, offset: Any, lanes: Any) -> None:
    """Store the lowest byte of each float32's bit pattern in an array of bytes."""
    bits = site.builder.bitcast(lanes, ir.VectorType(WORD, LANES))
    site.store(array, offset, site.builder.trunc(bits, ir.VectorType(ir.IntType(8), LANES)), 1)


def _add_halves(builder: Any, run: int, a: Any, b: Any = None) -> Any:
    """Emit the sum of the two halves of each `run` of lanes, first those of a and then of b."""
    count = a.type.count if b is None else 2 * a.type.count
    low = [lane for lane in range(count) if lane % run < run // 2]
    halves = indices(low), indices(lane + run // 2 for lane in low)
    return builder.fadd(*(builder.shuffle_vector(a, b or a, half) for half in halves))


@operation(lambda a: a.dtype(a))
def lane_sum(site: CallSite, a: Any) -> Any:
    """Sum the lanes by adding halves, which is the same order on every CPU."""
    while a.type.count > 1:
        a = _add_halves(site.builder, a.type.count, a)
    return site.builder.extract_element(a, WORD(0))


@operation(_writes)
def store_four_sums(site: CallSite, array: Any, offset: Any, vectors: Any) -> None:
    """Store the `lane_sum` of each of four vectors side by side. They share the shuffles."""
    a, b, c, d = (site.builder.extract_value(vectors, place) for place in range(4))
    add = partial(_add_halves, site.builder)
    site.store(array, offset, add(2, add(4, add(8, add(16, a, b), add(16, c, d)))))


@operation(lambda like, value: Lanes(like.dtype)(like, like.dtype))
def splat(site: CallSite, like: Any, value: Any) -> Any:
    """Put `value` in every lane, in the precision of the array `like`."""
    return broadcast(site.builder, value)


@operation(lambda like, a: Lanes(like.dtype)(like, a))
def convert(site: CallSite, like: Any, a: Any) -> Any:
    """Convert the lanes to the precision of the array `like`."""
    cast = site.builder.fpext if a.type.element == ir.FloatType() else site.builder.fptrunc
    return cast(a, site.result)


@operation(_like_last)
def multiply_add(site: CallSite, a: Any, b: Any, c: Any) -> Any:
    """Compute `a * b + c` in each lane."""
    return site.math("fmuladd", a, b, c)


@operation(_like_last)
def absolute(site: CallSite, a: Any) -> Any:
    """Take the absolute value of each lane."""
    return site.math("fabs", a)


@operation(_like_last)
def square_root(site: CallSite, a: Any) -> Any:
    """Take the square root of each lane."""
    return site.math("sqrt", a)


@operation(lambda a: a.dtype(a))
def least(site: CallSite, a: Any) -> Any:
    """Return the least of the lanes, none of which may be NaN."""
    return site.math("vector.reduce.fmin", a, fastmath=("nnan",))


@operation(lambda a: a.dtype(a))
def greatest(site: CallSite, a: Any) -> Any:
    """Return the greatest of the lanes, none of which may be NaN."""
    return site.math("vector.reduce.fmax", a, fastmath=("nnan",))


@operation(_like_last)
def if_less(site: CallSite, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Choose `yes if a < b else no` in each lane."""
    return site.builder.select(site.builder.fcmp_ordered("<", a, b), yes, no)


@operation(_like_last)
def if_precedes(site: CallSite, order: Any, yes: Any, no: Any) -> Any:
    """Choose `yes if (a, b) < (c, d) else no` in each lane, where `order` is (a, b, c, d)."""
    builder = site.builder
    a, b, c, d = (builder.extract_value(order, place) for place in range(4))
    tie = builder.and_(builder.fcmp_ordered("==", a, c), builder.fcmp_ordered("<", b, d))
    return builder.select(builder.or_(builder.fcmp_ordered("<", a, c), tie), yes, no)


@operation(lambda bits, yes, no: yes(types.int64, yes, no))
def if_bit(site: CallSite, bits: Any, yes: Any, no: Any) -> Any:
    """Choose `yes` in each lane whose bit is set, and `no` in the others."""
    low = site.builder.trunc(bits, ir.IntType(LANES))
    mask = site.builder.bitcast(low, ir.VectorType(ir.IntType(1), LANES))
    return site.builder.select(mask, yes, no)


@operation(_like_last)
def shift_in(site: CallSite, before: Any, a: Any) -> Any:
    """Return the last lane of `before`, followed by all but the last lane of `a`."""
    return site.builder.shuffle_vector(before, a, indices(range(LANES - 1, 2 * LANES - 1)))


@operation(_like_last)
def nan_to_zero(site: CallSite, a: Any) -> Any:
    """Replace each NaN by 0."""
    return site.builder.select(site.builder.fcmp_ordered("==", a, a), a, a.type(None))


@operation(lambda a, b: types.int64(a, b))
def less_bits(site: CallSite, a: Any, b: Any) -> Any:
    """Return an integer whose bit i says that `a < b` in lane i."""
    return site.as_bits(site.builder.fcmp_ordered("<", a, b))


@operation(lambda a: types.int64(a))
def nan_bits(site: CallSite, a: Any) -> Any:
    """Return an integer whose bit i says that lane i is NaN."""
    return site.as_bits(site.builder.fcmp_unordered("uno", a, a))


@operation(lambda bits: types.int64(types.int64))
def lowest_bit(site: CallSite, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return site.builder.cttz(bits, ir.IntType(1)(0))


@operation(lambda bits: types.int64(types.int64))
def count_bits(site: CallSite, bits: Any) -> Any:
    """Count the bits that are set."""
    return site.builder.ctpop(bits)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Let an arithmetic operator take two `Lanes` of the same precision."""
    apply = operation(_like_last)(lambda site, a, b: getattr(site.builder, instruction)(a, b))

    @overload(symbol, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
