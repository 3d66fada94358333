"""H-ISOSOM as a scikit-learn estimator. It needs the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

try:
    from joblib import effective_n_jobs
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "The estimator needs scikit-learn 1.6 or later. Run `pip install '.[sklearn]'` in "
        "hisosom's source folder."
    ) from error

from hisosom_cli.api import fit

_ROWS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class HISOSOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A tree of self-organizing maps. NaN is an unknown cell, and a data frame may have categories.

    Parameters
    ----------
    nodes : int or "auto"
        The size of the root map, as the setting `train.nodes`.
    refine : sequence of int, or "auto"
        The size of the maps at each further level, as `refine.nodes`; `()` for one map.
    n_clusters : int or "auto", optional
        As `cluster.k`. With it, `predict` gives clusters instead of nodes.
    dim : int or "auto"
        The axes of the embedding, which `transform` gives, as `embed.dim`.
    scale : str
        As `data.scale`.
    settings : mapping, optional
        Any other settings, with a config's keys. They win over the parameters above.
    random_state : int or RandomState, optional
        The seed. None is the seed 0, so that fits repeat.
    n_jobs : int, optional
        Threads; None is 1, -1 is every core, and -2 is all but one.

    Attributes
    ----------
    model_ : hisosom_cli.Model
    labels_ : ndarray of shape (rows,)
        With `n_clusters`, each training row's cluster.
    """

    def __init__(
        self,
        nodes: int | str = "auto",
        refine: Sequence[int | str] | str = "auto",
        *,
        n_clusters: int | str | None = None,
        dim: int | str = "auto",
        scale: str = "auto",
        settings: Mapping[str, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nodes, self.refine, self.n_clusters = nodes, refine, n_clusters
        self.dim, self.scale, self.settings = dim, scale, settings
        self.random_state, self.n_jobs = random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, int | np.integer):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(1 << 31))

    def _check_rows(self, X: Any, reset: bool = False) -> Any:
        """Leave a data frame with names as it is, so that the model has them and its categories."""
        if not reset:
            check_is_fitted(self)
        names = getattr(X, "columns", [None])
        named = all(isinstance(name, str) for name in names)
        return validate_data(
            self, X, reset=reset, skip_check_array=named, accept_sparse="csr", **_ROWS
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on `X` (rows, columns), with an optional weight for each row. `y` is not used."""
        from hisosom_cli.settings.python import dotted

        rows = self._check_rows(X, reset=True)
        if sample_weight is not None:
            check_consistent_length(
                rows, sample_weight := check_array(sample_weight, ensure_2d=False)
            )
            if sample_weight.ndim > 1 or not sample_weight.any():
                raise ValueError("sample_weight needs one weight for each row, and not all zero.")
        settings: dict[str, Any] = {"train.nodes": self.nodes, "refine.nodes": self.refine}
        settings |= {"embed.dim": self.dim, "data.scale": self.scale, "seed": self._seed()}
        settings |= {"cluster.k": self.n_clusters, "data.label": None, "data.id": None}
        settings |= dotted(self.settings or {})
        self.model_ = fit(rows, settings, weights=sample_weight, jobs=effective_n_jobs(self.n_jobs))
        self._n_features_out = self.model_.codec.dim
        if self.model_.clusters is not None:
            self.labels_ = self.predict(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's cluster, or without clusters its nearest node; -1 if nothing is known."""
        rows = self._check_rows(X)
        found = self.model_.query(rows)
        return found.node[:, 0] if self.model_.clusters is None else found.cluster

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """Give the rows' coordinates in the root's embedding, of the shape (rows, dim)."""
        rows = self._check_rows(X)
        return self.model_.encode(rows).y.astype(np.float64)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Take coordinates (rows, dim) back to rows. A category is its index."""
        check_is_fitted(self)
        return self.model_.decode(check_array(X, **_ROWS))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the share of the columns' variance that the nearest nodes miss, negated.

        Each column counts alike, whatever its unit, so settings of `scale` can be compared. For a
        category the figure is the share of the rows whose node has another.
        """
        rows = self._check_rows(X)
        x, nodes = self.model_.in_units(rows), self.model_.query(rows).x[:, 0]
        categorical = np.isin(self.model_.columns, list(self.model_.data.categories))
        spread = np.nanstd(x, axis=0)
        error = np.where(
            categorical, np.sign(x - nodes), (x - nodes) / np.where(spread, spread, np.inf)
        )
        return -float(np.nanmean(error**2))
