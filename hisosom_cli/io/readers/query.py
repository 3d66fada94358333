"""Open rows to put to a model, with the input's own columns beside them if they are wanted."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import matching
from hisosom_cli.io.readers.blocks import (
    BlockForm,
    OpenShard,
    Positions,
    all_blocks,
    chunks_of,
    float_type,
    no_rows,
    numeric_columns,
    own_types,
    read_blocks,
)
from hisosom_cli.io.readers.formats import format_of, open_table, shard_files
from hisosom_cli.io.readers.table import BLOCK_CELLS, Hints, Request, Table
from hisosom_cli.io.readers.types import Block, Rows, Source

Keep = Sequence[str | int] | Literal["all"] | None


class _Opener(NamedTuple):
    """Opens a query's shards and finds the model's columns in each."""

    source: Source
    paths: list[Path]
    model: Schema
    fallback: Source | None
    lenient: bool
    id_column: str | None
    rereads: bool

    def table(self, index: int, stack: ExitStack) -> Table:
        source, model, fallback = self.source, self.model, self.fallback
        path = self.paths[index]
        beside = [name for name in (model.label, model.id, model.weight, self.id_column) if name]
        like = replace(model, decimal=model.decimal or (fallback.decimal if fallback else None))
        hints = Hints(True, model.file_names, beside, like=like, rereads=self.rereads)
        if fallback and fallback.paths and format_of(fallback.paths[0]) == format_of(path):
            hints = hints._replace(keys=fallback.key)
            source = replace(
                source,
                transpose=source.transpose or fallback.transpose,
                compensate=source.compensate or fallback.compensate,
            )
        table = open_table(path, source, hints, stack)
        widths = len(model.names), len(model.file_names)
        if len(table.names) == 1 < len(model.names) and table.vector in widths:
            # One sample, saved as x[0].
            return open_table(path, replace(source, transpose=True), hints, stack)
        return table

    def positions(self, index: int, table: Table) -> Positions:
        trained_on = self.fallback.paths if self.fallback else ()
        is_training_file = self.paths[index].resolve() in (p.resolve() for p in trained_on)
        rules = matching.Rules(self.lenient, self.id_column, is_training_file)
        return matching.match(table, self.model, rules)


@dataclass(frozen=True)
class QueryPlan:
    """How to read each shard of a query. It can be pickled and shared by threads."""

    schema: Schema  # of the input; `names` are those of the model's columns that it has
    lacking: list[str]  # the model's columns that the input does not have
    where: str
    opener: _Opener
    form: BlockForm
    outline: list[bool]  # which columns and roles the first shard has
    first: OpenShard = field(compare=False)

    @property
    def paths(self) -> list[Path]:
        """The shards, which `Block.file` counts. A Parquet folder stands for its parts."""
        return self.opener.paths

    @property
    def n_shards(self) -> int:
        return len(self.paths)

    @property
    def kept(self) -> dict[str, np.dtype]:
        """The names and types of `Block.kept`."""
        return self.form.kept or {}

    def blocks(self, index: int) -> Iterator[Block]:
        """The rows of one shard, which may have none, in the model's columns."""
        with ExitStack() as stack:
            table = (None if index else self.first.take(stack)) or self.opener.table(index, stack)
            positions = self.opener.positions(index, table)
            if _outline(positions) != self.outline:
                raise _different_columns(table, self.where)
            positions = positions._replace(kept=_find_kept(table, list(self.kept), self.where))
            yield from read_blocks(table, positions, self.form, index)

    def count_rows(self, index: int) -> int:
        """How many rows `blocks(index)` gives. Not for a pipe, which can be read only once."""
        with ExitStack() as stack:
            table = self.opener.table(index, stack)
            if table.n_rows is not None:
                return table.n_rows
            positions = self.opener.positions(index, table)
            numbers = list(numeric_columns(self.form.schema, positions).values())[:1]
            request = Request(numbers, [] if numbers else [0])
            return sum(len(chunk.places) for chunk in chunks_of(table, request))

    def rows(self) -> Rows:
        return Rows(self.schema, all_blocks(self.blocks, self.n_shards, self.where))


