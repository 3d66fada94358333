"""Numbers that stand for an unknown cell, such as -9999."""

from collections.abc import Sequence

import numpy as np

from hisosom_cli.preprocess.cells import Cells, is_sparse, with_values

# A code may have been through float32, or have been printed with six digits. Whole numbers that
# float32 holds exactly need no such slack, and must not swallow their neighbours.
SLACK = 1e-6
EXACT_UP_TO = 1 << 24
# netCDF's default fill value, and the short forms in which people quote it.
NETCDF_FILL, NETCDF_SLACK = 9.969209968386869e36, 1e-4


def _bounds(code: float) -> tuple[np.float64, np.float64]:
    slack = 0.0 if code % 1 == 0 and abs(code) <= EXACT_UP_TO else SLACK * abs(code)
    if abs(code / NETCDF_FILL - 1) < NETCDF_SLACK:
        code, slack = NETCDF_FILL, NETCDF_SLACK * NETCDF_FILL
    return np.float64(code - slack), np.float64(code + slack)


def code_cells(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    found = np.zeros(values.shape, bool)
    for low, high in map(_bounds, codes):
        found |= (values >= low) & (values <= high)
    return found


def without_codes(x: Cells, codes: Sequence[float]) -> Cells:
    """With NaN in their place."""
    values = x.data if is_sparse(x) else x
    if not codes or not (found := code_cells(values, codes)).any():
        return x
    values = np.where(found, np.nan, values)
    return with_values(x, values) if is_sparse(x) else values


def is_code(category: str, codes: Sequence[float]) -> bool:
    try:
        return bool(codes) and bool(code_cells(np.array(float(category)), codes))
    except ValueError:
        return False
