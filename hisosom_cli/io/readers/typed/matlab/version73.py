"""MAT version 7.3: HDF5, with each array's axes reversed and its class in an attribute."""

from typing import Any

import h5py
import numpy as np

from hisosom_cli.io.readers.stored import Stored, as_texts, in_memory, refused, reversed_axes
from hisosom_cli.io.readers.typed.hdf5.datasets import Hdf5File, attribute
from hisosom_cli.io.readers.typed.matlab.classes import NUMERIC, unread


def _text(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip(" \0")


def _cell_text(item: Any) -> str:
    if not isinstance(item, h5py.Dataset) or item.attrs.get("MATLAB_empty"):
        return ""
    values = np.ravel(item[()])
    return (
        _text(values) if attribute(item, "MATLAB_class") == "char" else " ".join(as_texts(values))
    )


def _dataset(file: Hdf5File, item: Any, kind: str) -> Stored:
    if item.attrs.get("MATLAB_empty"):  # the dataset then holds the shape
        return refused(item[()].tolist(), "is empty. Name another with data.key.")
    stored = reversed_axes(file.raw(item))
    if kind == "cell":
        texts = np.frompyfunc(lambda reference: _cell_text(file.root[reference]), 1, 1)
        return stored.converted(texts, object)
    if kind == "char" and item.ndim == 2:

        def lines(_: bool, start: int, stop: int) -> np.ndarray:
            return np.array([_text(row) for row in stored.take(False, start, stop)], object)

        return Stored(stored.shape[:1], np.dtype(object), lines)
    if kind in NUMERIC and not item.dtype.names:
        return stored
    return unread(stored.shape, "complex") if kind in NUMERIC else unread((), kind)


def _sparse(file: Hdf5File, group: Any) -> Stored:
    from hisosom_cli.io.readers.typed.sparse import Compressed, compressed

    shape = (int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1)
    nothing = in_memory(np.empty(0, int))  # a matrix of zeros has neither values nor rows
    parts = (file.raw(group[name]) if name in group else nothing for name in ("data", "ir", "jc"))
    return compressed(Compressed(*parts), shape, file.stack, by_rows=False)


def arrays_in(file: Hdf5File, group: Any = None) -> dict[str, Stored]:
    """Each variable, and the fields of a struct as `name/field`."""
    arrays: dict[str, Stored] = {}
    for name, item in (file.root if group is None else group).items():
        if name.startswith("#") or item is None:
            continue
        kind = attribute(item, "MATLAB_class")
        if "MATLAB_sparse" in item.attrs:
            arrays[name] = _sparse(file, item)
        elif isinstance(item, h5py.Group):
            arrays |= {f"{name}/{key}": array for key, array in arrays_in(file, item).items()}
        elif kind:
            arrays[name] = _dataset(file, item, kind)
    return arrays
