"""The last pass: each worker scales some blocks and hands them to a sink, such as data.h5."""

import mmap
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import xxhash

from hisosom_cli.neighbors.arrays import scale_rows
from hisosom_cli.neighbors.random import pick
from hisosom_cli.preprocess.cells import nothing_known
from hisosom_cli.preprocess.facts import DataFacts, Reference
from hisosom_cli.preprocess.reading.raw import RawRows
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import Affine, Whiten
from hisosom_cli.preprocess.unmixed import fold_columns, scale_unmixed
from hisosom_cli.streams.rows import BLOCKS_A_TASK, ArrayRows, NumberedRows, block_rows
from hisosom_cli.streams.workers import Threads, Workers

Receipt = TypeVar("Receipt")
# Takes `train` or `holdout`, a position in that split, and the rows from there on.
Sink = Callable[[str, int, NumberedRows], list[Receipt]]

# The reference rows go into the model, so their cells are bounded: by the first figure if that
# leaves enough rows to calibrate a tail probability of 1%, and by the second in any case.
REFERENCE_CELLS, MOST_REFERENCE_CELLS = 1 << 21, 1 << 23
ENOUGH_REFERENCE_ROWS, MOST_REFERENCE_ROWS = 2000, 20_000
CHEAP_TO_COPY = 1 << 22  # cells; fewer are copied in a few milliseconds
CHECKED_ROWS = 256  # of a borrowed array, which show if it has been scaled, shuffled or reused


