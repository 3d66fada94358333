"""A run's own rows, training and held-out together, in the order of their source."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hisosom_cli.analysis.batches import Batch, Notes, Work, reduce_blocks
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Block
from hisosom_cli.io.rows import StoredRows, read_ids
from hisosom_cli.model import Input, Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.streams.rows import stacked
from hisosom_cli.streams.workers import Workers

BLOCKS_A_SHARD = 16  # a worker's task, and one part of a folder


@dataclass(frozen=True)
class OwnRows:
    """A `BlockSource` of the rows in data.h5, which are scaled already.

    A block keeps each row's number as `row`, its label's code as `label`, and `held_out`.
    """

    model: Model
    train: StoredRows
    holdout: StoredRows
    in_units: bool = False  # whether batches have the rows in the user's units too
    keep_label: bool = False  # whether they then keep the label as a column

    @classmethod
    def of(cls, folder: RunFolder, model: Model) -> "OwnRows":
        if (splits := folder.model_rows(model)) is None:
            folder.check_idle()
            raise InputError(
                f"{folder.artifact('data')} does not hold the rows that this model was trained on. "
                "Give their file to `query`, `encode` or `summary` instead."
            )
        return cls(model, splits[0], splits[1])

    @property
    def n_shards(self) -> int:
        return -(-self.train.n_blocks // BLOCKS_A_SHARD)

    def where(self, shard: int) -> str:
        return "The run's rows"

    def count_rows(self, shard: int) -> int:
        """These rows carry their own numbers, so nobody needs to count them."""
        return 0

    def blocks(self, shard: int) -> Iterator[Block]:
        """Yield each block of training rows, with the held-out rows since the block before it."""
        train, file = self.train, self.train.file
        held = file.read("holdout/row") if self.holdout.count else np.empty(0, int)
        for index in range(train.n_blocks)[shard * BLOCKS_A_SHARD : (shard + 1) * BLOCKS_A_SHARD]:
            rows, first = train.block(index), index * train.step
            after = file.read("train/row", first - 1, first)[0] if index else -1
            last = rows.row[-1] if index < train.n_blocks - 1 else np.inf
            between = np.flatnonzero((held > after) & (held < last))
            both = stacked([rows, self.holdout.gather(between)]) if len(between) else rows
            order = np.argsort(both.row, kind="stable")
            both = both.take(order) if len(between) else both
            yield Block(
                both.x,
                id=read_ids(file, both.row) if self.model.schema.id else None,
                weight=both.weight if len(both.weight) else None,
                own={"row": both.row, "label": both.label, "held_out": order >= len(rows.x)},
            )

    def prepare(self, block: Block, start: int) -> Batch:
        kept, x = block.kept or {}, block.x
        if self.in_units:
            data, x = self.model.data, _restore(self.model, block.x)
            label = np.array([*data.labels, ""], object)[kept["label"]] if data.labels else None
            own = {str(data.schema.label): label} if self.keep_label and label is not None else None
            block = replace(block, label=label, own=own)
        return Batch(block, kept["row"], x, x, block.x, Notes(len(x)))


def _restore(model: Model, scaled: np.ndarray) -> np.ndarray:
    """Return rows in the user's units, in which a 0 that scaling has blurred is 0 again."""
    x, centre = model.transforms.invert(scaled), model.transforms.invert(np.zeros_like(scaled[:1]))
    return np.where(np.abs(x) <= 4 * np.finfo(scaled.dtype).eps * np.abs(centre), 0.0, x)


@dataclass(frozen=True)
class OwnInput(Input):
    folder: RunFolder
    workers: Workers
    room: float = math.inf

    def reduce(
        self, model: Model, work: Work, mask: np.ndarray | None, keep: Sequence[str], hide: bool
    ) -> Any:
        source = OwnRows.of(self.folder, model)
        source = replace(source, in_units=True, keep_label=model.schema.label in keep)
        answer = reduce_blocks(work, source, self.workers, "summary")
        return answer and answer.result
