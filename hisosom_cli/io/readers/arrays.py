"""Arrays in any container, as a table: choose them, flatten them, join them side by side."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.table import (
    LABEL_NAMES,
    Chunk,
    Hints,
    Request,
    Table,
    check_width,
    unique_names,
)
from hisosom_cli.io.readers.types import Source


@dataclass(frozen=True)
class Stored:
    """An array not yet read. `take(last, start, stop)` cuts its first or last axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[bool, int, int], np.ndarray]
    refusal: str = ""  # why it cannot be read, and what to do
    fault: str = ""  # the bad cell that keeps a column of numbers from being numeric

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "fiub" and not self.refusal

    @property
    def is_vector(self) -> bool:
        return bool(self.shape) and math.prod(self.shape) in (self.shape[0], self.shape[-1])


def cut(array: np.ndarray, last: bool, start: int, stop: int) -> np.ndarray:
    return array[..., start:stop] if last else array[start:stop]


def in_memory(array: np.ndarray) -> Stored:
    return Stored(array.shape, array.dtype, partial(cut, array))


def refused(shape: Sequence[int], why: str) -> Stored:
    return replace(in_memory(np.empty(0, object)), shape=tuple(shape), refusal=why)


def reversed_axes(stored: Stored) -> Stored:
    """Fortran and MATLAB files hold an array with its axes in the opposite order."""
    return replace(
        stored, shape=stored.shape[::-1], take=lambda last, a, b: stored.take(not last, a, b).T
    )


def fields(stored: Stored) -> dict[str, Stored]:
    """The fields of a 1-D array of records, which share each read."""
    take = lru_cache(maxsize=1)(partial(stored.take, False))

    def field(name: str) -> Stored:
        kind = stored.dtype[name]
        return Stored(stored.shape + kind.shape, kind.base, lambda _, a, b: take(a, b)[name])

    return {name: field(name) for name in stored.dtype.names or ()}


def fits_float32(dtype: np.dtype) -> bool:
    return dtype.kind in "fiub" and np.can_cast(dtype, np.float32)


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

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = self.stored.take(self.last, start, stop)
        return (np.moveaxis(block, -1, 0) if self.last else block).reshape(stop - start, -1)


def _as_column(stored: Stored) -> _Part:
    return _Part(stored, stored.shape[0] == 1 and len(stored.shape) > 1)


def _listing(arrays: Mapping[str, Stored]) -> str:
    items = [
        f"{shown(name)} ({' x '.join(map(str, array.shape)) or 'one value'})"
        for name, array in arrays.items()
    ]
    return ", ".join(items[:30]) + (f" and {len(items) - 30} more" if len(items) > 30 else "")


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
    data = [
        name
        for name, array in arrays.items()
        if (array.numeric or array.dtype.names) and math.prod(array.shape) > 1
        if name not in hints.beside and name.lower() not in (*LABEL_NAMES, "id")
    ]
    if len(data) == 1:
        return data
    if not data:
        holds = f"; it holds {_listing(arrays)}" if arrays else ""
        raise InputError(f"{where} has no numeric array{holds}. Save the data as a plain matrix.")
    raise InputError(f"{where} holds several arrays. Name one with data.key: {_listing(arrays)}.")


def _check(where: str, key: str, stored: Stored) -> None:
    what = f"{where}: {shown(key)}" if key else where
    if stored.fault:
        raise InputError(f"{what}, {stored.fault}")
    if stored.refusal:
        raise InputError(f"{what} {stored.refusal}")
    if not stored.shape or not math.prod(stored.shape):
        raise InputError(f"{what} has the shape {stored.shape}. Give an array with rows.")
    if not stored.numeric and not (stored.dtype.names and len(stored.shape) == 1):
        raise InputError(f"{what} holds {stored.dtype} values. Save it as real numbers.")


