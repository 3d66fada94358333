"""What a model holds of its clusters, and of the links that they are made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.streams.rows import RowSource

MOST_ROWS = 1 << 16  # that give links: five for each of the most leaves


def pick_rows(rows: RowSource) -> np.ndarray:
    """Choose the training rows that link the leaves."""
    count = min(rows.count, MOST_ROWS)
    return np.sort(np.random.default_rng(0).choice(rows.count, count, replace=False))


class Links(NamedTuple):
    """One entry for each pair of linked nodes of `tree.at_level(level)`."""

    level: int
    pairs: np.ndarray  # (m, 2) int32 node ids, the lower first; a node is linked to itself too
    weight: np.ndarray  # (m,) float32
    mutual: np.ndarray  # (m,) bool: whether two of their rows are each the other's neighbour
    categorical: bool  # whether columns of only two values hold most of the rows' variance


class CountTrial(NamedTuple):
    """A line of the table from which `k: auto` chooses."""

    k: int
    separation: float  # of the two nearest clusters, in standard deviations
    stability: float  # the mean adjusted Rand index of Leiden's runs with their consensus
    modularity: float  # of that consensus


@dataclass(frozen=True)
class Clustering:
    """A row is in the cluster of its nearest node, in the model at the clustered level."""

    found: np.ndarray  # the cluster of each node down to that level, before names merge any
    method: str | None = None  # what `auto` chose, or what was asked for
    trials: list[CountTrial] = field(default_factory=list)  # why `k: auto` chose as it did
    names: list[str] | None = None  # of each cluster in `found`

    @cached_property
    def numbers(self) -> np.ndarray:
        """What each found cluster is reported as: the lowest of those that have its name."""
        if self.names is None:
            return np.arange(self.found.max() + 1)
        _, first, which = np.unique(self.names, return_index=True, return_inverse=True)
        return first[which]

    @cached_property
    def cluster(self) -> np.ndarray:
        return self.numbers[self.found]

    def named(self, names: Mapping[Any, Any], where: str) -> Self:
        """Give clusters these names. One that is not mentioned stays with those it is merged with.

        The found clusters keep their numbers, so the same names can be given again, or corrected.
        """
        count = len(self.numbers)
        given = {str(number).strip(): name for number, name in names.items()}
        numbers = [str(number) for number in range(count)]
        for number, name in given.items():
            if number not in numbers:
                raise InputError(
                    f"{where}: {shown(number)} is no cluster. Write a number from 0 to "
                    f"{count - 1} before each name, as in `0: regulars`."
                )
            if not (isinstance(name, str | int) and str(name).strip()):
                raise InputError(f"{where}: cluster {number} has no name. Give it one, as text.")
        chosen = (
            given.get(own, given.get(str(merged), before))
            for own, merged, before in zip(
                numbers, self.numbers, self.names or numbers, strict=True
            )
        )
        return replace(self, names=[str(name).strip() for name in chosen])
