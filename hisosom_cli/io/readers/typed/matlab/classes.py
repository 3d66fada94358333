"""MATLAB's classes of array: those that are read, and what to do about the others."""

from collections.abc import Sequence

from hisosom_cli.io.readers.stored import Stored, refused

NUMERIC = {"double": "float64", "single": "float32", "logical": "uint8"}
NUMERIC |= {f"{sign}int{n}": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)}
_REMEDIES = {
    "table": "Save table2array of it, or export it with parquetwrite.",
    "timetable": "Save table2array of it, or export it with parquetwrite.",
    "string": "Save cellstr of it.",
    "categorical": "Save cellstr of it.",
    "complex": "Save it as real numbers.",
}


def unread(shape: Sequence[int], kind: str) -> Stored:
    remedy = _REMEDIES.get(kind, "Save the data as a numeric matrix.")
    return refused(shape, f"is a MATLAB {kind} array. {remedy}")
