"""Parquet. Small blocks are gathered into row groups, whose descriptions stay in memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.arrow import from_column
from hisosom_cli.io.tables.base import Columns, TableWriter

GROUP_BYTES = 16 << 20
MOST_DESCRIBED = 64  # columns with statistics; nobody filters on the rest of a wide table


class ParquetWriter(TableWriter):
    def __init__(self, stream: IO[bytes], metadata: Mapping[str, object]) -> None:
        self._stream = stream
        self._metadata = {key: str(value) for key, value in metadata.items()}
        self._writer: Any = None
        self._waiting: list[Any] = []
        self._bytes = self._width = 0

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> tuple[Any, int]:
        table = pa.Table.from_arrays([from_column(c) for c in columns.values()], list(columns))
        table = table.replace_schema_metadata(self._metadata or None)
        return table, 0 if vectors is None else vectors.shape[1]

    def _open(self, table: Any, width: int) -> None:
        """The last `width` columns are vectors. A dictionary pays only if those repeat."""
        own = table.column_names[: table.num_columns - width]
        coded = [
            f.name for f in table.schema if f.type == pa.string() or pa.types.is_dictionary(f.type)
        ]
        if width and 2 * len(table.column(len(own) + width // 2).unique()) < table.num_rows:
            coded += table.column_names[len(own) :]
        self._writer = pq.ParquetWriter(
            self._stream, table.schema, use_dictionary=coded, write_statistics=own[:MOST_DESCRIBED]
        )

    def write(self, encoded: tuple[Any, int]) -> None:
        table, self._width = encoded
        if self._writer or self._waiting:
            schema = (self._writer or self._waiting[0]).schema
            table = table if table.schema == schema else table.cast(schema)
        self._waiting.append(table)
        self._bytes += table.get_total_buffer_size()
        if self._bytes >= GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        table = pa.concat_tables(self._waiting)
        self._waiting, self._bytes = [], 0
        if self._writer is None:
            self._open(table, self._width)
        self._writer.write_table(table)

    def close(self) -> None:
        if not (self._writer or self._waiting):
            self({})
        try:
            if self._waiting:
                self._flush()
        finally:
            if self._writer:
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