def array_table(where: str, arrays: Mapping[str, Stored], source: Source, hints: Hints) -> Table:
    keys = choose_keys(where, arrays, source, hints)
    for key in keys:
        _check(where, key, arrays[key])
    first = arrays[keys[0]]
    others = {name: array for name, array in arrays.items() if name not in keys}
    if first.dtype.names and len(keys) == 1:
        return column_table(where, fields(first), others)
    parts = {key: _Part(arrays[key], source.transpose) for key in keys}
    if len(keys) == 1 and len(first.shape) == 1 and source.transpose:
        check_width(where, first.shape[0])
        whole = first.take(False, 0, first.shape[0])
        parts = {keys[0]: _Part(in_memory(whole[None]), False)}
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
        table.names = [f"c{i}" for i in range(len(table.names))]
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
        names += [key] if named and not part.row_shape else [f"{key}{i}" for i in range(len(span))]
        if not part.stored.numeric and not part.stored.fault:
            unusable |= dict.fromkeys(span, "dates" if part.stored.dtype.kind in "Mm" else "text")
        if fits_float32(part.stored.dtype):
            narrow.update(span)
    beside = {
        name: _as_column(array)
        for name, array in others.items()
        if array.is_vector and math.prod(array.shape) == length
        if not array.refusal and not array.dtype.names
    }
    read = partial(_read, where, [*parts.items(), *beside.items()], len(names))
    return Table(
        where, unique_names(names), named, read, unusable, frozenset(narrow), list(beside), spans
    )


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind in "Mm":
        values = values.astype(str)
    elif values.dtype.kind == "f" and values.itemsize < 8:
        values = values.astype(str).astype(float)  # 0.1, not 0.10000000149
    return [as_text(value) for value in values.tolist()]


def _read(
    where: str, parts: list[tuple[str, _Part]], width: int, request: Request
) -> Iterator[Chunk]:
    edges = np.cumsum([0] + [part.width for _, part in parts])

    def locate(positions: Sequence[int]) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For each part that is needed: its index, its columns, and where those go."""
        wanted = np.asarray(positions, int)
        owners = np.searchsorted(edges, wanted, "right") - 1
        return [
            (owner, wanted[owners == owner] - edges[owner], np.flatnonzero(owners == owner))
            for owner in sorted(set(owners.tolist()))
        ]

    numbers = locate(request.numbers)
    weights = locate([] if request.weight is None else [request.weight])
    texts = [locate([position])[0] for position in request.texts]
    for owner, _, _ in numbers + weights:
        if fault := parts[owner][1].stored.fault:
            raise InputError(f"{where}, {fault}")
        if not parts[owner][1].stored.numeric:
            raise InputError(
                f"{where}: {shown(parts[owner][0])} does not hold numbers. Store it as numbers, "
                "or choose other columns."
            )
    needed = {owner for owner, _, _ in numbers + weights + texts}
    length, step = parts[0][1].length, max(1, request.block_cells // width)
    for start in range(0, length, step):
        stop = min(start + step, length)
        blocks = {owner: parts[owner][1].rows(start, stop) for owner in needed}
        words = [_texts(blocks[owner][:, columns[0]]) for owner, columns, _ in texts]
        weight = _gather(blocks, weights, stop - start)[:, 0].astype(float) if weights else None
        yield Chunk(
            _gather(blocks, numbers, stop - start), words, weight, range(start + 1, stop + 1)
        )


def _gather(
    blocks: dict[int, np.ndarray], plan: list[tuple[int, np.ndarray, np.ndarray]], length: int
) -> np.ndarray:
    if len(plan) == 1:
        owner, columns, _ = plan[0]
        whole = np.array_equal(columns, np.arange(blocks[owner].shape[1]))
        return blocks[owner] if whole else blocks[owner].take(columns, axis=1)
    x = np.empty((length, sum(len(columns) for _, columns, _ in plan)))
    for owner, columns, targets in plan:
        x[:, targets] = blocks[owner][:, columns]
    return x
