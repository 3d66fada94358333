"""AnnData (.h5ad): `var` names the columns of `X`, and `obs` has a value for each row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import h5py
import numpy as np

from hisosom_cli.io.readers.cells import BOOLEANS, as_texts
from hisosom_cli.io.readers.hdf5_arrays import Hdf5File, attribute
from hisosom_cli.io.readers.stored import (
    Stored,
    data_frame,
    fields,
    with_meanings,
)
from hisosom_cli.io.readers.table import INDEX

_GENES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var"}  # matrix -> what names its columns


def element(file: Hdf5File, item: Any) -> Stored | None:
    """An array in any of AnnData's encodings, or None for a group of others."""
    if isinstance(item, h5py.Dataset):
        return file.raw(item)
    if "codes" in item and "categories" in item:
        return _coded(file, file.raw(item["codes"]), item["categories"])
    if "values" in item and "mask" in item:
        values, mask = file.raw(item["values"]), file.raw(item["mask"])
        return replace(values, take=lambda *at: np.ma.array(values.take(*at), mask=mask.take(*at)))
    return data_frame(_columns(file, item)) if "_index" in item.attrs else None


def _coded(file: Hdf5File, codes: Stored, categories: Any) -> Stored:
    names = element(file, categories)
    return with_meanings(codes, as_texts(names.whole()) if names else [])


def _columns(file: Hdf5File, frame: Any) -> dict[str, Stored]:
    """A data frame in any version of the layout."""
    if isinstance(frame, h5py.Dataset):
        columns, index = fields(file.raw(frame)), "index"
    else:
        index = attribute(frame, "_index", "index")
        order = as_texts(np.ravel(frame.attrs.get("column-order", [])))
        members = (name for name in dict.fromkeys([*order, *frame]) if name in frame)
        columns = {name: found for name in members if (found := element(file, frame[name]))}
    for name, column in columns.items():
        for place in (f"/uns/{name}_categories", f"{frame.name}/__categories/{name}"):
            if column.dtype.kind == "i" and place in file.root:
                columns[name] = _coded(file, column, file.root[place])
        if name == index or column.dtype.kind == "b":
            columns[name] = replace(columns[name], role=INDEX if name == index else BOOLEANS)
    return columns


def annotated(file: Hdf5File, arrays: dict[str, Stored]) -> dict[str, Stored]:
    """Name the columns of the matrices that have one for each gene, and add those of `obs`."""

    @cache
    def genes(place: str) -> Sequence[str]:
        var = _columns(file, file.root[place]) if place in file.root else {}
        return next(
            (as_texts(column.whole()) for column in var.values() if column.role == INDEX), []
        )

    if "obsm" in arrays:  # one array of records, in the oldest layout
        arrays |= {f"obsm/{name}": array for name, array in fields(arrays.pop("obsm")).items()}
    for key, array in arrays.items():
        if place := _GENES.get("X" if key.startswith("layers/") else key):
            arrays[key] = replace(array, names=genes(place))
    obs = _columns(file, file.root["obs"]) if "obs" in file.root else {}
    return obs | {name: array for name, array in arrays.items() if not name.startswith("obs/")}
