"""Batches of stored fields as a table of columns, for every format alike.

A field of vectors or an array, `v`, becomes the columns `v0`, `v1`, ...
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.io.readers.cells import BadCell, Style, as_texts, to_numbers
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.stored import as_floats
from hisosom_cli.io.readers.table import Chunk, Request, Table, check_width, unique_names


class Field(NamedTuple):
    """One stored column or array."""

    key: Any  # in a batch's `columns`
    name: str
    why: str | None = None  # it is not trained on
    lengths: tuple[int, ...] = ()  # the shape of one row's values, unless there is only one
    narrow: bool = False  # float32 holds it exactly
    names: Sequence[str] = ()  # of those values, if they have their own


class ColumnBatch(NamedTuple):
    """Consecutive rows. A field is a NumPy, SciPy or Arrow array, or a list of Python values."""

    places: Sequence[int]
    columns: Mapping[Any, Any]
    ready: Sequence[Any] = ()  # the fields that the library gave as numbers, in the order asked for
    x: Any = None  # those numbers, as a matrix


# Its arguments are the fields wanted as numbers, those wanted as they are, the most rows worth
# giving at once, and whether all those numbers may be written without a unit.
Batches = Callable[[list[Any], list[Any], int, bool], Iterable[ColumnBatch]]
# (a column's position, the unit that the training data gave it) -> how it writes its numbers
Styles = Callable[[int, str | None], Style]


def _as_matrix(column: Any, field: Field, style: Callable[[], Style]) -> Any:
    """Give a batch's field as (rows, values) of numbers, or raise `BadCell`."""
    if hasattr(column, "dtype"):
        if column.dtype.kind in "fiub":
            return column if column.ndim > 1 else column[:, None]
        return to_numbers(as_texts(column.ravel()), style()).reshape(len(column), -1)
    from hisosom_cli.io.arrow import as_numbers
    from hisosom_cli.io.readers.vectors import as_rows

    if field.lengths:
        return as_rows(column, field.lengths)
    if isinstance(column, Sequence):
        return to_numbers(column, style())[:, None]
    numbers = as_numbers(column) if style().bare else None
    return (to_numbers(as_texts(column), style()) if numbers is None else numbers)[:, None]


def _run(indices: list[int]) -> slice | list[int]:
    """Give a slice where one will do, since it is a view, or copied several times as fast."""
    span = range(indices[0], indices[0] + len(indices))
    return slice(span.start, span.stop) if indices == list(span) else indices


def _cut(matrix: Any, columns: slice | list[int]) -> Any:
    if isinstance(matrix, np.ndarray) and isinstance(columns, list):
        return matrix.take(columns, axis=1)
    return matrix if columns == slice(0, matrix.shape[1]) else matrix[:, columns]


def side_by_side(pieces: list[tuple[list[int], Any]], rows: int, is_sparse: bool) -> Any:
    """Join matrices, each with the places of its columns in the result."""
    if is_sparse:
        from scipy import sparse

        x, *others = [x if sparse.issparse(x) else sparse.csr_array(x) for _, x in pieces] or [
            sparse.csr_array((rows, 0))
        ]
        if others:
            x = sparse.hstack([x, *others], "csr")[:, np.argsort(np.hstack([t for t, _ in pieces]))]
        x.sum_duplicates()  # which also puts each row's columns in order
        return x
    if len(pieces) == 1:
        return pieces[0][1]
    width = sum(len(targets) for targets, _ in pieces)
    x = np.empty((rows, width), order="F" if width == len(pieces) else "C")  # as it is filled
    for targets, piece in pieces:
        x[:, _run(targets)] = piece
    return x


def frame_table(
    where: str, fields: Sequence[Field], batches: Batches, styles: Styles | None = None
) -> Table:
    widths = {field.key: math.prod(field.lengths) for field in fields}
    check_width(where, sum(widths.values()))
    cells = [(field, item) for field in fields for item in range(widths[field.key])]
    names = (f.names[i] if f.names else f"{f.name}{i}" if f.lengths else f.name for f, i in cells)

    def read(request: Request) -> Iterator[Chunk]:
        firsts = {cells[i][0].key: i for i in reversed([*request.numbers, *request.columns])}
        targets: dict[Any, list[int]] = {}  # a field -> the places of its numbers in a chunk
        for target, position in enumerate(request.numbers):
            targets.setdefault(cells[position][0].key, []).append(target)
        items = cache(lambda key: _run([cells[request.numbers[t]][1] for t in targets[key]]))

        def style(position: int) -> Style:
            usual = Style(missing=table.missing)
            return styles(position, request.units.get(position)) if styles else usual

        def matrix(batch: ColumnBatch, key: Any) -> Any:
            try:
                at = firsts[key]
                return _as_matrix(batch.columns[key], cells[at][0], partial(style, at))
            except BadCell as bad:
                place = table.place(batch.places[min(bad.args[0], len(batch.places) - 1)], at)
                raise refusal(f"{place}: {bad.args[1]}") from None

        def column(
            batch: ColumnBatch, numbers: Callable[[Any], Any], field: Field, item: int
        ) -> Any:
            stored = batch.columns[field.key]
            if not field.lengths or hasattr(stored, "toarray"):
                return stored[:, [item]].toarray()[:, 0] if field.lengths else stored
            return (stored if hasattr(stored, "dtype") else numbers(field.key))[:, item]

        own = list(dict.fromkeys(cells[i][0].key for i in request.columns))
        rows = max(1, request.block_cells // max(1, sum(map(widths.__getitem__, firsts))))
        measured = {*table.units, *(i for i, unit in request.units.items() if unit)}
        bare = all(style(i).bare for i in measured.intersection(request.numbers))
        for batch in batches(list(targets), own, rows, bare):
            numbers, ready = cache(partial(matrix, batch)), set(batch.ready)
            pieces = (
                [(list(chain(*map(targets.__getitem__, batch.ready))), batch.x)] if ready else []
            )
            pieces += [
                (places, as_floats(_cut(numbers(key), items(key))))
                for key, places in targets.items()
                if key not in ready
            ]
            x = side_by_side(pieces, len(batch.places), table.sparse)
            yield Chunk(
                batch.places, x, [column(batch, numbers, *cells[i]) for i in request.columns]
            )

    unusable = {i: field.why for i, (field, _) in enumerate(cells) if field.why}
    narrow = frozenset(i for i, (field, _) in enumerate(cells) if field.narrow)
    table = Table(where, unique_names(names), True, read, unusable, narrow)
    return table
