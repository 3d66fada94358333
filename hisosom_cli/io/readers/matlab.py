"""MATLAB files. SciPy loads versions 4 to 7 whole, and version 7.3 is HDF5 with reversed axes."""

import math
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.cells import as_texts
from hisosom_cli.io.readers.files import explained, named_file
from hisosom_cli.io.readers.stored import Stored, in_memory, refused, reversed_axes
from hisosom_cli.io.readers.table import Hints, Table, check_memory
from hisosom_cli.io.readers.types import Source

_NUMERIC = {"double": "f8", "single": "f4", "logical": "u1"}
_NUMERIC |= {f"{sign}int{n}": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)}


def _unread(kind: str) -> Stored:
    return refused(
        (),
        f"is a MATLAB {kind} array. Save the data as a matrix of real numbers, with table2array "
        "for a table and cellstr for text.",
    )


def _loaded(name: str, value: Any, kind: str = "") -> dict[str, Stored]:
    """Give the arrays of one of SciPy's variables. A struct's fields are `name/field`."""
    from hisosom_cli.io.readers.sparse import held

    if not isinstance(value, np.ndarray):
        return {name: held(value.astype("u1") if kind == "logical" else value)}
    if type(value).__name__ == "MatlabOpaque":  # it holds its name and its class
        texts = as_texts([cell for cell in value[0].tolist() if isinstance(cell, bytes | str)])
        return {texts[0] if name == "None" else name: _unread(texts[-1])}
    if value.dtype.names and value.size == 1:
        members = (_loaded(f"{name}/{key}", value[key].item()) for key in value.dtype.names)
        return {key: array for member in members for key, array in member.items()}
    if value.dtype.kind in "OU":
        words = [" ".join(as_texts(np.ravel(cell))).rstrip() for cell in value.flat]
        return {name: in_memory(np.array(words, object).reshape(value.shape))}
    # MATLAB may store doubles in a smaller type that holds them all.
    declared = _NUMERIC.get(kind, value.dtype) if value.dtype.kind in "iu" else value.dtype
    stored = replace(in_memory(value), dtype=np.dtype(declared))
    return {name: _unread("struct") if value.dtype.names else stored}


def _version_7(file: Path, where: str, source: Source, hints: Hints) -> dict[str, Stored]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    listing, arrays = [], dict[str, Stored]()
    with explained(where, MatReadError, TypeError), warnings.catch_warnings(action="ignore"):
        with suppress(TypeError):  # SciPy cannot list a file that holds a string or a table
            listing = whosmat(file, appendmat=False)
        kinds = {name: kind for name, _, kind in listing}
        keys = {key.lstrip("/").partition("/")[0] for key in source.key}
        beside = {name for name, shape, _ in listing if math.prod(shape) in shape}
        wanted = keys | beside if keys and keys <= kinds.keys() else None
        need = sum(
            math.prod(shape) * np.dtype(_NUMERIC[kind]).itemsize
            for name, shape, kind in listing
            if kind in _NUMERIC.keys() - {"logical"} and name in (wanted or kinds)
        )
        need = max(need, 0 if wanted else file.stat().st_size)
        check_memory(where, need, source.memory, "Save it with save -v7.3")
        for name, value in loadmat(file, appendmat=False, variable_names=wanted).items():
            arrays |= {} if name.startswith("__") else _loaded(name, value, kinds.get(name, ""))
    return arrays


def _text(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip(" \0")


def _version_73(file: Any, group: Any) -> dict[str, Stored]:
    from hisosom_cli.io.readers.hdf5_arrays import attribute
    from hisosom_cli.io.readers.sparse import compressed

    def cell_text(reference: Any) -> str:
        item = file.root[reference]
        if not hasattr(item, "dtype") or item.attrs.get("MATLAB_empty"):
            return ""
        is_text, values = attribute(item, "MATLAB_class") == "char", np.ravel(item[()])
        return _text(values) if is_text else " ".join(as_texts(values))

    arrays: dict[str, Stored] = {}
    for name, item in ((n, item) for n, item in group.items() if item and n[0] != "#"):
        kind = attribute(item, "MATLAB_class")
        if "MATLAB_sparse" in item.attrs:
            nothing = in_memory(np.empty(0, int))  # a matrix of zeros has neither values nor rows
            parts = [file.raw(item[n]) if n in item else nothing for n in ("data", "ir", "jc")]
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            arrays[name] = compressed(parts, shape, "csc", file.stack)
        elif not hasattr(item, "dtype"):
            arrays |= {f"{name}/{key}": array for key, array in _version_73(file, item).items()}
        elif item.attrs.get("MATLAB_empty") or item.dtype.names:
            arrays[name] = _unread("complex" if item.dtype.names else "empty")
        elif kind == "char":
            arrays[name] = in_memory(np.array(list(map(_text, item[()].T)), object))
        elif kind:
            stored, texts = reversed_axes(file.raw(item)), np.frompyfunc(cell_text, 1, 1)
            other = stored.converted(texts, object) if kind == "cell" else _unread(kind)
            arrays[name] = stored if kind in _NUMERIC else other
    return arrays


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where, file = str(path), named_file(path, stack)
    with file.open("rb") as stream:
        head = stream.read(516)
    if head.startswith(b"# Created by Octave"):
        raise InputError(f"{path} is in Octave's text format. Save it with save -v7.")
    if head[512:] != b"\x89HDF":
        return array_table(where, _version_7(file, where, source, hints), source, hints)
    from hisosom_cli.io.readers.hdf5_arrays import Hdf5File

    opened = Hdf5File(file, where, stack)
    return array_table(where, _version_73(opened, opened.root), source, hints)
