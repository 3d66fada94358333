"""H-ISOSOM as a scikit-learn estimator. It needs the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "The estimator needs scikit-learn 1.6 or later. Run `pip install '.[sklearn]'` in "
        "hisosom's source folder."
    ) from error

from hisosom_cli.api import fit

_ROWS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class HISOSOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A tree of self-organizing maps. NaN is an unknown cell.

    Parameters
    ----------
    nodes : the size of the root map, as the setting `train.nodes`.
    refine : the size of the maps at each further level, as `refine.nodes`; `()` for one map.
    dim : the axes of the embedding, which `transform` gives, as `embed.dim`.
    scale : as `data.scale`.
    settings : any other settings, with a config's keys. They win over the parameters above.
    random_state : the seed. None is the seed 0, so that fits repeat.
    n_jobs : threads; None is 1, and -1 is every core.

    Attributes
    ----------
    model_ : the `hisosom_cli.Model`.
    """

    def __init__(
        self,
        nodes: int | str = "auto",
        refine: Sequence[int | str] | str = "auto",
        *,
        dim: int | str = "auto",
        scale: str = "auto",
        settings: Mapping[str, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nodes, self.refine, self.dim, self.scale = nodes, refine, dim, scale
        self.settings, self.random_state, self.n_jobs = settings, random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, int | np.integer):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(1 << 31))

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is not used."""
        from hisosom_cli.settings.python import dotted

        rows = validate_data(self, X, **_ROWS)
        settings: dict[str, Any] = {"train.nodes": self.nodes, "refine.nodes": self.refine}
        settings |= {"embed.dim": self.dim, "data.scale": self.scale, "seed": self._seed()}
        settings |= dotted(self.settings or {})
        jobs = None if (self.n_jobs or 1) < 0 else self.n_jobs or 1
        self.model_ = fit(rows, settings, jobs=jobs)
        self._n_features_out = self.model_.codec.dim
        return self

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_ROWS)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest node, as an id of `model_`; -1 for a row with nothing known."""
        rows = self._rows(X)
        return self.model_.query(rows).node[:, 0]

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """The rows' coordinates in the root's embedding."""
        rows = self._rows(X)
        return self.model_.encode(rows).y.astype(np.float64)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.decode(check_array(X, **_ROWS))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean squared distance to the nearest node, negated so that more is better."""
        rows = self._rows(X)
        return -float(np.nanmean(np.square(self.model_.query(rows).distance)))
