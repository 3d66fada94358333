"""Arrays in any container, as a table: choose them, flatten them, join them side by side."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers.cells import DATES, TEXT
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.frames import ColumnBatch, Field, frame_table
from hisosom_cli.io.readers.stored import Stored, fields, fits_float32, in_memory
from hisosom_cli.io.readers.table import INDEX, LABEL_NAMES, Hints, Table
from hisosom_cli.io.readers.types import Source

_MOST_SPARSE_ROWS = 1 << 16  # in a block, since work on a row costs something however empty it is

Arrays = Mapping[str, Stored]


def _listing(arrays: Arrays) -> str:
    shapes = [" x ".join(map(str, array.shape)) or "one value" for array in arrays.values()]
    return listed(list(arrays), 30, shapes)


def _choose_keys(where: str, arrays: Arrays, source: Source, hints: Hints) -> list[str]:
    keys = [key if key in arrays else key.lstrip("/") for key in source.key]
    for key in (key for key in keys if key not in arrays):
        raise refusal(
            f"{where} has no array {shown(key)}. Set data.key to one of: {_listing(arrays)}."
        )
    keys = keys or [key.lstrip("/") for key in hints.keys if key.lstrip("/") in arrays]
    if keys or len(arrays) == 1:
        return keys or list(arrays)
    # A link gives one array several names.
    aside = {
        id(array)
        for name, array in arrays.items()
        if name in hints.beside or name.lower() in (*LABEL_NAMES, "id") or array.role
    }
    data = {
        id(array): name
        for name, array in arrays.items()
        if (array.numeric or array.is_table) and math.prod(array.shape) > 1
        if id(array) not in aside
    }
    matrices = [name for name in data.values() if not arrays[name].is_vector]
    # One matrix will do, such as X beside a y that has one value for each sample.
    sizes = {math.prod(arrays[name].shape) for name in data.values() if name not in matrices}
    if len(matrices) == 1 and sizes <= {arrays[matrices[0]].shape[-1 if source.transpose else 0]}:
        return matrices
    if len(data) > 1:
        raise refusal(f"{where} holds several arrays. Name one with data.key: {_listing(arrays)}.")
    if not (keys := list(data.values()) or [name for name in arrays if arrays[name].refusal][:1]):
        holds = f"; it holds {_listing(arrays)}" if arrays else ""
        raise InputError(f"{where} has no numeric array{holds}. Save the data as a plain matrix.")
    return keys


def _turned(stored: Stored) -> Stored:
    """Put the last axis first."""

    def take(_: bool, start: int, stop: int) -> Any:
        block = stored.take(True, start, stop)
        return np.moveaxis(block, -1, 0) if stored.nonzeros is None else block.T

    return replace(stored, shape=(stored.shape[-1], *stored.shape[:-1]), take=take, names=())


def _upright(stored: Stored, length: int) -> Stored:
    """Let a vector of that length run down the rows, whichever way it is stored."""
    lies = stored.shape[0] == 1 and length > 1 and stored.is_vector and length in stored.shape
    return _turned(stored) if lies else stored


def array_table(where: str, arrays: Arrays, source: Source, hints: Hints) -> Table:
    chosen = {key: arrays[key] for key in _choose_keys(where, arrays, source, hints)}
    others = {name: array for name, array in arrays.items() if name not in chosen}
    for key, stored in chosen.items():
        problem = stored.refusal
        if not problem and (not stored.shape or 0 in stored.shape):
            problem = f"has the shape {stored.shape}. Give an array with rows."
        elif not problem and not stored.numeric and not stored.is_table:
            problem = f"holds {stored.dtype} values. Save it as real numbers."
        elif stored.is_table and (len(chosen) > 1 or source.transpose):
            problem = (
                "is a table with named columns, which cannot be turned or joined to other arrays. "
                "Name it alone in data.key, and remove data.transpose."
            )
        if problem:
            raise refusal(f"{where}: {shown(key)} {problem}" if key else f"{where} {problem}")
    if stored.is_table:
        return column_table(where, fields(stored), others)
    parts = {key: _turned(array) if source.transpose else array for key, array in chosen.items()}
    if source.transpose and len(chosen) == len(stored.shape) == 1:  # one sample
        parts = {key: in_memory(stored.whole()[None])}
    length = max(part.shape[0] for part in parts.values())
    parts = {key: _upright(part, length) for key, part in parts.items()}
    if any(part.shape[0] != length for part in parts.values()):
        raise refusal(
            f"{where}: {_listing(chosen)} differ in their number of rows, so they cannot be "
            "joined. Check data.key and data.transpose."
        )
    table = column_table(where, parts, others, named=False)
    if len(parts) == 1 and len(parts[key].shape) > 2:
        table.declared["image_shape"] = list(parts[key].shape[1:])
    return table


def column_table(where: str, parts: Arrays, others: Arrays, named: bool = True) -> Table:
    """Join arrays of one length. Those of the `others` with a value a row go beside them."""
    length, joined = next(iter(parts.values())).shape[0], len(parts) > 1
    beside = {
        name: _upright(array, length)
        for name, array in others.items()
        if array.is_vector and math.prod(array.shape) == length
        if not array.refusal and not array.is_table
    }

    def describe(key: str, array: Stored) -> Field:
        why = None if array.numeric else DATES if array.dtype.kind in "Mm" else TEXT
        lengths = array.shape[1:] or (() if named else (1,))
        names = [f"{key}/{name}" for name in array.names] if joined else array.names
        names = names if len(names) == math.prod(lengths) else ()
        why, stem = (named and array.role) or why, key if named or joined else "c"
        return Field(key, stem, why, lengths, fits_float32(array.dtype), names)

    described = [describe(key, array) for key, array in parts.items()]
    stored: dict[Any, Stored] = dict(
        [*parts.items(), *(((name,), array) for name, array in beside.items())]
    )
    shaped = {field.key for field in described if field.lengths}
    widths = [math.prod(field.lengths) for field in described]
    # Of a sparse matrix, only the stored cells count towards a block's size.
    cells = sum(math.prod(a.shape) if a.nonzeros is None else a.nonzeros for a in parts.values())

    def take(key: Any, start: int, stop: int) -> Any:
        block = stored[key].take(False, start, stop)
        if stored[key].nonzeros is not None:
            return block.tocsr() if key in shaped else block.toarray()[:, 0]
        return block.reshape(stop - start, -1) if key in shaped else block.reshape(-1)

    def batches(numbers: list[Any], own: list[Any], rows: int, _: bool) -> Iterator[ColumnBatch]:
        if table.sparse:
            rows = min(_MOST_SPARSE_ROWS, rows * sum(widths) * length // (cells + length))
        for start, stop in pairwise([*range(0, length, max(1, rows)), length]):
            yield ColumnBatch(
                range(start + 1, stop + 1), {k: take(k, start, stop) for k in {*numbers, *own}}
            )

    table = frame_table(where, described + [Field((name,), name) for name in beside], batches)
    table.names, table.beside, table.n_rows = table.names[: sum(widths)], list(beside), length
    table.named, table.plain = named or any(field.names for field in described), not named
    table.parts = {
        k: range(*s) for k, s in zip(parts, pairwise([0, *accumulate(widths)]), strict=True)
    }
    table.sparse = any(array.nonzeros is not None for array in parts.values())
    roles = table.unusable | {
        at: array.role for at, array in enumerate(beside.values(), sum(widths))
    }
    table.id = next((position for position, role in roles.items() if role == INDEX), None)
    return table
