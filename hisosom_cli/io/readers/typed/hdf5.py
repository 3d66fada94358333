"""HDF5 datasets, and AnnData's (.h5ad) names for their rows and columns."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hisosom_cli.io.readers.arrays import Stored, array_table, cut, fields, refused
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.files import ending, is_gzip, open_seekable
from hisosom_cli.io.readers.table import Hints, Table, unique_names
from hisosom_cli.io.readers.types import Source

_SPARSE = (
    "is a sparse matrix. Save it dense (X.toarray()), or name a dense array such as "
    "obsm/X_pca with data.key."
)


def open_hdf5(path: Path, stack: ExitStack) -> Any:
    # Chunks are often taller than a block; the cache saves unpacking them for each block.
    target = open_seekable(path, stack) if is_gzip(path) else path
    file = h5py.File(target, "r", locking=False, rdcc_nbytes=32 << 20, rdcc_nslots=10007)
    return stack.enter_context(file)


def stored_dataset(dataset: Any) -> Stored:
    return Stored(dataset.shape or (), dataset.dtype, partial(cut, dataset))


def _arrays(file: Any) -> dict[str, Stored]:
    arrays: dict[str, Stored] = {}
    sparse: list[str] = []

    def visit(name: str, item: Any) -> None:
        if name.startswith(tuple(sparse)):
            return
        if isinstance(item, h5py.Dataset):
            arrays[name] = stored_dataset(item)
        elif isinstance(item, h5py.Group) and "indptr" in item:
            shape = item.attrs.get("shape", item.attrs.get("h5sparse_shape", ()))
            arrays[name] = refused([int(size) for size in shape], _SPARSE)
            sparse.append(name + "/")

    file.visititems(visit)
    return arrays


def _decoded(codes: Stored, categories: Any) -> Stored:
    names = np.array([*map(as_text, categories[()].tolist()), ""], object)  # code -1: none
    return Stored(codes.shape, names.dtype, lambda *span: names[codes.take(*span)])


def _masked(values: Stored, mask: Stored) -> Stored:
    unknown, dtype = (np.nan, float) if values.numeric else ("", object)
    return Stored(
        values.shape,
        np.dtype(dtype),
        lambda *span: np.where(mask.take(*span), unknown, values.take(*span).astype(dtype)),
    )


def _frame(file: Any, name: str) -> tuple[dict[str, Stored], str]:
    """The columns of `obs` or `var` in any version of AnnData's layout, and the index's name."""
    item = file.get(name)
    if item is None:
        return {}, ""
    columns = fields(stored_dataset(item)) if isinstance(item, h5py.Dataset) else {}
    for key, member in item.items() if isinstance(item, h5py.Group) else ():
        if isinstance(member, h5py.Dataset):
            columns[key] = stored_dataset(member)
        elif "codes" in member:
            columns[key] = _decoded(stored_dataset(member["codes"]), member["categories"])
        elif "mask" in member:
            columns[key] = _masked(stored_dataset(member["values"]), stored_dataset(member["mask"]))
    for key, column in columns.items():
        for place in (f"uns/{key}_categories", f"{name}/__categories/{key}"):
            if place in file and column.dtype.kind == "i":
                columns[key] = _decoded(column, file[place])
    return columns, as_text(item.attrs.get("_index", "index"))


def _anndata(where: str, file: Any, source: Source, hints: Hints) -> Table:
    arrays = {name: array for name, array in _arrays(file).items() if not name.startswith("obs/")}
    if "obsm" in arrays:
        arrays |= {f"obsm/{name}": array for name, array in fields(arrays.pop("obsm")).items()}
    obs, index = _frame(file, "obs")
    table = array_table(where, obs | arrays, source, hints._replace(keys=hints.keys or ["X"]))
    if index in table.beside:
        table.id = len(table.names) + table.beside.index(index)
    var, index = _frame(file, "var")
    by_gene = all(key == "X" or key.startswith("layers/") for key in table.parts)
    if (
        by_gene
        and not source.transpose
        and index in var
        and var[index].shape == (len(table.names),)
    ):
        genes = var[index].take(False, 0, len(table.names)).tolist()
        return replace(table, names=unique_names(map(as_text, genes)), named=True)
    return table


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file = open_hdf5(path, stack)
    if ending(path) == ".h5ad":
        return _anndata(str(path), file, source, hints)
    return array_table(str(path), _arrays(file), source, hints)
