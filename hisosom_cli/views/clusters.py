"""What the plots and the report say about clusters."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters import Profiles, cluster_profiles
from hisosom_cli.model import Model
from hisosom_cli.views.columns import categories, column_values, varied_columns

MOST_PROFILED = 2000  # of more columns, only those that vary most are compared, to save time


def cluster_names(model: Model) -> list[str]:
    """Name each cluster as the user did, or else by its number."""
    count = 0 if model.clusters is None else model.clusters.max() + 1
    return getattr(model, "cluster_names", None) or [str(cluster) for cluster in range(count)]


class ClusterTable(NamedTuple):
    """The clusters' profiles. A categorical column gives one column of shares for each category."""

    profiles: Profiles
    names: list[str]
    are_shares: list[bool]

    @classmethod
    def of(cls, model: Model, clusters: np.ndarray, columns: list[int]) -> "ClusterTable":
        """Profile the clusters in these columns, or in all if none is given."""
        ids = np.arange(len(clusters))
        columns = columns or varied_columns(model, ids, MOST_PROFILED)
        parts, names, are_shares = [], [], []
        for column, values in zip(columns, column_values(model, ids, columns).T, strict=True):
            name, kinds = model.columns[column], categories(model, column)
            if kinds:
                parts.append(model.transforms.category_shares(model.tree.level(1).x, column))
            else:
                parts.append(values[:, None])
            names += [f"{name} = {kind}" for kind in kinds] if kinds else [name]
            are_shares += [bool(kinds)] * parts[-1].shape[1]
        profiles, transforms = (
            cluster_profiles(model.tree, clusters, np.hstack(parts)),
            model.transforms,
        )
        if {"log1p", "arcsinh"} & set(transforms.kinds) and not transforms.reduced:
            # In the user's units, a long tail would hide the contrasts that the map has found.
            scaled = np.concatenate([np.flatnonzero(transforms.sources == at) for at in columns])
            found = cluster_profiles(model.tree, clusters, model.tree.level(1).x[:, scaled])
            profiles = found._replace(mean=profiles.mean)
        return cls(profiles, names, are_shares)

    def format_mean(self, cluster: int, column: int) -> str:
        """Write a mean with three digits, or more where the clusters differ only in later ones."""
        means = self.profiles.mean[:, column]
        if self.are_shares[column]:
            return f"{means[cluster]:.0%}"
        size = np.abs(means).max() or 1.0
        step = min(size / 100, np.ptp(means) / 10 or size)
        return f"{round(means[cluster], max(0, -int(np.floor(np.log10(step))))):z.12g}"
