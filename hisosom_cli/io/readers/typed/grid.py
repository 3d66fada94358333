"""Whether two fields can be compared cell by cell."""

from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, shown

# In degrees, about 10 m: more than float32 loses, and less than any grid's spacing.
_SAME_PLACE = 1e-4
_AXES = {"lat": "latitudes", "lon": "longitudes", "levels": "levels"}

Geo = dict[str, Any]


def _described(values: np.ndarray) -> str:
    return f"{len(values)} from {values[0]:g} to {values[-1]:g}" if len(values) else "none"


def check_same_grid(where: str, geo: Geo | None, expected: Geo | None, other: str) -> None:
    """Refuse the field in `where` unless it has the grid and the units of the one in `other`."""
    if geo is None or expected is None:
        return
    for axis, plural in _AXES.items():
        ours, theirs = (np.array(field.get(axis, ()), float) for field in (geo, expected))
        if ours.shape == theirs.shape:
            gap = (ours - theirs + 180) % 360 - 180 if axis == "lon" else ours - theirs
            if (np.abs(gap) <= _SAME_PLACE + 1e-6 * np.abs(theirs)).all():
                continue
        raise InputError(
            f"{where} is on another grid than {other}: its {plural} are {_described(ours)}, "
            f"against {_described(theirs)}. Regrid it first, for example with cdo remapbil."
        )
    units = [" ".join(field["units"].lower().split()) for field in (geo, expected)]
    if all(units) and units[0] != units[1]:
        raise InputError(
            f"{where} is in {shown(geo['units'])}, but {other} is in {shown(expected['units'])}. "
            "Convert it, or correct its units attribute if these mean the same."
        )
