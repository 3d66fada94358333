"""The first pass over the training data: number its rows, code its labels, drop the empty."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hisosom_cli.streams.rows import InputBlock, NumberedRows


def nothing_known(x: np.ndarray) -> np.ndarray:
    empty = np.isnan(x[:, 0])
    if empty.any():
        empty[empty] = np.isnan(x[empty]).all(axis=1)
    return empty


@dataclass
class Census:
    """Counts the rows as it numbers them."""

    read: int = 0
    empty: int = 0
    weightless: int = 0
    labels: dict[str, int] = field(default_factory=lambda: {"": -1})

    @property
    def kept(self) -> int:
        return self.read - self.empty - self.weightless

    def numbered(self, blocks: Iterable[InputBlock]) -> Iterator[NumberedRows]:
        for block in blocks:
            x, label, weight = block.x, block.label, block.weight
            texts = () if label is None else label
            codes = [self.labels.setdefault(text, len(self.labels) - 1) for text in texts]
            numbers = np.arange(self.read, self.read + len(x))
            weight = np.empty(0) if weight is None else weight
            rows = NumberedRows(x, numbers, weight, np.array(codes, np.int32))
            dropped = nothing_known(x)
            self.read, self.empty = self.read + len(x), self.empty + int(dropped.sum())
            if len(weight):
                self.weightless += int(((weight == 0) & ~dropped).sum())
                dropped |= weight == 0
            yield rows.take(np.flatnonzero(~dropped)) if dropped.any() else rows

    def sorted_labels(self) -> tuple[list[str], np.ndarray]:
        """The labels in order, numbers by length first, and each code's new one (-1 stays)."""
        names = sorted(self.labels, key=lambda text: (len(text) if text.isdecimal() else 99, text))
        names.remove("")
        recoded = np.full(len(names) + 1, -1, np.int32)
        recoded[[self.labels[name] for name in names]] = np.arange(len(names))
        return names, recoded
