"""Give each column of the training data its role, and say why the others are left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers import survey
from hisosom_cli.io.readers.blocks import Positions, no_rows
from hisosom_cli.io.readers.table import EMPTY, INDEX, KEY, Table
from hisosom_cli.io.readers.types import Roles

_COUNTER = "row counter"
_FEWEST_COUNTED = 3  # rows; fewer rise by one too easily

# Each shard in turn, with its positions for the given ones of the first (None if it lacks one).
EveryShard = Callable[[Sequence[int]], Iterator[tuple[Table, list[int | None]]]]


def assign(table: Table, roles: Roles, shards: EveryShard) -> tuple[Schema, Positions]:
    """The schema, and the positions of its columns in `table`, which is the first shard."""
    finder, everything = Finder(table.names, table.aliases), range(len(table.names))
    excluded = set(finder.select_all(roles.exclude, f"{table.where}, data.exclude"))
    asked = finder.select_all(roles.columns or (), f"{table.where}, data.columns")
    categorical = finder.select_all(roles.categorical, f"{table.where}, data.categorical")
    categorical = [i for i in categorical if i not in excluded]
    label, id_, weight = _special_columns(table, roles, {*asked, *excluded, *categorical})
    _check_categorical(table, categorical, {label: "label", id_: "id", weight: "weight"})

    aside = excluded | {label, id_, weight}
    wanted = [i for i in dict.fromkeys([*(asked or everything), *categorical]) if i not in aside]
    left_out = dict.fromkeys(set(everything) - set(wanted), "not in data.columns")
    left_out |= dict.fromkeys(excluded, "in data.exclude")
    judged = [i for i in wanted if i not in categorical] if categorical else wanted
    units = table.units()
    unusable, ids = _judge(table, judged, bool(asked), roles.id is not None, shards, units)
    if len(ids) + len(unusable) == len(wanted):
        ids = {}  # nothing else is left to train on
    left_out |= unusable | ids
    if roles.id == "auto" and id_ is None:
        id_ = next((i for i, why in ids.items() if why == _COUNTER), None)
    for position in (label, weight, id_):
        left_out.pop(-1 if position is None else position, None)
    if id_ is not None:
        left_out[id_] = ids.get(id_) or (KEY if table.unusable.get(id_) == KEY else "id")
    trained = [i for i in wanted if i not in left_out]
    if not trained:
        raise _nothing_to_train_on(table, wanted, left_out)
    watched = [
        i for i, why in unusable.items() if "text" in why and not survey.is_id_name(table.names[i])
    ]
    positions = Positions(trained, label, id_, weight, watched=watched)
    schema = _schema(table, trained, positions, left_out, set(categorical))
    numbers = [i for i in trained if i in units and i not in categorical]
    return replace(schema, units={table.names[i]: units[i] for i in numbers}), positions


def _special_columns(
    table: Table, roles: Roles, taken: set[int]
) -> tuple[int | None, int | None, int | None]:
    """The label, the id and the weight. `auto` does not choose one of the `taken` columns."""
    label = _one_column(table, "label", roles.label)
    id_ = _one_column(table, "id", roles.id)
    weight = _one_column(table, "weight", roles.weight)
    if roles.label == "auto" and survey.auto_label(table) not in {*taken, id_, weight}:
        label = survey.auto_label(table)
    if roles.id == "auto" and survey.auto_id(table) not in {*taken, label, weight}:
        id_ = survey.auto_id(table)
    return label, id_, weight


def _one_column(table: Table, role: str, item: str | int | None) -> int | None:
    if item is None or (item == "auto" and role != "weight"):
        return None
    if isinstance(item, str) and item not in table.names:
        for name in (item, item.lstrip("/"), item.removeprefix("obs/")):
            if name in table.beside:
                return len(table.names) + table.beside.index(name)
    try:
        found = Finder(table.names, table.aliases).select(item, f"{table.where}, data.{role}")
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


def _check_categorical(table: Table, categorical: list[int], roles: dict[int | None, str]) -> None:
    if categorical and table.sparse:
        raise InputError(
            f"{table.where} is sparse, so it has no categories. Remove data.categorical."
        )
    for position in categorical:
        if position in roles:
            raise InputError(
                f"{table.where}: {shown(table.name(position))} is in both data.categorical and "
                f"data.{roles[position]}. Keep it in one."
            )


def _nothing_to_train_on(table: Table, wanted: list[int], left_out: dict[int, str]) -> InputError:
    if {left_out.get(i) for i in wanted} == {EMPTY}:
        return no_rows(table.where)
    reasons = [f"{shown(table.name(i))} ({why})" for i, why in sorted(left_out.items())]
    check = "data.delimiter, data.header and " * table.plain_text
    return InputError(
        f"{table.where} has no numeric column to train on. Left out: "
        f"{', '.join(reasons[:6]) or 'the label and weight'}. Check {check}data.columns, or "
        "name categories in data.categorical."
    )


def _judge(
    table: Table,
    wanted: list[int],
    asked: bool,
    find_ids: bool,
    shards: EveryShard,
    units: dict[int, str],
) -> tuple[dict[int, str], dict[int, str]]:
    """The wanted columns that cannot be trained on, and those that look like ids.

    A column that the user `asked` for is read as numbers whatever it looks like.
    """
    unusable = {i: why for i in wanted if (why := table.unusable.get(i))}
    if asked:
        unusable = {i: why for i, why in unusable.items() if why == EMPTY}
    numeric = [i for i in wanted if i not in unusable]
    find_ids = find_ids and not asked and not table.plain
    ids = dict.fromkeys(survey.named_like_ids(table, numeric) if find_ids else (), "id")
    if find_ids and table.id in numeric:
        ids[table.id] = INDEX
    numeric = [i for i in numeric if i not in ids]
    if numeric and not table.sparse:
        chunk = survey.first_chunk(table, numeric)
        head = chunk.x.astype(float) if chunk else np.full((1, len(numeric)), np.nan)
        unusable |= {numeric[i]: EMPTY for i in np.flatnonzero(np.isnan(head).all(axis=0))}
        if find_ids:
            suspects = np.compress(survey.counter_suspects(head), numeric).tolist()
            ids |= dict.fromkeys(_counters(suspects, shards), _COUNTER)
    named = [i for i, why in ids.items() if why == "id"]
    ids |= dict.fromkeys(_counters(survey.starting_to_count(table, named), shards), _COUNTER)
    kinds = _later_kinds([i for i, why in unusable.items() if why == EMPTY], shards, units)
    unusable = {i: why for i, why in (unusable | kinds).items() if why}
    return unusable, {i: why for i, why in ids.items() if i not in unusable}


def _counters(suspects: list[int], shards: EveryShard) -> list[int]:
    """The suspects that rise by one from row to row in every shard."""
    alive, total = np.ones(len(suspects), bool), 0
    for shard, there in shards(suspects) if suspects else ():
        rising, count = survey.still_counting(shard, [i for i in there if i is not None])
        alive[[i is not None for i in there]] &= rising
        total += count
        if not alive.any():
            break
    return np.compress(alive, suspects).tolist() if total >= _FEWEST_COUNTED else []


def _later_kinds(
    empty: list[int], shards: EveryShard, units: dict[int, str]
) -> dict[int, str | None]:
    """What the columns that start empty turn out to hold, in any shard. Adds to `units`."""
    kinds: dict[int, str | None] = dict.fromkeys(empty, EMPTY)
    for shard, there in shards(empty) if empty else ():
        pairs = zip(empty, there, strict=True)
        open_ = {i: at for i, at in pairs if at is not None and kinds[i] == EMPTY}
        kinds.update(zip(open_, survey.later_kinds(shard, list(open_.values())), strict=True))
        found = shard.units()
        units |= {i: found[at] for i, at in open_.items() if at in found}
        if EMPTY not in kinds.values():
            break
    return kinds


def _schema(
    table: Table,
    trained: list[int],
    positions: Positions,
    left_out: dict[int, str],
    categorical: set[int],
) -> Schema:
    width = len(table.names)
    while width > len(table.names) - table.padding and left_out.get(width - 1) == EMPTY:
        width -= 1  # only a trailing separator
    label, id_, weight = (None if i is None else table.name(i) for i in positions.roles)
    categories = [i for i in trained if i in categorical]
    head = survey.first_chunk(table, [], categories) if categories else None
    coded = zip(categories, head.texts, strict=True) if head else ()
    schema = Schema(
        names=[table.names[i] for i in trained],
        file_names=table.names[:width],
        named=table.named,
        label=label,
        id=id_,
        weight=weight,
        left_out={table.names[i]: left_out[i] for i in sorted(left_out) if i < width},
        categorical=[table.names[i] for i in categories],
        sparse=table.sparse,
        aliases=table.aliases,
        decimal=table.decimal or None,
        na_is_category=[table.names[i] for i, texts in coded if survey.na_is_code(set(texts))],
        first_index=table.first_index,
    )
    return _with_picture(schema, table, trained)


def _with_picture(schema: Schema, table: Table, trained: list[int]) -> Schema:
    """Keep an image's shape if all its cells are trained on, and a field's in any case."""
    if table.column_weights is not None:
        weights = [float(table.column_weights[i]) for i in trained]
        schema = replace(schema, column_weights=weights)
    if table.pixels is None and trained == list(range(len(schema.file_names))):
        return replace(schema, image_shape=table.image_shape, geo=table.geo)
    if table.pixels is None and table.geo is None:
        return schema
    pixels = trained if table.pixels is None else [int(table.pixels[i]) for i in trained]
    return replace(schema, image_shape=table.image_shape, geo=table.geo, pixels=pixels)
