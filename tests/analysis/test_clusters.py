"""Clusters of the root's nodes: the merges against slow references, and what users ask of them."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster
from scipy.cluster.hierarchy import linkage as scipy_linkage
from sklearn.metrics import adjusted_rand_score, silhouette_score

from hisosom_cli.analysis.clusters import cluster_profiles, cluster_root, linkage
from hisosom_cli.analysis.clusters.evidence import silhouette
from hisosom_cli.errors import InputError
from hisosom_cli.neighbors.search import NodeIndex
from support.sampled import awkward_tables, blanked, blobs, trained

METHODS = "auto", "ward", "graph", "average", "complete", "single"


def of_rows(tree, clusters, rows):
    return clusters[NodeIndex(tree.level(1).x).nearest(rows, 1).node[:, 0]]


def slowly_merged(count, k, cost):
    groups = [[point] for point in range(count)]
    while len(groups) > k:
        a, b = min(combinations(groups, 2), key=lambda pair: cost(*pair))
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    return [next(i for i, group in enumerate(groups) if p in group) for p in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_merges_are_those_of_a_search_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    x, weight, links = rng.normal(size=(20, 3)), rng.uniform(1, 9, 20), rng.random((20, 20)) ** 8
    links, squared = np.triu(links, 1) + np.triu(links, 1).T, linkage.squared_distances(x)

    def ward(a, b):
        gap = np.average(x[a], 0, weight[a]) - np.average(x[b], 0, weight[b])
        n, m = weight[a].sum(), weight[b].sum()
        return gap @ gap * (n * m / (n + m)) ** linkage.SIZE_POWER

    def graph(a, b):
        n, m = links[a].sum(), links[b].sum()
        return -links[np.ix_(a, b)].sum() * (n + m) ** 0.5 / (n * m)

    for rule, cost in (linkage.Ward(squared, weight), ward), (linkage.Graph(squared, links), graph):
        found = linkage.cut(linkage.merge_order(rule, 20), 2 + seed)
        assert adjusted_rand_score(found, slowly_merged(20, 2 + seed, cost)) == 1


@pytest.mark.parametrize("method", METHODS[3:])
def test_cuts_and_silhouettes_are_scipys_and_scikit_learns(method):
    x = np.random.default_rng(0).normal(size=(40, 3))
    squared = linkage.squared_distances(x)
    for k in 2, 7, 30:
        found = linkage.cut(linkage.classic_merge_order(squared, method), k)
        assert adjusted_rand_score(found, fcluster(scipy_linkage(x, method), k, "maxclust")) == 1
        ours = silhouette(squared, np.full(40, 1 / 40), found)
        assert ours == pytest.approx(silhouette_score(x, found), abs=1e-6)


@pytest.mark.parametrize("k", range(3, 13))
def test_auto_finds_the_number_of_blobs(k):
    x, own = blobs(np.random.default_rng(k), k, 1500, (2, 5, 30)[k % 3])
    tree, reference, scaled = trained(x, refine__nodes=[])
    clusters = cluster_root(tree, reference, "auto")
    assert clusters.max() + 1 == k
    assert adjusted_rand_score(own, of_rows(tree, clusters, scaled(x))) > 0.99
    assert (np.diff(cluster_profiles(tree, clusters).share) <= 0).all()


@pytest.mark.parametrize("method", ["auto", "graph", "single"])
def test_linked_rings_come_apart(method):
    rng = np.random.default_rng(0)
    angle, ring = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) % 2
    x = np.column_stack([np.cos(angle) + ring, np.sin(angle) * ring, np.sin(angle) * (1 - ring)])
    x += rng.normal(0, 0.04, x.shape)
    tree, reference, scaled = trained(x, refine__nodes=[])
    found = of_rows(tree, cluster_root(tree, reference, 2, method), scaled(x))
    assert adjusted_rand_score(ring, found) == 1


def test_gaps_a_model_without_rows_and_a_root_too_large_to_merge(monkeypatch):
    x, own = blobs(np.random.default_rng(0), 4, 1500, 8)
    tree, reference, scaled = trained(blanked(x, 0.1))
    monkeypatch.setattr(linkage, "MOST_POINTS", 24)
    for rows, k in (reference, "auto"), (None, "auto"), (None, 4):
        assert (
            adjusted_rand_score(own, of_rows(tree, cluster_root(tree, rows, k), scaled(x))) > 0.99
        )
    assert cluster_root(tree, reference, 30).max() == 29


def test_empty_nodes_join_their_neighbours_and_make_no_cluster():
    tree, reference, _ = trained(blobs(np.random.default_rng(0), 3, 300, 2)[0], train__nodes=12)
    before = cluster_root(tree, reference, 3)
    tree.nodes.mass[0], tree.nodes.x[0] = 0, tree.nodes.x[5] + 0.01
    after = cluster_root(tree, reference, 3)
    assert after[0] == after[5] and adjusted_rand_score(before[1:], after[1:]) == 1
    with pytest.raises(InputError, match=r"12 clusters need .* has 11"):
        cluster_root(tree, reference, 12)


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables(name):
    tree, reference, _ = trained(awkward_tables()[name], refine__nodes=[])
    for method in METHODS:
        for k in 1, 2, "auto":
            clusters = cluster_root(tree, reference, k, method)
            profiles = cluster_profiles(tree, clusters)
            assert k in ("auto", len(profiles.rows)) and profiles.rows.min() > 0
            assert np.isfinite(profiles.contrast).all()


def test_profiles_give_the_rows_means_and_the_columns_that_differ():
    x = np.random.default_rng(0).normal(size=(900, 5))
    x[:300, 3] -= 12
    x[:, 0] = 0.1
    tree, reference, scaled = trained(x, refine__nodes=[])
    profiles = cluster_profiles(tree, cluster_root(tree, reference, 2))
    assert profiles.rows.tolist() == [600, 300] and profiles.markers == [[3], [3]]
    assert profiles.contrast[0, 3] > 2 > -2 > profiles.contrast[1, 3]
    np.testing.assert_allclose(profiles.mean[1], scaled(x)[:300].mean(axis=0), atol=0.1)
