"""Fits the estimators, each of which gives a cell one of the estimates that are blended."""

from typing import NamedTuple, Protocol

import numpy as np

from hisosom_cli.analysis.clusters.linkage import points_of
from hisosom_cli.analysis.fill import mixtures
from hisosom_cli.analysis.fill.blend import CellEstimates
from hisosom_cli.analysis.fill.kriging import Kriging
from hisosom_cli.analysis.sample import known_mean, sample_of
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.facts import Reference

WIDE = 200  # more columns get a factor model, since full covariances cost their square
FARTHEST = 1e6  # in standard deviations; a cell that is farther out says no more
CONSTANT = 1e-6  # a constant column's unit over the largest one: tiny, so that it stays constant


class ConditionalModels(Protocol):
    """Models of the rows' distribution, which give unknown cells a mean and a variance."""

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each model's mean and variance (models, gaps) of the gaps, in row-major order."""


class ColumnUnits(NamedTuple):
    """The models and the blend count each column in its standard deviations."""

    centre: np.ndarray
    spread: np.ndarray

    def standardise(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.clip((x - self.centre) / self.spread, -FARTHEST, FARTHEST))

    def restore(self, values: np.ndarray, column: np.ndarray) -> np.ndarray:
        return values * self.spread[column] + self.centre[column]


class Estimators(NamedTuple):
    """Holds all that estimates a cell: the conditional models and kriging."""

    units: ColumnUnits
    models: ConditionalModels
    kriging: Kriging

    def estimate(self, rows: np.ndarray, truth: np.ndarray | None = None) -> CellEstimates:
        """Estimate the gaps of scaled rows, in row-major order. `truth` is given in a trial."""
        (centre, spread), column = self.units, np.nonzero(np.isnan(rows))[1]
        standard, reach = self.units.standardise(rows), FARTHEST * spread.max()
        mean, variance = self.models.predict(standard)
        kriged = self.kriging.predict(np.clip(rows, centre - reach, centre + reach), truth)
        mean = np.vstack([mean, (kriged.value - centre[column]) / spread[column]])
        scatter, distance = (
            kriged.scatter / spread[column] ** 2,
            kriged.distance / np.mean(spread**2),
        )
        return CellEstimates(mean, variance, scatter, distance, column, kriged.in_sample)


class EstimatorFitter:
    """Fits estimators to a model's sample of rows, or to a changed copy of it."""

    def __init__(
        self, tree: Tree, reference: Reference | None, level: int | None, sources: np.ndarray | None
    ) -> None:
        self.nodes, root = tree.nodes, tree.level(1)
        self.sample = sample_of(tree, reference)
        self.x, self.weight = self.sample.x, self.sample.weight
        self.sources = np.arange(self.x.shape[1]) if sources is None else sources
        self.wide, centre = self.x.shape[1] > WIDE, known_mean(self.x)
        self.sd = np.sqrt(known_mean(np.square(self.x - centre)))
        # Among many columns, such as pixels, the nearly constant ones are not worth magnifying.
        least = np.median(self.sd) if self.wide else 0.0
        varies = self.sd > 1e-12 * np.abs(centre)
        constant = CONSTANT * (self.sd[varies].max() if varies.any() else 1.0)
        self.units = ColumnUnits(centre, np.where(varies, np.maximum(self.sd, least), constant))
        points = points_of(root.x, root.mass)
        self.points = points._replace(x=self.units.standardise(points.x).astype(root.x.dtype))
        self.index = NodeIndex(self.points.x)
        self.modelled = len(self.x)  # the first so many rows are all that the models can afford
        if not self.wide:
            self.modelled = min(len(self.x), mixtures.most_rows(len(centre)))
            self.clusters = mixtures.cluster_nodes(self.points, self.modelled)
        ids = tree.at_level(tree.checked_level(level))
        over_nodes = level is not None or reference is None or len(ids) > len(self.x)
        self.over_nodes = Kriging(tree.nodes.x, tree.nodes.hits, ids) if over_nodes else None

    def fit(self, x: np.ndarray, effort: float, gone: np.ndarray | None = None) -> Estimators:
        """Fit to `x`, which is the sample with some cells, or whole rows, blanked.

        `gone` has the row numbers of a stretch that is left out. Its nodes are left out too.
        """
        kept, kriging = np.flatnonzero(~np.isnan(x).all(axis=1)), self.over_nodes
        first = kept[kept < self.modelled]
        models = self._fit_models(self.units.standardise(x[first]), self.weight[first], effort)
        if kriging and gone is not None and len(ids := kriging.index.ids) > len(x):
            example = self.nodes.example[ids]
            ids = ids[(example < gone.min()) | (example > gone.max())]
            kriging = Kriging(self.nodes.x, self.nodes.hits, ids) if len(ids) else kriging
        return Estimators(self.units, models, kriging or self._build_row_kriging(x[kept], models))

    def _fit_models(self, rows: np.ndarray, weight: np.ndarray, effort: float) -> ConditionalModels:
        home = self.index.nearest(rows, 1).node[:, 0]
        guess = np.where(np.isnan(rows), self.points.x[home], rows)
        if self.wide:
            from hisosom_cli.analysis.fill.factors import Factors  # late, since it loads SciPy

            return Factors.fitted(rows, guess, weight)
        started = mixtures.Mixtures.from_clusters(guess, self.clusters[home], weight)
        return started.run_em(rows, weight, effort)

    def _build_row_kriging(self, x: np.ndarray, models: ConditionalModels) -> Kriging:
        """Set up kriging over the rows `x`, whose own gaps the two largest mixtures fill."""
        gaps = np.isnan(x)
        mean = models.predict(self.units.standardise(x[gaps.any(axis=1)]))[0]
        x[gaps] = self.units.restore(mean[-2:].mean(axis=0), np.nonzero(gaps)[1])
        hits = np.ones(len(x), self.nodes.hits.dtype)
        return Kriging(x.astype(self.nodes.x.dtype), hits, guessed=gaps)
