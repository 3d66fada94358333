"""What the readers take and give, whatever the file's format."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

STDIN = Path("-")


@dataclass(frozen=True)
class Source:
    """Where rows are and how to read them. `None` means: tell from the file."""

    paths: tuple[Path, ...]  # shards of one table, in order
    key: tuple[str, ...] = ()  # arrays inside the file; several are joined side by side
    header: bool | None = None
    transpose: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    in_memory: Any = field(default=None, compare=False)  # an array or data frame, for Python
    compensate: bool = False  # apply an FCS file's spillover matrix
    latitude_weight: bool = False  # weight a field's cells by their area
    skip: tuple[str | int, ...] = ()  # lines to pass over, from 1, and ranges such as "3-10"
    missing: tuple[str, ...] = ()  # texts that stand for an unknown cell, such as ***
    memory: int | None = field(default=None, compare=False)  # bytes that one reader may hold
    threads: int = 1  # that may decode one file


@dataclass(frozen=True)
class Roles:
    """The user's choice of columns, as names, 0-based positions or ranges."""

    columns: tuple[str | int, ...] | None = None
    exclude: tuple[str | int, ...] = ()
    label: str | int | None = "auto"
    id: str | int | None = "auto"
    weight: str | int | None = None
    categorical: tuple[str | int, ...] | Literal["auto"] = ()


@dataclass(frozen=True)
class Block:
    """Consecutive rows.

    `x` is (n, d) float32 or float64, C-ordered, NaN where unknown and in the columns that are
    categories. It is a SciPy CSR array if the schema is sparse.
    """

    x: np.ndarray
    label: np.ndarray | None = None  # (n,) objects of type str, "" where there is none
    id: np.ndarray | None = None  # likewise
    weight: np.ndarray | None = None  # (n,) float64, finite and not negative
    categories: tuple[np.ndarray, ...] = ()  # like `label`, for each of `Schema.categorical`
    own: dict[str, Any] | None = None  # the input's own columns, as Arrow or NumPy arrays
    file: int = 0  # the index of the shard
    plain_text: bool = False  # labels and categories had no type; see `merge_spellings`

    @cached_property
    def kept(self) -> dict[str, np.ndarray] | None:
        """Give `own` in NumPy: floats with NaN, str objects, or else masked arrays."""
        return self.own and {name: in_numpy(array) for name, array in self.own.items()}


def in_numpy(column: Any) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    from hisosom_cli.io.arrow import as_column

    return as_column(column)
