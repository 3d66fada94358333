"""An array or a data frame of the Python API, under the same column rules as a file."""

from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table, column_table, in_memory
from hisosom_cli.io.readers.table import Hints, Table, check_width
from hisosom_cli.io.readers.types import Source


def _array(rows: Any, where: str) -> np.ndarray:
    try:
        array = np.ma.filled(rows.astype(float), np.nan) if np.ma.isMA(rows) else np.asarray(rows)
        return array.astype(float) if array.dtype.hasobject else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} must be a table of numbers: {error}") from None


def open_table(path: Path, source: Source, hints: Hints) -> Table:
    rows, where = source.in_memory, str(path)
    if hasattr(rows, "columns") and all(isinstance(name, str) for name in rows.columns):
        columns = {name: in_memory(np.asarray(rows[name])) for name in rows.columns}
        table = column_table(where, columns, {})
    else:
        table = array_table(where, {"": in_memory(_array(rows, where))}, source, hints)
    check_width(where, len(table.names))
    return table
