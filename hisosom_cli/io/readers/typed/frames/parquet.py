"""Parquet files, streamed in batches, with the columns that a Hive folder's names add."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.io.readers.bands import Rows, side_by_side, spilled
from hisosom_cli.io.readers.files import is_gzip, open_seekable, temporary_file
from hisosom_cli.io.readers.table import HEAD_CELLS, Chunk, Hints, Request, Table
from hisosom_cli.io.readers.typed.frames.table import Batches, Frame, refuse_transpose
from hisosom_cli.io.readers.types import Source

_DEFAULT_MEMORY = 96 << 20  # bytes for the open columns, where the caller sets no limit
_COLUMN_BYTES = 3 << 20  # an open column holds a page of 1 MB, packed and not, and a dictionary
_MOST_OPEN = 2048  # columns; with more, a batch has so few rows that its overhead dominates
_BUFFER_BYTES = 1 << 16
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def has_rows(path: Path) -> bool:
    """False only for a sound file without rows. Any fault is reported when the file is opened."""
    try:
        return bool(pq.read_metadata(path).num_rows)
    except (OSError, ValueError):
        return True


def _folder_values(folders: Iterable[str]) -> dict[str, str | None]:
    """What the innermost folders that are named like year=2020 say, outermost first."""
    values: dict[str, str | None] = {}
    for folder in folders:
        key, mark, value = folder.partition("=")
        if key and mark:
            values[unquote(key)] = None if value == _NO_PARTITION else unquote(value)
        else:
            values.clear()
    return values


@lru_cache(maxsize=1)
def _shared_keys(paths: tuple[Path, ...]) -> set[str]:
    folders = (path.parts if path.is_dir() else path.parent.parts for path in paths)
    return set.intersection(*(set(_folder_values(parts)) for parts in folders))


def _partitions(path: Path, source: Source) -> dict[str, str | None]:
    """The partitions below a folder that was named, and those that all the named paths have.

    One file or folder that is named alone takes nothing from the folders that it is in.
    """
    values = _folder_values(path.parent.parts)
    keys = set(_shared_keys(source.paths)) if len(source.paths) > 1 else set()
    if named := next((folder for folder in path.parents if folder in source.paths), None):
        keys |= set(_folder_values(path.parent.relative_to(named).parts))
    return {key: value for key, value in values.items() if key in keys}


def _batches(file: Any, groups: list[int] | None, fields: list[str], rows: int) -> Iterable[Any]:
    return file.iter_batches(rows, row_groups=groups, columns=fields, use_threads=False)


def _most_open(file: Any, group: int, memory: int) -> int:
    """How many columns of a row group can be read side by side."""
    stated = file.metadata.row_group(group)
    column = 2 * stated.total_byte_size // max(1, stated.num_columns)
    if "fastparquet" not in (file.metadata.created_by or ""):  # whose pages are whole columns
        column = min(column, _COLUMN_BYTES)
    return min(max(1, memory // max(1, column)), _MOST_OPEN)


def _read(frame: Frame, file: Any, memory: int, request: Request) -> Iterator[Chunk]:
    count = len(frame.stored_fields(request.numbers))
    limits = [_most_open(file, group, memory) for group in range(file.num_row_groups)]
    if count <= min(limits, default=count):
        yield from frame.read(request, partial(_batches, file, None))
        return
    first = 0
    for group, limit in enumerate(limits):
        batches, rows = partial(_batches, file, [group]), file.metadata.row_group(group).num_rows
        if count <= limit:
            yield from frame.read(request, batches, first)
        elif rows:
            yield from _by_panels(frame, request, batches, first, limit)
        first += rows


def _by_panels(
    frame: Frame, request: Request, batches: Batches, first: int, limit: int
) -> Iterator[Chunk]:
    """Read a row group that is too large a few columns at a time, through a temporary file."""
    by_field: dict[str, list[int]] = {}
    for position in request.numbers:
        by_field.setdefault(frame.columns[position].field, []).append(position)
    fields, size = list(by_field.values()), max(1, limit // 2)  # Arrow is slow to give memory back
    panels = [sum(fields[at : at + size], []) for at in range(0, len(fields), size)]  # noqa: RUF017
    place = {position: at for at, position in enumerate(p for panel in panels for p in panel)}
    order = [place[position] for position in request.numbers]
    step = max(1, request.block_cells // (len(order) + len(request.kept)))

    def small(fields: list[str], _: int) -> Iterable[Any]:
        return batches(fields, step)

    def unpacked(stack: ExitStack, head: bool) -> Rows:
        file, stored = temporary_file(stack), []
        for panel in panels:
            chunks = frame.read(Request(panel), small if head else batches, first)
            stored.append(spilled(file, (c.x for c in islice(chunks, 1 if head else None))))
        pa.default_memory_pool().release_unused()
        return side_by_side(stored)

    # One who asks for small blocks may want only the first, to see what the columns are.
    head = not first and request.block_cells <= max(HEAD_CELLS, 4 * len(frame.columns))
    with ExitStack() as stack:
        numbers = unpacked(stack, head)
        for index, chunk in enumerate(frame.read(request._replace(numbers=[]), small, first)):
            if head and index == 1:
                numbers = unpacked(stack, False)
            x = numbers(chunk.places[0] - 1 - first, chunk.places[-1] - first)
            yield chunk._replace(x=x if order == sorted(order) else np.take(x, order, axis=1))


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    refuse_transpose(str(path), source)
    stream = (
        open_seekable(path, stack) if is_gzip(path) else stack.enter_context(pa.OSFile(str(path)))
    )
    file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    frame = Frame(str(path), file.schema_arrow, partial(_batches, file, None), hints)
    frame.add_partitions(_partitions(path, source))
    frame.add_index(file.metadata.num_rows, alone=source.paths == (path,))
    frame.table.read = partial(_read, frame, file, source.memory or _DEFAULT_MEMORY)
    frame.table.n_rows = file.metadata.num_rows
    return frame.table
