"""Sums over blocks of rows, merged in the order of the rows so that they are always the same."""

from collections.abc import Iterable
from typing import Protocol, Self, TypeVar


class Mergeable(Protocol):
    def merge(self, later: Self, /) -> Self: ...


Part = TypeVar("Part", bound=Mergeable)


def merged(parts: Iterable[Part | None]) -> Part | None:
    """None stands for a part without rows."""
    total = None
    for part in parts:
        if part is not None:
            total = part if total is None else total.merge(part)
    return total
