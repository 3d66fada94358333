"""A run's own rows, training and held-out together, in the order of their source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.rows import StoredRows, read_ids
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.streams.rows import NumberedRows, stacked

BLOCKS_A_SHARD = 16  # a worker's task, and one part of a folder


class OwnBlock(NamedTuple):
    rows: NumberedRows  # scaled
    held_out: np.ndarray
    id: np.ndarray | None

    @property
    def x(self) -> np.ndarray:
        return self.rows.x


@dataclass(frozen=True)
class OwnRows:
    train: StoredRows
    holdout: StoredRows
    has_ids: bool
    is_stream = False

    @classmethod
    def of(cls, folder: RunFolder, model: Model) -> "OwnRows":
        if (sets := folder.model_rows(model)) is None:
            folder.check_idle()
            raise InputError(
                f"{folder.artifact('data')} does not hold the rows that this model was trained on. "
                "Give their file to `query`, `encode` or `summary` instead."
            )
        return cls(sets[0], sets[1], model.schema.id is not None)

    @property
    def n_shards(self) -> int:
        return -(-self.train.n_blocks // BLOCKS_A_SHARD)

    def where(self, shard: int) -> str:
        return "The run's rows"

    def count_rows(self, shard: int) -> int:
        """These rows carry their own numbers, so nobody needs to count them."""
        return 0

    def blocks(self, shard: int) -> Iterator[OwnBlock]:
        """Each block of training rows, with the held-out rows since the block before it."""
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
            ids = read_ids(file, both.row) if self.has_ids else None
            yield OwnBlock(both, order >= len(rows.x), ids)
