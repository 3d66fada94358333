"""Parquet files, streamed in batches, with the columns that a Hive folder's names add."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.arrow import as_matrix
from hisosom_cli.io.readers.arrow_schema import arrow_table
from hisosom_cli.io.readers.bands import spilled
from hisosom_cli.io.readers.files import folder_values, named_file, temporary_file
from hisosom_cli.io.readers.table import Hints, Table
from hisosom_cli.io.readers.types import Source
from hisosom_cli.streams.workers import Threads

_DEFAULT_MEMORY = 96 << 20  # bytes for the open columns, where the caller sets no limit
_COLUMN_BYTES = 3 << 20  # an open column holds a page of 1 MB, packed and not, and a dictionary
_MOST_OPEN = 2048  # columns; with more, a batch has so few rows that its overhead dominates
_STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}
_HELD_GROUPS = 3  # for each thread that decodes whole row groups ahead of the caller


def has_rows(path: Path) -> bool:
    """Be false only for a sound file without rows. A fault is reported when it is opened."""
    try:
        return bool(pq.read_metadata(path).num_rows)
    except (OSError, ValueError):
        return True


def _most_open(file: Any, group: int, memory: int) -> int:
    """Work out how many columns of a row group can be read side by side."""
    stated = file.metadata.row_group(group)
    column = 2 * stated.total_byte_size // max(1, stated.num_columns)
    if "fastparquet" not in (file.metadata.created_by or ""):  # whose pages are whole columns
        column = min(column, _COLUMN_BYTES)
    return min(max(1, memory // max(1, column)), _MOST_OPEN)


def _largest_group(file: Any, groups: list[int]) -> int:
    """Estimate the bytes of the longest of these row groups, once it is decoded."""
    group = max(map(file.metadata.row_group, groups), key=lambda group: group.num_rows)
    cells = sum(group.column(i).num_values for i in range(group.num_columns))
    return group.total_byte_size + 8 * cells


def _read(
    stream: Any, file: Any, source: Source, numbers: list[str], others: list[str], rows: int
) -> Iterator[tuple[Any, Any]]:
    def batches(groups: list[int], fields: list[str]) -> Iterator[Any]:
        own = pq.ParquetFile(stream, metadata=file.metadata, **_STREAMING)  # for this thread
        return own.iter_batches(rows, groups, list(dict.fromkeys(fields)), use_threads=False)

    def whole(groups: list[int]) -> Iterator[tuple[Any, Any]]:
        for batch in batches(groups, numbers + others) if groups else ():
            yield as_matrix(batch.select(numbers)) if numbers else None, batch

    def by_panels(group: int, panels: list[list[str]]) -> Iterator[np.ndarray]:
        """Read a row group a few columns at a time, and join them through a temporary file."""
        # The first rows alone come first, since they may be all that the caller wants.
        yield np.hstack([as_matrix(next(batches([group], panel))) for panel in panels])
        with ExitStack() as stack:
            copy = temporary_file(stack)
            stored = [spilled(copy, map(as_matrix, batches([group], panel))) for panel in panels]
            pa.default_memory_pool().release_unused()
            for start in count(rows, rows):
                stop = min(start + rows, stored[0].shape[0])
                yield np.hstack([panel.take(False, start, stop) for panel in stored])

    groups = [i for i in range(file.num_row_groups) if file.metadata.row_group(i).num_rows]
    memory = source.memory or _DEFAULT_MEMORY
    limit = min((_most_open(file, group, memory) for group in groups), default=0)
    if len(numbers) <= limit:
        room = memory // (_HELD_GROUPS * _largest_group(file, groups)) if groups[1:] else 1
        threads = min(source.threads, room)
        # The first batch comes alone, since it may be all that the caller wants.
        yield from islice(whole(groups[:1]), 1) if threads > 1 else whole(groups)
        decoded = Threads(threads).map(lambda at: list(whole([at])), groups if threads > 1 else [])
        yield from islice(chain.from_iterable(decoded), 1, None)
        return
    size = max(1, limit // 2)  # since Arrow is slow to give memory back
    panels = [numbers[at : at + size] for at in range(0, len(numbers), size)]
    for group in groups:
        beside = batches([group], others or numbers[:1])
        yield from ((x, rest) for rest, x in zip(beside, by_panels(group, panels), strict=False))


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    stream = stack.enter_context(pa.OSFile(str(named_file(path, stack))))
    file = pq.ParquetFile(stream, **_STREAMING)
    read = partial(_read, stream, file, source)
    folders = {k: v for k, v in folder_values(path.parent).items() if k in hints.folders}
    schema, length = file.schema_arrow, file.metadata.num_rows
    return arrow_table(str(path), schema, length, read, hints, folders, source.paths == (path,))
