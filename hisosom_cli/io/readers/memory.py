"""An array, sparse matrix or data frame of the Python API, read as its file would be."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.stored import Stored, in_memory
from hisosom_cli.io.readers.table import INDEX, Hints, Table, unique_names
from hisosom_cli.io.readers.types import Source


def _is_a(rows: Any, module: str, *classes: str) -> bool:
    """Without importing the module: there can be no instance unless the caller has."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(rows, tuple(getattr(loaded, c) for c in classes))


def _storable(column: Any) -> Any:
    """Give a pandas column or index that Arrow can hold. One of mixed types becomes text."""
    import pyarrow as pa

    column = column.sparse.to_dense() if _is_a(column.dtype, "pandas", "SparseDtype") else column
    with suppress(pa.ArrowException, TypeError, OverflowError):
        pa.array(column, from_pandas=True)
        return column
    return column.astype(str).where(column.notna(), None)


def _from_pandas(frame: Any) -> Any:
    import pyarrow as pa

    frame = frame.copy(deep=False)
    frame.columns = unique_names(map(str, frame.columns))
    with suppress(pa.ArrowException, TypeError, OverflowError):
        return pa.Table.from_pandas(frame, nthreads=1)
    frame = frame.apply(_storable).set_axis(_storable(frame.index.to_flat_index()))
    return pa.Table.from_pandas(frame, nthreads=1)


def _as_arrow(rows: Any, hints: Hints) -> Any:
    """The Arrow table of a data frame, or None for anything else."""
    if _is_a(rows, "pandas", "Series"):
        one_row = (
            hints.query and len(rows) and set(map(str, rows.index)) <= set(hints.like.file_names)
        )
        return _from_pandas(rows.to_frame().T.infer_objects() if one_row else rows.to_frame())
    if _is_a(rows, "pandas", "DataFrame"):
        return _from_pandas(rows)
    if _is_a(rows, "polars", "DataFrame", "LazyFrame"):
        return rows.lazy().collect().to_arrow()
    is_frame = hasattr(rows, "__arrow_c_stream__") and len(getattr(rows, "shape", "2d")) == 2
    if not is_frame and not isinstance(rows, Mapping):
        return None
    import pyarrow as pa

    return pa.table(rows if is_frame else {str(name): rows[name] for name in rows})


def _as_array(rows: Any) -> Stored:
    if _is_a(rows, "scipy.sparse", "sparray", "spmatrix"):
        from hisosom_cli.io.readers.sparse import held

        return held(rows)
    array = rows if isinstance(rows, np.ma.MaskedArray) else np.asarray(rows)
    return in_memory(array.astype(float) if array.dtype == object else array)


def _anndata_arrays(cells: Any) -> dict[str, Stored]:
    """List the arrays of an AnnData under the keys that they have in its file."""
    genes = {"X": cells.X} | {f"layers/{name}": x for name, x in cells.layers.items()}
    arrays = {
        key: replace(_as_array(x), names=list(cells.var_names))
        for key, x in genes.items()
        if x is not None
    }
    arrays |= {
        f"obsm/{name}": _as_array(x) for name, x in cells.obsm.items() if not hasattr(x, "loc")
    }
    for name, column in cells.obs.items():
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
        values = column if plain else column.astype(object).where(column.notna(), "")
        arrays[name] = in_memory(values.to_numpy())
    return arrays | {"_index": replace(in_memory(cells.obs_names.to_numpy(object)), role=INDEX)}


def _is_float_matrix(rows: Any) -> bool:
    """Whether it is a pandas frame that declares nothing but names for a matrix of floats."""
    if not _is_a(rows, "pandas", "DataFrame") or rows.empty:
        return False
    index, kinds = rows.index, set(rows.dtypes)
    counted = _is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    return counted and index.name is None and kinds in ({np.dtype("f4")}, {np.dtype("f8")})


def _held_table(where: str, frame: Any, source: Source, hints: Hints) -> Table:
    from hisosom_cli.io.arrow import as_matrix
    from hisosom_cli.io.readers.arrow_schema import arrow_table

    def read(numbers: list[str], others: list[str], rows: int) -> Iterator[tuple[Any, Any]]:
        fields = list(dict.fromkeys(numbers + others)) or frame.column_names[:1]
        for batch in frame.select(fields).to_batches(rows):
            yield as_matrix(batch.select(numbers)) if numbers else None, batch

    if source.transpose:
        raise refusal(f"{where} is a table, which cannot be turned. Remove data.transpose.")
    return arrow_table(where, frame.schema, len(frame), read, hints, {})


def open_table(path: Path, source: Source, hints: Hints, _: ExitStack) -> Table:
    """A block of a C-ordered float array is a view of it, which must not be written to."""
    rows, where = source.in_memory, str(path)
    if _is_a(rows, "anndata", "AnnData"):
        arrays = _anndata_arrays(rows.to_memory() if rows.isbacked else rows)
        keys = [key for key in hints.keys if key.lstrip("/") in arrays] or ["X"]
        return array_table(where, arrays, source, hints._replace(keys=keys))
    if _is_float_matrix(rows) and not source.transpose:  # Arrow would copy it there and back
        stored = replace(in_memory(rows.to_numpy()), names=[str(name).strip() for name in rows])
        return replace(array_table(where, {"": stored}, source, hints), plain=False)
    try:
        if isinstance(rows, np.ndarray) or (frame := _as_arrow(rows, hints)) is None:
            return array_table(where, {"": _as_array(rows)}, source, hints)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"{where} must be an array of numbers, a sparse matrix or a data frame: {error}"
        ) from None
    return _held_table(where, frame, source, hints)
