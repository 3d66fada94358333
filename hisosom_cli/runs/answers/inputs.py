"""Rows that are put to a model: opened block by block, in the model's columns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers import Block, Source, open_query
from hisosom_cli.io.readers.files import describe
from hisosom_cli.model import Model
from hisosom_cli.streams.rows import block_rows


class Input(NamedTuple):
    source: Source
    id_column: str | None = None

    @property
    def where(self) -> str:
        return describe(self.source.paths[0]) + ", ..." * (len(self.source.paths) > 1)


class Numbered(NamedTuple):
    start: int  # the number of its first row, from 0
    block: Block

    def keys(self) -> dict[str, np.ndarray]:
        """The columns that join a result back to the input."""
        row = {"row": np.arange(self.start, self.start + len(self.block.x))}
        return row if self.block.id is None else row | {"id": self.block.id}


@contextmanager
def _as_options(given: Input) -> Iterator[None]:
    """The readers' remedies name config keys; for a query's file the same choices are options."""
    try:
        yield
    except InputError as error:
        if given.source.in_memory is not None:
            raise
        keys = r"data\.(key|header|transpose|delimiter|decimal)\b(?![:,] line)"
        raise InputError(re.sub(rf"(?<=[ ,(]){keys}", r"--\1", str(error))) from None


def open_rows(
    given: Input, schema: Schema, fallback: Source, rows_at_a_time: int, lenient: bool
) -> tuple[list[str], Iterator[Numbered]]:
    """Those of the schema's columns that the file has, and its blocks."""
    with _as_options(given):
        found, blocks = open_query(
            given.source,
            schema,
            lenient=lenient,
            id_column=given.id_column,
            block_cells=rows_at_a_time * len(schema.names),
            fallback=fallback,
        )

    def numbered() -> Iterator[Numbered]:
        start = 0
        with _as_options(given):
            for block in blocks:
                yield Numbered(start, block)
                start += len(block.x)

    return found.names, numbered()


def training_source(model: Model) -> Source:
    """The training files, and how arrays were taken from them."""
    data, paths = model.origin.settings["data"], tuple(map(Path, model.origin.files))
    return Source(paths, tuple(data["key"]), transpose=data["transpose"])


def model_rows(
    model: Model, given: Input, known: np.ndarray | None = None, most: int = 1 << 16
) -> Iterator[Numbered]:
    """Blocks of at most `most` rows in the model's columns. The file must have the `known`."""
    names = model.schema.names
    step = max(1, min(most, block_rows(len(names))))
    present, blocks = open_rows(
        given, model.schema, training_source(model), step, known is not None
    )
    wanted = [] if known is None else [names[column] for column in np.flatnonzero(known)]
    if lacking := sorted(set(wanted) - set(present)):
        raise InputError(
            f"{given.where} lacks {listed(lacking)}, which known= names. Rename the file's "
            "columns, or leave these out of known=."
        )
    return blocks
