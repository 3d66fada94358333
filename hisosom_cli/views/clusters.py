"""What the plots and the report say about clusters. The numbers are those of `summary`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.batches import Batch, Notes, Work, merge_all
from hisosom_cli.analysis.sample import sample_of
from hisosom_cli.io.readers import Block
from hisosom_cli.model import Input, Model
from hisosom_cli.views.columns import in_blocks, varied_columns
from hisosom_cli.views.words import members_of

MOST_PROFILED = 2000  # of more columns, only those that vary most are compared, to save time
SPREAD_ROWS = 2000  # so many rows give a standard deviation to within 2%
MOST_MARKERS = 5  # columns for each cluster; as many fit on a line of the report
LEAST_CONTRAST = 0.5  # in standard deviations; a smaller difference sets nothing apart


def cluster_names(model: Model) -> list[str]:
    """Name each cluster number as the user did, or else by itself."""
    count = 0 if model.clusters is None else model.clusters.max() + 1
    return model.cluster_names or [str(cluster) for cluster in range(count)]


def cluster_centres(model: Model) -> np.ndarray:
    """Return each cluster's mean in the scaled space. A model without clusters counts as one."""
    nodes, leaves = model.tree.nodes, model.tree.at_level(model.tree.depth)
    cluster = np.full(len(nodes.x), -1)
    cluster[leaves] = 0 if model.clusters is None else model.describe(leaves).cluster
    members = members_of(cluster, len(cluster_names(model)) or 1) * (nodes.mass + 1e-9)
    members /= np.maximum(1e-9, members.sum(axis=1))[:, None]
    return members.astype(nodes.x.dtype) @ nodes.x


class ReferenceInput(Input):
    """The sample of rows that a model holds, for when no others are at hand."""

    def reduce(self, model: Model, work: Work, *_: Any, **__: Any) -> Any:
        def answer(at: np.ndarray) -> Any:
            x = model.transforms.invert(scaled := sample.x[at].astype(model.tree.nodes.x.dtype))
            return work(Batch(Block(x, weight=sample.weight[at]), at, x, x, scaled, Notes(len(x))))

        sample = sample_of(model.tree, model.sample)
        return merge_all(map(answer, in_blocks(np.arange(len(sample.x)), len(model.columns))))


def _means_and_spreads(
    model: Model, clusters: np.ndarray, columns: list[int]
) -> dict[str, tuple[np.ndarray, float]]:
    """Return the clusters' means and the rows' standard deviation in each of these columns.

    They are taken after a transform, since a long tail would hide the contrasts that the map found.
    """
    transforms = model.transforms
    both = [cluster_centres(model)[clusters], sample_of(model.tree, model.sample).x[:SPREAD_ROWS]]
    if {"log1p", "arcsinh"} & set(transforms.kinds) and not transforms.reduced:
        centres, rows = (x[:, np.searchsorted(transforms.sources, columns)] for x in both)
    else:
        centres, rows = (transforms.invert(x, columns) for x in both)
    spreads = np.ma.masked_invalid(rows).std(axis=0).filled(0)
    return {model.columns[c]: (centres[:, at], spreads[at]) for at, c in enumerate(columns)}


class ClusterTable(NamedTuple):
    """Each cluster's size and means. A category or the label has a column for each value."""

    about: str  # which rows were counted
    numbers: np.ndarray  # (clusters,); merged clusters leave gaps
    rows: np.ndarray  # (clusters,)
    share: np.ndarray  # (clusters,) of the rows' weight
    names: list[str]
    are_shares: list[bool]
    mean: np.ndarray  # (clusters, columns)
    contrast: np.ndarray  # the same less the other clusters' mean, in standard deviations
    labels: dict[str, np.ndarray]  # each label's share of each cluster

    @classmethod
    def of(cls, model: Model, rows: Input | None, columns: Sequence[int] = ()) -> "ClusterTable":
        """Summarise the rows, or the model's own sample, in these columns or else in all.

        Columns in which no cluster differs are left out, and so is one half of a yes and a no.
        """
        chosen = list(columns) or varied_columns(model, model.tree.at_level(1), MOST_PROFILED)
        named = [model.columns[at] for at in chosen] if len(chosen) < len(model.columns) else None
        found = model.summary(rows or ReferenceInput(), columns=named)
        scales, label = _means_and_spreads(model, found.group, chosen), f"{model.schema.label}="
        kinds = {**model.data.categories, str(model.schema.label): model.data.labels}
        skipped = {f"{name}={min(values)}" for name, values in kinds.items() if len(values) == 2}
        names, share = [], found.share[:, None]
        for name, values in found.statistics.items():
            if name not in kinds and name not in skipped and np.nanmax(values) > np.nanmin(values):
                names.append(name)
                whole = np.nansum(found.share * values)
                scales.setdefault(name, (values, np.sqrt(abs(whole * (1 - whole)))))
        mean = np.reshape([found.statistics[name] for name in names], (-1, len(share))).T
        centres = np.reshape([scales[name][0] for name in names], (-1, len(share))).T
        with np.errstate(all="ignore"):
            contrast = (centres - np.nansum(share * centres, axis=0)) / (1 - share)
            contrast /= [scales[name][1] for name in names]
        total = f"{found.rows.sum():,} rows"
        return cls(
            f"all {total}" if rows else f"the model's sample of {total}",
            found.group,
            found.rows,
            found.share,
            names,
            [name not in model.columns for name in names],
            mean,
            np.where(np.isfinite(contrast), contrast, 0),
            {n.removeprefix(label): v for n, v in found.statistics.items() if n.startswith(label)},
        )

    def markers(self, cluster: int) -> list[int]:
        """Return the columns that set a cluster apart, the strongest first."""
        size = np.abs(self.contrast[cluster])
        return [
            at for at in np.argsort(-size, stable=True)[:MOST_MARKERS] if size[at] >= LEAST_CONTRAST
        ]

    def format_mean(self, cluster: int, column: int) -> str:
        """Write a mean with three digits, or more where the clusters differ only in later ones."""
        means = self.mean[:, column]
        if np.isnan(means[cluster]):
            return ""
        if self.are_shares[column]:
            return f"{means[cluster]:.0%}"
        step = min(np.nanmax(np.abs(means)) / 100, (np.nanmax(means) - np.nanmin(means)) / 10)
        return f"{round(means[cluster], max(0, -int(np.floor(np.log10(step))))):z.12g}"
