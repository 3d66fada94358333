"""The other files that an HDF5 file draws on: by external links, or for a dataset's values."""

import glob
import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import h5py

from hisosom_cli.errors import InputError, shown


def _located(name: str, holder: Path, variable: str) -> list[Path]:
    """Find the file that HDF5 opens for a `name` in `holder`, or those of a numbered series."""
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(holder.parent))
    folders = [
        *filter(None, prefixes.split(os.pathsep)),
        holder.parent,
        "",
        holder.resolve().parent,
    ]
    first, rest = ([name], Path(name).name) if Path(name).is_absolute() else ([], name)
    places = [*first, *(f"{Path(str(folder), rest)}" for folder in folders)]
    patterns = (glob.escape(place).replace("%b", "[0-9]*").replace("%%", "%") for place in places)
    return sorted(map(Path, next(filter(None, map(glob.glob, patterns)), [])))


def _virtual_sources(dataset: Any) -> Iterator[tuple[str, str, list[Path]]]:
    """Yield each source's file name and dataset name, and where that file is found."""
    holder, plist = Path(dataset.file.filename), dataset.id.get_create_plist()
    indices = range(plist.get_virtual_count() if dataset.is_virtual else 0)
    sources = ((plist.get_virtual_filename(i), plist.get_virtual_dsetname(i)) for i in indices)
    for name, key in dict.fromkeys(sources):
        yield name, key, [holder] if name == "." else _located(name, holder, "HDF5_VDS_PREFIX")


def source_datasets(dataset: Any, where: str) -> Iterator[Any]:
    """Yield the dataset, and those that it is made of if it is virtual, each open for its turn.

    HDF5 reads a missing source as zeros, so that is refused here.
    """
    yield dataset
    for name, key, paths in _virtual_sources(dataset):
        for path in () if "%b" in key else list(map(str, paths)) or [""]:
            with h5py.File(path, "r", locking=False) if path else nullcontext({}) as file:
                if not isinstance(file.get(key), h5py.Dataset):
                    raise InputError(
                        f"{where}: {shown(dataset.name)} is a virtual dataset, and its source "
                        f"{shown(key)} in {name} is missing. Put that file back, or beside this."
                    )
                yield from source_datasets(file[key], where)


def _named_in(path: Path) -> list[Path]:
    found: list[Path] = []

    def visit(name: str, link: Any) -> None:
        if isinstance(link, h5py.ExternalLink):
            found.extend(_located(link.filename, path, "HDF5_EXT_PREFIX"))
        elif isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            found.extend(source for _, _, paths in _virtual_sources(item) for source in paths)
            found.extend(Path(raw) for raw, _, _ in item.external or () if Path(raw).is_file())

    # A file that does not open is reported by its reader, and raw data is no HDF5.
    with suppress(OSError, KeyError, RuntimeError), h5py.File(path, "r", locking=False) as file:
        file.visititems_links(visit)
    return found


def linked_files(path: Path) -> list[Path]:
    """List the existing files that `path` refers to, and those that they refer to in turn."""
    files, seen = [path], {path.resolve()}
    for file in files:
        found = {other.resolve(): other for other in _named_in(file) if other.resolve() not in seen}
        files += found.values()
        seen |= found.keys()
    return files[1:]
