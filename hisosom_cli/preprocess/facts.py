"""What is recorded about the training data, beside its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema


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

    @property
    def width(self) -> int:
        """Of the scaled rows."""
        return len(self.schema.names)


class Reference(NamedTuple):
    """A bounded sample of the scaled rows, gaps and all. Scores and fills are calibrated on it."""

    x: np.ndarray
    weight: np.ndarray
    held_out: np.ndarray  # true for the rows that training did not see
