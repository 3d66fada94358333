"""What the CF conventions say of a netCDF variable: its time, its grid, and what it measures."""

import re
from typing import Any

import numpy as np

from hisosom_cli.errors import shown
from hisosom_cli.io.readers.files import refusal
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
_POSITIONS = {
    "lat": re.compile(r"degrees?_?n(orth)?|lat|latitude"),
    "lon": re.compile(r"degrees?_?e(ast)?|lon|long|longitude"),
}
_VERTICAL = re.compile(
    r"z|up|down|.*(lev|level|height|depth|pressure|altitude)|[hk]?pa|m(illi)?bars?"
)
# One value of these tells which samples a file has, and not what they measure.
_SAMPLING = re.compile(r".*(time|step|period|number|member|realization|expver|_id|lat|lon).*")
_NEAREST_POLE = 89.9  # degrees; a cell at the pole has some area, and no weight of 0 can be undone


def attribute(variable: Any, name: str) -> str:
    return str(variable.getncattr(name)).strip() if name in variable.ncattrs() else ""


def is_numeric(variable: Any) -> bool:
    """Enumerations, compounds and ragged arrays have a `datatype` of their own."""
    return isinstance(variable.datatype, np.dtype) and variable.datatype.kind in "fiu"


def counts_time(variable: Any) -> bool:
    return is_numeric(variable) and " since " in attribute(variable, "units").lower()


def _is_called(variable: Any, pattern: re.Pattern[str]) -> bool:
    words = (
        attribute(variable, n) for n in ("standard_name", "units", "axis", "positive", "cf_role")
    )
    return any(pattern.fullmatch(word.lower()) for word in (variable.name, *words))


def nearby(variable: Any, name: str) -> Any:
    """Find the variable of that name in the same group or one above it, or return None."""
    group = variable.group()
    while group is not None and name not in group.variables:
        group = group.parent
    return None if group is None else group.variables[name]


