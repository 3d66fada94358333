"""Counts, shares and column means for each cluster or node, and the transitions between them.

Each batch of rows gives sums, and sums are merged in the order of the rows.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.analysis.asking import CALENDAR
from hisosom_cli.analysis.batches import Batch
from hisosom_cli.errors import InputError, shown
from hisosom_cli.preprocess.facts import DataFacts

MOST_CELLS = 1 << 24  # of a summary: its lines times its columns
_TIME = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])(?![0-9])")
_SEASONS = ["DJF", "MAM", "JJA", "SON"]


class Summary(NamedTuple):
    """One line for each value of `by` and each group, those without rows too."""

    by: np.ndarray | None
    group: np.ndarray  # the cluster, or the root's node
    rows: np.ndarray
    share: np.ndarray  # of the weight of the rows that have this value of `by`
    mean: np.ndarray  # (lines, columns); for a category, the index of the commonest


class Transitions(NamedTuple):
    """One line for each step that occurs from a row's group to the next row's."""

    by: np.ndarray | None
    before: np.ndarray
    after: np.ndarray
    rows: np.ndarray
    share: np.ndarray  # of the steps that leave `before`, with this value of `by`


class _EndRow(NamedTuple):
    """The first or the last of some consecutive rows."""

    value: Any
    group: int
    time: str | None


@dataclass
class GroupSums:
    """Sums over consecutive rows, for each value of `by` and each group that has rows."""

    rows: int
    count: int  # of the groups
    categories: dict[int, int]  # how many each categorical column has
    # The rows, their weight, each column's sum, and the weight behind each of those sums.
    lines: dict[tuple[Any, int], np.ndarray] = field(default_factory=dict)
    steps: Counter[tuple[Any, int, int]] = field(default_factory=Counter)
    ends: tuple[_EndRow, _EndRow] | None = None

    def merge(self, later: "GroupSums") -> "GroupSums":
        self.rows += later.rows
        for key, sums in later.lines.items():
            self.lines[key] = self.lines.get(key, 0) + sums
            _check_size(len(self.lines) * len(sums) // 2)
        self.steps.update(later.steps)
        _check_size(16 * len(self.steps))
        if self.ends and later.ends:
            before, after = self.ends[1], later.ends[0]
            if before.value == after.value and min(before.group, after.group) >= 0:
                _check_order(before.time, after.time)
                self.steps[before.value, before.group, after.group] += 1
            self.ends = self.ends[0], later.ends[1]
        return self

    def summary(self, split: bool) -> Summary:
        """`split` says whether there was a `by`."""
        if not self.lines:
            raise InputError("No row has a known cell, so there is nothing to summarise.")
        values = _order_values({value for value, _ in self.lines})
        size = len(next(iter(self.lines.values())))
        _check_size(len(values) * self.count * size // 2)
        lines = np.zeros((len(values), self.count, size))
        for (value, group), sums in self.lines.items():
            lines[values[value], group] = sums
        sums, known = np.split(lines[..., 2:].reshape(-1, size - 2), 2, axis=1)
        with np.errstate(invalid="ignore"):
            mean, share = sums / known, lines[..., 1] / lines[..., 1].sum(axis=1, keepdims=True)
        at = width = mean.shape[1] - sum(self.categories.values())
        for column, count in self.categories.items():
            commonest = sums[:, at : at + count].argmax(axis=1)
            mean[:, column], at = np.where(known[:, column] > 0, commonest, np.nan), at + count
        return Summary(
            _as_column(list(values)).repeat(self.count) if split else None,
            np.tile(np.arange(self.count), len(values)),
            lines[..., 0].ravel().astype(np.int64),
            share.ravel(),
            mean[:, :width],
        )

    def transitions(self, split: bool) -> Transitions:
        if not self.steps:
            raise InputError("No two rows follow each other, so there are no transitions to count.")
        values = _order_values({value for value, _, _ in self.steps})
        lines = sorted((values[value], *groups, n) for (value, *groups), n in self.steps.items())
        code, before, after, rows = np.array(lines).T
        source = np.unique(code * self.count + before, return_inverse=True)[1]
        by = _as_column(list(values))[code] if split else None
        return Transitions(by, before, after, rows, rows / np.bincount(source, rows)[source])


def sum_batch(
    data: DataFacts, batch: Batch, group: np.ndarray, count: int, by: Any, steps: bool
) -> GroupSums:
    """Sum a batch's columns, or with `steps` count its transitions.

    `group` is each row's cluster or node in `range(count)`, or -1 where it has none.
    """
    categories = {data.schema.names.index(c): len(names) for c, names in data.categories.items()}
    total, (keys, codes) = GroupSums(len(group), count, categories), _index(_by_values(batch, by))
    if steps:
        ids = batch.block.id
        times = ids if ids is not None and _TIME.match(ids[0]) else np.full(len(group), "")
        paired = (group[:-1] >= 0) & (group[1:] >= 0) & (codes[:-1] == codes[1:])
        for at in np.flatnonzero(paired & (times[1:] < times[:-1]))[:1]:
            _check_order(times[at], times[at + 1])
        triples = np.column_stack([codes[1:], group[:-1], group[1:]])[paired]
        distinct, counts = np.unique(triples, axis=0, return_counts=True)
        for (code, before, after), n in zip(distinct.tolist(), counts.tolist(), strict=True):
            total.steps[keys[code], before, after] += n
        first, last = (_EndRow(keys[codes[at]], int(group[at]), times[at]) for at in (0, -1))
        total.ends = first, last
        return total
    answered, x = np.flatnonzero(group >= 0), batch.given
    weight = np.ones(len(answered)) if batch.block.weight is None else batch.block.weight[answered]
    if categories:  # each gets a column of its own, after the model's
        x = np.hstack([x, *(x[:, [at]] == np.arange(n) for at, n in categories.items())])
    used, line = np.unique((codes * count + group)[answered], return_inverse=True)
    members = sparse.csr_array((weight, (line, answered)), (len(used), len(group)))
    mass = np.bincount(line, weight, len(used))[:, None]
    known = np.repeat(mass, x.shape[1], axis=1)
    if sparse.issparse(x):
        sums = (members @ x).toarray()
    elif (gaps := np.isnan(x)).any():
        sums, known = members @ np.where(gaps, 0.0, x), members @ ~gaps
    else:
        sums = members @ x
    lines = np.hstack([np.bincount(line)[:, None], mass, sums, known])
    for key, sums in zip(used.tolist(), lines, strict=True):
        place = keys[key // count], key % count
        total.lines[place] = total.lines.get(place, 0) + sums
    return total


def _by_values(batch: Batch, by: Any) -> np.ndarray:
    """Return each row's value of `by`: from an array, a kept column, or the calendar."""
    kept, ids = batch.block.kept, batch.block.id
    if by is None:
        return np.zeros(len(batch.row), int)
    if not isinstance(by, str):
        return by.ravel().take(batch.row, mode="clip")  # its length is checked at the end
    if kept and len(kept) > 1:
        raise InputError(f"by= names {len(kept)} columns. Name one.", "by=")
    if kept:
        return next(iter(kept.values()))
    assert by in CALENDAR
    # ISO 8601 times are read as text, so that they may be in any calendar.
    found = [] if ids is None else [_TIME.match(time) for time in ids.tolist()]
    if ids is None or None in found:
        problem = "there are no ids" if ids is None else f"one is {shown(ids[found.index(None)])}"
        raise InputError(
            f"Summarising by {by} needs ids that are times, such as 2024-01-31, but {problem}. "
            "Name the column of times as the id."
        )
    month = np.array([int(match[1]) for match in found if match])
    return month if by == "month" else np.array(_SEASONS, object)[month % 12 // 3]


def _index(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values, with None for a gap, and each row's index among them."""
    if values.dtype.kind in "Mm":
        values = np.where(np.isnat(values), "", values.astype(str)).astype(object)
    if values.dtype.hasobject:
        index: dict[Any, int] = {}
        cells = (None if _is_gap(value) else value for value in values.tolist())
        codes = np.array([index.setdefault(value, len(index)) for value in cells], int)
        return list(index), codes
    distinct, codes = np.unique(np.ma.getdata(values), return_inverse=True)
    keys = [None if _is_gap(value) else value for value in distinct.tolist()]
    return [*keys, None], np.where(np.ma.getmaskarray(values), len(keys), codes)


def _is_gap(value: Any) -> bool:
    """NaN and pandas' NA are the values that are not plainly equal to themselves."""
    return (value == value) is not True or value == ""


def _check_order(before: str | None, after: str | None) -> None:
    if before and after and after < before:
        raise InputError(
            f"Transitions need rows in time order, but {shown(after)} follows {shown(before)}. "
            "Sort the rows by time."
        )


def _check_size(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"The summary would have over {MOST_CELLS:,} cells. Give by= a column with fewer "
            "different values.",
            "by=",
        )


def _order_values(values: set[Any]) -> dict[Any, int]:
    """Give each value its place: seasons in the year's order, others ascending, the gap last."""
    given = values - {None}
    order = sorted(given, key=_SEASONS.index) if given <= set(_SEASONS) else sorted(given)
    return {value: at for at, value in enumerate([*order, *values - given])}


def _as_column(values: Sequence[Any]) -> np.ndarray:
    if values[0] is None or isinstance(values[0], str):
        return np.array(["" if value is None else value for value in values], object)
    column = np.array([values[0] if value is None else value for value in values])
    return np.ma.array(column, mask=[v is None for v in values]) if None in values else column
