"""MATLAB files: version 7.3 is HDF5 and is streamed; older ones load an array whole."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import Stored, array_table, cut, refused, reversed_axes
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.files import explained, open_seekable
from hisosom_cli.io.readers.table import Hints, Table
from hisosom_cli.io.readers.types import Source

_TYPES = {"double": "float64", "single": "float32", "logical": "uint8"}
_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_HDF5_SIGNATURE = b"\x89HDF"


def _not_a_matrix(shape: tuple[int, ...], kind: str) -> Stored:
    return refused(shape, f"is a MATLAB {kind} array. Save it as a full numeric matrix.")


def _version_5(stream: IO[bytes], where: str) -> dict[str, Stored]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    @cache
    def load(name: str, kind: str) -> np.ndarray:
        with explained(where, MatReadError, TypeError, IndexError):
            array = loadmat(stream, variable_names=[name])[name]
        if kind == "cell":
            texts = [" ".join(map(as_text, np.ravel(cell).tolist())) for cell in array.flat]
            return np.array(texts, object).reshape(array.shape)
        if array.dtype.kind == "c":
            raise InputError(f"{where}: {name!r} holds complex values. Save it as real numbers.")
        return array

    def stored(name: str, shape: tuple[int, ...], kind: str) -> Stored:
        if kind not in (*_TYPES, "char", "cell"):
            return _not_a_matrix(shape, kind)
        dtype = np.dtype(_TYPES.get(kind, object))
        return Stored(shape, dtype, lambda *span: cut(load(name, kind), *span))

    with explained(where, MatReadError, TypeError, IndexError):
        return {name: stored(name, shape, kind) for name, shape, kind in whosmat(stream)}


def _version_73(path: Path, stack: ExitStack) -> dict[str, Stored]:
    from hisosom_cli.io.readers.typed.hdf5 import open_hdf5, stored_dataset

    arrays: dict[str, Stored] = {}

    def visit(name: str, item: Any) -> None:
        kind = as_text(item.attrs.get("MATLAB_class", ""))
        if "MATLAB_sparse" in item.attrs:
            arrays[name] = _not_a_matrix((), "sparse")
        elif name.startswith("#") or not hasattr(item, "shape") or not kind:
            return
        elif item.attrs.get("MATLAB_empty"):  # the dataset then holds the shape
            arrays[name] = refused(item[()].tolist(), "is empty. Name another with data.key.")
        elif kind not in _TYPES or item.dtype.names:
            arrays[name] = _not_a_matrix(item.shape[::-1], "complex" if kind in _TYPES else kind)
        else:
            arrays[name] = reversed_axes(stored_dataset(item))

    open_hdf5(path, stack).visititems(visit)
    return arrays


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    stream = open_seekable(path, stack)
    modern = stream.read(516)[512:] == _HDF5_SIGNATURE
    stream.seek(0)
    arrays = _version_73(path, stack) if modern else _version_5(stream, str(path))
    return array_table(str(path), arrays, source, hints)
