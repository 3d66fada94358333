"""Read a run's source again, and compare it with the rows that data.h5 holds."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hisosom_cli.columns.labels import merge_spellings
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import DamagedError, InputError, listed, shown
from hisosom_cli.io.artifact import Pinned, Reader, reading
from hisosom_cli.io.facts import data_facts
from hisosom_cli.io.readers import Block
from hisosom_cli.io.rows import read_ids
from hisosom_cli.io.source import open_source, plan_source
from hisosom_cli.io.transforms import read_transforms
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.runs.progress import tracked
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import NumberedRows, stacked
from hisosom_cli.streams.scratch import Scratch
from hisosom_cli.streams.workers import Workers

ROUNDING = 1e-5  # of a scaled value or of the rows' spread; far more than float32 loses


def difference(
    path: Path, settings: Settings, memory: int, scratch: Scratch, workers: Workers
) -> str:
    """The first one in words, or nothing if the source reads as it did and is still accepted."""
    data = settings.data
    with reading(path) as reader:
        try:
            schema, blocks = open_source(data, memory)
            if found := next(_differences(reader, schema, tracked(blocks, "reading")), ""):
                return f"release 0.1.0 read the data differently: {found}"
            shards = plan_source(data, memory)
            Preparation(shards, settings, listed(data.path)).read(scratch, workers)
        except DamagedError:
            raise
        except InputError as error:
            return f"release 0.1.0 took data that is now refused ({str(error).rstrip('.')})"
    return ""


def _differences(reader: Reader, schema: Schema, blocks: Iterable[Block]) -> Iterator[str]:
    stored = _StoredRows(reader)
    yield from _column_differences(stored.facts.schema, schema)
    read, labels, plain_text = 0, set(), False
    for block in blocks:
        rows = stored.next(read, block.x.shape[0])
        yield from stored.differences(rows, block, read)
        if block.label is not None and len(rows.label):
            labels |= set(zip(block.label[rows.row - read], rows.label.tolist(), strict=True))
        read, plain_text = read + block.x.shape[0], plain_text or block.plain_text
    if read != stored.facts.rows.source:
        yield f"it found {stored.facts.rows.source:,} rows, and there are {read:,}"
    pairs, names = sorted(labels), [*stored.facts.labels, ""]
    written = [text for text, _ in pairs]
    merged = merge_spellings(written) if plain_text else written
    for now, (_, code) in zip(merged, pairs, strict=True):
        if now != names[code]:
            yield f"it took the label {shown(now)} for {shown(names[code])}"


def _column_differences(then: Schema, now: Schema) -> Iterator[str]:
    if then.names != now.names or now.categorical:
        yield f"it trained on {listed(then.names)}, and the columns are now {listed(now.names)}"
    for role in "label", "id", "weight":
        if (old := getattr(then, role)) != (new := getattr(now, role)):
            yield f"its {role} column was {old or 'none'}, and is now {new or 'none'}"


class _StoredRows:
    """The training and held-out rows together, walked in the order of the source."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._transforms = reader, read_transforms(reader)
        self.facts = data_facts(reader.meta["content"])
        self._taken = {"train": 0, "holdout": 0}

    def next(self, start: int, count: int) -> NumberedRows:
        """Those among the next `count` source rows, the first of which is number `start`."""
        parts = []
        for split, at in self._taken.items():
            numbers = self._reader.read(f"{split}/row", at, at + count)
            self._taken[split] = end = at + int(np.searchsorted(numbers, start + count))
            columns = (
                self._reader.read(f"{split}/{name}", at, end) for name in NumberedRows._fields
            )
            parts.append(NumberedRows(*columns))
        rows = stacked(parts)
        return rows.take(np.argsort(rows.row))

    def differences(self, rows: NumberedRows, block: Block, start: int) -> Iterator[str]:
        x = block.x.toarray() if hasattr(block.x, "toarray") else block.x
        used = ~np.isnan(x).all(axis=1) & (True if block.weight is None else block.weight > 0)
        if (unmatched := np.setxor1d(start + np.flatnonzero(used), rows.row)).size:
            yield f"data row {unmatched[0] + 1:,} is not the one that it found there"
        spread = np.sqrt(self.facts.power / x.shape[1])
        scaled = self._transforms.apply(x[used])
        close = np.isclose(scaled, rows.x, ROUNDING, ROUNDING * spread, equal_nan=True)
        for row, column in np.argwhere(~close)[:1]:
            then, now = self._transforms.invert(rows.x[row, None])[0, column], x[used][row, column]
            name = shown(self.facts.schema.names[column])
            yield f"it took {name} in data row {rows.row[row] + 1:,} for {then:.6g}, not {now:.6g}"
        if block.weight is not None and not np.allclose(
            block.weight[used], rows.weight, ROUNDING, 0
        ):
            yield "the rows have other weights"
        if block.id is not None and len(rows.row):
            ids = read_ids(Pinned(self._reader), rows.row.astype(np.int64))
            for row in np.flatnonzero(ids != block.id[used])[:1]:
                yield f"it took the id {shown(block.id[used][row])} for {shown(ids[row])}"
