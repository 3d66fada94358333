"""The steps between the user's units and the scaled space. Each is a named tuple of arrays.

A row's result never depends on the rows beside it, so no step uses BLAS, whose sums do. Steps that
keep zeros at zero also take a SciPy CSR array. None changes its argument.

Every step has three methods. `apply` goes towards the scaled space, and `invert` goes back.
`deviation` takes back the standard deviations `sd` of the estimates `x`.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import scale_rows
from hisosom_cli.preprocess.cells import (
    RowArray,
    add_product,
    fill_gaps,
    gaps_by_row,
    is_sparse,
    lengths,
    nothing_known,
    partly_known_rows,
    product,
    read_only,
    with_values,
)


def _on_columns(
    x: RowArray, columns: np.ndarray, change: Callable[[np.ndarray, Any], np.ndarray]
) -> RowArray:
    """Apply `change` to these columns. It gets their cells, and their places in `columns`."""
    if is_sparse(x):
        place = np.full(x.shape[1], -1)
        place[columns] = np.arange(len(columns))
        values, place = x.data.astype(np.float64), place[x.indices]
        chosen = slice(None) if len(columns) == x.shape[1] else place >= 0
        values[chosen] = change(values[chosen], place[chosen])
        return with_values(x, values)
    out = x.astype(np.float64)
    chosen = slice(None) if len(columns) == x.shape[1] else columns
    out[:, chosen] = change(out[:, chosen], slice(None))
    return out


def _half_span(step: "Log1p | Arcsinh", x: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return half of the interval from `x - sd` to `x + sd`, once the step is undone."""
    out = sd.copy()
    out[:, step.columns] = (step.invert(x + sd) - step.invert(x - sd))[:, step.columns] / 2
    return out


class Log1p(NamedTuple):
    """Takes log(1 + x) of some columns."""

    columns: np.ndarray  # ascending

    def apply(self, x: RowArray) -> RowArray:
        return _on_columns(x, self.columns, lambda cells, _: np.log1p(cells))

    def invert(self, x: np.ndarray) -> np.ndarray:
        return _on_columns(x, self.columns, lambda cells, _: np.expm1(cells))

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return _half_span(self, x, sd)


class Arcsinh(NamedTuple):
    """Takes arcsinh(x / cofactor) of some columns."""

    columns: np.ndarray  # ascending
    cofactor: np.ndarray  # for each of them

    def apply(self, x: RowArray) -> RowArray:
        return _on_columns(x, self.columns, lambda cells, at: np.arcsinh(cells / self.cofactor[at]))

    def invert(self, x: np.ndarray) -> np.ndarray:
        return _on_columns(x, self.columns, lambda cells, _: np.sinh(cells) * self.cofactor)

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return _half_span(self, x, sd)


class OneHot(NamedTuple):
    """Puts a column of 0 and 1 for each category in the place of a column of their indices."""

    sizes: np.ndarray  # each input column's number of categories; 0 for a column of numbers

    @property
    def sources(self) -> np.ndarray:
        """The input column of each output column."""
        return np.repeat(np.arange(len(self.sizes)), np.maximum(self.sizes, 1))

    @property
    def starts(self) -> np.ndarray:
        """The first output column of each input column."""
        return np.searchsorted(self.sources, np.arange(len(self.sizes)))

    def spans(self) -> dict[int, slice]:
        """Return the output columns of each categorical one."""
        starts, columns = self.starts, np.flatnonzero(self.sizes).tolist()
        return {at: slice(starts[at], starts[at] + self.sizes[at]) for at in columns}

    def apply(self, x: np.ndarray) -> np.ndarray:
        out = x.take(self.sources, axis=1)
        for column, span in self.spans().items():
            index = x[:, [column]]
            out[:, span] = np.where(np.isnan(index), np.nan, index == np.arange(self.sizes[column]))
        return out

    def invert(self, x: np.ndarray) -> np.ndarray:
        """Choose the category with the largest share."""
        out = x.take(self.starts, axis=1)
        for column, span in self.spans().items():
            out[:, column] = np.where(np.isnan(out[:, column]), np.nan, x[:, span].argmax(axis=1))
        return out

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return sd.take(self.starts, axis=1)


def as_shares(x: np.ndarray) -> np.ndarray:
    """Turn interpolated one-hot cells into shares that add up to 1."""
    x = np.maximum(x, np.finfo(np.float64).tiny)
    return x / x.sum(axis=1, keepdims=True)


