"""What every format offers: one open file, seen as a table."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import as_texts, tidied
from hisosom_cli.io.readers.files import explained

BLOCK_CELLS = 1 << 20
BLOCK_BYTES = 2 << 20  # of the columns that a block carries beside its numbers, such as long texts
HEAD_CELLS = 1 << 16  # what is read to get a first look at the columns
MAX_COLUMNS = 250_000
INDEX, KEY = "index", "the .lrn key"  # why a column is the id
LABEL_NAMES = ("label", "class")


class Hints(NamedTuple):
    """What the caller knows before the file is opened."""

    query: bool = False  # a row with nothing known still counts
    beside: Sequence[str] = ()  # arrays that are labels, ids or weights, and so not the data
    keys: Sequence[str] = ()  # arrays to take if the file has them and the user named none
    like: Schema = Schema([], [], False)  # the training data, for a query or a later shard
    rereads: bool = False  # the rows will be read more than once, even from a pipe
    folders: frozenset[str] = frozenset()  # columns that folders such as year=2020 supply


class Request(NamedTuple):
    """The columns to read, by position. A column may be in both lists."""

    numbers: Sequence[int]
    columns: Sequence[int] = ()  # to be handed on in their own type
    block_cells: int = BLOCK_CELLS  # of a sparse table, only the stored cells count
    units: Mapping[int, str] = {}  # those that the training data gave these numbers, or ""


class Chunk(NamedTuple):
    """Consecutive rows of the requested columns, not yet checked."""

    places: Sequence[int]  # each row's number for messages, counted from 1
    x: Any  # (n, len(numbers)): a NumPy array, or SciPy CSR from a sparse table
    columns: Sequence[Any]  # each a NumPy array, an Arrow array or a list of Python values


@dataclass
class Table:
    """One open file. It may be read several times, unless it is a pipe."""

    where: str  # the file, as messages name it
    names: list[str]
    named: bool  # false where the names are made up
    read: Callable[[Request], Iterator[Chunk]]
    unusable: dict[int, str] = field(default_factory=dict)  # position -> why it is not trained on
    narrow: frozenset[int] = frozenset()  # the columns that float32 holds exactly
    beside: list[str] = field(default_factory=list)  # more columns, which go on after `names`
    parts: dict[str, range] = field(default_factory=dict)  # array -> its columns
    label: int | None = None  # where the format itself marks one
    id: int | None = None
    plain: bool = False  # a bare numeric array, in which nothing is taken for an id
    padding: int = 0  # last columns that have neither a name nor, so far, a value
    row_word: str = "row"  # what `Chunk.places` counts
    n_rows: int | None = None  # if the file says so without being read
    sparse: bool = False
    aliases: dict[str, str] = field(default_factory=dict)  # other name -> name
    units: dict[int, str] = field(default_factory=dict)  # as in `Schema.units`
    guessed: bool = False  # the columns have no declared types, so their first cells were judged
    plain_text: bool = False  # people typed the labels, so padding and spelling do not count
    missing: tuple[str, ...] = ()  # the user's texts for an unknown cell
    declared: dict[str, Any] = field(default_factory=dict)  # what else goes into a `Schema`

    def name(self, position: int) -> str:
        return (
            self.names[position]
            if position < len(self.names)
            else self.beside[position - len(self.names)]
        )

    def place(self, row: int, position: int) -> str:
        return f"{self.where}, {self.row_word} {row}, column {shown(self.name(position))}"

    def chunks(self, request: Request) -> Iterator[Chunk]:
        with explained(self.where):
            yield from (chunk for chunk in self.read(request) if len(chunk.places))

    def head(self, numbers: Sequence[int], columns: Sequence[int] = ()) -> Chunk | None:
        """Read the first rows, or return None if there are none."""
        cells = max(HEAD_CELLS, 4 * len(self.names))
        return next(self.chunks(Request(numbers, columns, cells)), None)

    def texts(self, column: Any) -> np.ndarray:
        """Turn a column of a chunk into labels, ids or categories, with "" for a gap."""
        with explained(self.where):
            found = tidied(as_texts(column)) if self.plain_text else as_texts(column)
        texts = np.fromiter(found, object, len(found))
        for text in self.missing:
            texts[texts == text] = ""
        return texts


def check_width(
    where: str,
    width: int,
    remedy: str = "If each sample is a column of an array, set data.transpose",
) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{where}: {width:,} columns, and the limit is {MAX_COLUMNS:,}. {remedy}.")


def check_memory(where: str, need: float, memory: int | None, remedy: str) -> None:
    """Refuse a file that has to be loaded whole and would not fit."""
    if memory is not None and need > memory:
        raise InputError(
            f"{where} has to be loaded whole, which needs at least {need / (1 << 20):,.0f} MiB, "
            f"and the memory limit leaves {memory >> 20:,} MiB for reading. {remedy}, or raise "
            "the limit."
        )


def no_rows(where: str) -> InputError:
    return InputError(f"{where} has no rows of data. Give at least one row of numbers.")


def unique_names(names: Iterable[str]) -> list[str]:
    """Name the nameless by position, and number the repeats: a, a_2, a_3."""
    given = list(names)
    reserved, counts, result = set(given), dict[str, int](), []
    for position, name in enumerate(given):
        base = chosen = name or f"c{position}"
        while chosen in counts or (chosen != name and chosen in reserved):
            counts[base] = counts.get(base, 1) + 1
            chosen = f"{base}_{counts[base]}"
        counts[chosen] = 1
        result.append(chosen)
    return result


def told_apart(names: Sequence[str], codes: Sequence[str]) -> list[str]:
    """Add its code to each name that repeats, so that no name depends on the columns' order."""
    counts = Counter(names)
    return unique_names(
        f"{name} ({code})" if counts[name] > 1 and name != code else name
        for name, code in zip(names, codes, strict=True)
    )
