"""What is recorded about the training data, beside its rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.preprocess.scaling import Transforms


@dataclass(frozen=True)
class RowCounts:
    source: int
    train: int
    holdout: int


@dataclass(frozen=True)
class DataFacts:
    schema: Schema
    groups: dict[str, list[int]]  # the named groups' columns
    labels: list[str]  # a row's label is an index into these
    dtype: str  # of the scaled rows
    rows: RowCounts
    dropped: dict[str, int]  # rows that are empty, and that are weightless
    power: float  # the scaled rows' total variance
    dominant: tuple[str, float]  # the column with the largest share of it, and that share
    label_type: str | None = None  # NumPy's name, where Python gave labels that were not text
    scale: str | None = None  # what `data.scale: auto` chose
    scale_reason: str | None = None
    compressed: str | None = None  # which columns `data.transform: auto` chose, and why
    whole: list[int] = field(default_factory=list)  # the columns that hold only whole numbers
    missing: list[float] = field(default_factory=list)  # codes that mean unknown
    categories: dict[str, list[str]] = field(default_factory=dict)  # by column; a cell is an index
    scaled_width: int | None = None  # if it is not the number of columns
    variance_kept: float | None = None  # the share that `data.reduce` leaves
    row_cells: int | None = None  # stored in a mean row, where rows stay sparse until reduced

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the type that training was given."""
        names, kind = np.array(self.labels, object), np.dtype(self.label_type or object)
        return names == "True" if kind.kind == "b" else names.astype(str).astype(kind)

    @property
    def width(self) -> int:
        """The number of scaled columns."""
        return self.scaled_width or len(self.schema.names)


class Reference(NamedTuple):
    """A bounded sample of the scaled rows, gaps and all. Scores and fills are calibrated on it.

    The rows are in a seeded random order, so any leading part is a fair sample too.
    """

    x: np.ndarray
    weight: np.ndarray  # for every row
    held_out: np.ndarray  # true for the rows that training did not see
    # Earlier versions of the file format have none of these, and they are then empty.
    row: np.ndarray = np.empty(0, np.int64)  # each row's number in its source
    label: np.ndarray = np.empty(0, np.int32)  # an index into the labels, or -1; empty without any
    # The leading rows again, as unmixed.py gives them, if the model whitens or reduces.
    unmixed: np.ndarray = np.empty((0, 0))

    def take(self, at: np.ndarray) -> "Reference":
        """Return the rows at these places. A field that not every row has comes back empty."""
        return Reference(*(part[at] if len(part) == len(self.x) else part[:0] for part in self))


class Earlier(NamedTuple):
    """The preparation of a model that a new training goes on from."""

    facts: DataFacts
    transforms: Transforms
