"""Numbers that stand for an unknown cell, such as -9999."""

from collections.abc import Sequence

import numpy as np

from hisosom_cli.preprocess.cells import RowArray, is_sparse, with_values

# A huge code, such as the largest float32, is often printed with six digits or quoted with three.
HUGE, SLACK = 1e12, 5e-6
# This is netCDF's default fill value, which is often quoted as 9.97e36.
NETCDF_FILL, NETCDF_SLACK = 9.969209968386869e36, 1e-4


def _matches(values: np.ndarray, code: float) -> np.ndarray:
    """Tell which values are the code, allowing for the ways in which files round it."""
    if abs(code / NETCDF_FILL - 1) < NETCDF_SLACK:
        code, slack = NETCDF_FILL, NETCDF_SLACK
    elif abs(code) > HUGE:
        slack = SLACK
    else:
        # A fraction may have been through float32. Whole numbers must not take in their neighbours.
        found = values == values.dtype.type(code)
        return found | (values == np.float32(code)) if code % 1 else found
    low, high = sorted((code * (1 - slack), code * (1 + slack)))
    return (values >= np.float64(low)) & (values <= np.float64(high))


def code_cells(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Tell which values are one of the codes."""
    found = np.zeros(values.shape, bool)
    for code in codes:
        found |= _matches(values, code)
    return found


def without_codes(x: RowArray, codes: Sequence[float]) -> RowArray:
    """Return the rows with NaN in place of the codes."""
    values = x.data if is_sparse(x) else x
    if not codes or not (found := code_cells(values, codes)).any():
        return x
    values = np.where(found, np.nan, values)
    return with_values(x, values) if is_sparse(x) else values


def is_code(category: str, codes: Sequence[float]) -> bool:
    """Tell whether a category's name spells one of the codes."""
    try:
        return bool(codes) and bool(code_cells(np.array(float(category)), codes))
    except ValueError:
        return False
