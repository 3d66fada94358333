"""What every format offers to the column rules: one open file, seen as a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError

BLOCK_CELLS = 1 << 20
MAX_COLUMNS = 250_000
EMPTY = "empty"
KEY = "the .lrn key"
LABEL_NAMES = ("label", "class")


class Hints(NamedTuple):
    """What the caller knows before the file is opened."""

    query: bool = False  # a row with nothing known still counts
    names: Sequence[str] = ()  # a line that holds these is the header
    beside: Sequence[str] = ()  # arrays that are labels, ids or weights, and so not the data
    keys: Sequence[str] = ()  # arrays to take if the file has them and the user named none


class Request(NamedTuple):
    """The columns to read, by position."""

    numbers: Sequence[int]
    texts: Sequence[int] = ()
    weight: int | None = None
    block_cells: int = BLOCK_CELLS


class Chunk(NamedTuple):
    """Consecutive rows of the requested columns, not yet checked."""

    x: np.ndarray
    texts: list[list[str]]
    weight: np.ndarray | None
    places: Sequence[int]  # each row's number for messages, counted from 1


@dataclass
class Table:
    where: str  # the file, as messages name it
    names: list[str]
    named: bool
    read: Callable[[Request], Iterator[Chunk]]
    unusable: dict[int, str] = field(default_factory=dict)  # position -> why it is not numeric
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

    def name(self, position: int) -> str:
        width = len(self.names)
        return self.names[position] if position < width else self.beside[position - width]


def check_width(where: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{where}: {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "If each sample is a column of an array, set data.transpose."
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
