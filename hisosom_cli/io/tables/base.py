"""What the writers of all table formats share."""

from typing import Any

import numpy as np

# Arrow arrays, or NumPy ones of numbers, booleans, times or str, where NaN, NaT and masked
# entries are empty.
Columns = dict[str, Any]
# A Parquet row group's description takes about 1 kB for each column, in time and in memory. With
# fewer rows than this, a wide table's groups would grow in number with its columns.
FEWEST_ROWS = 256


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
