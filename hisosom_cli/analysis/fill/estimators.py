"""The several estimates of a cell, and the fitting of what makes them."""

from typing import NamedTuple, Protocol

import numpy as np

from hisosom_cli.analysis.clusters.linkage import points_of
from hisosom_cli.analysis.fill import mixtures
from hisosom_cli.analysis.fill.blend import Estimates
from hisosom_cli.analysis.fill.kriging import Kriging
from hisosom_cli.analysis.sample import known_mean, sample_of
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.facts import Reference

WIDE = 200  # more columns than this get a factor model
FARTHEST = 1e6  # in standard deviations; a cell that is farther out says no more
CONSTANT = 1e-6  # the unit of a constant column, as a share of the largest one


class Models(Protocol):
    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's mean and variance (models, gaps) of the gaps, in row-major order."""


class Units(NamedTuple):
    """The models and the blend count each column in its standard deviations."""

    centre: np.ndarray
    spread: np.ndarray

    def standard(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.clip((x - self.centre) / self.spread, -FARTHEST, FARTHEST))

    def restored(self, values: np.ndarray, column: np.ndarray) -> np.ndarray:
        return values * self.spread[column] + self.centre[column]


class Estimators(NamedTuple):
    units: Units
    models: Models
    kriging: Kriging

    def estimates(self, rows: np.ndarray, truth: np.ndarray | None = None) -> Estimates:
        """Of the gaps of scaled rows, in row-major order. `truth` is given in a trial."""
        (centre, spread), column = self.units, np.nonzero(np.isnan(rows))[1]
        standard, reach = self.units.standard(rows), FARTHEST * spread.max()
        mean, variance = self.models.predict(standard)
        kriged = self.kriging.predict(np.clip(rows, centre - reach, centre + reach), truth)
        mean = np.vstack([mean, (kriged.value - centre[column]) / spread[column]])
        scatter, distance = (
            kriged.scatter / spread[column] ** 2,
            kriged.distance / np.mean(spread**2),
        )
        return Estimates(mean, variance, scatter, distance, column, kriged.seen)


class Fitter:
    """Fits estimators to a model's sample of rows, or to a changed copy of it."""

    def __init__(self, tree: Tree, reference: Reference | None, level: int | None) -> None:
        self.nodes, root = tree.nodes, tree.level(1)
        self.x, self.weight, _ = sample_of(tree, reference)
        self.wide, centre = self.x.shape[1] > WIDE, known_mean(self.x)
        self.sd = np.sqrt(known_mean(np.square(self.x - centre)))
        # Among many columns, such as pixels, the nearly constant ones are not worth magnifying.
        least = np.median(self.sd) if self.wide else 0.0
        varies = self.sd > 1e-12 * np.abs(centre)
        constant = CONSTANT * (self.sd[varies].max() if varies.any() else 1.0)
        self.units = Units(centre, np.where(varies, np.maximum(self.sd, least), constant))
        points = points_of(root.x, root.mass)
        self.points = points._replace(x=self.units.standard(points.x).astype(root.x.dtype))
        self.index = NodeIndex(self.points.x)
        self.modelled = len(self.x)  # the first so many rows are all that the models can afford
        if not self.wide:
            self.modelled = min(len(self.x), mixtures.most_rows(len(centre)))
            self.clusters = mixtures.first_clusters(self.points, self.modelled)
        ids = tree.at_level(tree.checked_level(level))
        over_nodes = level is not None or reference is None or len(ids) > len(self.x)
        self.over_nodes = Kriging(tree.nodes.x, tree.nodes.hits, ids) if over_nodes else None

    def fit(self, x: np.ndarray, effort: float) -> Estimators:
        """`x` is the sample with some cells, or whole rows, blanked."""
        kept = np.flatnonzero(~np.isnan(x).all(axis=1))
        first = kept[kept < self.modelled]
        models = self._models(self.units.standard(x[first]), self.weight[first], effort)
        return Estimators(self.units, models, self.over_nodes or self._over_rows(x[kept], models))

    def _models(self, rows: np.ndarray, weight: np.ndarray, effort: float) -> Models:
        home = self.index.nearest(rows, 1).node[:, 0]
        guess = np.where(np.isnan(rows), self.points.x[home], rows)
        if self.wide:
            from hisosom_cli.analysis.fill.factors import Factors  # late, since it loads SciPy

            return Factors.fitted(rows, guess, weight)
        started = mixtures.Mixtures.started(guess, self.clusters[home], weight)
        return started.improved(rows, weight, effort)

    def _over_rows(self, x: np.ndarray, models: Models) -> Kriging:
        """The two finest models guess the rows' own gaps."""
        gaps = np.isnan(x)
        mean = models.predict(self.units.standard(x[gaps.any(axis=1)]))[0]
        x[gaps] = self.units.restored(mean[-2:].mean(axis=0), np.nonzero(gaps)[1])
        hits = np.ones(len(x), self.nodes.hits.dtype)
        return Kriging(x.astype(self.nodes.x.dtype), hits, guessed=gaps)
