"""Counts, shares and column means for each cluster or node, and transitions between them.

Each block of rows gives sums, and sums are merged in the order of the rows.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.trained import Trained
from hisosom_cli.errors import InputError, shown
from hisosom_cli.streams.rows import InputBlock, NumberedRows

MOST_CELLS = 1 << 24  # of a summary: its lines times its columns
CALENDAR = ("month", "season")
_TIME = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])(?![0-9])")
_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"], object)


def _calendar_values(times: np.ndarray | None, by: str) -> np.ndarray:
    """The month, from 1, or the meteorological season of ISO 8601 times, in any calendar."""
    found = [] if times is None else [_TIME.match(time) for time in times.tolist()]
    if times is None or None in found:
        problem = (
            "there are no ids" if times is None else f"one is {shown(times[found.index(None)])}"
        )
        raise InputError(
            f"Summarising by {by} needs ids that are times, such as 2024-01-31, but {problem}. "
            "Name the column of times as the id."
        )
    month = np.array([int(match[1]) for match in found if match])
    return month if by == "month" else _SEASONS[month % 12 // 3]


def by_values(
    by: str | None, kept: dict[str, np.ndarray] | None, ids: np.ndarray | None
) -> np.ndarray | None:
    """Each row's value of `by`: the one column that was `kept` for it, or its month or season."""
    if by is None:
        return None
    if not kept:
        return _calendar_values(ids, by)
    if len(kept) > 1:
        raise InputError(f"by= names {len(kept)} columns. Name one.")
    return next(iter(kept.values()))


