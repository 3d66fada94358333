"""Clusters of the leaves: each step against a slow reference, and what users ask of them."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster
from scipy.cluster.hierarchy import linkage as scipy_linkage
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import hisosom_cli as hs
from hisosom_cli.analysis.clusters import evidence, linkage, links, partitions
from hisosom_cli.analysis.clusters.choice import CountTrial, choose_count
from hisosom_cli.analysis.clusters.nodes import cluster_nodes
from hisosom_cli.errors import InputError
from hisosom_cli.streams.workers import Threads
from support.sampled import awkward_tables, blanked, blobs

METHODS = "auto", "leiden", "kmeans", "ward", "graph", "average", "complete", "single"


class Linked:
    """A model of a table, whose leaves are linked by all of its rows."""

    def __init__(self, x, **settings):
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        self.x, self.model = (
            x,
            hs.fit(x, {"data.scale": "none", "data.missing": []} | settings, jobs=1),
        )
        self.tree, self.transforms = self.model.tree, self.model.transforms
        self.links = self.link(Threads(1))

    def link(self, workers):
        return links.link_leaves(self.tree, self.transforms, self.model.link_rows, workers)

    def cluster(self, k, method="auto"):
        return cluster_nodes(self.tree, self.transforms, self.links, k, method)

    def of_rows(self, found):
        return self.model.with_clusters(found, {}).query(self.x).cluster

    def score(self, classes, k, method="auto"):
        return adjusted_rand_score(classes, self.of_rows(self.cluster(k, method)))


def slowly_merged(count, k, cost):
    groups = [[point] for point in range(count)]
    while len(groups) > k:
        a, b = min(combinations(groups, 2), key=lambda pair: cost(*pair))
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    return [next(i for i, group in enumerate(groups) if p in group) for p in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_merges_are_those_of_a_search_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    x, weight, ties = rng.normal(size=(20, 3)), rng.uniform(1, 9, 20), rng.random((20, 20)) ** 8
    ties, squared = np.triu(ties, 1) + np.triu(ties, 1).T, linkage.squared_distances(x)

    def ward(a, b):
        gap = np.average(x[a], 0, weight[a]) - np.average(x[b], 0, weight[b])
        n, m = weight[a].sum(), weight[b].sum()
        return gap @ gap * (n * m / (n + m)) ** linkage.SIZE_POWER

    def graph(a, b):
        n, m = ties[a].sum(), ties[b].sum()
        return -ties[np.ix_(a, b)].sum() * (n + m) ** 0.5 / (n * m)

    for rule, cost in (
        (linkage.WardLinkage(squared, weight), ward),
        (linkage.GraphLinkage(squared, ties), graph),
    ):
        found = linkage.cut(linkage.merge_order(rule, 20), 2 + seed)
        assert adjusted_rand_score(found, slowly_merged(20, 2 + seed, cost)) == 1


@pytest.mark.parametrize("method", METHODS[5:])
def test_cuts_are_scipys(method):
    x = np.random.default_rng(0).normal(size=(40, 3))
    for k in 2, 7, 30:
        found = linkage.cut(linkage.classic_merge_order(linkage.squared_distances(x), method), k)
        assert adjusted_rand_score(found, fcluster(scipy_linkage(x, method), k, "maxclust")) == 1


def test_ward_with_the_full_power_is_scipys():
    x = np.random.default_rng(0).normal(size=(40, 3))
    merges = linkage.merge_order(
        linkage.WardLinkage(linkage.squared_distances(x), np.ones(40), 1), 40
    )
    for k in 2, 7, 30:
        theirs = fcluster(scipy_linkage(x, "ward"), k, "maxclust")
        assert adjusted_rand_score(linkage.cut(merges, k), theirs) == 1


def test_lloyds_iterations_are_scikit_learns():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(200, 3)), rng.uniform(1, 9, 200)
    start = np.square(x[:, None] - x[:5]).sum(axis=2).argmin(axis=1)
    theirs = KMeans(5, init=partitions.group_means(x, weight, start), tol=0)
    theirs.fit(x, sample_weight=weight)
    error, ours = partitions.run_lloyd(x, weight, start)
    assert (ours == theirs.labels_).all()
    assert error + weight @ np.square(x).sum(axis=1) == pytest.approx(theirs.inertia_)


def test_the_consensus_mends_each_partitions_own_mistakes():
    rng, true = np.random.default_rng(0), np.arange(300) % 4
    noisy = [np.where(rng.random(300) < 0.1, rng.integers(4, size=300), true) for _ in range(7)]
    renamed = [rng.permutation(4)[labels] for labels in noisy]
    assert adjusted_rand_score(true, partitions.find_consensus(renamed, np.ones(300))) == 1


def test_the_measures_follow_their_definitions():
    rng = np.random.default_rng(0)
    ties, labels = rng.random((30, 30)), np.arange(30) % 3
    ties, same = ties + ties.T, labels[:, None] == labels
    degree, graph = ties.sum(axis=1), sparse.csr_array(ties)
    newman = ((ties - np.outer(degree, degree) / ties.sum()) * same).sum() / ties.sum()
    assert evidence.modularity(graph, labels) == pytest.approx(newman)
    assert evidence.cut_share(graph, labels) == pytest.approx((ties * ~same).sum() / ties.sum())

    other, rows = np.where(rng.random(30) < 0.3, 0, labels), rng.integers(100, 900, 30)
    theirs = adjusted_rand_score(labels.repeat(rows), other.repeat(rows))
    assert evidence.agreement(labels, other, rows) == pytest.approx(theirs, abs=1e-3)

    side = np.arange(4000) % 2
    x = rng.normal(size=(4000, 2)) * [0.6, 9] + side[:, None] * [5, 0]
    apart = evidence.separation(x, np.ones(4000), np.full(4000, 0.64), side)
    assert apart == pytest.approx(5, rel=0.15)


def test_nearly_all_true_neighbours_are_found():
    x = np.random.default_rng(0).normal(size=(4000, 5)).astype(np.float32)
    found = links.find_neighbours(x, x[:60].copy(), 16, Threads(1))
    true = NearestNeighbors(n_neighbors=16).fit(x).kneighbors_graph(x)
    assert found.sum() == true.sum() and found.multiply(true).sum() > 0.97 * true.sum()


def test_the_axes_keep_nearly_as_much_variance_as_the_principal_ones():
    x = np.random.default_rng(0).normal(size=(300, 120)) / np.arange(1, 121) + 7
    best = np.linalg.eigvalsh(np.cov(x.T, bias=True))[-links.AXES :].sum()
    assert (x @ links.find_axes(x)).var(axis=0).sum() > 0.999 * best


def test_links_and_clusters_do_not_depend_on_the_workers():
    linked = Linked(np.random.default_rng(0).normal(size=(3000, 600)))  # several blocks of rows
    for ours, theirs in zip(linked.links, linked.link(Threads(3)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert (linked.cluster(5, "leiden").cluster == linked.cluster(5, "leiden").cluster).all()


@pytest.mark.parametrize("k", range(2, 13))
def test_auto_finds_the_number_of_blobs(k):
    x, own = blobs(np.random.default_rng(k), k, 1500, (2, 5, 30)[k % 3])
    linked = Linked(x)
    found = linked.cluster("auto")
    assert found.cluster.max() + 1 == k and found.trials[k - 2].separation > 6
    assert adjusted_rand_score(own, linked.of_rows(found)) > 0.99
    leaves = linked.tree.at_level(linked.links.level)
    assert (np.diff(np.bincount(found.cluster[leaves], linked.tree.nodes.mass[leaves])) <= 0).all()


def test_groups_that_touch_are_counted_by_stability_and_modularity():
    lines = [(2, 5.0, 1.0, 0.4), (3, 3.6, 0.99, 0.7), (4, 3.5, 0.99, 0.71), (5, 3.4, 0.8, 0.75)]
    assert choose_count([CountTrial(*line) for line in lines]) == 3


def test_the_digits_are_clustered_along_their_valleys():
    x, digit = load_digits(return_X_y=True)
    linked = Linked(x)
    assert linked.score(digit, 10) > 0.75
    found = linked.cluster("auto")
    assert 8 <= found.cluster.max() + 1 <= 14 and found.method in ("leiden", "graph")


@pytest.mark.parametrize("method", ["auto", "leiden", "graph", "single"])
def test_linked_rings_come_apart(method):
    rng = np.random.default_rng(0)
    angle, ring = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) % 2
    x = np.column_stack([np.cos(angle) + ring, np.sin(angle) * ring, np.sin(angle) * (1 - ring)])
    assert Linked(x + rng.normal(0, 0.04, x.shape)).score(ring, 2, method) == 1


def test_a_table_of_categories_gets_compact_clusters():
    rng = np.random.default_rng(0)
    own = rng.integers(3, size=1500)
    x = rng.random((1500, 12)) < np.where(np.arange(12) % 3 == own[:, None], 0.9, 0.1)
    linked = Linked(x.astype(float))
    assert linked.links.categorical and linked.score(own, 3) > 0.9
    assert not Linked(x + rng.normal(0, 0.1, x.shape)).links.categorical


def test_cosine_clusters_go_by_direction_although_the_axes_shorten_some_rows():
    rng = np.random.default_rng(0)
    topic = rng.integers(3, size=1200)
    x = rng.normal(size=(1200, 200)) * rng.choice([0.02, 0.2], (1200, 1))
    x[np.arange(1200), topic] += 1
    linked = Linked(x, data__metric="cosine", data__reduce=5)
    assert linked.score(topic, 3, "kmeans") > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_outliers_take_no_cluster(method):
    x, own = blobs(np.random.default_rng(0), 3, 1200, 4)
    x[0, 0], x[1:4, 1] = 1e6, 300
    linked = Linked(x, data__holdout=0)
    for k in 3, "auto":
        assert adjusted_rand_score(own[4:], linked.of_rows(linked.cluster(k, method))[4:]) > 0.99


@pytest.mark.parametrize("method", ["auto", "average", "single"])
def test_many_scattered_outliers_take_no_cluster(method):
    rng = np.random.default_rng(0)
    x, own = blobs(rng, 3, 3000, 6)
    x[:45] = rng.normal(size=(45, 6)) * rng.uniform(30, 300, (45, 1))
    linked = Linked(x)
    assert adjusted_rand_score(own[45:], linked.of_rows(linked.cluster(3, method))[45:]) > 0.99


@pytest.mark.parametrize("width", [2, 10, 100])
@pytest.mark.parametrize("k", [3, "auto"])
def test_a_rare_population_takes_a_cluster(width, k):
    x, own = np.random.default_rng(0).normal(size=(6000, width)), np.arange(6000) % 2
    own[:30] = 2
    x[own == 1, 0] += 12
    x[own == 2, 1] += 14
    linked = Linked(x)
    found = linked.of_rows(linked.cluster(k))
    assert np.array_equal(found == 2, own == 2) and adjusted_rand_score(own, found) > 0.99


def test_gaps_and_models_that_hold_no_links_or_no_rows():
    x, own = blobs(np.random.default_rng(0), 4, 1500, 8, apart=12)
    linked = Linked(blanked(x, 0.1))
    assert linked.score(own, "auto") > 0.97
    for reference in linked.model.reference, None:
        linked.links = (
            replace(linked.model, link_rows=None, reference=reference, anchors=None).linked().links
        )
        assert linked.score(own, "auto") > 0.97 and linked.score(own, 4) > 0.97


def test_large_trees_are_clustered_nearer_the_root_and_by_a_sample_of_rows(monkeypatch):
    monkeypatch.setattr(links, "MOST_LEAVES", 100)
    monkeypatch.setattr("hisosom_cli.analysis.clusters.stored.MOST_ROWS", 900)
    monkeypatch.setattr(linkage, "MOST_POINTS", 24)
    x, own = blobs(np.random.default_rng(0), 4, 3000, 8)
    linked = Linked(x)
    assert linked.tree.depth > linked.links.level == 1 and linked.score(own, 4) > 0.99
    assert len(linked.cluster(4).cluster) == linked.tree.starts[1]
    for method in METHODS:
        assert len(np.unique(linked.cluster(40, method).cluster)) == 40


def test_an_inner_node_has_the_cluster_of_most_of_its_rows():
    linked = Linked(np.random.default_rng(0).normal(size=(3000, 3)))
    cluster, mass = linked.cluster(6, "kmeans").cluster, linked.tree.nodes.mass
    parents = np.unique(linked.tree.nodes.parent)[1:]
    assert len(parents) > 20
    for parent in parents:
        children = list(linked.tree.children(parent))
        assert cluster[parent] == np.bincount(cluster[children], mass[children]).argmax()


def test_empty_nodes_join_their_neighbours_and_make_no_cluster():
    x = blobs(np.random.default_rng(0), 3, 300, 2)[0]
    linked = Linked(x, train__nodes=12, refine__nodes=[])
    before, nodes = linked.cluster(3).cluster, linked.tree.nodes
    nodes.mass[0], nodes.x[0] = 0, nodes.x[5] + 0.01
    after = linked.cluster(3).cluster
    assert after[0] == after[5] and adjusted_rand_score(before[1:], after[1:]) == 1
    with pytest.raises(InputError, match=r"12 clusters need .* has 11"):
        linked.cluster(12)


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables(name):
    linked = Linked(awkward_tables()[name])
    leaves = linked.tree.at_level(linked.links.level)
    leaves = leaves[linked.tree.nodes.mass[leaves] > 0]
    for given in (
        linked.links,
        replace(linked.model, link_rows=None, reference=None, anchors=None).linked().links,
    ):
        for method in METHODS:
            for k in 1, 2, len(leaves), "auto":
                found = cluster_nodes(linked.tree, linked.transforms, given, k, method)
                rows = np.bincount(found.cluster[leaves], linked.tree.nodes.hits[leaves])
                assert k in ("auto", len(rows)) and rows.min() > 0
                assert np.isfinite(found.trials).all()
