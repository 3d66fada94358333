"""What the writers of all table formats share."""

from typing import Any

import numpy as np

# Numbers, booleans, times or str. NaN, NaT and masked entries are empty.
Columns = dict[str, np.ndarray]


class TableWriter:
    """Calling it writes a block. So does `write(encode(columns))`, whose slow half, `encode`, may
    run on any thread and in any order."""

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> Any:
        """`vectors`, if given, is the last columns as one matrix, whose rows often repeat."""
        return columns

    def write(self, encoded: Any) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __call__(self, columns: Columns) -> None:
        self.write(self.encode(columns))


def is_text(column: np.ndarray) -> bool:
    return column.dtype.kind in "OU"


def gaps(column: np.ndarray) -> np.ndarray:
    mask = np.ma.getmaskarray(column)
    return mask | np.isnan(np.ma.getdata(column)) if column.dtype.kind == "f" else mask
