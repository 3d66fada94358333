"""Check a table's chunks and hand them out as blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import canonical_label, unescaped
from hisosom_cli.io.readers.files import explained
from hisosom_cli.io.readers.table import Chunk, Request, Table
from hisosom_cli.io.readers.types import Block


class Plan(NamedTuple):
    """The positions of one file's columns, by role."""

    numbers: list[int]
    label: int | None = None
    id: int | None = None
    weight: int | None = None


def float_type(table: Table, plan: Plan) -> np.dtype:
    return np.dtype(np.float32 if table.narrow.issuperset(plan.numbers) else np.float64)


def chunks_of(table: Table, request: Request) -> Iterator[Chunk]:
    with explained(table.where):
        yield from table.read(request)


def _place(table: Table, chunk: Chunk, row: int, position: int) -> str:
    return f"{table.where}, {table.unit} {chunk.places[row]}, column {shown(table.name(position))}"


def _check(table: Table, plan: Plan, chunk: Chunk, x: np.ndarray) -> None:
    infinite = np.isinf(x)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise InputError(
            f"{_place(table, chunk, row, plan.numbers[column])}: the value is infinite. "
            "Give a finite one, or mark it as missing (an empty cell or NaN)."
        )
    if chunk.weight is not None and plan.weight is not None:
        bad = np.flatnonzero(~(np.isfinite(chunk.weight) & (chunk.weight >= 0)))
        if bad.size:
            value = chunk.weight[bad[0]]
            raise InputError(
                f"{_place(table, chunk, bad[0], plan.weight)}: the weight is "
                f"{'missing' if np.isnan(value) else value}. "
                "Give each row a finite weight of 0 or more, or remove data.weight."
            )


def _labels(texts: list[str]) -> np.ndarray:
    canonical = {text: canonical_label(text) for text in set(texts)}
    return np.array([canonical[text] for text in texts], object)


def read_blocks(table: Table, plan: Plan, dtype: np.dtype, block_cells: int) -> Iterator[Block]:
    texts = [position for position in (plan.label, plan.id) if position is not None]
    for chunk in chunks_of(table, Request(plan.numbers, texts, plan.weight, block_cells)):
        x = np.ascontiguousarray(chunk.x, dtype)
        _check(table, plan, chunk, x)
        label = ids = None
        if plan.label is not None:
            label = _labels(chunk.texts[0])
        if plan.id is not None:
            ids = np.array([unescaped(text.strip()) for text in chunk.texts[-1]], object)
        yield Block(x, label, ids, chunk.weight)


def no_rows(where: str) -> InputError:
    return InputError(f"{where} has no rows of data. Give at least one row of numbers.")
