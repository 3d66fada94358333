"""The list of transforms between the user's units and the scaled space, where distances count.

In the user's units, a categorical column holds its category's index. The scaled space may have
more columns (one for each category) or fewer (principal axes).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from hisosom_cli.preprocess.cells import RowArray, dense, is_sparse
from hisosom_cli.preprocess.steps import (
    STEPS,
    Affine,
    Arcsinh,
    Log1p,
    Normalise,
    OneHot,
    Project,
    Step,
    Whiten,
    apply_steps,
    as_shares,
)

Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False)
class Transforms:
    """A list of steps, and each column's training range where the model has it."""

    steps: tuple[Step, ...]
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    def every(self, kind: type[Kind]) -> list[Kind]:
        """Return the steps of one kind."""
        return [step for step in self.steps if isinstance(step, kind)]

    @property
    def kinds(self) -> list[str]:
        """The steps' names, as our files have them."""
        names = {kind: name for name, kind in STEPS.items()}
        return [names[type(step)] for step in self.steps]

    @property
    def plain(self) -> bool:
        """Whether it only scales and whitens, as version 1 of the file format can say."""
        return self.kinds == ["affine"] + ["whiten"] * (len(self.steps) - 1)

    @cached_property
    def cosine(self) -> bool:
        """Whether distances are cosine distances."""
        return bool(self.every(Normalise))

    @cached_property
    def reduced(self) -> bool:
        """Whether the rows are projected on principal axes."""
        return bool(self.every(Project))

    @cached_property
    def largest_constant(self) -> float:
        """The largest size of an offset or a factor."""
        return max((np.abs(part).max() for step in self.every(Affine) for part in step), default=0)

    def same_as(self, other: "Transforms") -> bool:
        """Tell whether both lead to the same scaled space."""
        return self.kinds == other.kinds and all(
            np.array_equal(ours, theirs)
            for steps in zip(self.steps, other.steps, strict=True)
            for ours, theirs in zip(*steps, strict=True)
        )

    def apply(
        self, x: RowArray, dtype: np.typing.DTypeLike = np.float64, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Scale rows. One that knows only part of a `mixed` group gets an estimate of it."""
        *first, last = self.steps
        if is_sparse(x) and not self.keeps_sparse:
            x = dense(x)
        if isinstance(last, Affine):
            x = apply_steps(first, x)
            return last.apply(x, np.empty(x.shape, dtype) if out is None else out)
        x = apply_steps(self.steps, x)
        if out is None:
            return x.astype(dtype, copy=False)
        out[:] = x
        return out

    @property
    def keeps_sparse(self) -> bool:
        """Whether zeros stay zeros until the rows are reduced."""
        for step in self.steps:
            if isinstance(step, OneHot | Whiten) or (
                isinstance(step, Affine) and step.offset.any()
            ):
                return False
            if isinstance(step, Project):
                return True
        return False

    def invert(self, scaled: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        """Return scaled rows in the user's units, in all or only in some `columns`."""
        if columns is None:
            return self._undo_from(scaled, 0)
        if not self.reduced or {"onehot", "whiten"} & set(self.kinds):
            return self._undo_from(scaled, 0)[:, columns]
        chosen, order = np.unique(np.asarray(columns, np.int64), return_inverse=True)
        after = self.kinds.index("project") + 1
        steps = (*(_restrict(step, chosen) for step in self.steps[:after]), *self.steps[after:])
        return Transforms(steps).invert(scaled)[:, order]

    def _undo_from(self, scaled: np.ndarray, first: int) -> np.ndarray:
        """Return the rows as they were before the step at `first`."""
        x = scaled.astype(np.float64, copy=False)
        with np.errstate(over="ignore"):
            for step in reversed(self.steps[first:]):
                x = step.invert(x)
        return x

    # Columns: the user's, and the scaled ones.

    @property
    def sources(self) -> np.ndarray:
        """The user's column behind each scaled one, before any reduction."""
        if expansions := self.every(OneHot):
            return expansions[0].sources
        axes = self.every(Project)
        return np.arange(len(axes[0].centre if axes else self.every(Affine)[0].offset))

    @cached_property
    def mixed(self) -> list[np.ndarray]:
        """The groups of the user's columns of which a query must know all or none."""
        if self.cosine or self.reduced:
            return [np.unique(self.sources)]
        return [self.sources[step.columns] for step in self.every(Whiten)]

    def scaled_mask(self, mask: np.ndarray) -> np.ndarray:
        """Tell which scaled columns are known when the user's columns in `mask` are."""
        if axes := self.every(Project):
            return np.full(axes[0].axes.shape[1], mask.all())
        return mask[self.sources]

    def same_units(self, columns: list[int]) -> bool:
        """Tell whether equal steps along these of the user's columns are equal distances."""
        if any(self.every(kind) for kind in (Log1p, Arcsinh, OneHot)):
            return False
        return bool(np.ptp(self.column_factors[columns]) == 0)

    @property
    def column_factors(self) -> np.ndarray:
        """What each of the user's columns is multiplied by, after any `data.transform`."""
        steps = (step for step in self.steps if isinstance(step, Affine | Normalise | Project))
        first = next(steps)
        factor = first.factor if isinstance(first, Affine) else np.ones(len(self.sources))
        return factor[np.unique(self.sources, return_index=True)[1]]

    def by_column(self, differences: np.ndarray) -> np.ndarray:
        """Share out the squares of differences between scaled rows among the user's columns."""
        differences = np.nan_to_num(differences.astype(np.float64))
        for step in self.every(Project):
            differences = differences @ step.axes.T
        squares = np.square(differences)
        expansions = self.every(OneHot)
        return np.add.reduceat(squares, expansions[0].starts, axis=1) if expansions else squares

    def category_shares(self, scaled: np.ndarray, column: int) -> np.ndarray:
        """Return the share of each category in each node or estimate."""
        at = self.kinds.index("onehot")
        return as_shares(self._undo_from(scaled, at + 1)[:, self.every(OneHot)[0].spans()[column]])

    # Estimates of unknown cells.

    def deviation(self, scaled: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Convert the standard deviations `sd` of the estimates to the user's units."""
        x, sd = scaled.astype(np.float64), sd.astype(np.float64)
        with np.errstate(over="ignore"):
            for step in reversed(self.steps):
                x, sd = step.invert(x), step.deviation(x, sd)
        return sd

    def clip(self, x: np.ndarray) -> np.ndarray:
        """Clip rows in the user's units to each column's training range."""
        return x if self.low is None else np.clip(x, self.low, self.high)

    # Cosine distance. Between vectors of length 1 it is half the squared Euclidean one.

    def _from_origin(self, scaled: np.ndarray) -> np.ndarray:
        """Undo the last step, which only centres the unit vectors."""
        return self._undo_from(scaled, len(self.steps) - 1)

    def searched(self, nodes: np.ndarray) -> np.ndarray:
        """Return the nodes as queries must meet them, at length 1 for cosine distance."""
        if not self.cosine:
            return nodes
        vectors = self._from_origin(nodes)
        length = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors[length[:, 0] == 0, 0] = 1  # rows that cancel out leave no direction
        vectors /= np.where(length, length, 1)
        return self.every(Affine)[-1].apply(vectors).astype(nodes.dtype)

    def distances(self, distance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Convert Euclidean distances from `rows` to `searched` nodes to the model's metric."""
        if not self.cosine:
            return distance
        squares = np.square(distance, dtype=np.float64)
        if self.reduced:  # the part of a row that the axes miss is at right angles to every node
            missed = 1 - np.square(self._from_origin(rows)).sum(axis=1)
            squares += np.maximum(missed, 0).reshape(-1, *(1,) * (distance.ndim - 1))
        return (squares / 2).astype(distance.dtype)


def _restrict(step: Step, columns: np.ndarray) -> Step:
    """Return the part of a step that `invert` needs for these ascending columns."""
    if isinstance(step, Affine):
        return Affine(step.offset[columns], step.factor[columns])
    if isinstance(step, Project):
        return Project(step.centre[columns], step.axes[columns])
    if isinstance(step, Log1p | Arcsinh):
        _, places, own = np.intersect1d(columns, step.columns, return_indices=True)
        return Log1p(places) if isinstance(step, Log1p) else Arcsinh(places, step.cofactor[own])
    return step
