"""Parquet, with a row group for each block."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.arrow import from_column
from hisosom_cli.io.tables.base import Columns, TableWriter


class ParquetWriter(TableWriter):
    def __init__(self, stream: IO[bytes], metadata: Mapping[str, object]) -> None:
        self._stream = stream
        self._metadata = {key: str(value) for key, value in metadata.items()}
        self._writer: Any = None

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> tuple[Any, int]:
        table = pa.Table.from_arrays([from_column(c) for c in columns.values()], list(columns))
        table = table.replace_schema_metadata(self._metadata or None)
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


def join(parts: Sequence[Path], stream: IO[bytes]) -> None:
    writer = ParquetWriter(stream, {})
    try:
        for part in parts:
            with pq.ParquetFile(part) as file:
                for index in range(file.num_row_groups):
                    group = file.metadata.row_group(index)
                    width = sum(not group.column(i).is_stats_set for i in range(group.num_columns))
                    writer.write((file.read_row_group(index, use_threads=False), width))
    finally:
        writer.close()
