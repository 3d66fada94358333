"""The prepared rows in data.h5, read in blocks whose size depends only on their width."""

import numpy as np

from hisosom_cli.io.artifact import Pinned, Writer
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.streams.rows import NumberedRows, RowSource, bytes_a_row


def add_rows(writer: Writer, split: str, rows: NumberedRows, source_rows: int) -> None:
    rows = rows._replace(row=rows.row.astype(np.int32) if source_rows < 1 << 31 else rows.row)
    writer.add_all(rows._asdict(), f"{split}/")


def add_ids(writer: Writer, ids: np.ndarray) -> None:
    """The next source rows' ids, as UTF-8 bytes and where each id ends."""
    encoded = [text.encode(errors="replace") for text in ids]
    before = len(writer.file.get("ids/text", ()))
    writer.add("ids/end", before + np.cumsum([len(text) for text in encoded], dtype=np.int64))
    writer.add("ids/text", np.frombuffer(b"".join(encoded), np.uint8))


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

    def block(self, index: int) -> NumberedRows:
        span = index * self.step, (index + 1) * self.step
        columns = (self.file.read(f"{self.split}/{name}", *span) for name in NumberedRows._fields)
        rows = NumberedRows(*columns)
        return rows._replace(row=rows.row.astype(np.int64))
