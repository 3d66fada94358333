"""Fitting the scaling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hisosom_cli.preprocess.steps import Affine, Whiten

FLAT = 1e-8  # a direction with this share of the largest variance is rounding, and is not stretched


class Group(NamedTuple):
    columns: np.ndarray
    scale: str  # none, standard or whiten
    weight: float


def column_scaling(
    origin: np.ndarray, mean: np.ndarray, variance: np.ndarray, groups: Sequence[Group]
) -> Affine:
    """From the columns' moments, where `mean` counts from `origin`, a value of each column.

    The mean is rounded to a coarse power of two, so that subtracting the offset is exact for
    whole numbers and gives the same cells wherever the data sits.
    """
    deviation = np.where(variance > 0, np.sqrt(variance), 1.0)
    grid = np.ldexp(1.0, np.frexp(deviation)[1] - 12)
    factor = np.ones(len(mean))
    for columns, scale, weight in groups:
        factor[columns] = weight / (1.0 if scale == "none" else deviation[columns])
    return Affine(origin + np.round(mean / grid) * grid, factor)


class Covariance:
    """Of centred columns with unknown cells: each pair counts the rows that know both."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns
        self.products, self.mass = np.zeros((2, len(columns), len(columns)))

    def add(self, x: np.ndarray, weight: np.ndarray) -> None:
        part, root = x[:, self.columns], np.sqrt(weight)[:, None]
        known, part = ~np.isnan(part) * root, np.nan_to_num(part) * root
        self.products += part.T @ part
        self.mass += known.T @ known if not known.all() else weight.sum()

    def whitening(self, weight: float) -> Whiten:
        """The mix that leaves a variance of `weight` squared in every direction."""
        covariance = self.products / np.where(self.mass, self.mass, 1) / weight**2
        # Rounding must not leak into a constant column, which would then count as a dimension.
        varying, matrix = np.flatnonzero(covariance.diagonal()), np.eye(len(covariance))
        if not len(varying):
            return Whiten(self.columns, matrix)
        values, vectors = np.linalg.eigh(covariance[np.ix_(varying, varying)])
        # Pairs from different rows can disagree; the most negative value shows by how much.
        floor = max(FLAT * values[-1], -2 * values[0])
        stretch = np.where(values > FLAT * values[-1], np.maximum(values, floor), 1.0) ** -0.5
        matrix[np.ix_(varying, varying)] = (vectors * stretch) @ vectors.T
        return Whiten(self.columns, matrix)


def precision_for(sample: np.ndarray, largest: float) -> np.dtype:
    """float32, unless rounding to it would blur neighbouring rows or their squares not fit in it.

    `sample` holds scaled rows in float64, and `largest` bounds every scaled cell.
    """
    if largest > 1e15:
        return np.dtype(np.float64)
    blurred = 0
    for row in sample[:: max(1, len(sample) // 32)]:
        apart = np.sqrt(np.nansum(np.square(sample - row), axis=1))
        near = np.sort(apart[apart > 0])[:5]
        rounding = np.sqrt(np.nansum(np.square(row - row.astype(np.float32))))
        blurred += len(near) and near[-1] < max(1e3 * rounding, 1e-12)
    return np.dtype(np.float64 if blurred else np.float32)
