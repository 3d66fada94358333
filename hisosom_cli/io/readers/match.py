"""The one check that two sources are the same table, and where one has the other's columns.

It serves the shards of a training, the files of a query, and a training that goes on from a model.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers.cells import as_texts
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.table import LABEL_NAMES, Table

_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
is_id_name = re.compile(rf"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]|{_INDEX.pattern}").fullmatch
_GEO = {"lat": "latitudes", "lon": "longitudes", "levels": "levels", "units": "unit"}
# In degrees, about 10 m: more than float32 loses, and less than any grid's spacing.
_SAME_PLACE = 1e-4

Places = dict[str, int]  # the name in the training data -> the position in another file


class Rules(NamedTuple):
    query: bool = False  # it may lack columns, and may have only the model's
    lenient: bool = False  # the caller has said which columns to use, so others do not matter
    id_column: str | None = None
    is_training_file: bool = False


class Positions(NamedTuple):
    """Where one file has the columns of each role."""

    trained: Sequence[int | None]  # for each of `Schema.names`; None where the file lacks it
    label: int | None = None
    id: int | None = None
    weight: int | None = None
    watched: Sequence[int] = ()  # left out on a guess that they are text, which must hold


def _find_named(table: Table, names: Sequence[str]) -> int | None:
    """Find the first column, or else array beside the data, with one of the lower-case names."""
    own = table.names if table.named and not table.plain else []
    found = {
        name.lower(): i
        for i, name in reversed([*enumerate(own), *enumerate(table.beside, len(table.names))])
    }
    return next((found[name] for name in names if name in found), None)


def auto_label(table: Table) -> int | None:
    return _find_named(table, LABEL_NAMES) if table.label is None else table.label


def auto_id(table: Table) -> int | None:
    indexes = (i for i, name in enumerate(table.names) if table.named and _INDEX.fullmatch(name))
    return next(
        (i for i in chain([_find_named(table, ["id"]), table.id], indexes) if i is not None), None
    )


def _agree(ours: Any, theirs: Any, key: str) -> bool:
    if isinstance(ours, str) and isinstance(theirs, str):  # m s**-1, m s^-1 and m s-1 are one
        return re.sub(r"[\s*^]", "", ours.lower()) == re.sub(r"[\s*^]", "", theirs.lower())
    if np.shape(ours) != np.shape(theirs) or str in map(type, [*ours, *theirs]):
        return bool(ours == theirs)
    gap, scale = np.subtract(ours, theirs), np.abs(theirs)
    gap = (gap + 180) % 360 - 180 if key.startswith("longitudes") else gap
    near = _SAME_PLACE * min(1, scale.max(initial=0))  # wavelengths in metres are far smaller
    return bool((np.abs(gap) <= near + 1e-6 * scale).all())


def _described(value: Any) -> str:
    if isinstance(value, str) or len(value) < 3 or str in map(type, value):
        return shown(value) if isinstance(value, str) else ", ".join(as_texts(value[:8])) or "none"
    return f"{len(value)} from {value[0]:g} to {value[-1]:g}"


def _declarations(axes: dict[str, Any], geo: Any, units: dict[str, str]) -> dict[str, Any]:
    grid = {word: geo.get(key, []) for key, word in _GEO.items()} if geo else {}
    return (
        grid
        | axes
        | {f"unit of {shown(n)}": u.strip("[]") for n, u in units.items()}
        | {"variable": ""}
    )


def check_alike(table: Table, schema: Schema) -> None:
    """Refuse a table that declares another grid, level, quantity or unit than `schema` does."""
    places = locate(table, schema) if table.units else {}
    units = {
        name: table.units[i] for name, i in places.items() if table.units.get(i, "").startswith("[")
    }
    theirs = _declarations(schema.axes, schema.geo, schema.units)
    for key, value in _declarations(
        table.declared.get("axes", {}), table.declared.get("geo"), units
    ).items():
        if "" not in (value, due := theirs.get(key, "")) and not _agree(value, due, key):
            raise InputError(
                f"{table.where} differs from the training data in its {key}: "
                f"{_described(value)}, against {_described(due)}. Convert, reorder or regrid it "
                "first, or correct its attributes if they mean the same."
            )


def locate(table: Table, schema: Schema) -> Places:
    """Find the training data's columns by name or, unless both have names, by position."""
    by_position = zip(schema.file_names, range(len(table.names)), strict=False)
    return _by_name(table, schema) if table.named and schema.named else dict(by_position)


def _by_name(table: Table, schema: Schema) -> Places:
    finder = Finder(table.names, table.aliases)
    places = {name: i for name in schema.file_names if (i := finder.exact(name)) is not None}
    taken = set(places.values())
    spellings = [(name, name) for name in schema.names + schema.file_names]
    for spelling, name in [*spellings, *schema.aliases.items()]:
        if name not in places and (i := finder.named(spelling)) is not None and i not in taken:
            places[name] = i
            taken.add(i)
    return places


