"""What `auto` stands for: the method, and the number of clusters."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters.evidence import agreement, conductance, modularity, separation
from hisosom_cli.analysis.clusters.methods import Methods

MOST_AUTO = 30  # the most clusters that `k: auto` considers
# Separations, in standard deviations. The halves of one Gaussian are 2.6 apart, and those of a
# uniform bar 3.5.
WELL_APART, ONE_PEAK = 4.0, 3.0
# Clusters from the graph follow the valleys in the data. Compact clusters are the steadier guess,
# unless those from the graph have this much more modularity, or only this share of their
# conductance. Handwriting gains 0.05 to 0.08, and cytometry and customers 0.02 at most.
MODULARITY_GAIN, CONDUCTANCE_SHARE = 0.03, 0.25
FURTHER_SPLITS = 5  # their median separation tells whether clusters are single peaks
NEARLY_BEST = 0.97  # of scores this near to the best, chance would pick; the fewest clusters win


class Trial(NamedTuple):
    """A line of the table from which `k: auto` chooses."""

    k: int
    separation: float  # of the two nearest clusters, in standard deviations
    stability: float  # the mean adjusted Rand index of Leiden's runs with their consensus
    modularity: float  # of that consensus


def choose_method(methods: Methods, k: int) -> str:
    x, rows, noise, _, graph = methods.leaves
    leiden, ward, kmeans = (methods.partition(k, name) for name in ("leiden", "ward", "kmeans"))
    if (
        separation(x, rows, noise, ward) >= WELL_APART
        and separation(x, rows, noise, kmeans) < ONE_PEAK
    ):
        return "ward"  # it has found a rare population, where k-means splits a large one
    if modularity(graph, leiden) > modularity(graph, kmeans) + MODULARITY_GAIN:
        return "leiden"
    if conductance(graph, leiden) < CONDUCTANCE_SHARE * conductance(graph, kmeans):
        return "leiden"
    return "kmeans"


def try_counts(methods: Methods) -> list[Trial]:
    """Measure every number of clusters from 2 up."""
    x, rows, noise, _, graph = methods.leaves
    trials = []
    for k in range(2, min(MOST_AUTO, len(x)) + 1):
        leiden, ward = methods.partition(k, "leiden"), methods.partition(k, "ward")
        apart = max(separation(x, rows, noise, labels) for labels in (leiden, ward))
        stability = np.mean([agreement(leiden, run, rows) for run in methods.cuts(k, "leiden")])
        trials.append(Trial(k, apart, float(stability), modularity(graph, leiden)))
    return trials


def choose_count(trials: list[Trial]) -> int:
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
