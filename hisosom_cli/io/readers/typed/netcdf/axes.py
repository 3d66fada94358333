"""What the CF conventions say of a file's variables: which are data, and what their axes are."""

import re
from typing import Any

import numpy as np

from hisosom_cli.io.readers.stored import as_floats

_REFERRING = (
    "bounds",
    "climatology",
    "coordinates",
    "grid_mapping",
    "cell_measures",
    "ancillary_variables",
    "formula_terms",
)
_UNITS = {"lat": re.compile(r"degrees?_?n(orth)?"), "lon": re.compile(r"degrees?_?e(ast)?")}
_NAMES = {"lat": ("lat", "latitude"), "lon": ("lon", "long", "longitude")}


def attribute(variable: Any, name: str) -> str:
    return str(variable.getncattr(name)).strip() if name in variable.ncattrs() else ""


def is_numeric(variable: Any) -> bool:
    """Enumerations, compounds and ragged arrays have a `datatype` of their own."""
    return isinstance(variable.datatype, np.dtype) and variable.datatype.kind in "fiu"


def counts_time(variable: Any) -> bool:
    return is_numeric(variable) and " since " in attribute(variable, "units").lower()


def all_variables(group: Any) -> dict[str, Any]:
    """By their paths, such as `forecast/t2m`."""
    found = dict(group.variables)
    for name, inner in group.groups.items():
        found |= {f"{name}/{key}": variable for key, variable in all_variables(inner).items()}
    return found


def _nearby(variable: Any, name: str) -> Any:
    """The variable of that name in the same group or one above it, or None."""
    group = variable.group()
    while group is not None and name not in group.variables:
        group = group.parent
    return None if group is None else group.variables[name]


def coordinate(variable: Any, dimension: str) -> Any:
    found = _nearby(variable, dimension)
    return found if found is not None and found.dimensions[:1] == (dimension,) else None


def coordinates(variable: Any) -> list[Any]:
    """Those of its dimensions, and then those that it names."""
    own = [coordinate(variable, dimension) for dimension in variable.dimensions]
    named = [_nearby(variable, name) for name in attribute(variable, "coordinates").split()]
    return [
        found
        for found in own + named
        if found is not None and set(found.dimensions) <= set(variable.dimensions)
    ]


def data_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Those that are neither coordinates nor descriptions of another variable."""
    described = {
        name
        for variable in variables.values()
        for key in _REFERRING
        for name in attribute(variable, key).split()
    }
    return {
        path: variable
        for path, variable in variables.items()
        if variable.ndim and variable.name not in (*described, *variable.dimensions)
    }


def time_of(variable: Any) -> tuple[str | None, Any]:
    """Its dimension of time and the coordinate that dates it; either may be None."""
    dated = [found for found in coordinates(variable) if counts_time(found) and found.ndim <= 1]
    if along := [found for found in dated if found.ndim]:
        longest = max(along, key=len)  # a forecast has one start, and many times
        return longest.dimensions[0], longest
    for dimension in variable.dimensions:
        found = coordinate(variable, dimension)
        if dimension.lower() == "time" or (found is not None and attribute(found, "axis") == "T"):
            return dimension, found
    return None, next(iter(dated), None)


def position(variable: Any, axis: str) -> Any:
    """Its latitudes for "lat", or its longitudes for "lon"; None if it has none."""
    for found in coordinates(variable):
        names = (found.name.lower(), attribute(found, "standard_name"))
        declared = _UNITS[axis].fullmatch(attribute(found, "units").lower())
        if is_numeric(found) and (declared or any(name in _NAMES[axis] for name in names)):
            return found
    return None


def values_along(found: Any, dimension: str) -> np.ndarray:
    """A coordinate along one dimension; on a curved grid, its mean across the others."""
    values = as_floats(found[...]).astype(float)
    others = tuple(axis for axis, name in enumerate(found.dimensions) if name != dimension)
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(others) / np.maximum(known.sum(others), 1)


def spread(found: Any, dimensions: list[str], shape: list[int]) -> np.ndarray:
    """A coordinate's value in each cell of a field that has these dimensions."""
    present = [name for name in found.dimensions if name in dimensions]
    values = as_floats(found[tuple(slice(None) if n in present else 0 for n in found.dimensions)])
    values = np.transpose(values, np.argsort([dimensions.index(name) for name in present]))
    sizes = [size if name in present else 1 for name, size in zip(dimensions, shape, strict=True)]
    return np.broadcast_to(values.reshape(sizes), shape)
