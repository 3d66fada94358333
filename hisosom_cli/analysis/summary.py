"""What each cluster or node is: its rows, a statistic of each column, and its categories' shares.

Each batch of rows gives sums, and sums are merged in the order of the rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
from scipy import sparse

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.analysis.grouping import (
    as_column,
    by_values,
    check_size,
    index_values,
    order_values,
)
from hisosom_cli.analysis.results import Summary, Table
from hisosom_cli.analysis.validation import Columns, category_names, chosen_columns
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError
from hisosom_cli.preprocess.cells import dense
from hisosom_cli.preprocess.facts import DataFacts

STATISTICS = ("mean", "median", "sd")
MOST_SHARES = 50  # unless a column is asked for by name, more values than this would bury the rest
# A median is exact up to this many rows in a line. Beyond, it is that of a fair sample so large,
# whose rank is within 0.5% of the middle. Wide rows get fewer, to bound the cells of a line.
MEDIAN_ROWS, MEDIAN_CELLS = 1 << 15, 1 << 20
COPIES = 5  # of the sums, by the time that they have become a table and are written
ENTRY_BYTES = 250  # of a value of `by` or of a category's count, as Python's objects


class SummaryRequest(NamedTuple):
    """What a summary is to describe."""

    stat: str
    trained: list[int]  # the model's columns
    others: list[str]  # the input's columns that were not trained on, the label among them
    named: bool  # whether the user chose them

    @classmethod
    def of(cls, data: DataFacts, stat: str, columns: Columns | None) -> "SummaryRequest":
        if stat not in STATISTICS:
            raise InputError(f"stat= is {stat!r}. Give one of {', '.join(STATISTICS)}.", "stat=")
        request = cls(stat, [], [], bool(columns))
        if not columns:
            return request._replace(trained=list(range(len(data.schema.names))))
        for item in [columns] if isinstance(columns, str | int) else columns:
            for name in [item] if item in data.schema.file_names else str(item).split(","):
                try:
                    request.trained.extend(chosen_columns(data, name, "columns="))
                except InputError:
                    request.others.append(str(name).strip())
        return request._replace(trained=list(dict.fromkeys(request.trained)))


@dataclass
class GroupSums:
    """Sums over consecutive rows, for each value of `by` and each group."""

    rows: int
    room: float
    names: list[str]  # of the columns
    # For each value of `by`, (3, groups, 2 + columns): the weight behind each column, its sum, and
    # its sum of squares about the mean. The first two columns count the rows and their weight.
    sums: dict[Any, np.ndarray]
    tallies: Counter[tuple[str, Any, Any, int]]  # by the column, its value, `by` and the group
    # For medians: each line's rows of lowest random priority, as (priority, weight, *columns).
    samples: dict[tuple[Any, int], np.ndarray]
    size: float  # about how many bytes all this will take

    def merge(self, later: "GroupSums") -> "GroupSums":
        self.rows, counted = self.rows + later.rows, len(self.tallies)
        for value, sums in later.sums.items():
            if (own := self.sums.setdefault(value, sums)) is sums:
                self.size += COPIES * sums.nbytes + ENTRY_BYTES
                continue
            with np.errstate(invalid="ignore"):  # Chan's formula
                apart = (own[1] / own[0] - sums[1] / sums[0]) ** 2 * own[0] * sums[0]
                own[2] += np.nan_to_num(apart / (own[0] + sums[0]))
            own += sums
        self.tallies.update(later.tallies)
        self.size += ENTRY_BYTES * (len(self.tallies) - counted)
        for line, rows in later.samples.items():
            own = self.samples.get(line, rows[:0])
            self.samples[line] = _thin(np.vstack([own, rows]))
            self.size += 3 * (self.samples[line].nbytes - own.nbytes)  # with their working copies
        check_size(self.size, self.room)
        return self

    def summary(
        self, data: DataFacts, asked: SummaryRequest, groups: Table, split: bool
    ) -> Summary:
        """`groups` has the numbers and names of those to show. `split` says if there was a `by`."""
        if not self.sums:
            raise InputError("No row has a known cell, so there is nothing to summarise.")
        values, shown = order_values(self.sums), next(iter(groups.values()))
        known, sums, squares = np.stack([self.sums.pop(value)[:, shown] for value in values], 1)
        rows, mass = sums[..., :1], sums[..., 1:2]
        with np.errstate(invalid="ignore", divide="ignore"):
            result, share = sums / known, mass / mass.sum(axis=1, keepdims=True)
            if asked.stat == "sd":  # of a sample, as pandas gives it
                result = np.sqrt(squares / (known - mass / rows))
        for (value, group), sample in self.samples.items():
            slabs = np.array_split(sample[:, 2:], 1 + sample.size // MEDIAN_CELLS, axis=1)
            medians = np.hstack([_medians(slab, sample[:, 1]) for slab in slabs])
            result[values[value], np.searchsorted(shown, group), 2:] = medians
        result = result[..., 2:].reshape(rows.size, -1)
        statistics = dict(zip(self.names, result.T, strict=True))
        shares: Table = {}
        for name, texts, weights in self._categories(values, shown):
            if name in data.categories:
                index = np.array([data.categories[name].index(text) for text in texts])
                statistics[name][:] = np.where(weights.any(1), index[weights.argmax(1)], np.nan)
            if asked.named or len(texts) <= MOST_SHARES:
                total = np.where(weights.any(1), weights.sum(1), np.nan)
                shares |= {f"{name}={t}": w / total for t, w in zip(texts, weights.T, strict=True)}
        for name in statistics.keys() & data.categories.keys():
            statistics[name] = category_names(data, name, statistics[name])
        return Summary(
            as_column(list(values)).repeat(len(shown)) if split else None,
            np.tile(shown, len(values)),
            rows.ravel().astype(np.int64),
            share.ravel(),
            result,
            statistics=statistics | shares,
            groups={name: np.tile(column, len(values)) for name, column in groups.items()},
        )

    def _categories(
        self, values: dict[Any, int], groups: np.ndarray
    ) -> Iterator[tuple[str, list[Any], np.ndarray]]:
        """Yield each categorical column's name, its values, and their (lines, values) weights."""
        columns: dict[str, list[Any]] = {}
        for (name, text, value, group), weight in self.tallies.items():
            line = values[value] * len(groups) + np.searchsorted(groups, group)
            columns.setdefault(name, []).append((text, line, weight))
        for name, cells in columns.items():
            texts, lines, weights = zip(*cells, strict=True)
            order = order_values(texts)
            self.size += 8 * COPIES * len(values) * len(groups) * len(order)
            check_size(self.size, self.room)
            table = np.zeros((len(values) * len(groups), len(order)))
            table[lines, [order[text] for text in texts]] = weights
            yield name, list(order), table


