"""Fit `scale: whiten`."""

import numpy as np

from hisosom_cli.preprocess.steps import Whiten

FLAT = 1e-8  # a direction with this share of the largest variance is rounding, and is not stretched


class Covariance:
    """The covariance of centred columns with gaps. Each pair counts the rows that know both."""

    def __init__(self, columns: np.ndarray, x: np.ndarray, weight: np.ndarray) -> None:
        root = np.sqrt(weight)[:, None]
        part = x.take(columns, axis=1) * root
        np.copyto(part, 0, where=(unknown := np.isnan(part)))
        self.columns, self.products, self.mass = columns, part.T @ part, weight.sum()
        if unknown.any():
            known = ~unknown * root
            self.mass = known.T @ known

    def merge(self, other: "Covariance") -> "Covariance":
        """Add the rows of `other`."""
        self.products += other.products
        self.mass = self.mass + other.mass
        return self

    def whitening(self, weight: float) -> Whiten:
        """Return the step that leaves a variance of `weight` squared in every direction."""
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
