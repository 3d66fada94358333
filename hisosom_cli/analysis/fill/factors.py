"""A factor model, x = mean + W z + noise, for tables too wide for full covariance matrices."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from hisosom_cli.neighbors.axes import refine_axes

MOST_FACTORS = 96
ROWS_PER_FACTOR = 4  # and columns
ROUNDS = 4  # of subspace iteration; each also improves the guesses for the rows' own gaps
LEAST_NOISE = 0.1  # of the columns' mean, so that no column is trusted without limit


class Factors(NamedTuple):
    mean: np.ndarray  # (d,)
    noise: np.ndarray  # (d,): standard deviations
    loadings: np.ndarray  # (d, r): W over the noise
    precision: np.ndarray  # (r, r): of z, given a whole row

    @classmethod
    def fitted(cls, rows: np.ndarray, guess: np.ndarray, weight: np.ndarray) -> "Factors":
        """`guess` is `rows` with a first value in each gap."""
        (n, d), gaps, weight = rows.shape, np.isnan(rows), weight / weight.sum()
        rank, mean = max(1, min(MOST_FACTORS, min(n, d) // ROWS_PER_FACTOR)), weight @ guess
        x, axes = guess - mean, np.random.default_rng(0).normal(size=(d, rank))
        for _ in range(ROUNDS):
            axes = refine_axes(x, axes, weight)
            scores = x @ axes
            rebuilt = scores @ axes.T
            np.copyto(x, rebuilt, where=gaps)
        variance = weight @ np.square(x - rebuilt) / np.maximum(weight @ ~gaps, 1e-9)
        values, turn = np.linalg.eigh(scores.T * weight @ scores)
        # Noise alone gives eigenvalues up to Marchenko and Pastur's edge. That much is not signal.
        level = variance.mean() / ((1 - rank / (n + 1)) * (1 - rank / (d + 1)))
        signal, axes = (values - level * (1 + np.sqrt(d / n)) ** 2).clip(0), axes @ turn
        variance += np.square(axes) @ (values - signal).clip(0)
        noise = np.sqrt(variance + LEAST_NOISE * variance.mean() + 1e-8)
        rank = max(1, int(np.count_nonzero(signal)))
        loadings = (axes * np.sqrt(signal))[:, -rank:] / noise[:, None]
        return cls(mean, noise, loadings, np.eye(rank) + loadings.T @ loadings)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance (1, gaps) of the gaps, in row-major order."""
        means, variances, last = [np.empty(0)], [np.empty(0)], None
        for row in (rows - self.mean) / self.noise:
            gaps = np.isnan(row)
            if last is None or (gaps != last).any():
                last, root = gaps, self._posterior_root(gaps)
                spread = self.loadings[gaps] @ root
                variance = 1 + np.einsum("ij,ij->i", spread, spread)
            row[gaps] = 0
            white = row @ self.loadings @ root
            # As under a t distribution, a row that fits badly is less sure of its gaps too.
            misfit = max(0, row @ row - white @ white)
            widened = (1 + misfit) / (1 + len(row) - len(spread))
            means.append(self.mean[gaps] + self.noise[gaps] * (spread @ white))
            variances.append(widened * variance * self.noise[gaps] ** 2)
        return np.concatenate(means)[None], np.concatenate(variances)[None]

    def _posterior_root(self, gaps: np.ndarray) -> np.ndarray:
        """R such that R R' is the covariance of z, given the other cells."""
        if 2 * gaps.sum() < len(gaps):
            some = self.loadings[gaps]
            precision = self.precision - some.T @ some
        else:
            some = self.loadings[~gaps]
            precision = np.eye(some.shape[1]) + some.T @ some
        return dtrtri(dpotrf(precision)[0])[0]