class Affine(NamedTuple):
    """Computes (x - offset) * factor. For sparse rows the offset is 0."""

    offset: np.ndarray
    factor: np.ndarray

    def apply(self, x: RowArray, out: np.ndarray | None = None) -> RowArray:
        if is_sparse(x):
            return (
                x if (self.factor == 1).all() else with_values(x, x.data * self.factor[x.indices])
            )
        out = np.empty(x.shape) if out is None else out
        scale_rows(read_only(x), np.arange(len(x)), (self.offset, self.factor), out)
        return out

    def invert(self, x: np.ndarray) -> np.ndarray:
        out = x / self.factor
        out += self.offset
        return out

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return sd / self.factor


class Whiten(NamedTuple):
    """Whitens some standardised columns. It is symmetric (ZCA), so they keep their sense."""

    columns: np.ndarray
    matrix: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Whiten the rows. Where only some columns are known, the rest take likeliest values."""
        part, split = x.take(self.columns, axis=1), partly_known_rows(x, self.columns)
        part[split] = _likeliest(part[split], self.matrix)
        return self._with(x, product(part, self.matrix))

    def _with(self, x: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Return `x` with `part` in this step's columns."""
        if np.array_equal(self.columns, np.arange(x.shape[1])):
            return part
        out = x.astype(np.float64)
        out[:, self.columns] = part
        return out

    def invert(self, x: np.ndarray) -> np.ndarray:
        return self._with(x, product(x.take(self.columns, axis=1), np.linalg.inv(self.matrix)))

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        back = np.linalg.inv(self.matrix)
        return self._with(sd, np.sqrt(product(sd[:, self.columns] ** 2, back**2)))


def _likeliest(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Fill each row so that it is shortest once whitened: the Gaussian conditional mean."""
    if not len(x):
        return x
    precision = matrix @ matrix
    patterns, which = np.unique(np.isnan(x), axis=0, return_inverse=True)
    members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for unknown, rows in zip(patterns, members, strict=True):
        pull = precision[np.ix_(unknown, ~unknown)] @ x[np.ix_(rows, ~unknown)].T
        x[np.ix_(rows, unknown)] = -np.linalg.solve(precision[np.ix_(unknown, unknown)], pull).T
    return x


class Normalise(NamedTuple):
    """Gives each row the length 1. A row of zeros has no direction, and becomes unknown."""

    length: np.ndarray  # (1,): a typical training row's, which `invert` gives back

    def apply(self, x: RowArray) -> RowArray:
        length = lengths(x)
        length[length == 0] = np.nan
        if is_sparse(x):
            return with_values(x, x.data / np.repeat(length, np.diff(x.indptr)))
        return x / length[:, None]

    def invert(self, x: np.ndarray) -> np.ndarray:
        return x * self.length

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return sd * self.length


class Project(NamedTuple):
    """Computes (x - centre) @ axes. A gap takes the centre's value, unless the row is empty."""

    centre: np.ndarray  # (d,)
    axes: np.ndarray  # (d, k), orthonormal

    def apply(self, x: RowArray) -> np.ndarray:
        if is_sparse(x):
            out = np.repeat(-product(self.centre[None], self.axes), x.shape[0], axis=0)
            add_product(fill_gaps(x, self.centre), self.axes, out)
        else:
            centred = x - self.centre
            np.copyto(centred, 0, where=np.isnan(centred))
            out = product(centred, self.axes)
        out[nothing_known(x)] = np.nan
        return out

    def invert(self, x: np.ndarray) -> np.ndarray:
        out = product(x, self.axes.T)
        out += self.centre
        return out

    def deviation(self, x: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return np.sqrt(product(sd**2, self.axes.T**2))


Step = Log1p | Arcsinh | OneHot | Affine | Whiten | Normalise | Project
# By their names in our files. A list has them in this order, and may end in a second `Affine`.
STEPS: dict[str, type[Step]] = {
    "log1p": Log1p,
    "arcsinh": Arcsinh,
    "onehot": OneHot,
    "affine": Affine,
    "whiten": Whiten,
    "normalise": Normalise,
    "project": Project,
}


def apply_steps(steps: Iterable[Step], x: RowArray) -> RowArray:
    """Apply the steps in turn."""
    no_direction = None
    for step in steps:
        x = step.apply(x)
        if is_sparse(x) and isinstance(step, Normalise):  # a row of zeros has no cell for a NaN
            no_direction = gaps_by_row(x) == np.diff(x.indptr)
    if no_direction is not None and not is_sparse(x):
        x[no_direction] = np.nan
    return x
