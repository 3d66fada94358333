"""Rows in blocks. Their size depends only on the width, so no sum depends on where they are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.streams.workers import Threads, Workers

BLOCK_CELLS = 1 << 20
BLOCKS_A_TASK = 8  # where a block alone is less work than sending its task to a cluster


def rows_within(room: int, row: int) -> int:
    """How many rows of that size fit in `room`: a power of two, so that such blocks nest."""
    return 1 << max(0, (room // max(1, row)).bit_length() - 1)


def block_rows(width: int) -> int:
    return max(16, min(1 << 17, rows_within(BLOCK_CELLS, width)))


class InputBlock(Protocol):
    """Consecutive rows as the user gave them."""

    @property
    def x(self) -> np.ndarray:
        """(n, d) in the user's units, NaN where unknown."""

    @property
    def label(self) -> np.ndarray | None:
        """(n,) text, empty where a row has none."""

    @property
    def id(self) -> np.ndarray | None: ...

    @property
    def weight(self) -> np.ndarray | None: ...

    @property
    def categories(self) -> tuple[np.ndarray, ...]:
        """Like `label`, for each categorical column. Those columns of `x` are NaN."""

    @property
    def own(self) -> dict[str, Any] | None:
        """Those of the input's own columns that were asked for, in their own types."""

    @property
    def kept(self) -> dict[str, np.ndarray] | None:
        """The same as NumPy arrays."""

    @property
    def plain_text(self) -> bool:
        """Whether labels and categories had no type, so that 8 and 8.0 may be the same."""


class Shards(Protocol):
    """One table in parts, which can be read in any order and by any worker."""

    @property
    def schema(self) -> Schema: ...

    @property
    def n_shards(self) -> int: ...

    def blocks(self, index: int, /) -> Iterable[InputBlock]: ...


class OneShard(NamedTuple):
    """Blocks that are read once, in this process."""

    schema: Schema
    given: Iterable[InputBlock]
    n_shards: int = 1

    def blocks(self, _: int, /) -> Iterable[InputBlock]:
        return self.given


class NumberedRows(NamedTuple):
    """Training rows with all that travels with them."""

    x: np.ndarray  # (n, d), scaled
    row: np.ndarray  # (n,), the source numbers
    weight: np.ndarray  # (n,), or empty when all are 1
    label: np.ndarray  # (n,), or empty when there are none

    def take(self, order: np.ndarray) -> "NumberedRows":
        return NumberedRows(
            *(column.take(order, axis=0) if len(column) else column for column in self)
        )

    def part(self, start: int, stop: int) -> "NumberedRows":
        return NumberedRows(*(column[start:stop] for column in self))

    def put(self, start: int, rows: "NumberedRows") -> None:
        for ours, theirs in zip(self, rows, strict=True):
            ours[start : start + len(theirs)] = theirs

    def weights(self) -> np.ndarray:
        return self.weight if len(self.weight) else np.ones(len(self.x))


def stacked(parts: list[NumberedRows]) -> NumberedRows:
    if len(parts) == 1:
        return parts[0]
    return NumberedRows(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class RowSource(ABC):
    """Scaled rows that can be read block by block, in any order and by any worker."""

    count: int
    width: int
    row_bytes: int

    @abstractmethod
    def block(self, index: int) -> NumberedRows: ...

    @property
    def step(self) -> int:
        return block_rows(self.width)

    @property
    def n_blocks(self) -> int:
        return -(-self.count // self.step)

    def blocks(self) -> Iterator[NumberedRows]:
        return map(self.block, range(self.n_blocks))

    def is_intact(self) -> bool:
        """Tell whether the rows are still those that were trained on."""
        return True

    def _take(self, wanted: tuple[int, np.ndarray]) -> NumberedRows:
        return self.block(wanted[0]).take(wanted[1])

    def gather(self, picks: np.ndarray, workers: Workers | None = None) -> NumberedRows:
        """The rows at ascending positions. Without `workers`, this thread reads them."""
        indices, starts = np.unique(picks // self.step, return_index=True)
        wanted = list(zip(indices.tolist(), np.split(picks % self.step, starts[1:]), strict=True))
        return stacked(list((workers or Threads(1)).map(self._take, wanted, "sampling rows")))


def bytes_a_row(width: int, dtype: np.typing.DTypeLike) -> int:
    """With its number, weight and label."""
    return width * np.dtype(dtype).itemsize + 20


class ArrayRows(RowSource):
    """Rows in memory, in one piece."""

    # Each column's offset and factor, if `whole` still lacks them. Its blocks never do.
    scale: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0)

    def __init__(self, whole: NumberedRows) -> None:
        self.whole, (self.count, self.width) = whole, whole.x.shape
        self.row_bytes = bytes_a_row(self.width, whole.x.dtype)

    def block(self, index: int) -> NumberedRows:
        return self.whole.part(index * self.step, (index + 1) * self.step)

    def gather(self, picks: np.ndarray, workers: Workers | None = None) -> NumberedRows:
        return self.whole.take(picks)
