"""Find a model's columns in a query file: by name, by array, or by the file's width."""

from typing import NamedTuple

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers import survey
from hisosom_cli.io.readers.blocks import Positions
from hisosom_cli.io.readers.table import Table


class Rules(NamedTuple):
    lenient: bool  # the caller has said which columns are known
    id_column: str | None
    is_training_file: bool


def match(table: Table, schema: Schema, rules: Rules) -> Positions:
    places = _places(table, schema, rules)
    trained = [places.get(name) for name in schema.names]

    def role(name: str | None, auto: int | None = None) -> int | None:
        if name in places:
            return places[name]
        if name in table.beside:
            return len(table.names) + table.beside.index(name)
        return None if auto in trained else auto

    id_ = role(schema.id, survey.auto_id(table))
    if rules.id_column is not None:
        id_ = _id_position(table, rules.id_column)
    label = role(schema.label, survey.auto_label(table)) if schema.label else None
    return Positions(trained, label, id_, role(schema.weight))


def _id_position(table: Table, id_column: str) -> int:
    found = Finder(table.names + table.beside).select(id_column, f"{table.where}, the id column")
    if len(found) > 1:
        raise InputError(f"{table.where}: the id must be one column, not {len(found)}.")
    return found[0]


def _places(table: Table, schema: Schema, rules: Rules) -> dict[str, int]:
    """Where the file has each of the training file's columns."""
    aside = {table.id, survey.auto_id(table), survey.auto_label(table)}
    aside.add(None if rules.id_column is None else _id_position(table, rules.id_column))
    if not table.named:
        return _by_array(table, schema) or _by_width(table, schema, rules, aside)
    places = _by_name(table, schema)
    lacking = [name for name in schema.names if name not in places]
    used = aside | set(places.values()) | set(table.unusable)
    strange = [n for i, n in enumerate(table.names) if i not in used and not survey.is_id_name(n)]
    some = len(lacking) < len(schema.names)
    if not lacking or (some and not strange):
        return places
    if not schema.named and (not some or len(table.names) in _widths(schema)):
        return _by_width(table, schema, rules, aside)
    if not some:
        raise InputError(
            f"{table.where} has none of the model's columns, {listed(schema.names)}. It has "
            f"{listed(table.names)}. Rename them, or remove the header to match by position."
        )
    if not rules.lenient:
        raise InputError(
            f"{table.where} lacks the model's {listed(lacking)} and has {listed(strange)}, which "
            "the model does not know. Rename them, or say with known= which columns to use."
        )
    return places


def _by_name(table: Table, schema: Schema) -> dict[str, int]:
    finder = Finder(table.names, table.aliases)
    places = {name: i for name in schema.file_names if (i := finder.exact(name)) is not None}
    taken = set(places.values())
    spellings = [(name, name) for name in schema.names + schema.file_names]
    for spelling, name in [*spellings, *schema.aliases.items()]:
        if name not in places and (i := finder.named(spelling)) is not None and i not in taken:
            places[name] = i
            taken.add(i)
    return places


def _by_array(table: Table, schema: Schema) -> dict[str, int]:
    """For a model of joined arrays: Y, or Y_test, stands for the model's Y."""
    finder = Finder(schema.file_names)
    places: dict[str, int] = {}
    for key, span in table.parts.items():
        stems = (finder.array(key[:end]) for end in range(len(key), 0, -1))
        columns = next((found for found in stems if len(found) == len(span)), None)
        if columns is None or schema.named or schema.file_names[columns[0]] in places:
            return {}
        places |= {schema.file_names[i]: at for i, at in zip(columns, span, strict=True)}
    return places if any(name in places for name in schema.names) else {}


def _widths(schema: Schema) -> dict[int, list[str]]:
    return {len(schema.names): schema.names, len(schema.file_names): schema.file_names}


def _by_width(table: Table, schema: Schema, rules: Rules, aside: set[int | None]) -> dict[str, int]:
    widths, width = _widths(schema), len(table.names)
    for positions in (range(width), [i for i in range(width) if i not in aside]):
        # An empty last column is either unknown values or a trailing separator.
        ends = [len(positions)] + [len(positions) - 1] * bool(table.padding)
        readings = [dict(zip(widths[n], positions, strict=False)) for n in ends if n in widths]
        if len(positions) == len(schema.names) < width and len(positions) in widths:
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
            raise InputError(
                f"{table.where}: the lines end with a separator, so they may have {width} columns "
                f"or {width - 1}. Remove it, or say with known= that the last value is unknown."
            )
        return readings[0]
    expected = f"the model's {len(schema.names)}"
    if len(widths) > 1:
        expected += f" or the training file's {len(schema.file_names)}"
    raise InputError(
        f"{table.where} has {width} columns and no names that the model knows, so it needs "
        f"{expected}. Leave unknown cells empty, or add a header with names from "
        f"{listed(schema.names)}."
    )
