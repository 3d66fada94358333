"""Open training data: settle its columns, and read the shards as one table."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers.blocks import Plan, float_type, list_shards
from hisosom_cli.io.readers.match import Rules, locate
from hisosom_cli.io.readers.roles import assign
from hisosom_cli.io.readers.table import BLOCK_CELLS, Hints, Table
from hisosom_cli.io.readers.types import Roles, Source


def _reading_like(plan: Plan, schema: Schema) -> Plan:
    return replace(plan, hints=plan.hints._replace(like=schema), model=schema)


def plan_training(
    source: Source, roles: Roles, block_cells: int = BLOCK_CELLS, *, like: Schema | None = None
) -> Plan:
    """Settle the schema from the head of the first shard, and from more only where in doubt.

    `like` is the schema of a model to go on from. The data is then held to its grid and units as
    a query is, and the columns that both have come in its order.
    """
    paths, folders = list_shards(source)
    beside = [str(role) for role in (roles.label, roles.id, roles.weight)]
    hints, rules = Hints(beside=beside, folders=folders), Rules(lenient=bool(roles.columns))
    plan = _reading_like(
        Plan(source, paths, hints, rules, hints.like, block_cells), like or hints.like
    )
    with ExitStack() as stack:
        table = plan.open(0, stack)
        if table.declared.get("decimal") == "":  # its numbers do not show their mark; another's may
            marks = (shard.declared.get("decimal") for _, shard in plan.tables(table))
            if mark := next(filter(None, marks), None):
                table = _reading_like(plan, replace(plan.model, decimal=mark)).open(0, stack)
        told: dict[str, Any] = {key: table.declared.get(key) for key in ("decimal", "first_index")}
        plan = _reading_like(
            plan, Schema([], table.names, table.named, aliases=table.aliases, **told)
        )

        def every_shard() -> Iterator[tuple[Table, dict[int, int]]]:
            for _, shard in plan.tables(table):
                places = locate(shard, plan.model)
                yield (
                    shard,
                    {i: places[name] for i, name in enumerate(table.names) if name in places},
                )

        schema = assign(table, roles, every_shard, like)
        if like:  # its units hold, though this file may leave them out
            schema = replace(schema, units=schema.units | like.units)
        plan, dtype = _reading_like(plan, schema), np.dtype(np.float32)
        for index, shard in plan.tables(table):
            if (dtype := float_type(shard, schema, plan.locate(index, shard)[0])) == np.float64:
                break
        if schema.decimal == "." and not source.decimal:  # the usual mark is not worth storing
            schema = replace(schema, decimal=None)
        return plan.holding(table, stack, model=schema, dtype=dtype)