def plan_query(
    source: Source,
    schema: Schema,
    *,
    lenient: bool = False,
    id_column: str | None = None,
    block_cells: int = BLOCK_CELLS,
    fallback: Source | None = None,
    keep: Keep = None,
) -> QueryPlan:
    """Plan blocks in the columns of the model's `schema`, NaN for those that the input lacks.

    `lenient` accepts a file that lacks some columns and has strange ones. `fallback` holds the
    training file's settings, for a file of the same format. `keep` chooses `Block.kept`.
    A block has at most `block_cells // len(schema.names)` rows. In the plan's schema, `aliases`
    gives the input's name for each of the model's columns.
    """
    if not source.paths:
        raise InputError("No input file is named.")
    paths = shard_files(source.paths) if source.in_memory is None else list(source.paths)
    opener = _Opener(source, paths, schema, fallback, lenient, id_column, bool(keep))
    with ExitStack() as stack:
        table = opener.table(0, stack)
        positions = opener.positions(0, table)
        single = len(paths) == 1
        dtype = float_type(table, schema, positions) if single else np.dtype(float)
        kept = _kept_types(opener, table, positions, keep) if keep else None
        first = OpenShard(table, stack.pop_all())
    form = BlockForm(schema, dtype, block_cells, kept, max(1, block_cells // len(schema.names)))
    places = dict(zip(schema.names, positions.trained, strict=True))
    label, id_, weight = (None if i is None else table.name(i) for i in positions.roles)
    found = Schema(
        [name for name in schema.names if places[name] is not None],
        table.names,
        table.named,
        label,
        id_,
        weight,
        image_shape=schema.image_shape,
        categorical=[name for name in schema.categorical if places[name] is not None],
        sparse=schema.sparse,
        aliases={name: table.names[i] for name, i in places.items() if i is not None},
    )
    lacking = [name for name in schema.names if places[name] is None]
    return QueryPlan(found, lacking, table.where, opener, form, _outline(positions), first)


def _outline(positions: Positions) -> list[bool]:
    return [i is None for i in (*positions.trained, *positions.roles)]


def _different_columns(table: Table, first: str) -> InputError:
    return InputError(
        f"{table.where} and {first} have different columns. Query them one at a time."
    )


def _choose_kept(table: Table, positions: Positions, keep: Keep) -> list[int]:
    """The columns that `keep` stands for, in the file's order."""
    width = len(table.names)
    if keep == "all":
        used = {*positions.trained, *positions.roles}
        real = [i for i in range(width) if i < width - table.padding or i in used]
        return real + list(range(width, width + len(table.beside)))
    finder, chosen = Finder(table.names, table.aliases), set()
    beside = Finder([name.removeprefix("obs/") for name in table.beside])
    for item in [keep] if isinstance(keep, str) else keep or ():
        name = str(item)
        if (
            finder.named(name) is None
            and (at := beside.named(name.removeprefix("obs/"))) is not None
        ):
            chosen.add(width + at)
            continue
        whole = finder.named(name) is not None or "," not in name
        items = [item] if whole else [part.strip() for part in name.split(",")]
        chosen.update(finder.select_all(items, f"{table.where}, the columns to keep"))
    return sorted(chosen)


def _find_kept(table: Table, names: list[str], first: str) -> list[int]:
    finder = Finder(table.names + table.beside, table.aliases)
    found = [at for name in names if (at := finder.named(name)) is not None]
    if len(found) < len(names):
        raise _different_columns(table, first)
    return found


def _kept_types(
    opener: _Opener, first: Table, positions: Positions, keep: Keep
) -> dict[str, np.dtype]:
    """For each kept column, a type that holds its values in every shard."""
    positions = positions._replace(kept=_choose_kept(first, positions, keep))
    names = [first.name(i) for i in positions.kept]
    types = own_types(first, opener.model, positions)
    for index in range(1, len(opener.paths)):
        with ExitStack() as stack:
            shard = opener.table(index, stack)
            kept = _find_kept(shard, names, first.where)
            there = opener.positions(index, shard)._replace(kept=kept)
            others = own_types(shard, opener.model, there)
        types = list(map(_common_type, types, others)) if types and others else types or others
    if types is None:
        raise no_rows(first.where)
    return dict(zip(names, types, strict=True))


def _common_type(one: np.dtype, other: np.dtype) -> np.dtype:
    if one == other:
        return one
    kinds = {one.kind, other.kind}
    if len(kinds) == 1 or kinds in ({"i", "f"}, {"u", "f"}):
        return np.promote_types(one, other)
    return np.dtype(object)
