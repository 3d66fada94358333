"""Open training data: give each column its role, and read the shards as one table."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers import survey
from hisosom_cli.io.readers.blocks import Plan, float_type, no_rows, read_blocks
from hisosom_cli.io.readers.files import describe
from hisosom_cli.io.readers.formats import open_table
from hisosom_cli.io.readers.table import BLOCK_CELLS, EMPTY, KEY, Hints, Table
from hisosom_cli.io.readers.types import STDIN, Block, Roles, Rows, Source


def open_training(source: Source, roles: Roles, block_cells: int = BLOCK_CELLS) -> Rows:
    """Settle the schema now; rows are read, and checked, as `blocks` is walked."""
    if not source.paths:
        raise InputError("No data file is named. Set data.path.")
    for path in source.paths:
        if source.in_memory is None and (path == STDIN or path.is_fifo()):
            raise InputError(f"Training reads its data twice, so save {describe(path)} to a file.")
    hints = Hints(beside=[str(role) for role in (roles.label, roles.id, roles.weight)])
    with ExitStack() as stack:
        table = open_table(source.paths[0], source, hints, stack)
        plan, left_out = _assign(table, roles, source, hints)
        dtype = float_type(table, plan)
        for path in source.paths[1:]:
            with ExitStack() as inner:
                shard = open_table(path, source, hints, inner)
                dtype = np.promote_types(dtype, float_type(shard, _aligned(table, shard, plan)))
        kept = stack.pop_all()

    def blocks() -> Iterator[Block]:
        count = 0
        for index, path in enumerate(source.paths):
            with ExitStack() if index else kept as stack:
                shard = open_table(path, source, hints, stack) if index else table
                for block in read_blocks(shard, _aligned(table, shard, plan), dtype, block_cells):
                    count += len(block.x)
                    yield block
        if not count:
            raise no_rows(table.where)

    return Rows(_schema(table, plan, left_out), blocks())


def _schema(table: Table, plan: Plan, left_out: dict[int, str]) -> Schema:
    width = len(table.names)
    while width > len(table.names) - table.padding and left_out.get(width - 1) == EMPTY:
        width -= 1  # only a trailing separator
    label, id_, weight = (None if i is None else table.name(i) for i in plan[1:])
    return Schema(
        names=[table.names[i] for i in plan.numbers],
        file_names=table.names[:width],
        named=table.named,
        label=label,
        id=id_,
        weight=weight,
        left_out={table.names[i]: left_out[i] for i in sorted(left_out) if i < width},
        image_shape=table.image_shape if plan.numbers == list(range(width)) else None,
    )


def _one_column(table: Table, role: str, item: str | int | None) -> int | None:
    if item is None or (item == "auto" and role != "weight"):
        return None
    if isinstance(item, str) and item not in table.names:
        for name in (item, item.lstrip("/"), item.removeprefix("obs/")):
            if name in table.beside:
                return len(table.names) + table.beside.index(name)
    try:
        found = Finder(table.names).select(item, f"{table.where}, data.{role}")
    except InputError as error:
        if str(item).lower() in ("none", "no", "false", "off"):
            raise InputError(f"{error} For no {role}, set data.{role} to null.") from None
        if not table.beside:
            raise
        raise InputError(
            f"{error} Arrays with a value a row: {listed(table.beside, 20)}."
        ) from None
    if len(found) > 1:
        raise InputError(f"{table.where}: data.{role} names {len(found)} columns. Name one.")
    return found[0]


def _assign(
    table: Table, roles: Roles, source: Source, hints: Hints
) -> tuple[Plan, dict[int, str]]:
    """Each column's role, and the reason for each column that has none."""
    finder, everything = Finder(table.names), range(len(table.names))
    excluded = set(finder.select_all(roles.exclude, f"{table.where}, data.exclude"))
    asked = finder.select_all(roles.columns or (), f"{table.where}, data.columns")
    label = _one_column(table, "label", roles.label)
    id_ = _one_column(table, "id", roles.id)
    weight = _one_column(table, "weight", roles.weight)
    taken = {*asked, *excluded, label, id_, weight}
    if roles.label == "auto" and survey.auto_label(table) not in taken:
        label = survey.auto_label(table)
    if roles.id == "auto" and survey.auto_id(table) not in taken | {label}:
        id_ = survey.auto_id(table)

    wanted = [i for i in asked or everything if i not in excluded and i not in (label, id_, weight)]
    left_out = dict.fromkeys(set(everything) - set(wanted), "not in data.columns")
    left_out |= dict.fromkeys(excluded, "in data.exclude")
    unusable, ids = _judge(table, wanted, bool(asked), roles.id is not None, source, hints)
    left_out |= unusable | ids
    if roles.id == "auto" and id_ is None:
        id_ = next((i for i, why in ids.items() if why == "row counter"), None)
    for position in (label, weight, id_):
        left_out.pop(-1 if position is None else position, None)
    if id_ is not None:
        left_out[id_] = ids.get(id_) or (KEY if table.unusable.get(id_) == KEY else "id")
    numbers = [i for i in wanted if i not in left_out]
    if not numbers and {left_out.get(i) for i in wanted} == {EMPTY}:
        raise no_rows(table.where)
    if not numbers:
        reasons = [f"{shown(table.name(i))} ({why})" for i, why in sorted(left_out.items())]
        raise InputError(
            f"{table.where} has no numeric column to train on. Left out: "
            f"{', '.join(reasons[:6]) or 'the label and weight'}. Check "
            "data.delimiter, data.header and data.columns."
        )
    return Plan(numbers, label, id_, weight), left_out


