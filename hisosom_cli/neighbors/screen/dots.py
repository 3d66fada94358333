"""Dot products of 8 rows with a panel of 32 nodes in bytes, by the CPU's best instruction.

Rows are unsigned bytes, one after another. Nodes are signed bytes, interleaved so that each 32-bit
word holds four columns of one node. One step multiplies four columns of a row by those of all 32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from hisosom_cli.neighbors.numba_internals import counted_loop, cpu_features, stack_variable
from hisosom_cli.neighbors.simd import (
    LANES,
    WORD,
    CallSite,
    Lanes,
    broadcast,
    call,
    indices,
    operation,
)

# So many rows share the reading of a panel.
ROWS = 8
PANEL = 2 * LANES  # nodes that are multiplied, and ruled out, together


def _view_as(builder: Any, words: Any, bits: int) -> Any:
    """Emit a view of a vector of words as integers of that many `bits`."""
    return builder.bitcast(words, ir.VectorType(ir.IntType(bits), words.type.count * 32 // bits))


def _vnni(builder: Any, total: Any, row: Any, nodes: Any) -> Any:
    """Emit one step with VNNI, which has an instruction for all of it."""
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return call(
        builder, name, total.type, total, _view_as(builder, row, 8), _view_as(builder, nodes, 8)
    )


def _avx2(builder: Any, total: Any, row: Any, nodes: Any) -> Any:
    """Emit one step with AVX2, which sums pairs of products in 16 bits and then pairs of those."""
    shorts = ir.VectorType(ir.IntType(16), 16)
    row, nodes = _view_as(builder, row, 8), _view_as(builder, nodes, 8)
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, row, nodes)
    ones = ir.Constant(shorts, [1] * 16)
    return builder.add(total, call(builder, "llvm.x86.avx2.pmadd.wd", total.type, pairs, ones))


def _sdot(builder: Any, total: Any, row: Any, nodes: Any) -> Any:
    """Emit one step with Arm's dot product, which takes signed bytes: a row's are 128 less."""
    row, nodes = _view_as(builder, row, 8), _view_as(builder, nodes, 8)
    signed = builder.xor(row, ir.Constant(row.type, [-128] * row.type.count))
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, signed, nodes)


def _portable(builder: Any, total: Any, row: Any, nodes: Any) -> Any:
    """Emit one step in 16 bits, which any SIMD unit can multiply: even bytes, then odd ones."""
    row, nodes = _view_as(builder, row, 16), _view_as(builder, nodes, 16)
    eight, half = (ir.Constant(a.type, [n] * a.type.count) for a, n in ((row, 8), (total, 16)))
    products = [
        builder.mul(builder.lshr(a, eight), builder.ashr(b, eight))
        for a, b in ((builder.shl(row, eight), builder.shl(nodes, eight)), (row, nodes))
    ]
    pairs = builder.bitcast(builder.add(*products), total.type)
    low, high = builder.ashr(builder.shl(pairs, half), half), builder.ashr(pairs, half)
    return builder.add(total, builder.add(low, high))


class _Instruction(NamedTuple):
    """How one kind of CPU multiplies bytes."""

    step: Callable[..., Any]  # adds four products to each 32-bit sum
    words: int  # in a register
    rows: int  # at a time, so that all their sums stay in registers
    node_levels: int  # the largest code of a node; 63 where two products must fit in 16 bits
    row_shift: int = 0  # what the step takes off each byte of a row


def _best_instruction() -> _Instruction:
    """Choose the quickest way that the CPU has."""
    features = cpu_features()
    if "avx512vnni" in features:
        return _Instruction(_vnni, 16, 4, 127)
    if "avxvnni" in features:
        return _Instruction(_vnni, 8, 2, 127)
    if "avx2" in features:
        return _Instruction(_avx2, 8, 2, 63)
    if "dotprod" in features:
        return _Instruction(_sdot, 4, 2, 127, 128)
    return _Instruction(_portable, 4, 1, 63)


_INSTRUCTION = _best_instruction()
NODE_LEVELS, ROW_SHIFT = _INSTRUCTION.node_levels, _INSTRUCTION.row_shift


def _sums(builder: Any, rows: list[Any], nodes: Any, steps: Any) -> list[Any]:
    """Emit the loop for a few rows. The nodes' first 32 words are what the sums start from."""
    step, words = _INSTRUCTION.step, _INSTRUCTION.words
    parts = PANEL // words
    nodes = builder.bitcast(nodes, ir.VectorType(WORD, words).as_pointer())

    def node_words(first: Any) -> list[Any]:
        places = (builder.add(first, first.type(part)) for part in range(parts))
        return [builder.load(builder.gep(nodes, [place]), align=4) for place in places]

    starts = node_words(steps.type(0))
    sums = [[stack_variable(builder, start) for start in starts] for _ in rows]
    with counted_loop(builder, steps) as loop:
        columns = node_words(builder.mul(builder.add(loop.index, steps.type(1)), steps.type(parts)))
        for row, totals in zip(rows, sums, strict=True):
            word = broadcast(builder, builder.load(builder.gep(row, [loop.index]), align=4), words)
            for total, part in zip(totals, columns, strict=True):
                builder.store(step(builder, builder.load(total), word, part), total)
    return [builder.load(total) for totals in sums for total in totals]


def _concatenate(builder: Any, parts: list[Any]) -> list[Any]:
    """Emit shuffles that put registers end to end, 16 lanes at a time."""
    while (count := 2 * parts[0].type.count) <= LANES:
        both = indices(range(count))
        parts = [builder.shuffle_vector(*parts[i : i + 2], both) for i in range(0, len(parts), 2)]
    return parts


_SUMS = types.UniTuple(Lanes(types.float32), ROWS * PANEL // LANES)


@operation(
    lambda rows, starts, first, count, nodes, at, steps: _SUMS(
        rows, starts, types.int64, types.int64, nodes, types.int64, types.int64
    )
)
def byte_dots(
    site: CallSite, rows: Any, starts: Any, first: Any, count: Any, nodes: Any, at: Any, steps: Any
) -> Any:
    """Multiply the rows that begin at `starts[first:first + 8]` by the 32 nodes at word `at`.

    Returns 16 float32 vectors: the two of the first row, then those of the second, and so on.
    Only those of the first `count` rows mean anything, which saves time in a search for one row.
    """
    builder, group, sums = site.builder, _INSTRUCTION.rows, []
    for r in range(0, ROWS, group):
        places = (builder.add(first, first.type(r + more)) for more in range(group))
        offsets = (builder.load(site.address(starts, place, argument=1)) for place in places)
        some = [site.address(rows, offset, WORD) for offset in offsets]
        wanted = builder.select(
            builder.icmp_signed(">", count, count.type(r)), steps, steps.type(0)
        )
        sums += _sums(builder, some, site.address(nodes, at, argument=4), wanted)
    vectors = [
        builder.sitofp(vector, site.result.element) for vector in _concatenate(builder, sums)
    ]
    return site.context.make_tuple(builder, _SUMS, vectors)