def _as_keys(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, with None for a gap, and each row's index among them."""
    if values.dtype.kind in "Mm":
        values = np.where(np.isnat(values), "", values.astype(str)).astype(object)
    if values.dtype.hasobject:
        index: dict[Any, int] = {}
        codes = np.array([index.setdefault(value, len(index)) for value in values.tolist()], int)
        return [None if value == "" else value for value in index], codes
    distinct, codes = np.unique(np.ma.getdata(values), return_inverse=True)
    keys = [None if value != value else value for value in distinct.tolist()]
    return [*keys, None], np.where(np.ma.getmaskarray(values), len(keys), codes)


class _End(NamedTuple):
    """The first or the last row of some consecutive ones."""

    value: Any
    group: int
    time: str | None


class Sums:
    """Of consecutive rows, for each value of `by` and each group that has rows."""

    def __init__(self, group: np.ndarray, values: np.ndarray | None, count: int) -> None:
        """`group` is each row's cluster or node in `range(count)`, or -1 where it has none."""
        self.count, self._group = count, group
        if values is None:
            self._keys, self._codes = [None], np.zeros(len(group), int)
        else:
            self._keys, self._codes = _as_keys(values)
        self.lines: dict[tuple[Any, int], np.ndarray] = {}
        self.steps: dict[tuple[Any, int, int], int] = {}
        self.ends: tuple[_End, _End] | None = None

    def add_means(self, x: Any, weight: np.ndarray) -> "Sums":
        """A line holds the rows, their weight, each column's sum, and the weight behind each."""
        answered = np.flatnonzero(self._group >= 0)
        weight = weight[answered]
        keys, line = np.unique(
            (self._codes * self.count + self._group)[answered], return_inverse=True
        )
        members = sparse.csr_array((weight, (line, answered)), (len(keys), len(self._group)))
        mass = np.bincount(line, weight, len(keys))[:, None]
        if sparse.issparse(x):
            sums, known = (members @ x).toarray(), np.repeat(mass, x.shape[1], axis=1)
        elif (gaps := np.isnan(x)).any():
            sums, known = members @ np.where(gaps, 0.0, x), members @ ~gaps
        else:
            sums, known = members @ x, np.repeat(mass, x.shape[1], axis=1)
        lines = np.hstack([np.bincount(line)[:, None], mass, sums, known])
        for key, sums in zip(keys.tolist(), lines, strict=True):
            code, group = divmod(key, self.count)
            self._add_line((self._keys[code], group), sums)
        return self._done()

    def add_steps(self, times: np.ndarray | None) -> "Sums":
        """Count each row and the next, if both have a group and the same value of `by`."""
        group, codes = self._group, self._codes
        paired = (group[:-1] >= 0) & (group[1:] >= 0) & (codes[:-1] == codes[1:])
        for at in () if times is None else np.flatnonzero(paired & (times[1:] < times[:-1]))[:1]:
            raise _out_of_order(times[at], times[at + 1])  # type: ignore[index]
        triples = np.column_stack([codes[1:], group[:-1], group[1:]])[paired]
        distinct, counts = np.unique(triples, axis=0, return_counts=True)
        for (code, before, after), count in zip(distinct.tolist(), counts.tolist(), strict=True):
            self._add_step((self._keys[code], before, after), count)
        first, last = (
            _End(self._keys[codes[at]], int(group[at]), None if times is None else times[at])
            for at in (0, -1)
        )
        self.ends = first, last
        return self._done()

    def _done(self) -> "Sums":
        del self._group, self._codes, self._keys  # only the sums travel back from a worker
        return self

    def _add_line(self, key: tuple[Any, int], sums: np.ndarray) -> None:
        self.lines[key] = self.lines[key] + sums if key in self.lines else sums
        _check_size(len(self.lines) * len(sums) // 2)

    def _add_step(self, key: tuple[Any, int, int], count: int) -> None:
        self.steps[key] = self.steps.get(key, 0) + count
        _check_size(16 * len(self.steps))

    def merge(self, later: "Sums") -> "Sums":
        for line, sums in later.lines.items():
            self._add_line(line, sums)
        for step, count in later.steps.items():
            self._add_step(step, count)
        if self.ends and later.ends:
            before, after = self.ends[1], later.ends[0]
            if before.value == after.value and min(before.group, after.group) >= 0:
                if before.time and after.time and after.time < before.time:
                    raise _out_of_order(before.time, after.time)
                self._add_step((before.value, before.group, after.group), 1)
            self.ends = self.ends[0], later.ends[1]
        return self


def _out_of_order(before: str, after: str) -> InputError:
    return InputError(
        f"Transitions need rows in time order, but {shown(after)} follows {shown(before)}. "
        "Sort the rows by time."
    )


def _check_size(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"The summary would have over {MOST_CELLS:,} cells. Give by= a column with fewer "
            "different values."
        )


def _ordered(values: set[Any]) -> list[Any]:
    """Seasons in the year's order, others ascending, and the gap last."""
    given = values - {None}
    seasons = _SEASONS.tolist()
    order = sorted(given, key=seasons.index) if given <= set(seasons) else sorted(given)
    return order + [None] * (None in values)


def _value_column(values: Sequence[Any]) -> np.ndarray:
    given = [value for value in values if value is not None]
    if not given or isinstance(given[0], str):
        return np.array(["" if value is None else value for value in values], object)
    column = np.array([given[0] if value is None else value for value in values])
    return (
        column
        if len(given) == len(values)
        else np.ma.array(column, mask=[v is None for v in values])
    )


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


def _with_indicators(x: Any, categories: dict[int, int]) -> Any:
    """`x`, followed by a column for each category. `categories` has their number by column."""
    codes = (x[:, [column]] == np.arange(count) for column, count in categories.items())
    return np.hstack([x, *codes]) if categories else x


def _summary_of(total: Sums, split: bool, categories: dict[int, int]) -> Summary:
    """`total` has the sums of `_with_indicators`."""
    if not total.lines:
        raise InputError("No row has a known cell, so there is nothing to summarise.")
    values = _ordered({value for value, _ in total.lines})
    place, size = (
        {value: at for at, value in enumerate(values)},
        len(next(iter(total.lines.values()))),
    )
    _check_size(len(values) * total.count * size // 2)
    lines = np.zeros((len(values), total.count, size))
    for (value, group), sums in total.lines.items():
        lines[place[value], group] = sums
    sums, known = np.split(lines[..., 2:].reshape(-1, size - 2), 2, axis=1)
    with np.errstate(invalid="ignore"):
        mean, share = sums / known, lines[..., 1] / lines[..., 1].sum(axis=1, keepdims=True)
    at = width = mean.shape[1] - sum(categories.values())
    for column, count in categories.items():
        commonest = sums[:, at : at + count].argmax(axis=1)
        mean[:, column], at = np.where(known[:, column] > 0, commonest, np.nan), at + count
    by = _value_column(values).repeat(total.count) if split else None
    groups = np.tile(np.arange(total.count), len(values))
    return Summary(
        by, groups, lines[..., 0].ravel().astype(np.int64), share.ravel(), mean[:, :width]
    )


def _transitions_of(total: Sums, split: bool) -> Transitions:
    if not total.steps:
        raise InputError("No two rows follow each other, so there are no transitions to count.")
    values = _ordered({value for value, _, _ in total.steps})
    place = {value: at for at, value in enumerate(values)}
    lines = sorted((place[value], *groups, n) for (value, *groups), n in total.steps.items())
    code, before, after, rows = np.array(lines).T
    source = np.unique(code * total.count + before, return_inverse=True)[1]
    share = rows / np.bincount(source, rows)[source]
    return Transitions(_value_column(values)[code] if split else None, before, after, rows, share)


class Grouping(NamedTuple):
    """What to summarise."""

    per_node: bool = False  # by the root's nodes, even if the model has clusters
    transitions: bool = False
    known: Columns | None = None

    def name(self, model: Trained) -> str:
        return "node" if self.per_node or model.clusters is None else "cluster"

    def of_block(self, model: Trained, block: InputBlock, values: np.ndarray | None) -> Sums:
        """Of a block of the user's rows, with each one's value of `by`."""
        x = asking.in_units(model.data, model.transforms, block)[0]
        scaled = model.scaled(asking.masked(x, model.known_mask(self.known)))
        weight = np.empty(0) if block.weight is None else block.weight
        rows = NumberedRows(scaled, np.empty(0), weight, np.empty(0))
        return self.sums(model, rows, x, block.id, values)

    def sums(
        self,
        model: Trained,
        rows: NumberedRows,
        x: Any,
        ids: np.ndarray | None,
        values: np.ndarray | None,
    ) -> Sums:
        """Of scaled `rows`, which are `x` in the user's units."""
        group = model.root_nodes(rows.x)
        count = len(model.tree.level(1).x)
        if model.clusters is not None and not self.per_node:
            group, count = np.where(group >= 0, model.clusters[group], -1), model.clusters.max() + 1
        sums = Sums(group, values, int(count))
        if self.transitions:
            return sums.add_steps(ids if ids is not None and _TIME.match(ids[0]) else None)
        return sums.add_means(_with_indicators(x, _categories(model)), rows.weights())

    def result(self, model: Trained, total: Sums | None, split: bool) -> Summary | Transitions:
        """`split` says whether there was a `by`."""
        if total is None:
            raise InputError("There are no rows to summarise. Give at least one.")
        if self.transitions:
            return _transitions_of(total, split)
        return _summary_of(total, split, _categories(model))


def _categories(model: Trained) -> dict[int, int]:
    return {model.columns.index(name): len(names) for name, names in model.data.categories.items()}
