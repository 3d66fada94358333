"""The first pass over the training data: number its rows, code its labels, and spool them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hisosom_cli.settings.schema import Data
from hisosom_cli.datasets.surfaces import surface_blocks
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import Batch
from hisosom_cli.preprocess.scaling import Group
from hisosom_cli.runs.steps import source_files
from hisosom_cli.io.artifact import Writer
from hisosom_cli.io.readers import Block
from hisosom_cli.io.readers import Roles
from hisosom_cli.io.readers import Rows
from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import Source
from hisosom_cli.io.readers import open_training
from hisosom_cli.columns.select import select_columns
from hisosom_cli.io.rows import add_ids


def open_source(data: Data) -> Rows:
    if data.generate:
        blocks = surface_blocks(data.generate.name, data.generate.n_samples, data.generate.seed)
        return Rows(Schema(list("xyz"), list("xyz"), True), map(Block, blocks))
    header = None if data.header == "auto" else data.header
    paths = tuple(source_files(data))
    source = Source(paths, data.key, header, data.transpose, data.delimiter, data.decimal)
    roles = Roles(data.columns or None, data.exclude, data.label, data.id, data.weight)
    return open_training(source, roles)


def column_groups(data: Data, schema: Schema) -> dict[str | None, Group]:
    """The named groups, and under None the columns that are in none of them."""
    groups: dict[str | None, Group] = {}
    owner: dict[int, str] = {}
    for name, group in data.groups.items():
        try:
            columns = select_columns(group.columns, schema)
        except InputError as error:
            raise InputError(f"data.groups.{name}: {str(error).partition(': ')[2]}") from None
        for column in columns:
            if owner.setdefault(column, name) != name:
                raise InputError(
                    f"data.groups: the column {schema.names[column]} is in both {owner[column]} "
                    f"and {name}. Keep it in one."
                )
        groups[name] = Group(np.array(columns), group.scale or data.scale, group.weight)
    if rest := [column for column in range(len(schema.names)) if column not in owner]:
        groups[None] = Group(np.array(rest), data.scale, 1.0)
    return groups


def nothing_known(x: np.ndarray) -> np.ndarray:
    empty = np.isnan(x[:, 0])
    if empty.any():
        empty[empty] = np.isnan(x[empty]).all(axis=1)
    return empty


@dataclass
class Census:
    """Counts the rows as it turns a file's blocks into batches."""

    read: int = 0
    empty: int = 0
    weightless: int = 0
    labels: dict[str, int] = field(default_factory=lambda: {"": -1})

    @property
    def kept(self) -> int:
        return self.read - self.empty - self.weightless

    def batches(self, blocks: Iterator[Block], writer: Writer) -> Iterator[Batch]:
        for x, label, ids, weight in blocks:
            if ids is not None:
                add_ids(writer, ids)
            texts = () if label is None else label
            codes = [self.labels.setdefault(text, len(self.labels) - 1) for text in texts]
            numbers = np.arange(self.read, self.read + len(x))
            weight = np.empty(0) if weight is None else weight
            rows = Batch(x, numbers, weight, np.array(codes, np.int32))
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
