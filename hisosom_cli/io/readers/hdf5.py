"""Any HDF5 file, as its arrays by their paths. Links are followed."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from hisosom_cli.io.readers import anndata
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import ending, named_file
from hisosom_cli.io.readers.hdf5_arrays import Hdf5File, attribute
from hisosom_cli.io.readers.pandas_store import stored_frame
from hisosom_cli.io.readers.stored import Stored, refused
from hisosom_cli.io.readers.table import INDEX, Hints, Table
from hisosom_cli.io.readers.types import Source

_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"


def list_arrays(
    file: Hdf5File, wanted: Iterable[str], whole: Callable[[Any], Stored | None]
) -> dict[str, Stored]:
    """List every array. `whole(group)` gives the one array that a group stands for, if it does.

    A group is entered once, so the `wanted` paths are looked up too: they may lead through a link.
    """
    arrays: dict[str, Stored | None] = {}
    known: dict[Any, Stored | None] = {file.root.id: None}

    def add(path: str, inside: bool = False) -> None:
        try:
            item = file.root[path]
        except (KeyError, RuntimeError):  # the latter for a link that leads back to itself
            link = file.root.get(path, getlink=True)
            target = ":".join(
                getattr(link, key) for key in ("filename", "path") if hasattr(link, key)
            )
            arrays[path] = refused((), f"is a link to {target}, which is missing. Put it back.")
            return
        if item.id not in known and isinstance(item, h5py.Group):
            known[item.id] = found = (
                file.sparse(item) if {"data", "indices", "indptr"} <= item.keys() else whole(item)
            )
            for name in item if found is None or "barcodes" in item else ():
                add(f"{path}/{name}", inside or found is not None)
        elif item.id not in known and isinstance(item, h5py.Dataset):
            role = INDEX if path.endswith("/barcodes") else "a part of another array"
            if not attribute(item, "NAME").startswith(_NO_VARIABLE):
                known[item.id] = (
                    replace(file.array(item), role=role) if inside else file.array(item)
                )
        arrays[path] = known.get(item.id)

    for path in [*file.root, *(path.lstrip("/") for path in wanted if path in file.root)]:
        add(path or "/")
    return {path: array for path, array in arrays.items() if array}


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file = Hdf5File(named_file(path, stack), str(path), stack)
    wanted = [*source.key, *hints.keys, *hints.beside]
    declared = ending(path) == ".h5ad" or attribute(file.root, "encoding-type") == "anndata"
    if declared or {"X", "obs", "var"} <= file.root.keys():
        arrays = anndata.annotated(file, list_arrays(file, wanted, partial(anndata.element, file)))
        hints = hints._replace(
            keys=[key for key in hints.keys if key.lstrip("/") in arrays] or ["X"]
        )
    else:
        arrays = list_arrays(file, wanted, partial(stored_frame, file))
    return array_table(file.where, arrays, source, hints)
