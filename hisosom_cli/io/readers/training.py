"""Open training data: settle its columns, and read the shards as one table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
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
from hisosom_cli.io.readers.formats import open_table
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


@dataclass(frozen=True)
class TrainingPlan:
    """How to read each shard of the training data. It can be pickled and shared by threads."""

    source: Source
    form: BlockForm
    heading: _Heading
    positions: Positions  # in the first shard
    hints: Hints
    first: OpenShard = field(compare=False)

    @property
    def schema(self) -> Schema:
        return self.form.schema

    @property
    def n_shards(self) -> int:
        return len(self.source.paths)

    def blocks(self, index: int) -> Iterator[Block]:
        """The rows of one shard, which may have none. They are checked as they are read."""
        with ExitStack() as stack:
            table = None if index else self.first.take(stack)
            table = table or self.open_shard(index, stack)
            positions = self.heading.aligned(table, self.positions) if index else self.positions
            yield from read_blocks(table, positions, self.form, index)

    def open_shard(self, index: int, stack: ExitStack) -> Table:
        hints = self.hints._replace(like=self.schema) if index else self.hints
        return open_table(self.source.paths[index], self.source, hints, stack)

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
    hints = Hints(beside=[str(role) for role in (roles.label, roles.id, roles.weight)])
    with ExitStack() as stack:
        table = open_table(source.paths[0], source, hints, stack)
        heading = _Heading(
            table.where, table.names, table.beside, table.named, table.padding, table.aliases
        )
        schema, positions = assign(table, roles, partial(_shards, table, heading, source, hints))
        form = BlockForm(schema, float_type(table, schema, positions), block_cells)
        first = OpenShard(table, stack.pop_all())
    plan = TrainingPlan(source, form, heading, positions, hints, first)
    return replace(plan, form=form._replace(dtype=_common_type(plan)))


def open_training(source: Source, roles: Roles, block_cells: int = BLOCK_CELLS) -> Rows:
    """Settle the schema now; rows are read, and checked, as `blocks` is walked."""
    return plan_training(source, roles, block_cells).rows()


def _shards(
    first: Table, heading: _Heading, source: Source, hints: Hints, positions: Sequence[int]
) -> Iterator[tuple[Table, list[int | None]]]:
    yield first, list(positions)
    like = Schema([], first.names, first.named, decimal=first.decimal)
    for path in source.paths[1:]:
        with ExitStack() as stack:
            shard = open_table(path, source, hints._replace(like=like), stack)
            yield shard, heading.locate(shard, positions)


def _common_type(plan: TrainingPlan) -> np.dtype:
    """float32 only if it holds the numbers of every shard exactly."""
    types = [plan.form.dtype]
    for index in range(1, plan.n_shards) if types[0] == np.float32 else ():
        with ExitStack() as stack:
            shard = plan.open_shard(index, stack)
            positions = plan.heading.aligned(shard, plan.positions)
            types.append(float_type(shard, plan.schema, positions))
    return np.result_type(*set(types))
