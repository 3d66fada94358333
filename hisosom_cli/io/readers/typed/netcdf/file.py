"""A netCDF file as a table: a field at each time, or variables of one dimension as columns."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.arrays import array_table, column_table
from hisosom_cli.io.readers.stored import Stored
from hisosom_cli.io.readers.table import INDEX, LABEL_NAMES, Hints, Table
from hisosom_cli.io.readers.typed.netcdf import axes
from hisosom_cli.io.readers.typed.netcdf.grid import check_same_grid, geo_of, latitude_weights
from hisosom_cli.io.readers.typed.netcdf.variables import (
    LOCK,
    column,
    field,
    is_column,
    open_dataset,
)
from hisosom_cli.io.readers.types import Source

_MOST_LISTED = 30


def _listing(variables: dict[str, Any]) -> str:
    items = [f"{shown(name)} ({', '.join(v.dimensions)})" for name, v in variables.items()]
    return ", ".join(items[:_MOST_LISTED]) + ", ..." * (len(items) > _MOST_LISTED)


def _choose(where: str, variables: dict[str, Any], source: Source, hints: Hints) -> list[str]:
    """The variables that are named, or else the only field; none for a table of columns."""
    data = {k: v for k, v in axes.data_variables(variables).items() if axes.is_numeric(v)}
    keys = [key.lstrip("/") for key in source.key]
    for key in keys:
        if key not in variables or not axes.is_numeric(variables[key]) or not variables[key].ndim:
            raise InputError(
                f"{where} has no numeric variable {shown(key)}. "
                f"Set data.key to one of: {_listing(data)}."
            )
    trained = hints.like.geo["variable"].split(", ") if hints.like and hints.like.geo else []
    for usual in (keys, [key.lstrip("/") for key in hints.keys], trained):
        if usual and all(key in variables for key in usual):
            return usual
    data = {k: v for k, v in data.items() if k not in hints.beside and k not in LABEL_NAMES}
    fields = {name: variable for name, variable in data.items() if variable.ndim > 1}
    fields = {k: v for k, v in fields.items() if axes.time_of(v)[0]} or fields
    if len(fields) == 1:
        return list(fields)
    if not fields and len({variable.dimensions for variable in data.values()}) == 1:
        return []
    if not data:
        raise InputError(f"{where} has no numeric variable besides its coordinates.")
    raise InputError(f"{where} holds several variables. Name one with data.key: {_listing(data)}.")


def _sample_dimension(where: str, variable: Any, source: Source, hints: Hints) -> str | None:
    """Time, or else the first dimension that is not the grid's. None for one field alone."""
    time, dated = axes.time_of(variable)
    if time and source.transpose:
        raise InputError(f"{where}: the samples run along {shown(time)}. Remove data.transpose.")
    if time or source.transpose:
        return time or variable.dimensions[-1]
    if dated is not None and variable.ndim > 1 and hints.query:
        return None
    lat, lon = (axes.position(variable, axis) for axis in ("lat", "lon"))
    grid = {name for found in (lat, lon) if found is not None for name in found.dimensions}
    others = [name for name in variable.dimensions if len(grid) < 2 or name not in grid]
    return others[0] if others else None


def _row_dimensions(variable: Any, along: str | None) -> list[str]:
    """Latitude and longitude come last, so that a row is a picture whatever the file's order."""
    found = [axes.position(variable, axis) for axis in ("lat", "lon")]
    last = [name for each in found if each is not None for name in each.dimensions]
    last = [name for name in dict.fromkeys(last) if name != along]
    sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
    return [name for name in sizes if name not in (along, *last) and sizes[name] != 1] + last


def _columns(variables: dict[str, Any], along: str | None, stack: ExitStack) -> dict[str, Stored]:
    return {k: column(v, along, stack) for k, v in variables.items() if is_column(v, along)}


def _id_name(variable: Any, along: str | None, variables: dict[str, Any]) -> str | None:
    time, dated = axes.time_of(variable)
    found = dated if time == along else axes.coordinate(variable, str(along))
    return next((name for name, each in variables.items() if each is found), None)


def _column_table(where: str, variables: dict[str, Any], stack: ExitStack) -> Table:
    data = axes.data_variables(variables)
    first = next(variable for variable in data.values() if axes.is_numeric(variable))
    along = first.dimensions[0]
    columns, index = _columns(variables, along, stack), _id_name(first, along, variables)
    for name, stored in columns.items():
        if name not in data:
            columns[name] = replace(stored, role=INDEX if name == index else "coordinate")
    return column_table(where, {k: v for k, v in columns.items() if not v.refusal}, {})


def _field_table(
    where: str,
    variables: dict[str, Any],
    keys: list[str],
    source: Source,
    hints: Hints,
    stack: ExitStack,
) -> Table:
    chosen = {key: variables[key] for key in keys}
    alongs = {_sample_dimension(where, variable, source, hints) for variable in chosen.values()}
    if len(alongs) > 1:
        raise InputError(f"{where}: {_listing(chosen)} do not share their samples. Check data.key.")
    (along,) = alongs
    dimensions = {key: _row_dimensions(variable, along) for key, variable in chosen.items()}
    arrays = _columns(variables, along, stack)
    arrays |= {key: field(chosen[key], along, dimensions[key], stack) for key in keys}
    table = array_table(where, arrays, Source(source.paths, tuple(keys)), hints)
    if (index := _id_name(chosen[keys[0]], along, variables)) in table.beside:
        table.id = len(table.names) + table.beside.index(index)
    table.geo = geo_of(chosen, dimensions[keys[0]])
    if source.latitude_weight and not hints.query:
        weights = [latitude_weights(where, chosen[key], dimensions[key]) for key in keys]
        table.column_weights = np.concatenate(weights).tolist()
    return table


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where, dataset = str(path), open_dataset(path, stack)
    with LOCK:
        variables = axes.all_variables(dataset)
        if keys := _choose(where, variables, source, hints):
            table = _field_table(where, variables, keys, source, hints, stack)
        elif source.transpose or source.latitude_weight:
            setting = "transpose" if source.transpose else "latitude_weight"
            raise InputError(f"{where} holds a table and no field. Remove data.{setting}.")
        else:
            table = _column_table(where, variables, stack)
    if hints.like:
        check_same_grid(where, table.geo, hints.like.geo)
    return table
