"""The one loop that puts rows to a model, for Python and the commands alike.

Each block of an input is masked and scaled once, into a `Batch`. Its answer comes back with `Notes`
on the rows, from which the caller makes its warnings. Results are merged within each shard and then
across the shards, always in the order of the rows, so they do not depend on the workers.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hisosom_cli.analysis.misfit import Misfit
from hisosom_cli.errors import rows_from, shown
from hisosom_cli.preprocess.cells import RowArray
from hisosom_cli.streams.rows import InputBlock
from hisosom_cli.streams.workers import Workers


class Mergeable(Protocol):
    def merge(self, later: Self, /) -> Self:
        """Return the result for these rows and the rows that follow them."""


Part = TypeVar("Part", bound=Mergeable)


def merge_all(parts: Iterable[Part | None]) -> Part | None:
    """Merge the results of consecutive rows. None stands for a part without rows."""
    total = None
    for part in parts:
        if part is not None:
            total = part if total is None else total.merge(part)
    return total


class Notes(NamedTuple):
    """What is worth telling the user about some consecutive rows."""

    rows: int = 0
    blank: int = 0  # rows with no known cell
    first_blank: int = 0
    unseen: Mapping[str, int] = Counter()  # cells of new categories, by column
    misfit: Misfit = Misfit()

    def merge(self, later: "Notes") -> "Notes":
        return Notes(
            self.rows + later.rows,
            self.blank + later.blank,
            self.first_blank if self.blank else self.rows + later.first_blank,
            Counter(self.unseen) + Counter(later.unseen),
            self.misfit.merge(later.misfit),
        )

    def warnings(self) -> Iterator[str]:
        for name, count in self.unseen.items():
            yield (
                f"{shown(name)} has a category that training did not see in {count:,} of the rows, "
                "and counts as unknown there, or as strange in a score"
            )
        if self.blank:
            yield (
                f"no cell is known in {self.blank:,} of the rows, which match no node; the first "
                f"is data row {self.first_blank + 1}"
            )
        if warning := self.misfit.warning():
            yield warning


class Batch(NamedTuple):
    """A block of rows that is ready for any of a model's methods."""

    block: InputBlock  # as it was read, with its ids, labels, weights and kept columns
    row: np.ndarray  # (n,): the rows' numbers in the input
    given: RowArray  # (n, columns) in the user's units; a category is its index
    x: RowArray  # the same, with NaN in the columns that do not count as known
    scaled: np.ndarray  # (n, d): `x` in the model's scaled space
    notes: Notes
    unseen: Mapping[int, np.ndarray] = {}  # by known column, the rows with a new category


class BlockSource(Protocol):
    """An open input, whose shards can be read on any worker."""

    @property
    def n_shards(self) -> int: ...

    def blocks(self, shard: int) -> Iterator[Any]: ...

    def count_rows(self, shard: int) -> int: ...

    def where(self, shard: int) -> str:
        """Name a shard for messages."""

    def prepare(self, block: Any, start: int) -> Batch:
        """Make a batch of a block that begins at row `start` of the input."""


class PlacedBlock(NamedTuple):
    shard: int
    offset: int  # of its first row in the shard
    start: int  # of its first row in the whole input
    block: Any


class Answer(NamedTuple):
    result: Any
    notes: Notes

    def merge(self, later: "Answer") -> "Answer":
        return Answer(merge_all([self.result, later.result]), self.notes.merge(later.notes))


class Collected(list[Any]):
    """Results that are merged by keeping them all."""

    def merge(self, later: "Collected") -> "Collected":
        self.extend(later)
        return self


Work = Callable[[Batch], Any]  # it must be picklable to run on Dask's workers


def place_blocks(
    source: BlockSource, shards: Iterable[int], start: int = 0
) -> Iterator[PlacedBlock]:
    for shard in shards:
        offset = 0
        for block in source.blocks(shard):
            yield PlacedBlock(shard, offset, start, block)
            offset, start = offset + block.x.shape[0], start + block.x.shape[0]


def answer_block(work: Work, source: BlockSource, at: PlacedBlock) -> tuple[int, Answer]:
    """Return the block's shard and its answer."""
    with rows_from(at.offset, source.where(at.shard)):
        batch = source.prepare(at.block, at.start)
        return at.shard, Answer(work(batch), batch.notes)


def takes_whole_shards(workers: Workers, source: BlockSource) -> bool:
    """Say whether the workers read the shards themselves, so that no rows pass through the caller.

    With fewer than two shards for each thread, some threads would idle at the end.
    """
    return workers.remote or source.n_shards >= 2 * workers.count > 2


def _reduce_shard(work: Work, source: BlockSource, shard: int) -> Answer | None:
    return merge_all(answer_block(work, source, at)[1] for at in place_blocks(source, [shard]))


def reduce_blocks(work: Work, source: BlockSource, workers: Workers, what: str) -> Answer | None:
    """Merge the answers to every block. `what` names the work in the display of progress."""
    shards = range(source.n_shards)
    if takes_whole_shards(workers, source):
        return merge_all(workers.map(partial(_reduce_shard, work, source), shards, what))
    answers = workers.map(partial(answer_block, work, source), place_blocks(source, shards), what)
    by_shard = groupby(answers, itemgetter(0))
    return merge_all(merge_all(map(itemgetter(1), own)) for _, own in by_shard)
