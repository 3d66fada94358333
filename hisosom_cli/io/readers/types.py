"""What the readers take and give, whatever the file's format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema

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


def memory_source(rows: Any, name: str) -> Source:
    """An array or a data frame, which messages call `name`."""
    return Source((Path(name),), in_memory=rows)


@dataclass(frozen=True)
class Roles:
    """The user's choice of columns, as names, 0-based positions or ranges."""

    columns: tuple[str | int, ...] | None = None
    exclude: tuple[str | int, ...] = ()
    label: str | int | None = "auto"
    id: str | int | None = "auto"
    weight: str | int | None = None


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
