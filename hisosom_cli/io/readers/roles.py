"""Give each column of the training data its role, and say why the others are left out.

The first rows only suggest that a column is empty, counts the rows or has few values. Each such
check reads on only as long as a suspect is left, which in most files is not at all.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import compress
from typing import Any

import numpy as np

from hisosom_cli.columns.clocks import find_clocks
from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.cells import EMPTY
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.match import auto_id, auto_label, check_alike, is_id_name, locate
from hisosom_cli.io.readers.table import INDEX, KEY, Chunk, Request, Table, no_rows
from hisosom_cli.io.readers.types import Roles

MOST_CATEGORIES = 20  # text with more values is names or prose, and would take a column for each
_COUNTER = "row counter"
_FEWEST_COUNTED = 3  # rows; fewer rise by one too easily
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE]-\d+)?")
# Beside two-letter codes such as EU, NA is a place (or Na an element) and not a gap.
_CODE = re.compile(r"(?!(?i:na|no|ok|on|up|mr|ms|dr|ja))[A-Z][A-Za-z]")

# Yields each shard in turn, and its position for each position in the first.
EveryShard = Callable[[], Iterator[tuple[Table, dict[int, int]]]]


def _scan(
    shards: EveryShard, alive: set[int], numbers: bool
) -> Iterator[tuple[Table, list[int], Chunk]]:
    """Read the columns that are `alive` in every shard, until the caller has ruled all out."""
    for shard, there in shards() if alive else ():
        ours = sorted(alive & there.keys())
        theirs = [there[i] for i in ours]
        for chunk in shard.chunks(Request(theirs) if numbers else Request([], theirs)):
            yield shard, ours, chunk
            if not alive:
                return


def _counters(alive: set[int], shards: EveryShard) -> set[int]:
    """Keep the suspects that rise by one from row to row in every shard."""
    total, previous, last = 0, None, np.empty(0)
    with suppress(InputError):  # if the cell is in a column that is trained on, reading reports it
        for shard, ours, chunk in _scan(shards, alive, numbers=True):
            x = np.vstack([last, chunk.x]) if shard is previous else chunk.x.astype(float)
            alive -= set(np.compress((np.diff(x, axis=0) != 1).any(axis=0), ours).tolist())
            total, previous, last = total + len(chunk.x), shard, x[-1:]
        return alive if total >= _FEWEST_COUNTED else set()
    return set()


def _later_kinds(table: Table, alive: set[int], shards: EveryShard) -> dict[int, str | None]:
    """Judge columns that start empty by their first filled cells, and note their units."""
    kinds: dict[int, str | None] = dict.fromkeys(alive, EMPTY)
    for shard, ours, chunk in _scan(shards, alive, numbers=table.plain):
        kinds |= dict.fromkeys(compress(ours, ~np.isnan(chunk.x).all(axis=0)))
        for i, column in zip(ours, chunk.columns, strict=False):
            if i in alive:
                kinds[i], unit = cells.judge(cells.filled(shard.texts(column).tolist()))
                table.units |= {i: unit} if unit else {}
        alive -= {i for i in alive if kinds[i] != EMPTY}
    return kinds


def _judge(
    table: Table, wanted: list[int], asked: bool, find_ids: bool, shards: EveryShard
) -> tuple[dict[int, str], dict[int, str]]:
    """Find the wanted columns that cannot be trained on, and those that look like ids.

    A column that the user `asked` for is read as numbers whatever it looks like.
    """
    unusable = {
        i: why for i in wanted if (why := table.unusable.get(i)) and (why == EMPTY or not asked)
    }
    find_ids = find_ids and not asked and not table.plain
    numeric, suspects = [i for i in wanted if i not in unusable], set()
    ids = {table.id: INDEX} if find_ids and table.id is not None and table.id in numeric else {}
    named = [i for i in numeric if find_ids and is_id_name(table.names[i]) and i not in ids]
    head = table.head([], named) if named else None
    for i, column in zip(named, head.columns if head else (), strict=False):
        texts = table.texts(column).tolist()
        if any(texts) and not any(map(_FRACTION.fullmatch, texts)):
            ids[i] = "id"
        if texts[:2] in (["0", "1"], ["1", "2"]):
            suspects.add(i)
    numeric, clocks = [i for i in numeric if i not in ids], {}
    if numeric and not table.sparse:
        x = head.x if (head := table.head(numeric)) else np.full((1, len(numeric)), np.nan)
        unusable |= dict.fromkeys(np.compress(np.isnan(x).all(axis=0), numeric).tolist(), EMPTY)
        counting = find_ids and (x[1:] == x[:-1] + 1).all(axis=0) & np.isin(x[0], (0, 1))
        suspects.update(np.compress(np.ravel(counting), numeric).tolist())
        if find_ids and table.named and len(x) > 1:
            names = [table.names[i] for i in numeric]
            clocks = {numeric[at]: "clock or counter" for at in find_clocks(names, x)}
    ids |= dict.fromkeys(sorted(_counters(suspects, shards)), _COUNTER)
    ids |= {i: why for i, why in clocks.items() if i not in ids}
    kinds = _later_kinds(table, {i for i, why in unusable.items() if why == EMPTY}, shards)
    unusable = {i: why for i, why in (unusable | kinds).items() if why}
    return unusable, {i: why for i, why in ids.items() if i not in unusable}


def _auto_categories(
    table: Table, reasons: dict[int, str], numeric: int, shards: EveryShard
) -> dict[int, str]:
    """Choose true/false columns, and text with few values if such columns outnumber the numeric.

    `reasons` says why each candidate is not numeric. The result says why each was chosen.
    """
    truths = {i for i, why in reasons.items() if why in (cells.BOOLEANS, cells.YES_OR_NO)}
    texts = {i for i, why in reasons.items() if why in (cells.TEXT, cells.CATEGORIES)}
    alive = truths | (texts if len(truths | texts) > numeric else set())
    seen, rows = {i: set[str]() for i in alive}, 0
    for shard, ours, chunk in _scan(shards, alive, numbers=False):
        rows += len(chunk.places)
        for i, column in zip(ours, chunk.columns, strict=True):
            seen[i].update(filter(None, shard.texts(column) if i in alive else ()))
        alive -= {i for i in alive if len(seen[i]) > MOST_CATEGORIES or is_id_name(table.names[i])}
    few = {i for i in alive if 1 < len(seen[i]) <= (rows if i in truths else rows / 2)}
    why = f"text with few values, in a table where such columns outnumber the {numeric} numeric"
    return {
        i: "true/false" if i in truths else why for i in few if i in truths or len(few) > numeric
    }


def _one_column(table: Table, role: str, item: str | int | None) -> int | None:
    if item is None or (item == "auto" and role != "weight"):
        return None
    name = str(item).lstrip("/").removeprefix("obs/")
    if item not in table.names and name in table.beside:
        return len(table.names) + table.beside.index(name)
    try:
        found = Finder(table.names, table.aliases).select(item, f"{table.where}, data.{role}")
    except InputError as error:
        more = f" Arrays with a value a row: {listed(table.beside, 20)}." if table.beside else ""
        raise refusal(f"{error}{more} For no {role}, set data.{role} to null.") from None
    if len(found) > 1:
        raise refusal(f"{table.where}: data.{role} names {len(found)} columns. Name one.")
    return found[0]


def _special_columns(table: Table, roles: Roles, taken: set[int]) -> dict[str, int | None]:
    """Find the label, the id and the weight. `auto` does not choose one of the `taken` columns."""
    found = {r: _one_column(table, r, getattr(roles, r)) for r in ("label", "id", "weight")}
    for role, auto in (("label", auto_label(table)), ("id", auto_id(table))):
        if getattr(roles, role) == "auto" and auto not in {*taken, *found.values()}:
            found[role] = auto
    return found


def _nothing_to_train_on(table: Table, wanted: list[int], left_out: dict[int, str]) -> InputError:
    if {left_out.get(i) for i in wanted} == {EMPTY}:
        return no_rows(table.where)
    reasons = [f"{shown(table.name(i))} ({why})" for i, why in sorted(left_out.items())]
    check = "data.delimiter, data.header, data.skip, data.missing and " if table.plain_text else ""
    return refusal(
        f"{table.where} has no numeric column to train on. Left out: "
        f"{', '.join(reasons[:6]) or 'the label and weight'}. Check {check}data.columns, or "
        "name categories in data.categorical."
    )


def assign(table: Table, roles: Roles, shards: EveryShard, like: Schema | None = None) -> Schema:
    """Settle the schema of the training data, whose first shard is `table`.

    The columns of an earlier model, `like`, keep their order, and no guess leaves them out.
    """
    finder, everything = Finder(table.names, table.aliases), range(len(table.names))
    auto = roles.categorical == "auto"
    excluded, asked, categorical = (
        finder.select_all(spec or (), f"{table.where}, data.{setting}")
        for setting, spec in (
            ("exclude", roles.exclude),
            ("columns", roles.columns),
            ("categorical", () if auto else roles.categorical),
        )
    )
    places = locate(table, like) if like else {}
    earlier = [places[name] for name in like.names if name in places] if like else []
    if like:
        check_alike(table, like)
        categorical += [places[name] for name in like.categorical if auto and name in places]
    categorical = [i for i in categorical if i not in excluded]
    special = _special_columns(table, roles, {*asked, *excluded, *categorical, *earlier})
    for role, position in special.items():
        if position in categorical or (categorical and table.sparse):
            raise refusal(
                f"{table.where} is sparse, so it has no categories. Remove data.categorical."
                if table.sparse
                else f"{table.where}: {shown(table.name(position or 0))} is in both "
                f"data.categorical and data.{role}. Keep it in one."
            )
    allowed = dict.fromkeys([*(asked or everything), *categorical])
    order, aside = dict.fromkeys([*earlier, *allowed]), {*excluded, *special.values()}
    wanted = [i for i in order if i in allowed and i not in aside]
    # Text that was asked for by name is wanted, however many numeric columns there are.
    worded = {
        i: why for i in wanted if auto and asked and (why := table.unusable.get(i, EMPTY)) != EMPTY
    }
    settled = {*categorical, *earlier, *worded}
    judged = [i for i in wanted if i not in settled]
    unusable, ids = _judge(table, judged, bool(asked), roles.id is not None, shards)
    ids = ids if len(ids) + len(unusable) < len(wanted) else {}  # or nothing would be left
    numeric = 0 if asked else len(wanted) - len(ids) - len(unusable)
    chosen = (
        _auto_categories(table, worded | unusable, numeric, shards) if auto and not like else {}
    )
    left_out = dict.fromkeys(set(everything) - set(wanted), "not in data.columns")
    left_out |= dict.fromkeys(excluded, "in data.exclude") | unusable | ids
    if roles.id == "auto" and special["id"] is None:
        special["id"] = next((i for i, why in ids.items() if why == _COUNTER), None)
    left_out = {i: why for i, why in left_out.items() if i not in (*special.values(), *chosen)}
    if (id_ := special["id"]) is not None:
        left_out[id_] = ids.get(id_) or (KEY if table.unusable.get(id_) == KEY else "id")
    if not (trained := [i for i in wanted if i not in left_out]):
        raise _nothing_to_train_on(table, wanted, left_out)
    for name, position in places.items() if like and like.named and table.named else ():
        table.names[position] = name  # which may differ in its case
    schema = _schema(table, trained, left_out, [i for i in trained if i in {*categorical, *chosen}])
    named: dict[str, Any] = {
        role: None if i is None else table.name(i) for role, i in special.items()
    }
    return replace(
        schema, **named, why_categorical={table.names[i]: chosen[i] for i in sorted(chosen)}
    )


def _schema(
    table: Table, trained: list[int], left_out: dict[int, str], categories: Sequence[int]
) -> Schema:
    names, width = table.names, len(table.names)
    while width > len(names) - table.padding and left_out.get(width - 1) == EMPTY:
        width -= 1  # only a trailing separator
    head = table.head([], categories) if categories else None
    columns = zip(categories, head.columns if head else (), strict=False)
    declared = {f.name: v for f in fields(Schema) if (v := table.declared.get(f.name)) or v == 0}
    if weights := declared.get("column_weights"):
        declared["column_weights"] = [weights[i] for i in trained]
    if trained != list(range(width)) and "image_shape" in declared:
        # An image keeps its shape where only masked cells are left out, and a field in any case.
        masked = trained == [i for i in range(width) if left_out.get(i) != EMPTY]
        declared |= {"pixels": trained} if masked or "geo" in declared else {"image_shape": None}
    return Schema(
        [names[i] for i in trained],
        names[:width],
        table.named,
        left_out={names[i]: left_out[i] for i in sorted(left_out) if i < width},
        categorical=[names[i] for i in categories],
        sparse=table.sparse,
        aliases=table.aliases,
        units={
            names[i]: table.units[i] for i in trained if i in table.units and i not in categories
        },
        na_is_category=[names[i] for i, c in columns if any(map(_CODE.fullmatch, table.texts(c)))],
        **declared,
    )
