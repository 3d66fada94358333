"""The first pass: every shard is read on a worker, and what they found is put together."""

from collections import Counter
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.neighbors.random import pick
from hisosom_cli.preprocess.cells import RowArray
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.reading.census import ReadOptions, ShardSummary, read_shard
from hisosom_cli.preprocess.reading.codes import refuse_codes
from hisosom_cli.preprocess.reading.holdout import held_out_rows
from hisosom_cli.preprocess.reading.names import (
    ValueNames,
    check_categories,
    check_labels,
    merge_names,
)
from hisosom_cli.preprocess.reading.raw import RawRows
from hisosom_cli.preprocess.unmixed import fold_columns
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import Shards
from hisosom_cli.streams.scratch import Scratch
from hisosom_cli.streams.workers import Workers

# Quartiles need no more rows than this, and the cells bound the time for wide ones.
SAMPLE_CELLS, FEWEST_SAMPLED, MOST_SAMPLED = 1 << 20, 100, 4096


class RawTable(NamedTuple):
    """The training data, read and checked."""

    rows: RawRows
    sample: RowArray  # of the rows; the same whatever the seed, so that a sweep is prepared alike
    labels: list[str]
    categories: dict[str, list[str]]
    unseen: dict[str, list[str]]  # by column, the categories that an earlier model lacks
    dropped: dict[str, int]  # rows, by the reason
    low: np.ndarray  # each column's range; without a known cell, -inf to inf
    high: np.ndarray


def _names(
    found: list[ShardSummary], columns: list[str], how: ReadOptions, earlier: DataFacts | None
) -> list[ValueNames]:
    """Merge the shards' names: those of the labels, then those of each categorical column."""
    plain = any(shard.plain_text for shard in found)
    labels, *categories = zip(*(shard.texts for shard in found), strict=True)
    names = [merge_names(labels, plain, (), earlier.labels if earlier else None)]
    for column, texts in zip(columns, categories, strict=True):
        known = earlier.categories[column] if earlier else None
        names.append(merge_names(texts, plain, how.missing, known, may_grow=not earlier))
        check_categories(column, len(names[-1].names), how.where)
    return names


def read_table(
    shards: Shards,
    how: ReadOptions,
    settings: Settings,
    scratch: Scratch,
    workers: Workers,
    earlier: DataFacts | None,
) -> RawTable:
    """Read and check all shards, and choose the held-out rows."""
    schema, where, data = shards.schema, how.where, settings.data
    task = partial(read_shard, shards, how, scratch)
    found = list(
        workers.map(task, range(shards.n_shards), "reading" if shards.n_shards > 1 else "")
    )
    labels, *categories = names = _names(found, schema.categorical, how, earlier)
    raw = RawRows(schema, found, names, how.sparse)
    dropped = sum((shard.dropped for shard in found), Counter())
    if not raw.read:
        raise InputError(f"{where} has no rows of data. Give at least one row of numbers.")
    if not raw.count:
        zero = ", all zeros" if "zero" in dropped else ""
        raise InputError(
            f"{where}: every row is empty{zero} or has weight 0. Give rows to train on."
        )
    check_labels(labels.names[len(earlier.labels) if earlier else 0 :], raw.count, schema, where)

    def folded(positions: np.ndarray) -> np.ndarray:
        """Read a block at a time, since even a few hundred very wide rows may not fit."""
        parts = np.split(positions, range(raw.step, len(positions), raw.step))
        return np.vstack([fold_columns(raw.gather(part, workers).x) for part in parts])

    raw.held_out = held_out_rows(raw.count, data.holdout, settings.seed, folded)

    low = reduce(np.minimum, (shard.low for shard in found))
    high = reduce(np.maximum, (shard.high for shard in found))
    by_column = dict(zip(schema.categorical, categories, strict=True))
    unbounded = low > high
    unbounded[[schema.names.index(column) for column in by_column]] = True
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise depend on the order of the rows.
    low, high = np.where(unbounded, -np.inf, low + 0.0), np.where(unbounded, np.inf, high + 0.0)
    size = min(MOST_SAMPLED, max(FEWEST_SAMPLED, SAMPLE_CELLS // raw.row_cells))
    sample = raw.gather(pick(raw.count, size, 0), workers).x
    if data.missing == "auto":
        refuse_codes(raw, sample, low, high, where, workers)
    return RawTable(
        raw,
        sample,
        labels.names,
        {column: own.names for column, own in by_column.items()},
        {column: own.unseen for column, own in by_column.items() if own.unseen},
        {"empty": 0, "weightless": 0} | dict(sorted(dropped.items())),
        low,
        high,
    )
