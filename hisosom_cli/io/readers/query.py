"""Open rows to put to a model, with the input's own columns beside them if they are wanted."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.blocks import Plan, float_type, list_shards, numeric_columns
from hisosom_cli.io.readers.formats import format_of, open_table
from hisosom_cli.io.readers.match import Positions, Rules, line_up
from hisosom_cli.io.readers.table import BLOCK_CELLS, Hints, Request, Table
from hisosom_cli.io.readers.types import Source

Keep = Sequence[str | int] | Literal["all"] | None


@dataclass(frozen=True)
class QueryPlan(Plan):
    """How to read each shard of a query."""

    fallback: Source = field(default_factory=lambda: Source(()))  # how the training files were read
    training_files: frozenset[Path] = frozenset()
    found: Schema | None = None  # of the first shard
    kept_names: Sequence[str] = ()

    @property
    def schema(self) -> Schema:
        """Give that of the input, whose `names` are those of the model's columns that it has."""
        return self.found or self.model

    @property
    def lacking(self) -> list[str]:
        """List the model's columns that the input does not have."""
        return [name for name in self.model.names if name not in self.schema.aliases]

    def open(self, index: int, stack: ExitStack) -> Table:
        path, source, usual = self.paths[index], self.source, self.fallback
        if usual.transpose and usual.paths and format_of(usual.paths[0]) == format_of(path):
            source = replace(source, transpose=source.in_memory is None or source.transpose)
        # Lines to pass over belong to a file. In another they may well be rows.
        if path.resolve() in self.training_files:
            header = usual.header if source.header is None else source.header
            source = replace(source, skip=source.skip or usual.skip, header=header)
        table = open_table(path, source, self.hints, stack)
        widths = len(self.model.names), len(self.model.file_names)
        if table.plain and len(table.names) == 1 < widths[0] and table.n_rows in widths:
            # One sample, saved as x[0].
            return open_table(path, replace(source, transpose=True), self.hints, stack)
        return table

    def locate(self, index: int, table: Table) -> tuple[Positions, list[int]]:
        is_training_file = self.paths[index].resolve() in self.training_files
        positions = line_up(
            table, self.model, self.rules._replace(is_training_file=is_training_file)
        )
        finder = Finder(table.names + table.beside, table.aliases)
        kept = [at for name in self.kept_names if (at := finder.named(name)) is not None]
        first = self.schema
        due = [name in first.aliases for name in self.model.names] + [
            first.label,
            first.id,
            first.weight,
        ]
        same = [at is not None for at in (*positions.trained, *positions[1:4])] == list(
            map(bool, due)
        )
        if (self.found and not same) or len(kept) < len(self.kept_names):
            raise InputError(
                f"{table.where} and {self.paths[0]} differ in their columns. Query one at a time."
            )
        return positions, kept

    def count_rows(self, index: int) -> int:
        """Count the rows that `blocks(index)` gives. A pipe cannot be counted and then read."""
        with ExitStack() as stack:
            table = self.open(index, stack)
            if table.n_rows is not None:
                return table.n_rows
            numbers = list(numeric_columns(self.model, self.locate(index, table)[0]).values())[:1]
            chunks = table.chunks(Request(numbers, [] if numbers else [0]))
            return sum(len(chunk.places) for chunk in chunks)


def _described(table: Table, model: Schema, positions: Positions) -> Schema:
    pairs = zip(model.names, positions.trained, strict=True)
    aliases = {name: table.names[i] for name, i in pairs if i is not None}
    label, id_, weight = (None if i is None else table.name(i) for i in positions[1:4])
    return Schema(
        list(aliases),
        table.names,
        table.named,
        label,
        id_,
        weight,
        image_shape=model.image_shape,
        categorical=[name for name in model.categorical if name in aliases],
        sparse=model.sparse,
        aliases=aliases,
        decimal=table.declared.get("decimal") or None,
    )


def _choose_kept(table: Table, positions: Positions, keep: Keep) -> list[int]:
    """List the columns that `keep` stands for, in the file's order."""
    width = len(table.names)
    if keep == "all":
        used, padding = {*positions.trained, *positions[1:4]}, range(width - table.padding, width)
        return [i for i in range(width + len(table.beside)) if i in used or i not in padding]
    finder, beside, chosen = Finder(table.names, table.aliases), Finder(table.beside), set()
    for item in [keep] if isinstance(keep, str) else keep or ():
        known, at = (
            finder.named(str(item)) is not None,
            beside.named(str(item).removeprefix("obs/")),
        )
        items = (
            [item] if known or "," not in str(item) else list(map(str.strip, str(item).split(",")))
        )
        context = f"{table.where}, the columns to keep"
        chosen.update(finder.select_all(items, context) if known or at is None else [width + at])
    return sorted(chosen)


def _own_schema(plan: QueryPlan, first: Table, verbatim: bool) -> Any:
    """Find for each kept column a type that holds its values in every shard."""
    import pyarrow as pa

    from hisosom_cli.io.readers.kept import common_type, survey

    seen: list[set[Any]] = [
        {pa.string()} if verbatim and first.plain_text else set() for _ in plan.kept_names
    ]
    for index, table in plan.tables(first):
        positions, kept = plan.locate(index, table)
        trained = set(numeric_columns(plan.model, positions).values())
        survey(table, dict(zip(kept, seen, strict=True)), trained)
    types = (common_type(traits, i in trained) for i, traits in zip(kept, seen, strict=True))
    return pa.schema(zip(plan.kept_names, types, strict=True), first.declared.get("metadata"))


def plan_query(
    source: Source,
    schema: Schema,
    *,
    lenient: bool = False,
    id_column: str | None = None,
    block_cells: int = BLOCK_CELLS,
    fallback: Source | None = None,
    keep: Keep = None,
    verbatim: bool = False,
    copies: int = 1,
) -> QueryPlan:
    """Plan blocks in the columns of the model's `schema`, NaN for those that the input lacks.

    `lenient` accepts a file that lacks some columns and has strange ones. `fallback` holds the
    training file's settings. `keep` chooses `Block.own`, in which the cells of a text file are
    numbers where that loses nothing, or with `verbatim` all text, as they were written.
    A block has at most `block_cells // len(schema.names)` rows. In the plan's schema, `aliases`
    gives the input's name for each of the model's columns.
    """
    paths, folders = list_shards(source)
    usual = fallback or Source(())
    compensate, missing = source.compensate or usual.compensate, source.missing or usual.missing
    source = replace(source, compensate=compensate, missing=missing)
    beside = [name for name in (schema.label, schema.id, schema.weight, id_column) if name]
    like = replace(schema, decimal=schema.decimal or usual.decimal)
    hints, rules = (
        Hints(True, beside, usual.key, like, bool(keep), folders),
        Rules(True, lenient, id_column),
    )
    files = frozenset(path.resolve() for path in usual.paths)
    plan = QueryPlan(
        source, paths, hints, rules, schema, block_cells, fallback=usual, training_files=files
    )
    with ExitStack() as stack:
        table = plan.open(0, stack)
        positions, _ = plan.locate(0, table)
        names = [table.name(i) for i in _choose_kept(table, positions, keep)]
        plan = replace(plan, found=_described(table, schema, positions), kept_names=names)
        own_schema = _own_schema(plan, table, verbatim) if names else None
        dtype = float_type(table, schema, positions) if len(paths) == 1 else np.dtype(float)
        return plan.holding(table, stack, dtype=dtype, own_schema=own_schema, copies=copies)
