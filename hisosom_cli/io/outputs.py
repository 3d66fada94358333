"""Results for other programs, in the format that the file's ending names."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import append, new_hdf5
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.tables import TABLE_ENDINGS, Columns, table_writer

HDF5_ENDINGS = (".h5", ".hdf5")
ENDINGS = (*HDF5_ENDINGS, *TABLE_ENDINGS)


def check_ending(path: Path | None, endings: Sequence[str] = ENDINGS) -> None:
    if path and not path.name.lower().endswith(tuple(endings)):
        choice = "one of " * (len(endings) > 1) + ", ".join(endings)
        raise InputError(f"{path}: this output's name must end in {choice}.")


def is_hdf5(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in HDF5_ENDINGS


def add_arrays(file: h5py.File, arrays: Mapping[str, np.ndarray], **options: Any) -> None:
    for name, array in arrays.items():
        text = array.dtype.kind in "OU"
        rows = array.astype(h5py.string_dtype()) if text else np.ma.getdata(array)
        append(file, name, rows, **({} if text else options))


def as_columns(arrays: Mapping[str, np.ndarray], names: Sequence[str]) -> Columns:
    """Spread matrices over columns: `z` as z0, z1, and `x` last, under the model's `names`.

    A name that one of our own columns has gets `x_` in front.
    """
    columns = {}
    for name, array in arrays.items():
        if array.ndim == 1:
            columns[name] = array
        elif name != "x":
            columns |= {f"{name}{axis}": array[:, axis] for axis in range(array.shape[1])}
    taken = set(names)
    for name, column in zip(names, arrays["x"].T, strict=True) if "x" in arrays else ():
        while name in columns:
            name = f"x_{name}"
            name = f"x_{name}" if name in taken else name
        columns[name] = column
    return columns


@contextmanager
def result_writer(
    path: Path | None, names: Sequence[str] = ()
) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield `write(arrays)`, to be called block by block. Without a path, results are printed."""
    check_ending(path)
    if path and is_hdf5(path):
        with new_hdf5(path) as file:
            if names:
                add_arrays(file, {"columns": np.array(names, object)})
            yield lambda arrays: add_arrays(file, arrays)
    else:
        with table_writer(path) as write:
            yield lambda arrays: write(as_columns(arrays, names))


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
