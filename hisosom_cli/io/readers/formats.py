"""Choose a reader by the file's ending."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import memory
from hisosom_cli.io.readers.files import check_file, describe, ending, explained
from hisosom_cli.io.readers.table import Hints, Table, check_width
from hisosom_cli.io.readers.types import Source

# Each format is a module of this package with a function `open_table`.
_FORMATS = {
    ".npy": "npy",
    ".npz": "npz",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".hdf": "hdf5",
    ".h5ad": "hdf5",
    ".mat": "matlab",
    ".json": "jsonfile",
    ".jsonl": "jsonfile",
    ".ndjson": "jsonfile",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_REFUSED = {
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"),
        "is a spreadsheet, which is not read. Save the sheet as 'CSV UTF-8'.",
    ),
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".joblib"),
        "is a pickle, which could run code and is not read. Save the data as NPY or Parquet.",
    ),
    **dict.fromkeys(
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
        "is an archive. Unpack it first; only gzip is read directly.",
    ),
}


def format_of(path: Path) -> str:
    return _FORMATS.get(ending(path), "text")


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    """Open one file of `source`. It can be read until `stack` is closed."""
    if source.in_memory is not None:
        return memory.open_table(path, source, hints)
    where, kind = describe(path), format_of(path)
    reader = import_module(f"{__package__}.{kind}")
    with explained(where):
        check_file(path)
        if ending(path) in _REFUSED:
            raise InputError(f"{where} {_REFUSED[ending(path)]}")
        if source.key and kind in ("text", "npy", "parquet"):
            raise InputError(
                f"{where} holds a single table, so data.key does not apply. "
                "Remove it; data.columns chooses columns."
            )
        table: Table = reader.open_table(path, source, hints, stack)
    check_width(where, len(table.names))
    return table
