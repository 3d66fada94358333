"""Arrays in any container, as a table: choose them, flatten them, join them side by side."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.stored import (
    DATES,
    TEXT,
    Stored,
    as_floats,
    as_kept,
    as_texts,
    fields,
    fits_float32,
    in_memory,
)
from hisosom_cli.io.readers.table import (
    INDEX,
    LABEL_NAMES,
    Chunk,
    Hints,
    Request,
    Table,
    check_width,
    unique_names,
)
from hisosom_cli.io.readers.types import Source

_MOST_SPARSE_ROWS = 1 << 16  # in a block, since work on a row costs something however empty it is
_MOST_LISTED = 30


@dataclass(frozen=True)
class _Part:
    """An array with its samples along the first axis or the last."""

    stored: Stored
    last: bool

    @property
    def length(self) -> int:
        return self.stored.shape[-1 if self.last else 0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.stored.shape[:-1] if self.last else self.stored.shape[1:]

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @property
    def cells(self) -> float:
        """The values that are stored for a row, on average."""
        nonzeros = self.stored.nonzeros
        return self.width if nonzeros is None else nonzeros / max(1, self.length)

    def rows(self, start: int, stop: int) -> Any:
        block = self.stored.take(self.last, start, stop)
        if self.stored.nonzeros is not None:
            return (block.T if self.last else block).tocsr()
        return (np.moveaxis(block, -1, 0) if self.last else block).reshape(stop - start, -1)


def _as_column(stored: Stored) -> _Part:
    return _Part(stored, stored.shape[0] == 1 and len(stored.shape) > 1)


def _listing(arrays: Mapping[str, Stored]) -> str:
    items = [
        f"{shown(name)} ({' x '.join(map(str, array.shape)) or 'one value'})"
        for name, array in arrays.items()
    ]
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def choose_keys(
    where: str, arrays: Mapping[str, Stored], source: Source, hints: Hints
) -> list[str]:
    keys = [key if key in arrays else key.lstrip("/") for key in source.key]
    for key in keys:
        if key not in arrays:
            raise InputError(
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
    if len(data) == 1:
        return list(data.values())
    matrices = [name for name in data.values() if not arrays[name].is_vector]
    if len(matrices) == 1:  # such as X, beside a y that has one value for each sample
        samples = arrays[matrices[0]].shape[-1 if source.transpose else 0]
        if all(math.prod(arrays[n].shape) == samples for n in data.values() if n not in matrices):
            return matrices
    if not data:
        for name, array in arrays.items():
            if array.refusal:
                raise InputError(f"{where}: {shown(name)} {array.refusal}")
        holds = f"; it holds {_listing(arrays)}" if arrays else ""
        raise InputError(f"{where} has no numeric array{holds}. Save the data as a plain matrix.")
    raise InputError(f"{where} holds several arrays. Name one with data.key: {_listing(arrays)}.")


def _check(where: str, key: str, stored: Stored) -> None:
    what = f"{where}: {shown(key)}" if key else where
    if stored.refusal:
        raise InputError(f"{what} {stored.refusal}")
    if not stored.shape or not math.prod(stored.shape):
        raise InputError(f"{what} has the shape {stored.shape}. Give an array with rows.")
    if not stored.numeric and not stored.is_table:
        raise InputError(f"{what} holds {stored.dtype} values. Save it as real numbers.")


def array_table(where: str, arrays: Mapping[str, Stored], source: Source, hints: Hints) -> Table:
    keys = choose_keys(where, arrays, source, hints)
    for key in keys:
        _check(where, key, arrays[key])
    first = arrays[keys[0]]
    others = {name: array for name, array in arrays.items() if name not in keys}
    if any(arrays[key].is_table for key in keys):
        if len(keys) > 1 or source.transpose:
            raise InputError(
                f"{where}: a table with named columns cannot be turned, or joined to other "
                "arrays. Name it alone in data.key, and remove data.transpose."
            )
        return column_table(where, fields(first), others)
    parts = {key: _Part(arrays[key], source.transpose) for key in keys}
    if len(keys) == 1 and len(first.shape) == 1 and source.transpose:
        check_width(where, first.shape[0])
        parts = {keys[0]: _Part(in_memory(first.whole()[None]), False)}
    length = max(part.length for part in parts.values())
    for key, part in parts.items():
        if part.length != length and part.stored.is_vector and part.width == length:
            parts[key] = _as_column(part.stored)
        elif part.length != length:
            raise InputError(
                f"{where}: {_listing({k: arrays[k] for k in keys})} differ in their number of "
                "rows, so they cannot be joined. Check data.key and data.transpose."
            )
    table = _joined(where, parts, others, named=False)
    table.plain = True
    if len(keys) == 1:
        table.vector = first.shape[0] if len(first.shape) == 1 else 0
        if len(parts[keys[0]].row_shape) > 1:
            table.image_shape = list(parts[keys[0]].row_shape)
    return table


def column_table(where: str, columns: Mapping[str, Stored], others: Mapping[str, Stored]) -> Table:
    """A table whose columns are separate, named arrays of one length."""
    parts = {name: _Part(column, False) for name, column in columns.items()}
    return _joined(where, parts, others, named=True)


def _joined(
    where: str, parts: dict[str, _Part], others: Mapping[str, Stored], named: bool
) -> Table:
    check_width(where, sum(part.width for part in parts.values()))
    length = next(iter(parts.values())).length
    names: list[str] = []
    spans: dict[str, range] = {}
    unusable: dict[int, str] = {}
    narrow: set[int] = set()
    for key, part in parts.items():
        span = spans[key] = range(len(names), len(names) + part.width)
        stem = key if named or len(parts) > 1 else "c"
        names += [key] if named and not part.row_shape else [f"{stem}{i}" for i in range(len(span))]
        if named and part.stored.role:
            unusable |= dict.fromkeys(span, part.stored.role)
        elif not part.stored.numeric:
            unusable |= dict.fromkeys(span, DATES if part.stored.dtype.kind in "Mm" else TEXT)
        if fits_float32(part.stored.dtype):
            narrow.update(span)
    beside = {
        name: _as_column(array)
        for name, array in others.items()
        if array.is_vector and math.prod(array.shape) == length
        if not array.refusal and not array.is_table
    }
    sparse = any(part.stored.nonzeros is not None for part in parts.values())
    cells = max(1.0, sum(part.cells for part in parts.values()))
    read = partial(_read, where, [*parts.items(), *beside.items()], cells, sparse)
    names = unique_names(names) if named or len(parts) > 1 else names
    table = Table(where, names, named, read, unusable, frozenset(narrow))
    table.beside, table.parts, table.sparse = list(beside), spans, sparse
    table.n_rows = length
    table.id = next((position for position, why in unusable.items() if why == INDEX), None)
    return table


class _Pick(NamedTuple):
    """Some columns of one part, and where they go in a block."""

    part: int
    columns: np.ndarray
    targets: np.ndarray


def _picks(edges: np.ndarray, positions: Sequence[int]) -> list[_Pick]:
    wanted = np.asarray(positions, int)
    owners = np.searchsorted(edges, wanted, "right") - 1
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(wanted) else []
    return [_Pick(int(owners[at[0]]), wanted[at] - edges[owners[at[0]]], at) for at in groups]


def _check_numeric(where: str, name: str, stored: Stored) -> None:
    if not stored.numeric:
        raise InputError(
            f"{where}: {shown(name)} does not hold numbers. Store it as numbers, "
            "or choose other columns."
        )


def _read(
    where: str, parts: list[tuple[str, _Part]], cells: float, sparse: bool, request: Request
) -> Iterator[Chunk]:
    edges = np.cumsum([0] + [part.width for _, part in parts])
    numbers = _picks(edges, request.numbers)
    weights = _picks(edges, [] if request.weight is None else [request.weight])
    texts, kept = ([_picks(edges, [i])[0] for i in some] for some in (request.texts, request.kept))
    for pick in numbers + weights:
        _check_numeric(where, parts[pick.part][0], parts[pick.part][1].stored)
    needed = {pick.part for pick in numbers + weights + texts + kept}
    length = parts[0][1].length
    step = max(1, int(request.block_cells / (cells + len(kept) * sparse)))
    step = min(step, _MOST_SPARSE_ROWS) if sparse else step
    for start in range(0, length, step):
        stop = min(start + step, length)
        blocks = {part: parts[part][1].rows(start, stop) for part in needed}
        yield Chunk(
            (_gather_sparse if sparse else _gather)(blocks, numbers, stop - start),
            [as_texts(_column(blocks, pick)) for pick in texts],
            as_floats(_column(blocks, weights[0])).astype(float) if weights else None,
            range(start + 1, stop + 1),
            kept=[as_kept(_column(blocks, pick)) for pick in kept],
        )


def _column(blocks: dict[int, Any], pick: _Pick) -> np.ndarray:
    block = blocks[pick.part]
    if isinstance(block, np.ndarray):
        return block[:, pick.columns[0]]
    return block[:, pick.columns].toarray()[:, 0]


def _chosen(blocks: dict[int, Any], pick: _Pick) -> Any:
    block, columns = blocks[pick.part], pick.columns
    if (np.diff(columns) != 1).any():
        block = block.take(columns, axis=1) if isinstance(block, np.ndarray) else block[:, columns]
    elif len(columns) < block.shape[1]:
        block = block[:, columns[0] : columns[-1] + 1]
    return as_floats(block)


def _gather(blocks: dict[int, Any], picks: list[_Pick], length: int) -> np.ndarray:
    if len(picks) == 1:
        return _chosen(blocks, picks[0])
    x = np.empty((length, sum(len(pick.columns) for pick in picks)))
    for pick in picks:
        x[:, pick.targets] = _chosen(blocks, pick)
    return x


def _gather_sparse(blocks: dict[int, Any], picks: list[_Pick], length: int) -> Any:
    from scipy import sparse

    pieces = [sparse.csr_array(_chosen(blocks, pick)) for pick in picks]
    if len(pieces) > 1:
        x = sparse.hstack(pieces, format="csr")
        x = x[:, np.argsort(np.concatenate([pick.targets for pick in picks]))]
    else:
        x = pieces[0] if pieces else sparse.csr_array((length, 0))
    x.sum_duplicates()  # which also puts each row's columns in order
    return x
