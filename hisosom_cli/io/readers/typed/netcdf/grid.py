"""A field's grid: what the model keeps of it, its cells' weights, and whether two are the same."""

from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.typed.netcdf import axes

# In degrees, about 10 m: more than float32 loses, and less than any grid's spacing.
_SAME_PLACE = 1e-4
_NEAREST_POLE = (
    89.9  # degrees; a cell at the pole has some area, and a weight of 0 cannot be undone
)
_AXES = {"lat": "latitudes", "lon": "longitudes", "levels": "levels"}

Geo = dict[str, Any]


def _axis(variable: Any, dimension: str, found: Any = None) -> list[float]:
    """The values of `found` along a dimension, or else its own coordinate's, or 0, 1, 2, ..."""
    if found is None or dimension not in found.dimensions:
        found = axes.coordinate(variable, dimension)
    if found is not None and axes.is_numeric(found):
        return axes.values_along(found, dimension).tolist()
    return list(map(float, range(variable.shape[variable.dimensions.index(dimension)])))


def geo_of(variables: dict[str, Any], dimensions: list[str]) -> Geo | None:
    """`Schema.geo`, from the first of the `variables`, whose rows have these `dimensions`.

    Stations along one dimension have a latitude and a longitude each.
    """
    first = next(iter(variables.values()))
    lat, lon = (axes.position(first, axis) for axis in ("lat", "lon"))
    stations = lat is not None and lon is not None and lat.dimensions == lon.dimensions
    stations = stations and lat.dimensions == tuple(dimensions[-1:])
    if not dimensions or (len(dimensions) == 1 and not stations):
        return None
    *levels, rows, columns = [*dimensions, dimensions[-1]] if stations else dimensions
    geo = {
        "lat": _axis(first, rows, lat),
        "lon": _axis(first, columns, lon),
        "units": ", ".join(dict.fromkeys(axes.attribute(v, "units") for v in variables.values())),
        "variable": ", ".join(variables),
    }
    return geo | ({"levels": [x for name in levels for x in _axis(first, name)]} if levels else {})


def latitude_weights(where: str, variable: Any, dimensions: list[str]) -> np.ndarray:
    """sqrt(cos latitude) for each cell, so that squared distances count each by its area."""
    found = axes.position(variable, "lat")
    if found is None or not set(found.dimensions) & set(dimensions):
        raise InputError(
            f"{where}: {shown(variable.name)} has no latitudes. Give their coordinate the units "
            "degrees_north, or remove data.latitude_weight."
        )
    shape = [variable.shape[variable.dimensions.index(name)] for name in dimensions]
    degrees = np.abs(axes.spread(found, dimensions, shape).ravel().astype(float))
    return np.sqrt(np.cos(np.radians(np.fmin(degrees, _NEAREST_POLE))))


def _described(values: np.ndarray) -> str:
    return f"{len(values)} from {values[0]:g} to {values[-1]:g}" if len(values) else "none"


def check_same_grid(where: str, geo: Geo | None, expected: Geo | None) -> None:
    """Refuse the field in `where` unless it has the grid and the units of the training data."""
    if geo is None or expected is None:
        return
    for axis, plural in _AXES.items():
        ours, theirs = (np.array(field.get(axis, ()), float) for field in (geo, expected))
        if ours.shape == theirs.shape:
            gap = (ours - theirs + 180) % 360 - 180 if axis == "lon" else ours - theirs
            if (np.abs(gap) <= _SAME_PLACE + 1e-6 * np.abs(theirs)).all():
                continue
        raise InputError(
            f"{where} is on another grid than the training data: its {plural} are "
            f"{_described(ours)}, against {_described(theirs)}. Regrid it first, for example "
            "with cdo remapbil."
        )
    units = [" ".join(field["units"].lower().split()) for field in (geo, expected)]
    if all(units) and units[0] != units[1]:
        raise InputError(
            f"{where} is in {shown(geo['units'])}, but the training data is in "
            f"{shown(expected['units'])}. Convert it, or correct its units attribute if these "
            "mean the same."
        )
