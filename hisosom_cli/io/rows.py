"""The prepared rows in data.h5, read in blocks whose size depends only on their width."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.hierarchy.routing import Batch, stacked
from hisosom_cli.io.artifact import Meta, Writer, reading, rows_within

BLOCK_CELLS = 1 << 20


def block_rows(width: int) -> int:
    return max(16, min(1 << 17, rows_within(BLOCK_CELLS, width)))


def add_rows(writer: Writer, split: str, rows: Batch, source_rows: int) -> None:
    rows = rows._replace(row=rows.row.astype(np.int32) if source_rows < 1 << 31 else rows.row)
    writer.add_all(rows._asdict(), f"{split}/")


def add_ids(writer: Writer, ids: np.ndarray) -> None:
    """The next source rows' ids, as UTF-8 bytes and where each id ends."""
    encoded = [text.encode(errors="replace") for text in ids]
    before = len(writer.file.get("ids/text", ()))
    writer.add("ids/end", before + np.cumsum([len(text) for text in encoded], dtype=np.int64))
    writer.add("ids/text", np.frombuffer(b"".join(encoded), np.uint8))


def read_ids(path: Path, rows: np.ndarray) -> np.ndarray:
    """The ids of ascending source rows."""
    with reading(path) as reader:
        ends = reader.read("ids/end", max(0, rows[0] - 1), rows[-1] + 1)
        ends = ends if rows[0] else np.append(0, ends)
        text = reader.read("ids/text", ends[0], ends[-1]).tobytes()
    bounds = (ends - ends[0]).tolist()
    return np.array([text[bounds[i] : bounds[i + 1]].decode() for i in rows - rows[0]], object)


@dataclass
class PreparedRows:
    """The `train` or `holdout` rows. Sent to another process, it is only a path."""

    path: Path
    split: str
    count: int
    width: int
    row_bytes: int
    held: list[Batch] = field(default_factory=list)  # every block, or none

    @classmethod
    def of(cls, path: Path, meta: Meta, split: str) -> "PreparedRows":
        content = meta["content"]
        width = len(content["schema"]["names"])
        row_bytes = width * np.dtype(content["dtype"]).itemsize + 20
        return cls(path, split, content["rows"][split], width, row_bytes)

    def __getstate__(self) -> dict[str, Any]:
        return replace(self, held=[]).__dict__

    @property
    def step(self) -> int:
        return block_rows(self.width)

    @property
    def n_blocks(self) -> int:
        return -(-self.count // self.step)

    def block(self, index: int) -> Batch:
        if self.held:
            return self.held[index]
        with reading(self.path) as reader:
            span = index * self.step, (index + 1) * self.step
            rows = Batch(*(reader.read(f"{self.split}/{name}", *span) for name in Batch._fields))
        return rows._replace(row=rows.row.astype(np.int64))

    def blocks(self) -> Iterator[Batch]:
        return map(self.block, range(self.n_blocks))

    def hold(self) -> None:
        self.held = self.held or list(self.blocks())

    def gather(self, picks: np.ndarray) -> Batch:
        """The rows at ascending positions."""
        indices, starts = np.unique(picks // self.step, return_index=True)
        parts = zip(indices.tolist(), np.split(picks % self.step, starts[1:]), strict=True)
        return stacked([self.block(index).take(inside) for index, inside in parts])
