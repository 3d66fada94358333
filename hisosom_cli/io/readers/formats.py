"""Choose a file's reader, and list the files that a path stands for."""

import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.files import check_file, describe, ending, explained, open_bytes
from hisosom_cli.io.readers.table import Hints, Table, check_width
from hisosom_cli.io.readers.types import STDIN, Source

# Each format is a module below this package with a function `open_table`.
_TEXT = "plain.text"
_PARQUET, _HDF5, _NETCDF, _FCS = (
    "typed.frames.parquet",
    "typed.hdf5.plain",
    "typed.netcdf.file",
    "typed.fcs",
)
_ANNDATA, _MEMORY = "typed.hdf5.anndata", "typed.memory"
_FORMATS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "documents.jsonfile"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "documents.sheets"),
    # Self-describing formats:
    ".npy": "typed.npy",
    ".npz": "typed.npz",
    ".h5ad": _ANNDATA,
    ".mat": "typed.matlab.file",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _HDF5),
    **dict.fromkeys((".parquet", ".pq"), _PARQUET),
    **dict.fromkeys((".nc", ".nc4"), _NETCDF),
    **dict.fromkeys((".fcs", ".lmd"), _FCS),
}
_WITHOUT_KEYS = (_TEXT, "typed.npy", _PARQUET, _MEMORY)
_REFUSED = {
    ".numbers": "is a Numbers file, which is not read. Export it as Excel or CSV.",
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".joblib"),
        "is a pickle, which could run code and is not read. Save the data as NPY or Parquet.",
    ),
    **dict.fromkeys(
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
        "is an archive. Unpack it first; only gzip is read directly.",
    ),
}
_SIGNATURES = {
    rb"PAR1\x15": _PARQUET,
    rb"\x89HDF\r\n": _HDF5,
    rb"\x93NUMPY": "typed.npy",
    rb"CDF[\x01\x02\x05]": _NETCDF,
    rb"FCS[23]\.\d {4}": _FCS,
}
_TABLE_LOGS = ("_delta_log", "metadata/*.metadata.json", ".hoodie")
_BOOKKEEPING = ("_SUCCESS", "_metadata", "_common_metadata")  # beside Spark's and Dask's parts
_HEAD_BYTES = 4096
# One byte in ten is a control character in compressed data, and none in text.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1e]")
_BINARY_SHARE, _STRAY_BYTES = 0.02, 3
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\0?([\t-~]\0){8}")  # UTF-16, which has its own remedy


def _head(path: Path) -> bytes:
    """A file's first bytes. A pipe is left unread, and a failure is for the reader to report."""
    with suppress(OSError, InputError):
        if path != STDIN and path.is_file():
            with explained(str(path)), open_bytes(path) as stream:
                return stream.read(_HEAD_BYTES)
    return b""


def format_of(path: Path) -> str:
    """The reader's module: by the ending, or for any other ending by the first bytes."""
    if path != STDIN and path.is_dir():
        return _PARQUET
    if ending(path) in _FORMATS:
        return _FORMATS[ending(path)]
    head = _head(path)
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, head)), _TEXT)


def _reader(kind: str) -> Any:
    return import_module(f"{__package__}.{kind}")


def _folder_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. As in Spark, names that start with _ or . are not data."""
    parts = []
    with explained(str(folder)):
        if any(next(folder.glob(log), None) for log in _TABLE_LOGS):
            raise InputError(
                f"{folder} is a Delta, Iceberg or Hudi table, whose files hold deleted rows too. "
                "Export its current version as plain Parquet."
            )
        for path in folder.iterdir():
            if path.name.startswith(("_", ".")) and "=" not in path.name:
                continue
            if path.is_dir():
                parts += _folder_parts(path)
            elif format_of(path) == _PARQUET:
                parts.append(path)
    return sorted(parts, key=_natural_order)


def _natural_order(path: Path) -> list[str | int]:
    """part.2 comes before part.10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _expanded(paths: Iterable[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        parts = _folder_parts(path) if path != STDIN and path.is_dir() else [path]
        if not parts:
            raise InputError(
                f"{path} is a folder with no Parquet files. Name the data file inside it, or "
                f"several with a pattern such as {path / '*.csv'}."
            )
        files += parts
    return [file for file in files if file.name not in _BOOKKEEPING] or files


def shard_files(paths: Iterable[Path]) -> list[Path]:
    """The files to open, in order: a Parquet folder is its parts, less those without rows."""
    files = _expanded(paths)
    if len(files) == 1:
        return files
    filled = [p for p in files if format_of(p) != _PARQUET or _reader(_PARQUET).has_rows(p)]
    return filled or files[:1]


def source_files(paths: Iterable[Path]) -> list[Path]:
    """Every file whose bytes may be read: a folder's parts, and what an HDF5 file refers to."""
    files: list[Path] = []
    for path in _expanded(paths):
        files.append(path)
        if format_of(path) in (_HDF5, _ANNDATA):
            files += _reader("typed.hdf5.links").linked_files(path)
    return files


def _check_kind(path: Path, kind: str) -> None:
    if ending(path) in _REFUSED:
        raise InputError(f"{path} {_REFUSED[ending(path)]}")
    head = _head(path) if kind == _TEXT else b""
    controls = len(_CONTROL.findall(head))
    if controls > max(_STRAY_BYTES, _BINARY_SHARE * len(head)) and not _WIDE_TEXT.match(head):
        raise InputError(
            f"{path} is a binary file of a kind that is not read. Save the data as delimited "
            f"text or as one of {', '.join(sorted(_FORMATS))}."
        )


def _check_settings(where: str, kind: str, source: Source, hints: Hints) -> None:
    """A setting that the format has no use for is a mistake, and not to be passed over."""
    if source.key and kind in _WITHOUT_KEYS:
        raise InputError(
            f"{where} holds a single table, so data.key does not apply. "
            "Remove it; data.columns chooses columns."
        )
    if source.compensate and kind != _FCS and not hints.query:
        raise InputError(
            f"{where} has no spillover matrix, as FCS files do. Remove data.compensate."
        )
    if source.latitude_weight and kind != _NETCDF and not hints.query:
        raise InputError(
            f"{where} has no latitudes, as netCDF files (.nc) do. Remove data.latitude_weight."
        )


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    """Open one file of `source`. It can be read until `stack` is closed."""
    where = describe(path)
    if source.in_memory is not None:
        _check_settings(where, _MEMORY, source, hints)
        table: Table = _reader(_MEMORY).open_table(path, source, hints)
    else:
        with explained(where):
            check_file(path)
            kind = format_of(path)
            _check_kind(path, kind)
            _check_settings(where, kind, source, hints)
            table = _reader(kind).open_table(path, source, hints, stack)
    check_width(where, len(table.names))
    return table
