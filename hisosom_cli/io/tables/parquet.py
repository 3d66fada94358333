"""Parquet, with a row group for each block."""

from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.arrow import from_column
from hisosom_cli.io.tables.base import Columns, TableWriter


class ParquetWriter(TableWriter):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._writer: Any = None

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> tuple[Any, int]:
        table = pa.Table.from_arrays([from_column(c) for c in columns.values()], list(columns))
        return table, 0 if vectors is None else vectors.shape[1]

    def write(self, encoded: tuple[Any, int]) -> None:
        table, width = encoded
        if self._writer is None:
            # Nobody filters on a vector's cells, and statistics are held until the file ends.
            facts = table.column_names[: table.num_columns - width]
            texts = [
                f.name
                for f in table.schema
                if f.type == pa.string() or pa.types.is_dictionary(f.type)
            ]
            self._writer = pq.ParquetWriter(
                self._stream,
                table.schema,
                use_dictionary=texts + table.column_names[len(facts) :],
                write_statistics=facts,
            )
        if table.schema != self._writer.schema:
            table = table.cast(self._writer.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer is None:
            self({})
        self._writer.close()
