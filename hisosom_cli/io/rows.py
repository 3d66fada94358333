"""The prepared rows in data.h5, read in blocks whose size depends only on their width."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hisosom_cli.io.artifact import Pinned, Writer
from hisosom_cli.io.slabs import Receipt, Slab
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.streams.rows import BLOCKS_A_TASK, ArrayRows, NumberedRows, RowSource, bytes_a_row
from hisosom_cli.streams.workers import Workers

if TYPE_CHECKING:
    from hisosom_cli.preprocess.reading.raw import RawRows


class RowSlabs:
    """The room for both splits in data.h5, which any worker can fill."""

    def __init__(self, writer: Writer, facts: DataFacts, raw: "RawRows") -> None:
        self._slabs: dict[str, list[Slab]] = {}
        for split in "train", "holdout":
            count = getattr(facts.rows, split)
            arrays = {
                "x": ((count, facts.width), facts.dtype),
                "row": ((count,), "int32" if facts.rows.source < 1 << 31 else "int64"),
                "weight": ((count * raw.weighted,), "float64"),
                "label": ((count * raw.labelled,), "int32"),
            }
            self._slabs[split] = [
                writer.reserve(f"{split}/{name}", *arrays[name]) for name in NumberedRows._fields
            ]

    def write(self, split: str, start: int, rows: NumberedRows) -> list[Receipt]:
        columns = zip(self._slabs[split], rows, strict=True)
        return [slab.write(start, column) for slab, column in columns if len(column)]


def _write_ids(raw: "RawRows", text: Slab, end: Slab, first: int) -> list[Receipt]:
    receipts = []
    for piece in range(first, min(first + BLOCKS_A_TASK, len(raw.pieces))):
        letters, ends = raw.ids(piece)
        receipts.append(end.write(int(raw.source_starts[piece]), ends))
        if len(letters):
            receipts.append(text.write(int(raw.id_starts[piece]), letters))
    return receipts


def store_ids(writer: Writer, raw: "RawRows", workers: Workers) -> None:
    """Every source row's id, as UTF-8 bytes and where each ends."""
    text = writer.reserve("ids/text", (int(raw.id_starts[-1]),), np.uint8)
    end = writer.reserve("ids/end", (raw.read,), np.int64)
    firsts = range(0, len(raw.pieces), BLOCKS_A_TASK)
    for receipts in workers.map(partial(_write_ids, raw, text, end), firsts):
        writer.collect(receipts)


def read_ids(file: Pinned, rows: np.ndarray) -> np.ndarray:
    """The ids of ascending source rows."""
    ends = file.read("ids/end", max(0, rows[0] - 1), rows[-1] + 1)
    ends = ends if rows[0] else np.append(0, ends)
    text = file.read("ids/text", ends[0], ends[-1]).tobytes()
    bounds = (ends - ends[0]).tolist()
    return np.array([text[bounds[i] : bounds[i + 1]].decode() for i in rows - rows[0]], object)


class StoredRows(RowSource):
    """The `train` or `holdout` rows. It can be sent to a worker."""

    def __init__(self, file: Pinned, facts: DataFacts, split: str) -> None:
        self.file, self.split = file, split
        self.count, self.width = getattr(facts.rows, split), facts.width
        self.row_bytes = bytes_a_row(self.width, facts.dtype)

    def in_memory(self) -> ArrayRows:
        rows = NumberedRows(*(self.file.whole(f"{self.split}/{n}") for n in NumberedRows._fields))
        return ArrayRows(rows._replace(row=rows.row.astype(np.int64)))

    def block(self, index: int) -> NumberedRows:
        span = index * self.step, (index + 1) * self.step
        columns = (self.file.read(f"{self.split}/{name}", *span) for name in NumberedRows._fields)
        rows = NumberedRows(*columns)
        return rows._replace(row=rows.row.astype(np.int64))
