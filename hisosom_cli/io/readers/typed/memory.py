"""An array, sparse matrix or data frame of the Python API, read as its file would be."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.stored import Stored, in_memory
from hisosom_cli.io.readers.table import Hints, Table, unique_names
from hisosom_cli.io.readers.types import Source


def _is_a(rows: Any, module: str, *classes: str) -> bool:
    """Without importing the module: there can be no instance unless the caller has."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(rows, tuple(getattr(loaded, c) for c in classes))


@contextmanager
def _converting(where: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"{where} must be an array of numbers, a sparse matrix or a data frame: {error}"
        ) from None


def _storable(column: Any) -> Any:
    """A pandas column or index that Arrow can hold. One of mixed types becomes text."""
    import pyarrow as pa

    try:
        pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        if _is_a(column.dtype, "pandas", "SparseDtype"):
            return column.sparse.to_dense()
        return column.astype(str).where(column.notna(), None)
    return column


def _from_pandas(frame: Any) -> Any:
    import pyarrow as pa

    frame = frame.copy(deep=False)
    frame.columns = unique_names(map(str, frame.columns))
    try:
        return pa.Table.from_pandas(frame, nthreads=1)
    except (pa.ArrowException, TypeError, OverflowError):
        for name in frame.columns:
            frame[name] = _storable(frame[name])
        frame.index = _storable(frame.index.to_flat_index())
        return pa.Table.from_pandas(frame, nthreads=1)


def _as_arrow(rows: Any, hints: Hints) -> Any:
    """The Arrow table of a data frame, or None for anything else."""
    if _is_a(rows, "pandas", "Series"):
        one_row = hints.query and len(rows) and set(map(str, rows.index)) <= set(hints.names)
        return _from_pandas(rows.to_frame().T.infer_objects() if one_row else rows.to_frame())
    if _is_a(rows, "pandas", "DataFrame"):
        return _from_pandas(rows)
    if _is_a(rows, "polars", "LazyFrame"):
        rows = rows.collect()
    if _is_a(rows, "polars", "DataFrame"):
        return rows.to_arrow()
    is_frame = hasattr(rows, "__arrow_c_stream__") and len(getattr(rows, "shape", "2d")) == 2
    if not is_frame and not isinstance(rows, Mapping):
        return None
    import pyarrow as pa

    return pa.table(rows if is_frame else {str(name): rows[name] for name in rows})


def _as_array(rows: Any) -> Stored:
    if _is_a(rows, "scipy.sparse", "sparray", "spmatrix"):
        from hisosom_cli.io.readers.typed.sparse import held

        return held(rows)
    array = rows if isinstance(rows, np.ma.MaskedArray) else np.asarray(rows)
    return in_memory(array.astype(float) if array.dtype == object else array)


def _is_float_matrix(rows: Any) -> bool:
    """Whether it is a pandas frame that declares nothing but names for a matrix of floats."""
    if not _is_a(rows, "pandas", "DataFrame") or rows.empty:
        return False
    index, kinds = rows.index, set(rows.dtypes)
    counted = _is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    return counted and index.name is None and kinds in ({np.dtype("f4")}, {np.dtype("f8")})


def open_table(path: Path, source: Source, hints: Hints) -> Table:
    """A block of a C-ordered float array is a view of it, which must not be written to."""
    rows, where = source.in_memory, str(path)
    if _is_float_matrix(rows) and not source.transpose:  # Arrow would copy it there and back
        table = array_table(where, {"": in_memory(rows.to_numpy())}, source, hints)
        names = unique_names(str(name).strip() for name in rows.columns)
        return replace(table, names=names, named=True, plain=False)
    with _converting(where):
        frame = None if isinstance(rows, np.ndarray) else _as_arrow(rows, hints)
        if frame is None:
            stored = _as_array(rows)
    if frame is None:
        return array_table(where, {"": stored}, source, hints)
    from hisosom_cli.io.readers.typed.frames.table import held_table

    return held_table(where, frame, source, hints)
