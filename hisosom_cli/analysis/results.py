"""What a model's methods return. Each result unpacks like a tuple, and converts to a data frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

Table = dict[str, np.ndarray]


def spread_matrices(arrays: Table) -> Table:
    """Give each column of a matrix a name of its own: `z` becomes z0 and z1."""
    columns = {}
    for name, array in arrays.items():
        if array.ndim == 1:
            columns[name] = array
        else:
            columns |= {f"{name}{axis}": array[:, axis] for axis in range(array.shape[1])}
    return columns


def as_frame(arrays: Table, index: Any = None) -> Any:
    """Return a pandas data frame, in which masked cells are missing."""
    import pandas as pd

    columns = {
        name: pd.array(column.tolist()) if np.ma.is_masked(column) else np.ma.getdata(column)
        for name, column in spread_matrices(arrays).items()
    }
    return pd.DataFrame(columns, index=index)


@dataclass(frozen=True, eq=False)
class Result:
    index: Any = field(default=None, kw_only=True, repr=False)  # that of the caller's data frame

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, item.name) for item in fields(self) if not item.kw_only)

    def table(self) -> Table:
        """Return the result's arrays, which each have a line for each of its rows."""
        found = ((item.name, getattr(self, item.name)) for item in fields(self) if not item.kw_only)
        return {name: value for name, value in found if isinstance(value, np.ndarray)}

    def to_pandas(self) -> Any:
        """Return a data frame, with the index of the one that was asked about."""
        return as_frame(self.table(), self.index)


@dataclass(frozen=True, eq=False)
class Coordinates(Result):
    y: np.ndarray  # (rows, dim) in the root's embedding
    z: np.ndarray  # (rows, 2) on the root's lattice
    layout: np.ndarray  # (rows, 2) in one picture of all the levels
    embedding: int  # the model's `embedding_id`


@dataclass(frozen=True, eq=False)
class RowScores(Result):
    score: np.ndarray  # (rows,); higher is stranger
    p: np.ndarray  # (rows,): the share of ordinary rows that score as high
    why: np.ndarray  # (rows,): the name of the column most to blame


@dataclass(frozen=True, eq=False)
class FilledRows(Result):
    x: np.ndarray  # (rows, columns); the known cells are as they were given
    sd: np.ndarray  # 0 for a known cell; for a category, the chance that it is another
    by_name: Callable[[np.ndarray], Table] = field(kw_only=True, repr=False)

    def table(self) -> Table:
        columns = self.by_name(self.x)
        return columns | {f"{name}_sd": sd for name, sd in zip(columns, self.sd.T, strict=True)}


@dataclass(frozen=True, eq=False)
class Summary(Result):
    """One line for each value of `by` and each group, those without rows too."""

    by: np.ndarray | None
    group: np.ndarray  # the cluster, or the root's node
    rows: np.ndarray
    share: np.ndarray  # of the weight of the rows that have this value of `by`
    mean: np.ndarray  # (lines, columns): the statistic; for a category, the commonest one's index
    # The same by name, with categories as text and their shares as `Name=value`.
    statistics: Table = field(kw_only=True, repr=False)
    groups: Table = field(kw_only=True, repr=False)  # `group` under its name, and clusters' names

    def table(self) -> Table:
        own = {} if self.by is None else {"by": self.by}
        own |= self.groups | {"rows": self.rows, "share": self.share}
        return own | {f"x_{n}" if n in own else n: c for n, c in self.statistics.items()}


@dataclass(frozen=True, eq=False)
class Transitions(Result):
    """One line for each step that occurs from a row's group to the next row's."""

    by: np.ndarray | None
    before: np.ndarray
    after: np.ndarray
    rows: np.ndarray
    share: np.ndarray  # of the steps that leave `before`, with this value of `by`
