"""Choose a file's reader, and list the files that a path stands for."""

import fcntl
import glob
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from hisosom_cli.errors import InputError, TryAgainError
from hisosom_cli.io.readers.files import (
    check_file,
    describe,
    ending,
    explained,
    open_bytes,
    refusal,
    tenx_files,
)
from hisosom_cli.io.readers.table import Hints, Table, check_width
from hisosom_cli.io.readers.types import STDIN, Source

# Each format is a module of this package with a function `open_table`.
_ENDINGS = {
    "jsonfile": ".json .jsonl .ndjson",
    "sheets": ".xlsx .xlsm .xlsb .xls .ods",
    "arff": ".arff",
    "matrix_market": ".mtx",
    "npy": ".npy",
    "npz": ".npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf .h5ad",
    "parquet": ".parquet .pq",
    "netcdf": ".nc .nc4",
    "fcs": ".fcs .lmd",
}
_FORMATS = {end: kind for kind, endings in _ENDINGS.items() for end in endings.split()}
_SIGNATURES = {
    rb"PAR1\x15": "parquet",
    rb"\x89HDF\r\n": "hdf5",
    rb"\x93NUMPY": "npy",
    rb"CDF[\x01\x02\x05]": "netcdf",
    rb"FCS[23]\.\d {4}": "fcs",
    rb"%%MatrixMarket": "matrix_market",
    rb"(?i)(\s|%.*)*+@relation": "arff",
}
_REFUSED = {
    r"\.numbers": "is a Numbers file, which is not read. Export it as Excel or CSV.",
    r"\.(pkl|pickle|pt|joblib)": (
        "is a pickle, which could run code and is not read. Save the data as NPY or Parquet."
    ),
    r"\.(zip|tar|tgz|bz2|xz|zst|7z)": "is an archive. Unpack it first; only gzip is read directly.",
}
# The formats that have a use for each setting. For any other it is a mistake.
_USES = {
    "key": ("jsonfile", "sheets", "npz", "matlab", "hdf5", "netcdf", "fcs", "memory"),
    "transpose": {"text", "memory", *_ENDINGS} - {"parquet", "fcs", "arff"},
    "skip": ("text", "sheets", "arff", "jsonfile"),
    "compensate": ("fcs",),
    "latitude_weight": ("netcdf",),
}
_TABLE_LOGS = ("_delta_log", "metadata/*.metadata.json", ".hoodie")
_BOOKKEEPING = ("_SUCCESS", "_metadata", "_common_metadata")  # beside Spark's and Dask's parts
_HEAD_BYTES = 4096


def format_of(path: Path) -> str:
    """Name the reader's module: by the ending, or for any other ending by the first bytes."""
    if ending(path) in _FORMATS or path == STDIN or not path.is_file():
        return _FORMATS.get(ending(path), "text")
    head = b""
    # A failure is for the reader to report.
    with suppress(InputError), explained(str(path)), open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, head)), "text")


def _reader(kind: str) -> Any:
    return import_module(f"{__package__}.{kind}")


def _folder_parts(folder: Path) -> list[Path]:
    """List a folder's Parquet files, with part.2 before part.10.

    As in Spark, names that start with _ or . are not data.
    """
    shown = (p for p in folder.iterdir() if not p.name.startswith(("_", ".")) or "=" in p.name)
    files = chain(*(_folder_parts(path) if path.is_dir() else [path] for path in shown))
    parts = (file for file in files if format_of(file) == "parquet")
    return sorted(parts, key=lambda p: re.sub("[0-9]+", lambda n: n[0].zfill(30), str(p)))


def matching_paths(paths: Iterable[Path | str]) -> list[Path]:
    """Replace each pattern, such as samples/*.csv, by its matches in order."""
    found = ([p] if Path(p).exists() else sorted(glob.glob(str(p))) or [p] for p in paths)  # noqa: PTH207
    return list(map(Path, chain(*found)))


def _expanded(paths: Iterable[Path]) -> list[Path]:
    files: list[Path] = []
    for path in matching_paths(paths):
        with explained(str(path)):
            is_folder = path != STDIN and path.is_dir()
            matrices = (
                filter(tenx_files, sorted(path.glob("*matrix.mtx*"))) if is_folder else [path]
            )
            if not (parts := list(matrices)[:1] or _folder_parts(path)):
                raise InputError(
                    f"{path} is a folder with neither Parquet files nor a 10x matrix. Name the "
                    f"data file inside it, or several with a pattern such as {path / '*.csv'}."
                )
        files += parts
    parquet = {file.absolute().parent for file in files if format_of(file) == "parquet"}
    for folder in {above for parent in parquet for above in (parent, *parent.parents)}:
        if any(next(folder.glob(log), None) for log in _TABLE_LOGS):
            raise InputError(
                f"{folder} is a Delta, Iceberg or Hudi table, whose files hold deleted rows too. "
                "Export its current version as plain Parquet."
            )
    return [file for file in files if file.name not in _BOOKKEEPING] or files


def shard_files(paths: Iterable[Path]) -> list[Path]:
    """List the files to open, in order: a Parquet folder is its parts, less those without rows."""
    files = _expanded(paths)
    filled = [
        p
        for p in files
        if not files[1:2] or format_of(p) != "parquet" or _reader("parquet").has_rows(p)
    ]
    return filled or files[:1]


def source_files(paths: Iterable[Path]) -> list[Path]:
    """List every file whose bytes may be read, with those that HDF5 and 10x files draw on."""
    files: list[Path] = []
    for path in _expanded(paths):
        linked = _reader("hdf5_links").linked_files if format_of(path) == "hdf5" else tenx_files
        files += [path, *linked(path)]
    return files


def _check_use(path: Path, kind: str, source: Source, hints: Hints) -> None:
    for pattern, why in _REFUSED.items():
        if kind != "memory" and re.fullmatch(pattern, ending(path)):
            raise InputError(f"{path} {why}")
    for setting, kinds in _USES.items():
        inherited = hints.query and setting == "compensate"  # by every query of an FCS model
        if getattr(source, setting) and kind not in kinds and not inherited:
            raise refusal(f"{describe(path)} has no use for this setting. Remove data.{setting}.")


def _is_being_written(path: Path) -> bool:
    """Tell whether a writer holds the lock that the HDF5 and netCDF libraries take."""
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    """Open one file of `source`. It can be read until `stack` is closed."""
    kind = format_of(path) if source.in_memory is None else "memory"
    if kind in ("hdf5", "netcdf") and _is_being_written(path):
        raise TryAgainError(f"{path} is being written. Repeat the command once it is whole.")
    with explained(describe(path)):
        if kind != "memory":
            check_file(path)
        _check_use(path, kind, source, hints)
        table: Table = _reader(kind).open_table(path, source, hints, stack)
    check_width(table.where, len(table.names))
    table.missing = source.missing
    # A table and its `read` refer to each other, so what it loaded would outlive the stack.
    stack.callback(delattr, table, "read")
    return table
