"""Rows count by weight and error; exact grids; and what the nodes say about few or gappy rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import hisosom_cli as hs
from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.fit import plan_level
from hisosom_cli.hierarchy.level import Training, fit_level
from hisosom_cli.hierarchy.passes.sampling import collect
from hisosom_cli.hierarchy.passes.sorting import PatchRows, RouteCache, join_patch_rows
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import build_graph, embed, fit_root
from hisosom_cli.isosom.lattice import cells_of
from hisosom_cli.neighbors.arrays import group
from hisosom_cli.settings.python import settings_of
from hisosom_cli.streams.rows import ArrayRows, NumberedRows, RowSource
from hisosom_cli.streams.scratch import MemoryScratch
from hisosom_cli.streams.workers import Threads
from support.references import (
    blobs,
    brute_force,
    cloud,
    sheet,
    squared_distances,
    topographic_error,
)

RAW = {"data.scale": "none"}
ROOT_ONLY = RAW | {"refine.nodes": []}


def numbered(x, weight=None):
    weight = np.empty(0) if weight is None else weight
    return NumberedRows(x, np.arange(len(x)), weight, np.empty(0, np.int32))


def two_patches(n=6000):
    """Rows whose one cell is their number, with Pareto weights and errors."""
    rng = np.random.default_rng(0)
    rows = numbered(np.arange(n, dtype=np.float32)[:, None], rng.pareto(0.7, n) + 1)
    patch, error = rng.integers(2, size=n), rng.pareto(1, n).astype(np.float32)
    mass = np.bincount(patch, rows.weight)
    noise = np.bincount(patch, rows.weight * error) / mass
    sizes = np.bincount(patch), np.full(2, 300), np.full(2, 4)
    patches = Patches(np.arange(2), *sizes, rows.x[:2], mass, noise)

    def part(start, stop):
        order, offsets = group(patch[start:stop], 2)
        return PatchRows(rows.part(start, stop), order, offsets, error[start:stop][order])

    return patches, part, rows.weight, error


def test_a_patchs_sample_has_its_heavy_rows_and_estimates_its_error():
    patches, part, weight, error = two_patches()
    sample = collect([part(0, 6000)], patches, True, 0)
    ids = sample.x[:, 0].astype(int)
    assert len(set(ids)) == len(ids) < 2 * 2.5 * 300
    for heaviest in np.argsort(-weight)[:10], np.argsort(-weight * error)[:10]:
        assert set(heaviest) <= set(ids)
    for p, own in enumerate(np.split(np.arange(len(ids)), sample.offsets[1:2])):
        found = np.average(error[ids[own]], weights=sample.weight[own])
        assert found == pytest.approx(patches.noise[p], rel=0.1)


def test_the_sample_does_not_depend_on_how_the_rows_are_cut():
    patches, part, _, _ = two_patches()
    parts = [part(0, 3), part(3, 2500), part(2500, 6000)]
    whole = collect([part(0, 6000)], patches, True, 0)
    for cut in parts, [join_patch_rows(parts)]:
        for found, wanted in zip(collect(cut, patches, True, 0), whole, strict=True):
            assert_array_equal(found, wanted)


def test_a_patch_must_get_the_rows_that_its_hits_promise():
    patches, part, _, _ = two_patches()
    assert collect([part(0, 5997)], patches, True, 0).x.max() < 5997  # ties may fall otherwise
    with pytest.raises(DamagedError, match=r"Node 0 was made from 3,027 rows, but 1,527 reach"):
        collect([part(0, 3000)], patches, True, 0)


def heavy_rows(name, n=40_000):
    rng, x, weight = np.random.default_rng(0), cloud(n, 4), None
    if name == "spikes":
        x[rng.choice(n, 20, replace=False)] *= 500
    elif name == "log-normal":
        x = np.exp(2 * x)
    elif name == "a rare far group":
        x[:6] += 1000
    else:
        weight = rng.pareto(0.7, n) + 1
    return x, weight


@pytest.mark.parametrize("name", ["spikes", "log-normal", "a rare far group", "Pareto weights"])
def test_the_root_keeps_up_with_k_means_on_heavy_tails(name):
    x, weight = heavy_rows(name)
    nodes = (
        hs.fit(x, ROOT_ONLY | {"train.nodes": 32, "data.transform": "none"}, weights=weight, jobs=1)
        .nodes()
        .x
    )
    best = KMeans(32, max_iter=30, random_state=0).fit(x, sample_weight=weight).cluster_centers_
    ours, theirs = (
        np.average(squared_distances(x, points).min(axis=1), weights=weight)
        for points in (nodes, best)
    )
    assert ours <= 1.15 * theirs


def test_a_child_map_reaches_the_far_rows_of_its_patch():
    x = cloud(40_000, 4)
    x[:5] = 60 * np.eye(5, 4) - 20
    model = hs.fit(x, RAW | {"train.nodes": 2, "refine.nodes": [16]}, jobs=1)
    assert model.query(x).distance[:5].max() < 1


def test_a_rare_row_among_copies_gets_a_node():
    x = np.zeros((200_000, 2), np.float32)
    x[[7, 90_000, 150_001]] = [[5, 0], [0, 5], [5, 5]]
    assert hs.fit(x, ROOT_ONLY, jobs=1).query(x[[0, 7, 90_000, 150_001]]).distance.max() < 1e-4


def test_child_maps_of_noisy_rows_are_better_ordered_than_a_narrow_som():
    spectrum = np.arange(1, 71, dtype=np.float32) ** -0.6
    x, fresh = cloud(8000, 70) * spectrum, cloud(4000, 70, 1) * spectrum
    sizes = RAW | {"train.nodes": 4, "refine.nodes": [36]}
    som = {"refine": {"embed": {"method": "none"}, "train": {"polish": False, "radius": 0.4}}}
    ours, theirs = (
        hs.fit(x, sizes | more, jobs=1).evaluate(fresh)["levels"][-1] for more in ({}, som)
    )
    assert ours["topographic_error"] < 0.85 * theirs["topographic_error"]
    assert ours["mqe"] < 1.01 * theirs["mqe"]


class Streamed(RowSource):
    """The same rows, as if they were in a file."""

    def __init__(self, whole):
        self.rows, (self.count, self.width), self.row_bytes = whole, whole.x.shape, 300

    def block(self, index):
        return self.rows.part(index * self.step, (index + 1) * self.step)


@pytest.mark.parametrize(("d", "holes"), [(3, 0), (70, 0.1)])
def test_kept_routes_and_rows_in_memory_change_no_result(d, holes, monkeypatch):
    monkeypatch.setattr(RowSource, "step", 700)
    rows = numbered(cloud(5000, d, 0, holes), np.random.default_rng(0).pareto(1, 5000) + 1)
    sizes = {"graph.max_samples": 400, "train.nodes": 4, "refine.nodes": [5, 4]}
    settings, trees = settings_of(sizes), []
    for source, cache in (ArrayRows, RouteCache()), (ArrayRows, None), (Streamed, None):
        training = Training(source(rows), d, settings, Threads(1), MemoryScratch(), cache)
        graph = build_graph(training.rows, settings, Threads(1))
        tree, facts = fit_root(training, graph.sample, embed(graph, settings).y)
        levels = [facts]
        while patches := plan_level(tree, levels, settings, d):
            assert not cache or cache.tree is tree
            tree, facts = fit_level(training, tree, patches)
            levels.append(facts)
        trees.append(tree)
    assert trees[0].depth == 3
    for columns in zip(*(tree.nodes for tree in trees), strict=True):
        assert_array_equal(columns[0], columns[1])
        assert_array_equal(columns[0], columns[2])


@pytest.mark.parametrize("lattice", ["hex", "rect"])
@pytest.mark.parametrize(
    ("rows", "columns", "n"), [(3, 4, 900), (7, 2, 900), (1, 9, 900), (1, 1, 50), (12, 15, 300)]
)
def test_a_shape_gives_exactly_that_grid_in_order(rows, columns, n, lattice):
    settings = {"train.shape": f"{rows}x{columns}", "train.lattice": lattice, "train.nodes": 5}
    x = sheet(n) * np.float32([1, 0.05 if rows == 1 else 1])
    nodes = hs.fit(x, ROOT_ONLY | settings, jobs=1).nodes()
    row, column = cells_of(nodes.z, lattice == "hex")
    assert_array_equal(row * columns + column, np.arange(rows * columns))
    assert nodes.hits.sum() == n
    if rows * columns > 1:
        assert topographic_error(x, nodes.x, nodes.z / (1 if lattice == "hex" else 2**0.5)) < 0.15


def test_a_grid_keeps_its_empty_nodes():
    x = blobs([[0, 0], [30, 0]], 4)
    nodes = hs.fit(x, ROOT_ONLY | {"train.shape": "5x6"}, jobs=1).nodes()
    assert sorted(nodes.hits) == [0] * 22 + [1] * 8
    assert np.isfinite(nodes.x).all()


@pytest.mark.parametrize(("items", "d"), [(2, 3), (15, 3), (16, 13), (60, 100)])
@pytest.mark.parametrize("copies", [1, 3])
def test_the_items_of_a_small_table_get_a_node_each(items, d, copies):
    x = cloud(items, d) if d != 13 else (cloud(items, d) > 0).astype(np.float32)
    model = hs.fit(np.tile(x, (copies, 1)), RAW, jobs=1)
    assert model.nodes().hits.tolist() == [copies] * items
    assert_allclose(model.query(x).distance, 0, atol=1e-5)


def test_few_labels_reach_every_node():
    x, digit = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    (x, fresh), (digit, truth) = (np.split(a[order], [1300]) for a in (x, digit.astype(str)))
    labels = np.where(np.arange(len(x)) < 40, digit, "")
    model = hs.fit(x.astype(np.float32), RAW, labels=labels, jobs=1)
    nodes = model.tree.nodes
    assert (nodes.label >= 0).all()
    assert np.count_nonzero(model.tree.level(2).share) <= 40
    found = np.array(model.data.labels)[nodes.label[model.query(fresh).node[:, 0]]]
    nearest_row = digit[brute_force(fresh, x[:40], 1)[0][:, 0]]
    assert (found == truth).mean() >= (nearest_row == truth).mean() - 0.03


def test_gaps_neither_shrink_the_errors_nor_choose_the_examples():
    x = blobs(20 * cloud(6, 10, 1), 500)
    gappy = np.where(np.isnan(cloud(*x.shape, 2, holes=0.3)), np.nan, x)
    whole, found = (hs.fit(a, ROOT_ONLY | {"train.nodes": 6}, jobs=1).tree for a in (x, gappy))
    noise = [tree.routed_mean(tree.nodes.noise) for tree in (whole, found)]
    assert noise[1] == pytest.approx(noise[0], rel=0.05)
    examples = found.nodes.example
    assert np.isnan(gappy[examples]).mean() < 0.05
    assert sorted(examples // 500) == list(range(6))


def test_a_child_map_of_far_clusters_loses_no_nodes_between_them():
    x = blobs([[0, 0, 0], [100, 0, 0]], 300)
    nodes = hs.fit(x, RAW | {"train.nodes": 1, "refine.nodes": [20]}, jobs=1).nodes()
    assert len(nodes.x) == 20
    assert np.minimum(abs(nodes.x[:, 0]), abs(nodes.x[:, 0] - 100)).max() < 5