def data_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Pick those that are neither coordinates nor descriptions of another variable."""
    taken = {n for v in variables.values() for key in _REFERRING for n in attribute(v, key).split()}
    return {k: v for k, v in variables.items() if v.ndim and v.name not in {*taken, *v.dimensions}}


class Axes:
    """A variable's coordinates, the dimension that its samples run `along`, and those of a row."""

    def __init__(self, variable: Any, transpose: bool = False) -> None:
        self.variable, dimensions = variable, variable.dimensions
        self.sizes = dict(zip(dimensions, variable.shape, strict=True))
        named = [*dimensions, *attribute(variable, "coordinates").split()]
        self.coordinates = {
            name: found
            for name in named
            if (found := nearby(variable, name)) is not None
            if set(found.dimensions[: 1 if name in dimensions else None]) <= set(dimensions)
        }
        self.lat, self.lon = (self._find(_POSITIONS[axis]) for axis in ("lat", "lon"))
        grid = [name for c in (self.lat, self.lon) if c is not None for name in c.dimensions]
        dated = [c for c in self.coordinates.values() if counts_time(c) and c.ndim <= 1]
        # A forecast has one start, and many times.
        self.time = max(dated, key=lambda found: (found.ndim, found.size), default=None)
        times = list(getattr(self.time, "dimensions", ())) or [
            name
            for name in dimensions
            if name.lower() == "time"
            or attribute(self.coordinates.get(name, variable), "axis") == "T"
        ]
        self.timed = bool(times) or (self.time is not None and variable.ndim > 1)
        others = [name for name in dimensions if len(set(grid)) < 2 or name not in grid]
        candidates = times if self.timed else dimensions[::-1] if transpose else others
        self.along: str | None = next(iter(candidates), None)  # None for one sample
        # Latitude and longitude come last, so that a row is a picture whatever the file's order.
        # ERA5 puts each time under one of its versions, and leaves the other empty.
        last = [name for name in dict.fromkeys(grid) if name != self.along]
        aside = (self.along, "expver", *last)
        self.row = [
            name for name, size in self.sizes.items() if name not in aside and size != 1
        ] + last

    def _find(self, pattern: re.Pattern[str]) -> Any:
        found = (c for c in self.coordinates.values() if is_numeric(c) and _is_called(c, pattern))
        return next(found, None)

    def values(self, dimension: str, found: Any = None) -> list[Any]:
        """Give a dimension's coordinates, or 0, 1, 2, ... On a curved grid they are averaged."""
        if found is None or dimension not in found.dimensions:
            found = self.coordinates.get(dimension)
        if found is None:
            return list(map(float, range(self.sizes[dimension])))
        if not is_numeric(found):
            return [str(value) for value in found[...]]
        across = tuple(axis for axis, name in enumerate(found.dimensions) if name != dimension)
        values = np.ma.masked_invalid(as_floats(found[...]).astype(float))
        return np.ma.filled(values.mean(across) if across else values, 0).tolist()

    def geo(self) -> dict[str, Any] | None:
        """Give the grid, for pictures. Stations along one dimension have both positions each."""
        ends = [getattr(found, "dimensions", None) for found in (self.lat, self.lon)]
        stations = bool(self.row) and ends == [tuple(self.row[-1:])] * 2
        if len(self.row) < 2 and not stations:
            return None
        *levels, rows, columns = [*self.row, self.row[-1]] if stations else self.row
        geo = {"lat": self.values(rows, self.lat), "lon": self.values(columns, self.lon)}
        geo |= {"levels": [x for name in levels for x in self.values(name)]} if levels else {}
        # A dimension of names, such as stations, is counted.
        return {
            k: [x if type(x) is float else float(i) for i, x in enumerate(v)]
            for k, v in geo.items()
        }

    def facts(self) -> dict[str, Any]:
        """Say what another file must agree on, if it says anything of it."""
        facts: dict[str, Any] = {
            "quantity": attribute(self.variable, "standard_name"),
            "unit": attribute(self.variable, "units"),
            f"order of {', '.join(sorted(self.row))}": self.row,
            "shape": [self.sizes[name] for name in self.row],
        }
        for index, name in enumerate(self.row):
            kind = "longitudes" if (name,) == getattr(self.lon, "dimensions", ()) else "coordinates"
            facts[f"{kind} of axis {index}"] = name in self.coordinates and self.values(name)
        for name, found in self.coordinates.items():
            is_level = is_numeric(found) and _is_called(found, _VERTICAL)
            fixed = found.size == 1 and self.along not in found.dimensions and name not in self.row
            if fixed and (is_level or not _is_called(found, _SAMPLING)):
                facts["level" if is_level else name] = np.ravel(found[...]).tolist()
        return {key: value for key, value in facts.items() if value}

    def weights(self, where: str) -> np.ndarray:
        """Give the root of each cell's area, so that squared distances count each by its area."""
        stated = re.search(r"area:\s*(\S+)", attribute(self.variable, "cell_measures"))
        area = nearby(self.variable, stated[1]) if stated else None
        rotated = self._find(re.compile("grid_latitude"))
        found = next((each for each in (area, rotated, self.lat) if each is not None), None)
        # Stations have their latitudes and longitudes along one dimension.
        along: Any = getattr(found, "dimensions", ())
        regular = len(along) == 1 and along != getattr(self.lon, "dimensions", None)
        if found is None or not (regular or found is area) or set(along) - set(self.row):
            raise refusal(
                f"{where}: {shown(self.variable.name)} has no latitudes of a regular grid, and no "
                "cell areas in the file. Give the latitudes the units degrees_north, add the "
                "areas under cell_measures, or remove data.latitude_weight."
            )
        values = as_floats(found[...]).astype(float)
        if found is area:  # which may be missing over land
            values = np.where(values > 0, values / np.nanmax(values), 1)
        else:
            values = np.cos(np.radians(np.fmin(np.abs(values), _NEAREST_POLE)))
        values = values.transpose(np.argsort([self.row.index(name) for name in along]))
        values = values.reshape([self.sizes[n] if n in along else 1 for n in self.row])
        return np.sqrt(np.broadcast_to(values, [self.sizes[name] for name in self.row])).ravel()
