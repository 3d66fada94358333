"""What the readers take and give, whatever the file's format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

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


@dataclass(frozen=True)
class Roles:
    """The user's choice of columns, as names, 0-based positions or ranges."""

    columns: tuple[str | int, ...] | None = None
    exclude: tuple[str | int, ...] = ()
    label: str | int | None = "auto"
    id: str | int | None = "auto"
    weight: str | int | None = None


@dataclass(frozen=True)
class Schema:
    """The columns of a training file. It is kept in the model, as JSON."""

    names: list[str]  # the columns trained on, in the order of `x`
    file_names: list[str]  # every column of the file; positions count these
    named: bool  # false where the file has no names and we made them up
    label: str | None = None
    id: str | None = None
    weight: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # name -> reason
    image_shape: list[int] | None = None  # where each row is a flattened image


class Block(NamedTuple):
    """Consecutive rows. `x` is (n, d) float32 or float64, C-ordered, NaN where unknown."""

    x: np.ndarray
    label: np.ndarray | None = None  # (n,) objects of type str, "" where there is none
    id: np.ndarray | None = None  # likewise
    weight: np.ndarray | None = None  # (n,) float64, finite and not negative


class Rows(NamedTuple):
    """An open file. `blocks` can be walked once."""

    schema: Schema
    blocks: Iterator[Block]