def _shard_places(table: Table, schema: Schema, rules: Rules) -> Places:
    places, width = locate(table, schema), len(table.names)
    places |= {name: width + at for at, name in enumerate(table.beside) if name not in places}
    taken, roles = set(places.values()), [schema.label, schema.id, schema.weight]
    extra = [name for i, name in enumerate(table.names[: width - table.padding]) if i not in taken]
    lacking = [name for name in schema.names + roles if name and name not in places]
    if not (table.named and schema.named) and (extra or width < len(schema.file_names)):
        problem = f"has {width - table.padding} columns, and not {len(schema.file_names)}"
    elif lacking or (extra and not rules.lenient):
        problem = f"lacks {listed(lacking)}" if lacking else f"has {listed(extra)}"
    else:
        return places
    raise refusal(
        f"{table.where} {problem}, unlike the first file. Files that are read together need the "
        "same columns, or at least those that data.columns names."
    )


def _by_array(table: Table, schema: Schema) -> Places:
    """For a model of joined arrays, let Y, or Y_test, stand for the model's Y."""
    finder, places = Finder(schema.file_names), Places()
    for key, span in table.parts.items():
        stems = (finder.array(key[:end]) for end in range(len(key), 0, -1))
        columns = next((found for found in stems if len(found) == len(span)), None)
        if columns is None or schema.named or schema.file_names[columns[0]] in places:
            return {}
        places |= {schema.file_names[i]: at for i, at in zip(columns, span, strict=True)}
    return places if any(name in places for name in schema.names) else {}


def _by_width(table: Table, schema: Schema, rules: Rules, aside: set[int | None]) -> Places:
    widths = {len(schema.names): schema.names, len(schema.file_names): schema.file_names}
    width = len(table.names)
    for positions in (range(width), [i for i in range(width) if i not in aside]):
        # An empty last column is either unknown values or a trailing separator.
        ends = [len(positions), len(positions) - bool(table.padding)]
        readings = [dict(zip(widths[n], positions, strict=False)) for n in ends if n in widths]
        if len(positions) == len(schema.names) < width:
            readings = [dict(zip(schema.names, positions, strict=True))]
        if not readings:
            continue
        if len(widths) == 1 and schema.names != schema.file_names and not rules.is_training_file:
            raise InputError(
                f"{table.where} has no column names, so its order may be the model's "
                f"({listed(schema.names)}) or the training file's ({listed(schema.file_names)}). "
                "Save it as CSV or Parquet with these names above its columns."
            )
        if not rules.lenient and any(readings[0][n] != readings[-1][n] for n in schema.names):
            raise refusal(
                f"{table.where}: the lines end with a separator, so they may have {width} columns "
                f"or {width - 1}. Remove it, or say with known= that the last value is unknown."
            )
        return readings[0]
    others = f" or the training file's {len(schema.file_names)}" if len(widths) > 1 else ""
    raise InputError(
        f"{table.where} has {width} columns and no names that the model knows, so it needs the "
        f"model's {len(schema.names)}{others}. Leave unknown cells empty, or add a header with "
        f"names from {listed(schema.names)}."
    )


def _query_places(table: Table, schema: Schema, rules: Rules, id_: int | None) -> Places:
    aside = {table.id, auto_id(table), auto_label(table), id_}
    if not table.named:
        return _by_array(table, schema) or _by_width(table, schema, rules, aside)
    places = _by_name(table, schema)
    lacking = [name for name in schema.names if name not in places]
    used = aside | set(places.values()) | set(table.unusable)
    strange = [name for i, name in enumerate(table.names) if i not in used and not is_id_name(name)]
    some = len(lacking) < len(schema.names)
    if not lacking or (some and not strange):
        return places
    as_wide = len(table.names) in (len(schema.names), len(schema.file_names))
    if not schema.named and (not some or as_wide):
        return _by_width(table, schema, rules, aside)
    if not some:
        raise InputError(
            f"{table.where} has none of the model's columns, {listed(schema.names)}. It has "
            f"{listed(table.names)}. Rename them, or remove the header to match by position."
        )
    if not rules.lenient:
        raise refusal(
            f"{table.where} lacks the model's {listed(lacking)} and has {listed(strange)}, which "
            "the model does not know. Rename them, or say with known= which columns to use."
        )
    return places


def line_up(table: Table, schema: Schema, rules: Rules) -> Positions:
    """Find the columns of `schema` in `table`, or refuse it as another table."""
    given = None
    if rules.id_column is not None:
        finder = Finder(table.names + table.beside)
        given, *more = finder.select(rules.id_column, f"{table.where}, the id column")
        if more:
            raise InputError(f"{table.where}: the id must be one column, not {len(more) + 1}.")
    check_alike(table, schema)
    places = (
        _query_places(table, schema, rules, given)
        if rules.query
        else _shard_places(table, schema, rules)
    )
    trained = [places.get(name) for name in schema.names]
    places = {name: len(table.names) + at for at, name in enumerate(table.beside)} | places

    def role(name: str | None, auto: int | None = None) -> int | None:
        return places.get(name or "", auto if rules.query and auto not in trained else None)

    watched = [
        places[name]
        for name, why in schema.left_out.items()
        if "text" in why and name in places and not is_id_name(name)
    ]
    return Positions(
        trained,
        role(schema.label, auto_label(table)) if schema.label else None,
        role(schema.id, auto_id(table)) if given is None else given,
        role(schema.weight),
        watched if table.guessed and not rules.query else (),
    )
