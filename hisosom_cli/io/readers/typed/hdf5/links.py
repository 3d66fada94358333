"""The other files that an HDF5 file draws on: by external links, or for a dataset's values."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

from hisosom_cli.errors import InputError, shown


def _located(name: str, holder: Path, variable: str) -> list[Path]:
    """The file that HDF5 opens for a `name` in `holder`, or the files of a numbered series."""
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(holder.parent))
    folders: list[str | Path] = [
        *filter(None, prefixes.split(os.pathsep)),
        holder.parent,
        "",
        holder.resolve().parent,
    ]
    given = Path(name)
    candidates = [given] * given.is_absolute()
    candidates += [Path(folder, given.name if given.is_absolute() else given) for folder in folders]
    for candidate in candidates:
        pattern = glob.escape(str(candidate)).replace("%b", "[0-9]*").replace("%%", "%")
        if found := sorted(glob.glob(pattern)):  # noqa: PTH207
            return [Path(match) for match in found]
    return []


def _virtual_sources(dataset: Any) -> Iterator[tuple[str, str, list[Path]]]:
    """Each source's file name and dataset name, and where that file is found."""
    if not dataset.is_virtual:
        return
    holder, plist = Path(dataset.file.filename), dataset.id.get_create_plist()
    sources = (
        (plist.get_virtual_filename(index), plist.get_virtual_dsetname(index))
        for index in range(plist.get_virtual_count())
    )
    for name, key in dict.fromkeys(sources):
        yield name, key, [holder] if name == "." else _located(name, holder, "HDF5_VDS_PREFIX")


def source_datasets(dataset: Any, where: str, seen: set[Any] | None = None) -> Iterator[Any]:
    """The dataset, and those that it is made of if it is virtual. Each is open for its turn.

    HDF5 reads a missing source as zeros, so that is refused here.
    """
    yield dataset
    seen = set() if seen is None else seen
    for name, key, paths in _virtual_sources(dataset):
        missing = InputError(
            f"{where}: {shown(dataset.name)} is a virtual dataset, and its source {shown(key)} in "
            f"{name} is missing. Put that file back, or beside this one."
        )
        if not paths:
            raise missing
        for path in paths:
            if (path.resolve(), key) in seen or "%b" in key:
                continue
            seen.add((path.resolve(), key))
            with h5py.File(path, "r", locking=False) as file:
                if not isinstance(file.get(key), h5py.Dataset):
                    raise missing
                yield from source_datasets(file[key], where, seen)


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
    """The existing files that `path` refers to, and those that they refer to in turn."""
    files, seen = [path], {path.resolve()}
    for file in files:
        for other in _named_in(file):
            if other.resolve() not in seen:
                seen.add(other.resolve())
                files.append(other)
    return files[1:]