def _judge(
    table: Table, wanted: list[int], asked: bool, find_ids: bool, source: Source, hints: Hints
) -> tuple[dict[int, str], dict[int, str]]:
    """The wanted columns that cannot be trained on, and those that look like ids.

    A column that the user `asked` for is read as numbers whatever it looks like.
    """
    unusable = {i: why for i in wanted if (why := table.unusable.get(i))}
    if asked:
        unusable = {i: why for i, why in unusable.items() if why == EMPTY}
    numeric = [i for i in wanted if i not in unusable]
    ids: dict[int, str] = {}
    if numeric:
        head = survey.first_rows(table, numeric)
        unusable |= {numeric[i]: EMPTY for i in np.flatnonzero(np.isnan(head).all(axis=0))}
        if find_ids and not asked and not table.plain:
            whole = (head == np.round(head)).all(axis=0)
            ids = {
                i: "id"
                for i in np.compress(whole, numeric).tolist()
                if survey.is_id_name(table.names[i])
            }
            ids |= dict.fromkeys(survey.counters(table, numeric, head), "row counter")
    kinds = survey.later_kinds(table, [i for i, why in unusable.items() if why == EMPTY])
    for path in source.paths[1:]:
        kinds |= _kinds_in_shard(table, path, kinds, source, hints)
    unusable = {i: why for i, why in (unusable | kinds).items() if why}
    return unusable, ids if len(ids) + len(unusable) < len(wanted) else {}


def _kinds_in_shard(
    first: Table, path: Path, kinds: dict[int, str | None], source: Source, hints: Hints
) -> dict[int, str | None]:
    real = len(first.names) - first.padding
    empty = [i for i, why in kinds.items() if why == EMPTY and (i < real or not first.named)]
    if not empty:
        return {}
    with ExitStack() as stack:
        shard = open_table(path, source, hints, stack)
        empty = [i for i in empty if i < len(shard.names)]
        there = _aligned(first, shard, Plan(empty)).numbers
        return dict(zip(empty, survey.later_kinds(shard, there).values(), strict=True))


def _aligned(first: Table, shard: Table, plan: Plan) -> Plan:
    """The same plan in the positions of another shard."""
    if shard is first:
        return plan
    remedy = "Files that are read together need the same columns."
    by_name = first.named and shard.named
    ours, theirs = (t.names[: len(t.names) - t.padding] for t in (first, shard))
    finder = Finder(shard.names + shard.beside)
    if by_name:
        known = Finder(first.names)
        if extra := [name for name in theirs if known.named(name) is None]:
            raise InputError(f"{shard.where} has {listed(extra)}, unlike {first.where}. {remedy}")
    elif max(len(ours), len(theirs)) > min(len(first.names), len(shard.names)):
        raise InputError(
            f"{shard.where} has {len(theirs)} columns, but {first.where} has {len(ours)}. {remedy}"
        )

    def moved(position: int) -> int:
        if not by_name and position < min(len(first.names), len(shard.names)):
            return position
        if (found := finder.named(first.name(position))) is None:
            name = shown(first.name(position))
            raise InputError(f"{shard.where} lacks {name}, which {first.where} has. {remedy}")
        return found

    label, id_, weight = (None if i is None else moved(i) for i in plan[1:])
    return Plan([moved(i) for i in plan.numbers], label, id_, weight)
