"""AnnData (.h5ad): `var` names the columns of `X`, and `obs` has a value for each row."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.stored import (
    BOOLEANS,
    Stored,
    as_texts,
    data_frame,
    fields,
    with_categories,
)
from hisosom_cli.io.readers.table import INDEX, Hints, Table, unique_names
from hisosom_cli.io.readers.typed.hdf5.datasets import Hdf5File, attribute
from hisosom_cli.io.readers.typed.hdf5.plain import list_arrays, wanted_paths
from hisosom_cli.io.readers.types import Source

_GENES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var"}  # matrix -> what names its columns


def _element(file: Hdf5File, item: Any) -> Stored | None:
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
    names = _element(file, categories)
    return with_categories(codes, as_texts(names.whole()) if names else [])


def _columns(file: Hdf5File, frame: Any) -> dict[str, Stored]:
    """A data frame in any version of the layout."""
    if isinstance(frame, h5py.Dataset):
        columns, index = fields(file.raw(frame)), "index"
    else:
        index = attribute(frame, "_index", "index")
        order = as_texts(np.ravel(frame.attrs.get("column-order", [])))
        members = (name for name in dict.fromkeys([*order, *frame]) if name in frame)
        columns = {name: found for name in members if (found := _element(file, frame[name]))}
    for name, column in columns.items():
        for place in (f"/uns/{name}_categories", f"{frame.name}/__categories/{name}"):
            if column.dtype.kind == "i" and place in file.root:
                columns[name] = _coded(file, column, file.root[place])
        if name == index or column.dtype.kind == "b":
            columns[name] = replace(columns[name], role=INDEX if name == index else BOOLEANS)
    return columns


def _index(columns: dict[str, Stored]) -> str | None:
    return next((name for name, column in columns.items() if column.role == INDEX), None)


def _gene_names(file: Hdf5File, keys: list[str]) -> list[str]:
    """The names of the columns, if the one array that was chosen has a column for each gene."""
    place = _GENES.get("X" if keys[0].startswith("layers/") else keys[0])
    if len(keys) > 1 or place is None or place not in file.root:
        return []
    var = _columns(file, file.root[place])
    return as_texts(var[index].whole()) if (index := _index(var)) else []


def anndata_table(file: Hdf5File, source: Source, hints: Hints) -> Table:
    arrays = list_arrays(file, wanted_paths(source, hints), partial(_element, file))
    if "obsm" in arrays:  # one array of records, in the oldest layout
        arrays |= {f"obsm/{name}": array for name, array in fields(arrays.pop("obsm")).items()}
    obs = _columns(file, file.root["obs"]) if "obs" in file.root else {}
    arrays = {name: array for name, array in arrays.items() if not name.startswith("obs/")}
    table = array_table(file.where, obs | arrays, source, hints._replace(keys=hints.keys or ["X"]))
    if source.transpose:
        return table
    if (index := _index(obs)) in table.beside:
        table.id = len(table.names) + table.beside.index(index)
    genes = _gene_names(file, list(table.parts))
    if len(genes) == len(table.names):
        table.names, table.named = unique_names(genes), True
    return table


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    return anndata_table(Hdf5File(path, stack), source, hints)
