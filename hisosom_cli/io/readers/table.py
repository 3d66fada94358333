"""What every format offers to the column rules: one open file, seen as a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError

BLOCK_CELLS = 1 << 20
HEAD_CELLS = 1 << 16  # what is read to get a first look at the columns
MAX_COLUMNS = 250_000
EMPTY = "empty"
INDEX = "index"
KEY = "the .lrn key"
LABEL_NAMES = ("label", "class")


class Hints(NamedTuple):
    """What the caller knows before the file is opened."""

    query: bool = False  # a row with nothing known still counts
    names: Sequence[str] = ()  # a line that holds these is the header
    beside: Sequence[str] = ()  # arrays that are labels, ids or weights, and so not the data
    keys: Sequence[str] = ()  # arrays to take if the file has them and the user named none
    like: Schema | None = None  # the training file, when this is a query or a later shard
    rereads: bool = False  # the rows will be read more than once, even from a pipe

    @property
    def decimal(self) -> str | None:
        return self.like.decimal if self.like else None


class Request(NamedTuple):
    """The columns to read, by position. A column may be in several of the lists."""

    numbers: Sequence[int]
    texts: Sequence[int] = ()
    weight: int | None = None
    block_cells: int = BLOCK_CELLS  # of a sparse table, only the stored cells count
    kept: Sequence[int] = ()  # columns to hand on in their own type
    kept_types: Sequence[np.dtype] = ()  # those types, if known; spares plain text a survey
    watched: Sequence[int] = ()  # left out on a guess that they are text, which must hold
    units: Mapping[int, str] | None = None  # those that the training file gave its numbers


class Chunk(NamedTuple):
    """Consecutive rows of the requested columns, not yet checked."""

    x: Any  # (n, len(numbers)): a NumPy array, or SciPy CSR from a sparse table
    texts: Sequence[Any]  # lists or object arrays of str, "" for a gap; handed on as they are
    weight: np.ndarray | None
    places: Sequence[int]  # each row's number for messages, counted from 1
    kept: Sequence[np.ndarray] = ()  # one type a column for the whole file; see `Block.kept`


@dataclass
class Table:
    """One open file. `read` may be called several times, except on a pipe."""

    where: str  # the file, as messages name it
    names: list[str]
    named: bool
    read: Callable[[Request], Iterator[Chunk]]
    unusable: dict[int, str] = field(default_factory=dict)  # position -> why it is not trained on
    narrow: frozenset[int] = frozenset()  # the columns that float32 holds exactly
    beside: list[str] = field(default_factory=list)  # 1-D arrays; positions go on after `names`
    parts: dict[str, range] = field(default_factory=dict)  # array -> its columns
    label: int | None = None  # where the format itself marks one
    id: int | None = None
    plain: bool = False  # a bare numeric array, in which nothing is taken for an id
    padding: int = 0  # last columns that may be nothing but trailing separators
    image_shape: list[int] | None = None
    vector: int = 0  # the length, if the file holds one 1-D array
    unit: str = "row"  # what `Chunk.places` counts

    n_rows: int | None = None  # if the file says so without being read
    sparse: bool = False
    aliases: dict[str, str] = field(default_factory=dict)  # other name -> name
    column_weights: Sequence[float] | None = None  # a factor for each of `names`
    pixels: Sequence[int] | None = None  # each column's flat place, if not all cells are columns
    geo: dict[str, Any] | None = None

    plain_text: bool = False  # the cells have no types, so `unusable` is a guess
    decimal: str | None = None  # the decimal mark; "" if other shards should be asked
    units: Callable[[], dict[int, str]] = dict  # position -> unit, as far as the file has been read
    # Judges columns that start empty, where reading them as numbers would not do.
    later_kinds: Callable[[Sequence[int]], list[str | None]] | None = None
    first_index: int | None = None  # of a libsvm file

    def name(self, position: int) -> str:
        width = len(self.names)
        return self.names[position] if position < width else self.beside[position - width]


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


def unique_names(names: Iterable[str]) -> list[str]:
    """Name the nameless by position, and number the repeats: a, a_2, a_3."""
    given = list(names)
    reserved = set(given)
    counts: dict[str, int] = {}
    result = []
    for position, name in enumerate(given):
        base = chosen = name or f"c{position}"
        while chosen in counts or (chosen != name and chosen in reserved):
            counts[base] = counts.get(base, 1) + 1
            chosen = f"{base}_{counts[base]}"
        counts[chosen] = 1
        result.append(chosen)
    return result