def _reference_picks(facts: DataFacts, seed: int) -> dict[str, np.ndarray]:
    """Positions in each split. Up to half of the rows are held-out ones."""
    enough = min(ENOUGH_REFERENCE_ROWS, max(2, MOST_REFERENCE_CELLS // facts.width))
    size = min(MOST_REFERENCE_ROWS, max(enough, REFERENCE_CELLS // facts.width))
    rows = facts.rows
    held = pick(rows.holdout, max(size // 2, size - rows.train), seed + 2)
    return {"train": pick(rows.train, size - len(held), seed + 2), "holdout": held}


def _in_small_pages(shape: tuple[int, int], dtype: str) -> np.ndarray:
    """`np.empty` asks for huge pages. A virtual machine that hands its free ones back to the host
    takes five times as long to fill those, which is half of a training."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, mmap.MAP_PRIVATE))


class BorrowedRows(ArrayRows):
    """Training rows that stay in the caller's array, and are scaled whenever they are taken."""

    def __init__(self, whole: NumberedRows, step: Affine) -> None:
        super().__init__(whole)
        self.scale, self._digest = (step.offset, step.factor), self._spot_check()

    def block(self, index: int) -> NumberedRows:
        return self.gather(np.arange(index * self.step, min(self.count, (index + 1) * self.step)))

    def gather(self, picks: np.ndarray, workers: Workers | None = None) -> NumberedRows:
        allocate = _in_small_pages if len(picks) > BLOCKS_A_TASK * self.step else np.empty
        x = allocate((len(picks), self.width), self.whole.x.dtype.name)
        parts = (slice(at, at + self.step) for at in range(0, len(picks), self.step))
        task = partial(self._scale_part, picks, x)
        list((workers or Threads(1)).map(task, parts))
        return self.whole._replace(x=x[:0]).take(picks)._replace(x=x)

    def _scale_part(self, picks: np.ndarray, out: np.ndarray, part: slice) -> None:
        scale_rows(self.whole.x, picks[part], self.scale, out[part])

    def _spot_check(self) -> int:
        return xxhash.xxh3_64_intdigest(self.whole.x[:: self.count // CHECKED_ROWS + 1].tobytes())

    def is_intact(self) -> bool:
        return self._spot_check() == self._digest


class _Done(NamedTuple, Generic[Receipt]):
    receipts: list[Receipt]
    reference: list[Reference]
    stop: int  # the position of the first row that the task did not need


class Scaler:
    """Blocks of training rows have `block_rows` rows, whatever was held out between them."""

    def __init__(self, raw: RawRows, facts: DataFacts, transforms: Transforms, seed: int) -> None:
        self.raw, self.transforms, self.seed = raw, transforms, seed
        self.dtype, self.width, self.count = facts.dtype, facts.width, facts.rows.train
        self.step, self.picks = block_rows(facts.width), _reference_picks(facts, seed)
        self._trained_before = raw.held_out - np.arange(len(raw.held_out))

    def _position(self, trained: int) -> int:
        """Where the block starts that has this many training rows before it."""
        if trained >= self.count:
            return self.raw.count
        return trained and trained + int(np.searchsorted(self._trained_before, trained, "right"))

    def _room(self, count: int, allocate: Callable[..., np.ndarray] = np.empty) -> NumberedRows:
        return NumberedRows(
            allocate((count, self.width), self.dtype),
            np.empty(count, np.int64),
            np.empty(count * self.raw.weighted),
            np.empty(count * self.raw.labelled, np.int32),
        )

    def _scale(self, positions: np.ndarray, into: NumberedRows) -> None:
        """Wide rows that are reduced are read a part at a time."""
        for start in range(0, len(positions), self.raw.step):
            rows = self.raw.take(positions[start : start + self.raw.step])
            self.transforms.apply(rows.x, out=into.x[start : start + self.raw.step])
            into.put(start, rows._replace(x=into.x[:0]))
        # A row at the very mean has no direction, and one of new categories no known cell.
        if self.transforms.cosine or self.raw.schema.categorical:
            into.x[nothing_known(into.x)] = 0

    def _refer(self, rows: NumberedRows, positions: np.ndarray, held_out: bool) -> Reference:
        """Make a part of the reference from scaled `rows`, which lie at `positions`."""
        unmixed = np.empty((0, 0), self.dtype)
        if self.transforms.reduced or self.transforms.every(Whiten):
            with np.errstate(all="ignore"):
                cells = scale_unmixed(self.transforms, self.raw.take(positions).x)
            unmixed = fold_columns(cells).astype(self.dtype)
        held = np.full(len(positions), held_out)
        return Reference(rows.x, rows.weights(), held, rows.row, rows.label, unmixed)

    def _task(
        self, sink: Sink[Receipt] | None, whole: NumberedRows | None, blocks: range
    ) -> _Done[Receipt]:
        receipts: list[Receipt] = []
        reference, stop = [], 0
        for trained in blocks:
            start, stop = self._position(trained), self._position(trained + self.step)
            held = self.raw.held_between(start, stop)
            splits = (
                ("train", trained, np.delete(np.arange(start, stop), held - start)),
                ("holdout", start - trained, held),
            )
            for split, first, positions in splits:
                last, picks = first + len(positions), self.picks[split]
                if first == last:
                    continue
                kept = whole if split == "train" else None
                rows = kept.part(first, last) if kept else self._room(last - first)
                self._scale(positions, rows)
                receipts += sink(split, first, rows) if sink else []
                if len(inside := picks[slice(*np.searchsorted(picks, (first, last)))] - first):
                    reference.append(
                        self._refer(rows.take(inside), positions[inside], split == "holdout")
                    )
        return _Done(receipts, reference, stop)

    def _borrow(self) -> BorrowedRows | None:
        """Leave the rows where they are, if they are one array that needs only an affine step."""
        raw, (step, *others) = self.raw, self.transforms.steps
        large = len(raw.pieces) == 1 and raw.count * raw.width > CHEAP_TO_COPY
        if others or not isinstance(step, Affine) or not large or len(raw.held_out):
            return None
        whole = raw.take(np.arange(raw.count))
        usable = whole.x.dtype == self.dtype and whole.x.flags.writeable  # as kernels take them
        return BorrowedRows(whole, step) if usable else None

    def run(
        self,
        workers: Workers,
        sink: Sink[Receipt] | None = None,
        collect: Callable[[list[Receipt]], None] | None = None,
    ) -> tuple[Reference, ArrayRows | None]:
        """Return the reference rows, and without a sink the training rows, which needs threads.

        `collect` gets what the sink returned, in the caller's process. The raw rows are used up.
        """
        if not sink and (borrowed := self._borrow()):
            picks = self.picks["train"]
            return self._shuffled([self._refer(borrowed.gather(picks), picks, False)]), borrowed
        whole = None if sink else self._room(self.count, _in_small_pages)
        raw, blocks = self.raw, range(0, self.count, self.step)
        size = max(1, BLOCKS_A_TASK * min(self.step, raw.step) // self.step)
        tasks = [blocks[at : at + size] for at in range(0, len(blocks), size)]
        sampled, freed = [], 0
        for done in workers.map(partial(self._task, sink, whole), tasks, "scaling"):
            if collect:
                collect(done.receipts)
            sampled += done.reference
            if not workers.remote:  # there, a task may be repeated
                used = int(np.searchsorted(raw.starts[1:], done.stop, "right"))
                raw.discard(range(freed, used))
                freed = used
        if workers.remote:
            shares = [range(at, len(raw.pieces), workers.count) for at in range(workers.count)]
            list(workers.map(raw.discard, shares))
        return self._shuffled(sampled), ArrayRows(whole) if whole else None

    def _shuffled(self, sampled: list[Reference]) -> Reference:
        """Join the parts of the reference, which are used up, in a random order."""
        reference = Reference(*map(np.concatenate, zip(*sampled, strict=True)))
        sampled.clear()
        reference = reference.take(np.random.default_rng(self.seed).permutation(len(reference.x)))
        most = REFERENCE_CELLS // max(1, reference.unmixed.shape[1])
        return reference._replace(unmixed=reference.unmixed[:most].copy())
