"""Any HDF5 file, as its arrays by their paths. Links are followed."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.stored import Stored, data_frame, fields, refused, with_meanings
from hisosom_cli.io.readers.table import Hints, Table
from hisosom_cli.io.readers.typed.hdf5.datasets import Hdf5File, attribute
from hisosom_cli.io.readers.typed.hdf5.pandas_store import stored_frame
from hisosom_cli.io.readers.types import Source

_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
_PART = "a part of another array"


def _broken(link: Any) -> Stored:
    target = ":".join(filter(None, [getattr(link, "filename", ""), getattr(link, "path", "")]))
    return refused((), f"is a link to {target}, which is missing. Put it back.")


def _dataset(file: Hdf5File, dataset: Any) -> Stored:
    stored = file.array(dataset)
    if not stored.is_table:
        return stored
    columns = fields(stored)
    for name, column in columns.items():
        if codes := h5py.check_enum_dtype(column.dtype):
            columns[name] = with_meanings(column, {code: text for text, code in codes.items()})
    return data_frame(columns)


def list_arrays(
    file: Hdf5File, wanted: Iterable[str], whole: Callable[[Any], Stored | None]
) -> dict[str, Stored]:
    """Every array. `whole(group)` gives the one array that a group stands for, if it does.

    A group is entered once, so the `wanted` paths are looked up too: they may lead through a link.
    """
    arrays: dict[str, Stored] = {}
    known: dict[Any, Stored | None] = {file.root.id: None}

    def add(path: str, item: Any, inside: bool) -> None:
        new = item.id not in known
        if new and isinstance(item, h5py.Dataset):
            if not attribute(item, "NAME").startswith(_NO_VARIABLE):
                stored = _dataset(file, item)
                known[item.id] = replace(stored, role=_PART) if inside else stored
        elif new and isinstance(item, h5py.Group):
            known[item.id] = file.sparse(item) if "indptr" in item else whole(item)
        if (found := known.get(item.id)) is not None:
            arrays[path] = found
        if new and isinstance(item, h5py.Group) and (found is None or "barcodes" in item):
            enter(item, f"{path}/", inside or found is not None)

    def enter(group: Any, prefix: str, inside: bool) -> None:
        for name in group:
            try:
                item = group[name]
            except (KeyError, RuntimeError):  # the latter for a link that leads back to itself
                if isinstance(link := group.get(name, getlink=True), h5py.HardLink):
                    raise
                arrays[f"{prefix}{name}"] = _broken(link)
            else:
                add(f"{prefix}{name}", item, inside)

    enter(file.root, "", False)
    for path in (path.lstrip("/") for path in wanted):
        if path and path not in arrays and (item := file.root.get(path)) is not None:
            add(path, item, False)
    return arrays


def wanted_paths(source: Source, hints: Hints) -> list[str]:
    return [*source.key, *hints.keys, *hints.beside]


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file = Hdf5File(path, stack)
    if attribute(file.root, "encoding-type") == "anndata" and not source.key:
        from hisosom_cli.io.readers.typed.hdf5.anndata import anndata_table

        return anndata_table(file, source, hints)
    arrays = list_arrays(file, wanted_paths(source, hints), lambda group: stored_frame(file, group))
    return array_table(file.where, arrays, source, hints)
