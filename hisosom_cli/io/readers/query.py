"""Open rows to put to a model: find the model's columns in the file."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers import survey
from hisosom_cli.io.readers.blocks import Plan, float_type, no_rows, read_blocks
from hisosom_cli.io.readers.formats import format_of, open_table
from hisosom_cli.io.readers.table import BLOCK_CELLS, Hints, Table
from hisosom_cli.io.readers.types import Block, Rows, Source


class _Match(NamedTuple):
    table: Table
    plan: Plan
    targets: list[int]  # for each of `plan.numbers`, its index among the model's columns


def open_query(
    source: Source,
    schema: Schema,
    *,
    lenient: bool = False,
    id_column: str | None = None,
    block_cells: int = BLOCK_CELLS,
    fallback: Source | None = None,
) -> Rows:
    """Blocks in the model's columns, NaN for those that the file lacks.

    The returned schema lists the model's columns that the file has. `fallback` holds the
    training file's settings, for a file of the same format.
    """
    if not source.paths:
        raise InputError("No input file is named.")

    def match(path: Path, stack: ExitStack) -> _Match:
        table = _open(path, source, schema, fallback, id_column, stack)
        return _match(table, schema, lenient, id_column)

    with ExitStack() as stack:
        first = match(source.paths[0], stack)
        kept = stack.pop_all()
    dtype = float_type(first.table, first.plan) if len(source.paths) == 1 else np.dtype(float)

    def blocks() -> Iterator[Block]:
        count = 0
        for index, path in enumerate(source.paths):
            with ExitStack() if index else kept as stack:
                found = match(path, stack) if index else first
                if _outline(found) != _outline(first):
                    raise InputError(
                        f"{found.table.where} and {first.table.where} have different columns. "
                        "Query them one at a time."
                    )
                for block in _widened(found, len(schema.names), dtype, block_cells):
                    count += len(block.x)
                    yield block
        if not count:
            raise no_rows(first.table.where)

    label, id_, weight = (None if i is None else first.table.name(i) for i in first.plan[1:])
    names = [schema.names[index] for index in first.targets]
    found = Schema(names, first.table.names, first.table.named, label, id_, weight)
    return Rows(replace(found, image_shape=schema.image_shape), blocks())


def _outline(match: _Match) -> tuple[list[int], list[bool]]:
    return match.targets, [position is None for position in match.plan[1:]]


def _widened(match: _Match, width: int, dtype: np.dtype, block_cells: int) -> Iterator[Block]:
    cells = max(1, block_cells * len(match.targets) // width)
    for block in read_blocks(match.table, match.plan, dtype, cells):
        if len(match.targets) < width:
            x = np.full((len(block.x), width), np.nan, dtype)
            x[:, match.targets] = block.x
            block = block._replace(x=x)
        yield block


def _open(
    path: Path,
    source: Source,
    schema: Schema,
    fallback: Source | None,
    id_column: str | None,
    stack: ExitStack,
) -> Table:
    beside = [name for name in (schema.label, schema.id, schema.weight, id_column) if name]
    hints = Hints(query=True, names=schema.file_names, beside=beside)
    if fallback and fallback.paths and format_of(fallback.paths[0]) == format_of(path):
        hints = hints._replace(keys=fallback.key)
        source = replace(source, transpose=source.transpose or fallback.transpose)
    table = open_table(path, source, hints, stack)
    if len(table.names) == 1 < len(schema.names) and table.vector in _widths(schema):
        # One sample, saved as x[0].
        return open_table(path, replace(source, transpose=True), hints, stack)
    return table


def _match(table: Table, schema: Schema, lenient: bool, id_column: str | None) -> _Match:
    places = _places(table, schema, lenient, id_column)
    targets = [index for index, name in enumerate(schema.names) if name in places]
    numbers = [places[schema.names[index]] for index in targets]

    def role(name: str | None, auto: int | None = None) -> int | None:
        if name in places:
            return places[name]
        if name in table.beside:
            return len(table.names) + table.beside.index(name)
        return None if auto in numbers else auto

    id_ = role(schema.id, survey.auto_id(table))
    if id_column is not None:
        id_ = _id_position(table, id_column)
    label = role(schema.label, survey.auto_label(table)) if schema.label else None
    return _Match(table, Plan(numbers, label, id_, role(schema.weight)), targets)


def _id_position(table: Table, id_column: str) -> int:
    found = Finder(table.names + table.beside).select(id_column, f"{table.where}, the id column")
    if len(found) > 1:
        raise InputError(f"{table.where}: the id must be one column, not {len(found)}.")
    return found[0]


def _places(table: Table, schema: Schema, lenient: bool, id_column: str | None) -> dict[str, int]:
    """Where the file has each of the training file's columns."""
    aside = {survey.auto_id(table), survey.auto_label(table)}
    aside.add(None if id_column is None else _id_position(table, id_column))
    if not table.named:
        return _by_array(table, schema) or _by_width(table, schema, lenient, aside)
    places = _by_name(table, schema)
    lacking = [name for name in schema.names if name not in places]
    used = aside | set(places.values()) | set(table.unusable)
    strange = [n for i, n in enumerate(table.names) if i not in used and not survey.is_id_name(n)]
    some = len(lacking) < len(schema.names)
    if not lacking or (some and not strange):
        return places
    if not schema.named and (not some or len(table.names) in _widths(schema)):
        return _by_width(table, schema, lenient, aside)
    if not some:
        raise InputError(
            f"{table.where} has none of the model's columns, {listed(schema.names)}. It has "
            f"{listed(table.names)}. Rename them, or remove the header to match by position."
        )
    if not lenient:
        raise InputError(
            f"{table.where} lacks the model's {listed(lacking)} and has {listed(strange)}, which "
            "the model does not know. Rename them, or say with --known which columns to use."
        )
    return places


def _by_name(table: Table, schema: Schema) -> dict[str, int]:
    finder = Finder(table.names)
    places = {name: i for name in schema.file_names if (i := finder.exact(name)) is not None}
    taken = set(places.values())
    for name in schema.names + schema.file_names:
        if name not in places and (i := finder.named(name)) is not None and i not in taken:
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


def _by_width(
    table: Table, schema: Schema, lenient: bool, aside: set[int | None]
) -> dict[str, int]:
    widths, width = _widths(schema), len(table.names)
    for positions in (range(width), [i for i in range(width) if i not in aside]):
        # An empty last column is either unknown values or a trailing separator.
        ends = [len(positions)] + [len(positions) - 1] * bool(table.padding)
        readings = [dict(zip(widths[n], positions, strict=False)) for n in ends if n in widths]
        if len(positions) == len(schema.names) < width and len(positions) in widths:
            readings = [dict(zip(schema.names, positions, strict=True))]
        if not readings:
            continue
        if not lenient and any(readings[0][n] != readings[-1][n] for n in schema.names):
            raise InputError(
                f"{table.where}: the lines end with a separator, so they may have {width} columns "
                f"or {width - 1}. Remove it, or say with --known that the last value is unknown."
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
