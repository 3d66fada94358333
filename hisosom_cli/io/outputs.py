"""Results for other programs, in the format that the file's ending names."""

import json
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hisosom_cli.analysis.results import spread_matrices
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import append, new_hdf5
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.readers.types import in_numpy
from hisosom_cli.io.tables import TABLE_ENDINGS, Columns, join_tables, table_writer

HDF5_ENDINGS = (".h5", ".hdf5")
ENDINGS = (*HDF5_ENDINGS, *TABLE_ENDINGS)
KEPT = "kept"  # the group, in an HDF5 result, of the input's own columns
_JOINED_CELLS = 1 << 20  # copied at a time
_KEYS = ("row", "id")  # what joins a result back to its input

Arrays = Mapping[str, Any]


def check_ending(path: Path | None, endings: Sequence[str] = ENDINGS) -> None:
    if path and not path.name.lower().endswith(tuple(endings)):
        choice = "one of " * (len(endings) > 1) + ", ".join(endings)
        raise InputError(f"{path}: this output's name must end in {choice}.")


def is_text(path: Path | None) -> bool:
    """Say whether an output has no types, so that a text file's cells can stay as they are."""
    return path is None or path.suffix.lower() in (".csv", ".tsv", ".gz")


def is_parquet(path: Path | None) -> bool:
    """Say whether an output is a Parquet file or a folder of such parts."""
    return not (is_hdf5(path) or is_text(path))


def is_hdf5(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in HDF5_ENDINGS


def _storable(array: np.ndarray) -> np.ndarray:
    return array.astype(h5py.string_dtype()) if array.dtype.kind in "OU" else np.ma.getdata(array)


def add_arrays(file: h5py.File, arrays: Mapping[str, np.ndarray], **options: Any) -> None:
    for name, array in arrays.items():
        append(file, name, _storable(array), **({} if array.dtype.kind in "OU" else options))


def _add_kept(file: h5py.File, kept: Columns) -> None:
    """Under /kept. Times become ISO 8601 text, and a gap among integers is their `_FillValue`."""
    for name, given in kept.items():
        path, column, fill = f"{KEPT}/{_as_dataset_name(name)}", in_numpy(given), None
        if column.dtype.kind in "Mm":
            from hisosom_cli.io.arrow import time_texts

            column = np.array(time_texts(column), object)
        elif column.dtype.kind in "iub":
            column = column.astype(np.int8) if column.dtype.kind == "b" else column
            limits = np.iinfo(column.dtype)
            fill = column.dtype.type(limits.min or limits.max)
        gaps = np.ma.is_masked(column)
        add_arrays(file, {path: np.ma.filled(column, _gap(column) if fill is None else fill)})
        if gaps and fill is not None:
            file[path].attrs["_FillValue"] = fill


def _gap(column: np.ndarray) -> Any:
    return np.nan if column.dtype.kind == "f" else ""


def _as_dataset_name(name: str) -> str:
    """A slash would make a group, and a dot alone is the group itself."""
    return "%2E" if name == "." else name.replace("/", "%2F")


def as_columns(arrays: Arrays, names: Sequence[str], kept: Columns | None = None) -> Columns:
    """Spread matrices over columns: `z` as z0, z1, and `x` last, under the model's `names`.

    The `kept` columns follow `row` and `id`. One whose name we use gets `input_` in front, and a
    column of `x` whose name is in use gets `x_`.
    """
    x = arrays.get("x", {})
    vectors = isinstance(x, Mapping) or x.ndim > 1
    own = spread_matrices({n: array for n, array in arrays.items() if n != "x" or not vectors})
    columns = {name: own[name] for name in _KEYS if name in own and kept}
    columns |= _renamed(kept or {}, own, "input_") | own
    if not isinstance(x, Mapping):
        x = dict(zip(names, x.T, strict=True)) if x.ndim > 1 else {}
    return columns | _renamed(x, columns, "x_")


def _renamed(columns: Mapping[str, np.ndarray], used: Container[str], prefix: str) -> Columns:
    result: Columns = {}
    for given, column in columns.items():
        name = given
        while name in used or name in result or (name != given and name in columns):
            name = prefix + name
        result[name] = column
    return result


class ResultWriter(NamedTuple):
    """Calling it writes a block. So does `write(encode(arrays))`, whose slow half, `encode`, may
    run on any thread and in any order."""

    encode: Callable[..., Any]  # (arrays, kept=None)
    write: Callable[[Any], None]

    def __call__(self, arrays: Arrays, kept: Columns | None = None) -> None:
        self.write(self.encode(arrays, kept))


@contextmanager
def result_writer(
    path: Path | None,
    names: Sequence[str] = (),
    stamp: Mapping[str, int] | None = None,
    once: Columns | None = None,
) -> Iterator[ResultWriter]:
    """Yield `write(arrays, kept)`, to be called block by block. Without a path, it prints.

    `kept` has the input's own columns. For a table, `arrays["x"]` may be a dict of columns.
    `stamp` says which model made the result: as attributes in HDF5, and as columns in a table.
    `once` has arrays for HDF5 that, like the `names`, do not go with the rows.
    """
    check_ending(path)
    if path and is_hdf5(path):

        def add(block: tuple[Arrays, Columns]) -> None:
            add_arrays(file, block[0])
            _add_kept(file, block[1])

        with new_hdf5(path) as file:
            file.attrs.update(stamp or {})
            fixed = {"columns": np.array(names, object)} if names else {}
            for name, array in (fixed | (once or {})).items():
                file[name] = _storable(array)
            yield ResultWriter(lambda arrays, kept=None: (arrays, kept or {}), add)
        return

    def encode(arrays: Arrays, kept: Columns | None = None) -> Any:
        x = arrays.get("x")
        if path and stamp:
            first = next(iter(arrays.values()))
            count = len(next(iter(first.values())) if isinstance(first, Mapping) else first)
            arrays = {**arrays} | {k: np.full(count, v, np.int64) for k, v in stamp.items()}
        is_matrix = type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind == "f"
        return table.encode(as_columns(arrays, names, kept), x if is_matrix else None)

    with table_writer(path, stamp) as table:
        yield ResultWriter(encode, table.write)


def _add_part(file: h5py.File, part: h5py.File) -> None:
    def add(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset):
            return
        if item.maxshape[:1] == (None,):  # it grew with the rows
            step = max(1, _JOINED_CELLS // max(1, math.prod(item.shape[1:])))
            for start in range(0, max(1, len(item)), step):
                append(file, name, item[start : start + step].astype(item.dtype, copy=False))
        elif name not in file:
            file.copy(item, name)
        file[name].attrs.update(item.attrs)

    file.attrs.update(part.attrs)
    part.visititems(add)


def join_results(parts: Sequence[Path], path: Path) -> None:
    """What one `result_writer` would have written, from the parts that several have."""
    if not is_hdf5(path):
        join_tables(parts, path)
        return
    with new_hdf5(path) as file:
        for name in parts:
            with h5py.File(name, "r", locking=False) as part:
                _add_part(file, part)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_npy(path: Path, blocks: Iterator[np.ndarray], shape: tuple[int, int]) -> None:
    """float32 rows, a block at a time."""
    with replacing(path) as partial, partial.open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        for block in blocks:
            stream.write(np.ascontiguousarray(block, "<f4").data)
