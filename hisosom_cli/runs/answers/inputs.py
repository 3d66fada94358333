"""Rows that are put to a model: opened, masked and scaled, block by block."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.model_file import Model
from hisosom_cli.io.readers import Block
from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import Source
from hisosom_cli.io.readers import open_query
from hisosom_cli.columns.select import select_columns
from hisosom_cli.io.readers.files import describe
from hisosom_cli.errors import listed
from hisosom_cli.io.rows import block_rows

FARTHEST = 1e150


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


def known_columns(model: Model, known: Sequence[str]) -> np.ndarray | None:
    """The mask for `--known`: groups or columns, one an item or with commas between them."""
    if not known:
        return None
    mask = np.zeros(len(model.schema.names), bool)
    for item in known:
        whole = item in model.groups or item in model.schema.file_names
        for name in [item] if whole else map(str.strip, item.split(",")):
            try:
                mask[model.groups.get(name) or select_columns([name], model.schema)] = True
            except InputError as error:
                groups = f" The groups are {listed(list(model.groups))}." * bool(model.groups)
                raise InputError(f"--known: {str(error).partition(': ')[2]}{groups}") from None
    _check_whitening(model, np.where(mask, 0.0, np.nan)[None], lambda _: "--known")
    return mask


def _check_whitening(model: Model, x: np.ndarray, place: Callable[[int], str]) -> None:
    for mix in model.scaling.mixes:
        if len(split := mix.split_rows(x)):
            names = np.array(model.schema.names, object)[mix.columns]
            lacking = names[np.isnan(x[split[0], mix.columns])]
            raise InputError(
                f"{place(split[0])} lacks {listed(list(lacking))}, but the columns "
                f"{listed(list(names))} are whitened together, so all or none must be known. "
                "Train with the known and the unknown in separate data.groups, or with "
                "scale: standard."
            )


@contextmanager
def _as_options() -> Iterator[None]:
    """The readers' remedies name config keys; here the same choices are options."""
    try:
        yield
    except InputError as error:
        keys = r"data\.(key|header|transpose|delimiter|decimal)\b(?![:,] line)"
        raise InputError(re.sub(rf"(?<=[ ,(]){keys}", r"--\1", str(error))) from None


def open_rows(
    given: Input, schema: Schema, fallback: Source, rows_at_a_time: int, lenient: bool
) -> tuple[list[str], Iterator[Numbered]]:
    """Those of the schema's columns that the file has, and its blocks."""
    with _as_options():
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
        with _as_options():
            for block in blocks:
                yield Numbered(start, block)
                start += len(block.x)

    return found.names, numbered()


def model_rows(
    model: Model, given: Input, known: np.ndarray | None = None, most: int = 1 << 16
) -> Iterator[Numbered]:
    """Blocks of at most `most` rows in the model's columns. The file must have the `known`."""
    names = model.schema.names
    step = max(1, min(most, block_rows(len(names))))
    present, blocks = open_rows(given, model.schema, model.source, step, known is not None)
    wanted = [] if known is None else [names[column] for column in np.flatnonzero(known)]
    if lacking := sorted(set(wanted) - set(present)):
        raise InputError(
            f"{given.where} lacks {listed(lacking)}, which --known names. Rename the file's "
            "columns, or leave these out of --known."
        )
    return blocks


def scaled(model: Model, given: Input, start: int, x: np.ndarray) -> np.ndarray:
    """In float64. `start` is the number of the first row, for messages."""

    def place(row: int) -> str:
        return f"{given.where}, data row {start + row + 1}"

    _check_whitening(model, x, place)
    with np.errstate(all="ignore"):
        rows = model.scaling.apply(x)
    if np.fmax.reduce(np.abs(rows), axis=None, initial=0) > FARTHEST:
        row, column = np.argwhere(np.abs(rows) > FARTHEST)[0]
        raise InputError(
            f"{place(row)}, column {model.schema.names[column]}: {x[row, column]:g} is too far "
            "from the training data to measure. Correct it, or leave the cell empty."
        )
    return rows
