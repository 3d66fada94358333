"""Parquet. Small blocks are gathered into row groups, whose descriptions stay in memory."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.arrow import from_column
from hisosom_cli.io.tables.base import FEWEST_ROWS, Columns, TableWriter

GROUP_BYTES = 8 << 20
MOST_DESCRIBED = 64  # columns with statistics; nobody filters on the rest of a wide table


class ParquetWriter(TableWriter):
    """The vectors of a block stay one matrix until their group is written."""

    def __init__(self, stream: IO[bytes], metadata: Mapping[Any, object]) -> None:
        self._stream = stream
        self._metadata = {k: v if isinstance(v, bytes) else str(v) for k, v in metadata.items()}
        self._writer: Any = None
        self._waiting: list[tuple[Any, np.ndarray]] = []
        self._names: list[str] = []
        self._bytes = self._rows = 0

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> Any:
        names, width = list(columns), 0 if vectors is None else vectors.shape[1]
        own = pa.table({name: from_column(columns[name]) for name in names[: len(names) - width]})
        return names, own, np.empty((len(own), 0)) if vectors is None else vectors

    def write(self, encoded: tuple[list[str], Any, np.ndarray]) -> None:
        self._names, own, vectors = encoded
        self._waiting.append((own, vectors))
        self._bytes += own.get_total_buffer_size() + vectors.nbytes
        self._rows += len(vectors)
        if self._bytes >= GROUP_BYTES and self._rows >= FEWEST_ROWS:
            self._flush()

    def _flush(self) -> None:
        tables, matrices = zip(*self._waiting, strict=True)
        self._waiting, self._bytes, self._rows = [], 0, 0
        own = pa.concat_tables(tables, promote_options="permissive")
        vectors = np.concatenate([matrix.T for matrix in matrices], axis=1)
        table = pa.table(own.columns + list(map(from_column, vectors)), self._names)
        if self._writer is None:
            coded = [
                f.name
                for f in own.schema
                if f.type == pa.string() or pa.types.is_dictionary(f.type)
            ]
            # For vectors a dictionary pays only if they repeat.
            repeat = len(vectors) and 2 * len(np.unique(vectors[len(vectors) // 2])) < len(table)
            self._writer = pq.ParquetWriter(
                self._stream,
                table.schema.with_metadata(self._metadata),
                use_dictionary=coded + self._names[own.num_columns :] if repeat else coded,
                write_statistics=own.column_names[:MOST_DESCRIBED],
            )
        same = table.schema == self._writer.schema
        self._writer.write_table(table if same else table.cast(self._writer.schema))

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
    with closing(ParquetWriter(stream, pq.read_schema(parts[0]).metadata or {})) as writer:
        for part in parts:
            with pq.ParquetFile(part) as file:
                for index in range(file.num_row_groups):
                    group = file.read_row_group(index, use_threads=False)
                    writer.write((group.column_names, group, np.empty((len(group), 0))))