def _columns(data: DataFacts, batch: Batch, asked: SummaryRequest) -> tuple[list[str], Any, Table]:
    """Return the names and the matrix of the columns for the statistic, and the categories."""
    names, x, kept = [data.schema.names[at] for at in asked.trained], batch.given, batch.block.kept
    x = x[:, asked.trained] if asked.named else x
    categories = {
        name: category_names(data, name, x[:, at])
        for at, name in enumerate(names)
        if name in data.categories
    }
    if not asked.named and data.schema.label and batch.block.label is not None:
        categories[data.schema.label] = batch.block.label
    for given in asked.others:
        if not kept or (at := Finder(list(kept)).named(given)) is None:
            raise InputError(
                f"columns= has {given!r}. Give each untrained column's name.", "columns="
            )
        name, column = list(kept.items())[at]
        if column.dtype.kind in "iuf" and name != data.schema.label:
            names, x = (
                [*names, name],
                np.column_stack([dense(x), np.ma.filled(column * 1.0, np.nan)]),
            )
        else:
            categories[name] = column
    return names, x, categories


def sum_batch(
    data: DataFacts,
    batch: Batch,
    group: np.ndarray,
    count: int,
    by: Any,
    asked: SummaryRequest,
    room: float,
) -> GroupSums:
    """`group` is each row's cluster or node in `range(count)`, or -1 where it has none."""
    names, x, categories = _columns(data, batch, asked)
    keys, codes = index_values(by_values(batch, by, not asked.others))
    rows = np.flatnonzero(group >= 0)
    x, weight = (
        x[rows],
        np.ones(len(rows)) if batch.block.weight is None else batch.block.weight[rows],
    )
    used = np.flatnonzero(np.bincount(codes[rows]))
    keys, line, lines = (
        [keys[code] for code in used],
        used.searchsorted(codes[rows]) * count + group[rows],
        len(used) * count,
    )
    size = COPIES * 24.0 * lines * (2 + len(names)) + ENTRY_BYTES * len(used)
    check_size(size, room)

    sums = np.zeros((3, lines, 2 + len(names)))
    members = sparse.csc_array((weight, line, np.arange(len(rows) + 1)), (lines, len(rows)))
    sums[0] = sums[1] = np.bincount(line, weight, lines)[:, None]
    sums[1, :, 0] = np.bincount(line, minlength=lines)
    if sparse.issparse(x) and asked.stat == "mean":
        sums[1, :, 2:] = (members @ x).toarray()
    else:
        gaps = np.isnan(x := dense(x))
        if gaps.any():
            sums[0, :, 2:] = members @ ~gaps
        sums[1, :, 2:] = members @ np.where(gaps, 0.0, x)
    if asked.stat == "sd":
        means = sums[1, :, 2:] / np.where(sums[0, :, 2:] > 0, sums[0, :, 2:], 1)
        sums[2, :, 2:] = members @ np.nan_to_num(x - means[line]) ** 2
    by_value = zip(keys, sums.reshape(3, -1, count, 2 + len(names)).swapaxes(0, 1), strict=True)
    total = GroupSums(len(group), room, names, dict(by_value), Counter(), {}, size)

    for name, column in categories.items():
        texts, codes = index_values(column[rows])
        pairs, pair = np.unique(codes * lines + line, return_inverse=True)
        for (code, at), mass in zip(
            np.column_stack(np.divmod(pairs, lines)).tolist(),
            np.bincount(pair, weight).tolist(),
            strict=True,
        ):
            if texts[code] is not None:
                total.tallies[name, texts[code], keys[at // count], at % count] = mass
    if asked.stat == "median" and len(rows):
        # Seeded by the rows themselves, since a worker does not know their place in the input.
        priority = np.random.default_rng(xxhash.xxh3_64_intdigest(x[:64].tobytes())).random(len(x))
        order = np.argsort(line, kind="stable")
        present, starts = np.unique(line[order], return_index=True)
        parts = np.split(np.column_stack([priority, weight, x])[order], starts[1:])
        for at, part in zip(present.tolist(), parts, strict=True):
            total.samples[keys[at // count], at % count] = _thin(part)
    return total


def _thin(rows: np.ndarray) -> np.ndarray:
    """Keep the rows of lowest priority, which is their first column."""
    most = min(MEDIAN_ROWS, max(1000, MEDIAN_CELLS // rows.shape[1]))
    return rows if len(rows) <= most else rows[np.argpartition(rows[:, 0], most)[:most]]


def _medians(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each column's weighted median: midway between the two middle values of a tie."""
    order = np.argsort(x, axis=0)
    x = np.take_along_axis(x, order, 0)
    below = np.cumsum(np.where(np.isnan(x), 0, weight[order]), axis=0)
    lower, upper = (below >= below[-1] / 2).argmax(0), (below > below[-1] / 2).argmax(0)
    return (x[lower, np.arange(x.shape[1])] + x[upper, np.arange(x.shape[1])]) / 2
