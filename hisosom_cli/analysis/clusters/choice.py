"""What `auto` stands for: the method, and the number of clusters."""

import numpy as np

from hisosom_cli.analysis.clusters.evidence import agreement, cut_share, modularity, separation
from hisosom_cli.analysis.clusters.methods import Methods
from hisosom_cli.analysis.clusters.stored import CountTrial

MOST_AUTO = 30  # the most clusters that `k: auto` considers
# Separations, in standard deviations. The halves of one Gaussian are 2.6 apart, and those of a
# uniform bar 3.5.
WELL_APART, ONE_PEAK = 4.0, 3.0
# Clusters from the graph follow the valleys in the data. They are taken if they cut under this
# share of the links that k-means cuts. Handwriting has 0.3 to 0.7, and cells that blend about 1.
FEWER_LINKS = 0.9
# Clusters of unequal sizes cut fewer links even without a valley, but have less modularity. Those
# must cut under this share.
FEWER_LINKS_IF_UNEQUAL = 0.5
# Leiden's communities are of a size, so they may split a large population. Then `graph` cuts about
# half as many links, and otherwise over 0.9 times as many.
FAR_FEWER_LINKS = 0.7
STRAY_LINKS = 0.005  # added to every share, so that a ratio of two near 0 decides nothing
# The gaps between categories are no valleys. Where Leiden's runs agree less than STEADY (word
# counts have 0.7), the graph must gain this much modularity instead.
STEADY, MODULARITY_GAIN = 0.75, 0.03
LOPSIDED = 0.85  # with less than this share of k-means' modularity, one cluster has taken most rows
SMALL = 0.25  # of the mean cluster; k-means would let a population of this size grow into others
FURTHER_SPLITS = 5  # their median separation tells whether clusters are single peaks
NEARLY_BEST = 0.97  # of scores this near to the best, chance would pick; the fewest clusters win


def _stability(methods: Methods, k: int) -> float:
    consensus, rows = methods.partition(k, "leiden"), methods.leaves.rows
    return float(np.mean([agreement(consensus, run, rows) for run in methods.cuts(k, "leiden")]))


def choose_method(methods: Methods, k: int) -> str:
    """Take k-means, unless the data show distinct groups, valleys or small populations."""
    x, rows, noise, _, graph = methods.leaves
    found = {name: methods.partition(k, name) for name in ("kmeans", "leiden", "graph", "ward")}
    leak = {name: cut_share(graph, labels) + STRAY_LINKS for name, labels in found.items()}
    modular = {name: modularity(graph, labels) for name, labels in found.items()}
    apart = {name: separation(x, rows, noise, labels) for name, labels in found.items()}

    distinct = max(apart, key=apart.__getitem__)
    if apart[distinct] >= WELL_APART and apart["kmeans"] < ONE_PEAK:
        return distinct

    balanced = [name for name in found if modular[name] >= LOPSIDED * modular["kmeans"]]
    if _stability(methods, k) < STEADY:
        has_valleys = modular["leiden"] > modular["kmeans"] + MODULARITY_GAIN
    else:
        fewer = FEWER_LINKS if modular["leiden"] > modular["kmeans"] else FEWER_LINKS_IF_UNEQUAL
        has_valleys = leak["leiden"] < fewer * leak["kmeans"]
    is_uneven = leak["graph"] < FAR_FEWER_LINKS * min(leak["leiden"], leak["kmeans"])
    if is_uneven and "graph" in balanced and not methods.categorical:
        return "graph"
    if has_valleys and not methods.categorical:
        return "leiden"
    if "ward" in balanced and np.bincount(found["ward"], rows).min() < SMALL * rows.sum() / k:
        blends = leak["ward"] < FEWER_LINKS * leak["graph"]
        return "ward" if blends or "graph" not in balanced else "graph"
    return "kmeans"


def try_counts(methods: Methods) -> list[CountTrial]:
    """Measure every number of clusters from 2 up."""
    x, rows, noise, _, graph = methods.leaves
    trials = []
    for k in range(2, min(MOST_AUTO, len(x)) + 1):
        leiden, ward = methods.partition(k, "leiden"), methods.partition(k, "ward")
        apart = max(separation(x, rows, noise, labels) for labels in (leiden, ward))
        trials.append(CountTrial(k, apart, _stability(methods, k), modularity(graph, leiden)))
    return trials


def choose_count(trials: list[CountTrial]) -> int:
    """Give the most clusters that are all well apart, if more would only split single peaks.

    Otherwise the groups touch, and the product of stability and modularity decides.
    """
    k, apart, stability, modular = np.array(trials).T
    for last in np.flatnonzero(apart[:-1] >= WELL_APART)[-1:]:
        further = np.median(apart[last + 1 :][:FURTHER_SPLITS])
        if further < max(ONE_PEAK, apart[last] / 2):
            return int(k[last])
    score = stability * modular
    return int(k[np.argmax(score >= NEARLY_BEST * score.max())])
