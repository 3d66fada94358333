"""Open training data: settle its columns, and read the shards as one table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers.blocks import (
    BlockForm,
    OpenShard,
    Positions,
    all_blocks,
    float_type,
    read_blocks,
)
from hisosom_cli.io.readers.files import describe
from hisosom_cli.io.readers.formats import open_table, shard_files
from hisosom_cli.io.readers.roles import assign
from hisosom_cli.io.readers.table import BLOCK_CELLS, Hints, Table
from hisosom_cli.io.readers.types import STDIN, Block, Roles, Rows, Source

_SAME_COLUMNS = "Files that are read together need the same columns."


class _Heading(NamedTuple):
    """The columns of the first shard, against which the others are lined up."""

    where: str
    names: list[str]
    beside: list[str]
    named: bool
    padding: int
    aliases: dict[str, str]

    def locate(self, shard: Table, positions: Sequence[int]) -> list[int | None]:
        """Where `shard` has these columns of the first shard."""
        by_name = self.named and shard.named
        ours, theirs = (t.names[: len(t.names) - t.padding] for t in (self, shard))
        shared = min(len(self.names), len(shard.names))
        if by_name:
            known = Finder(self.names, self.aliases)
            if extra := [name for name in theirs if known.named(name) is None]:
                raise InputError(
                    f"{shard.where} has {listed(extra)}, unlike {self.where}. {_SAME_COLUMNS}"
                )
        elif max(len(ours), len(theirs)) > shared:
            raise InputError(
                f"{shard.where} has {len(theirs)} columns, but {self.where} has {len(ours)}. "
                f"{_SAME_COLUMNS}"
            )
        finder, names = Finder(shard.names + shard.beside, shard.aliases), self.names + self.beside
        return [i if not by_name and i < shared else finder.named(names[i]) for i in positions]

    def aligned(self, shard: Table, positions: Positions) -> Positions:
        """The same roles in the positions of another shard."""
        needed = [i for i in (*positions.trained, *positions.roles) if i is not None]
        everything = [*needed, *positions.watched]
        moved = dict(zip(everything, self.locate(shard, everything), strict=True))
        if lacking := [(self.names + self.beside)[i] for i in needed if moved[i] is None][:1]:
            raise InputError(
                f"{shard.where} lacks {shown(lacking[0])}, which {self.where} has. {_SAME_COLUMNS}"
            )
        label, id_, weight = (None if i is None else moved[i] for i in positions.roles)
        trained = [moved[i] for i in positions.trained if i is not None]
        watched = [at for i in positions.watched if (at := moved[i]) is not None]
        return Positions(trained, label, id_, weight, watched=watched)


class _Shards(NamedTuple):
    source: Source
    paths: list[Path]
    hints: Hints

    def open(self, index: int, stack: ExitStack) -> Table:
        return open_table(self.paths[index], self.source, self.hints, stack)

    def like(self, schema: Schema) -> "_Shards":
        """The same files, to be read as the first was."""
        names = schema.file_names if schema.named else []
        return self._replace(hints=self.hints._replace(like=schema, names=names))

    def others(self) -> Iterator[Table]:
        for index in range(1, len(self.paths)):
            with ExitStack() as stack:
                yield self.open(index, stack)


@dataclass(frozen=True)
class TrainingPlan:
    """How to read each shard of the training data. It can be pickled and shared by threads."""

    shards: _Shards
    form: BlockForm
    heading: _Heading
    positions: Positions  # in the first shard
    first: OpenShard = field(compare=False)

    @property
    def schema(self) -> Schema:
        return self.form.schema

    @property
    def source(self) -> Source:
        return self.shards.source

    @property
    def paths(self) -> list[Path]:
        """The shards, which `Block.file` counts. A Parquet folder stands for its parts."""
        return self.shards.paths

    @property
    def n_shards(self) -> int:
        return len(self.paths)

    def blocks(self, index: int) -> Iterator[Block]:
        """The rows of one shard, which may have none. They are checked as they are read."""
        with ExitStack() as stack:
            table = (None if index else self.first.take(stack)) or self.shards.open(index, stack)
            positions = self.heading.aligned(table, self.positions) if index else self.positions
            yield from read_blocks(table, positions, self.form, index)

    def rows(self) -> Rows:
        return Rows(self.schema, all_blocks(self.blocks, self.n_shards, self.heading.where))


def plan_training(source: Source, roles: Roles, block_cells: int = BLOCK_CELLS) -> TrainingPlan:
    """Settle the schema from the head of the first shard.

    More is read only while a column looks empty or like a row counter.
    """
    if not source.paths:
        raise InputError("No data file is named. Set data.path.")
    for path in source.paths:
        if source.in_memory is None and (path == STDIN or path.is_fifo()):
            raise InputError(f"Training reads its data twice, so save {describe(path)} to a file.")
    paths = shard_files(source.paths) if source.in_memory is None else list(source.paths)
    hints = Hints(beside=[str(role) for role in (roles.label, roles.id, roles.weight)])
    shards = _Shards(source, paths, hints)
    with ExitStack() as stack:
        table = _open_first(shards, stack)
        heading = _Heading(
            table.where, table.names, table.beside, table.named, table.padding, table.aliases
        )
        outline = Schema(
            [],
            table.names,
            table.named,
            decimal=table.decimal or None,
            first_index=table.first_index,
        )
        schema, positions = assign(
            table, roles, partial(_each, table, heading, shards.like(outline))
        )
        shards = shards.like(replace(schema, decimal=outline.decimal))
        if schema.decimal == "." and not source.decimal:
            schema = replace(schema, decimal=None)  # the usual mark is not worth remembering
        types = {float_type(table, schema, positions)}
        for shard in shards.others() if types == {np.dtype(np.float32)} else ():
            types.add(float_type(shard, schema, heading.aligned(shard, positions)))
        form = BlockForm(schema, np.result_type(*types), block_cells)
        return TrainingPlan(shards, form, heading, positions, OpenShard(table, stack.pop_all()))


def open_training(source: Source, roles: Roles, block_cells: int = BLOCK_CELLS) -> Rows:
    """Settle the schema now; rows are read, and checked, as `blocks` is walked."""
    return plan_training(source, roles, block_cells).rows()


def _open_first(shards: _Shards, stack: ExitStack) -> Table:
    """If the first shard's numbers do not show their decimal mark, those of another may."""
    table = shards.open(0, stack)
    if table.decimal != "":
        return table
    mark = next((other.decimal for other in shards.others() if other.decimal), None)
    return shards.like(Schema([], [], False, decimal=mark)).open(0, stack) if mark else table


def _each(
    first: Table, heading: _Heading, shards: _Shards, positions: Sequence[int]
) -> Iterator[tuple[Table, list[int | None]]]:
    yield first, list(positions)
    for shard in shards.others():
        yield shard, heading.locate(shard, positions)
