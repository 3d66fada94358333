"""How often each cluster or node follows each from one row to the next."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.analysis.grouping import (
    TIME,
    as_column,
    by_values,
    check_size,
    index_values,
    order_values,
)
from hisosom_cli.analysis.results import Transitions
from hisosom_cli.errors import InputError, shown

STEP_BYTES = 400  # of a counted step, as Python's objects and then as a line of the result


class _EndRow(NamedTuple):
    """The first or the last of some consecutive rows."""

    value: Any
    group: int
    time: str


@dataclass
class StepCounts:
    """The steps among consecutive rows, by the value of `by` and the two groups."""

    rows: int
    room: float
    steps: Counter[tuple[Any, int, int]]
    first: _EndRow
    last: _EndRow

    @classmethod
    def of(cls, batch: Batch, group: np.ndarray, by: Any, room: float) -> "StepCounts":
        """`group` is each row's cluster or node, or -1 where it has none."""
        (keys, codes), ids = index_values(by_values(batch, by)), batch.block.id
        times = ids if ids is not None and TIME.match(ids[0]) else np.full(len(group), "")
        paired = (group[:-1] >= 0) & (group[1:] >= 0) & (codes[:-1] == codes[1:])
        for at in np.flatnonzero(paired & (times[1:] < times[:-1])):
            _check_order(times[at], times[at + 1])
        triples = np.column_stack([codes[1:], group[:-1], group[1:]])[paired]
        distinct, counts = (
            part.tolist() for part in np.unique(triples, axis=0, return_counts=True)
        )
        steps = {(keys[c], a, b): n for (c, a, b), n in zip(distinct, counts, strict=True)}
        first, last = (_EndRow(keys[codes[at]], int(group[at]), times[at]) for at in (0, -1))
        return cls(len(group), room, Counter(steps), first, last)

    def merge(self, later: "StepCounts") -> "StepCounts":
        before, after = self.last, later.first
        if before.value == after.value and min(before.group, after.group) >= 0:
            _check_order(before.time, after.time)
            self.steps[before.value, before.group, after.group] += 1
        self.steps.update(later.steps)
        check_size(STEP_BYTES * len(self.steps), self.room)
        self.rows, self.last = self.rows + later.rows, later.last
        return self

    def transitions(self, split: bool) -> Transitions:
        """`split` says whether there was a `by`."""
        if not self.steps:
            raise InputError("No two rows follow each other, so there are no transitions to count.")
        values = order_values(value for value, _, _ in self.steps)
        lines = sorted((values[value], *groups, n) for (value, *groups), n in self.steps.items())
        code, before, after, rows = np.array(lines).T
        source = np.unique(code * (before.max() + 1) + before, return_inverse=True)[1]
        by = as_column(list(values))[code] if split else None
        return Transitions(by, before, after, rows, rows / np.bincount(source, rows)[source])


def _check_order(before: str, after: str) -> None:
    """Times are compared as text, for any calendar, unless their offsets from UTC say otherwise."""
    try:
        backwards = datetime.fromisoformat(after) < datetime.fromisoformat(before)
    except (ValueError, TypeError):
        backwards = bool(after) and after < before
    if backwards:
        raise InputError(
            f"Transitions need rows in time order, but {shown(after)} follows {shown(before)}. "
            "Sort the rows by time."
        )
