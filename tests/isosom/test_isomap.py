"""Nearest points, the neighbour graph and Isomap, against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.manifold import Isomap

from hisosom_cli.datasets.surfaces import surface
from hisosom_cli.isosom.embed import isomap, residual_variance
from hisosom_cli.isosom.graph import distinct_sample, neighbour_graph
from hisosom_cli.isosom.options import AUTO
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare
from hisosom_cli.neighbors.random import pick
from support.references import blobs, brute_force, cloud, squared_distances

# Around the widths of the kernels' tiles and steps.
SHAPES = [(1, 1, 1), (15, 7, 2), (16, 8, 3), (17, 9, 17), (100, 33, 5), (65, 300, 70)]


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize(("n", "m", "d"), SHAPES)
def test_nearest_points_are_those_of_brute_force(n, m, d, holes):
    rows, points = cloud(n, d, 1, holes), cloud(m, d, 2)
    for k in 1, 2, 5, m + 3:
        index, squared = k_nearest(prepare(rows), points, k)
        wanted = brute_force(rows, points, k)[1] ** 2
        assert_allclose(squared, wanted, rtol=1e-5)
        found = np.take_along_axis(squared_distances(rows, points), index, 1)
        assert_allclose(found, wanted, rtol=1e-5)
        assert (np.diff(np.sort(index)) > 0).all()
    bmu, error = bmus(prepare(rows), points)
    assert_array_equal(bmu, index[:, 0])
    assert_allclose(error, wanted[:, 0], rtol=1e-5)


def test_ties_go_to_the_lower_index():
    rows, points = np.round(cloud(70, 2, 1)), np.round(cloud(50, 2, 2))
    wanted = brute_force(rows, points, 9)[0]
    assert_array_equal(k_nearest(prepare(rows), points, 9)[0], wanted)
    assert_array_equal(bmus(prepare(rows), points)[0], wanted[:, 0])


def test_picks_are_distinct_even_and_seeded():
    assert pick(5, 9, 0).tolist() == [0, 1, 2, 3, 4]
    picks = np.array([pick(100, 10, seed) for seed in range(1000)])
    assert (np.diff(picks) > 0).all()
    assert_allclose(np.bincount(picks.ravel()), np.full(100, 100), atol=45)
    assert_array_equal(pick(100, 10, 7), picks[7])


def test_copies_become_weights():
    x = np.round(cloud(300, 2))  # has both 0.0 and -0.0
    weight = np.random.default_rng(0).random(300)
    sample = distinct_sample(x, weight, np.zeros(2, np.float32))
    assert len(sample.x) == len(np.unique(x + 0.0, axis=0))
    assert_array_equal(sample.x, x[sample.first])
    assert_allclose(sample.weight, [weight[(x == row).all(axis=1)].sum() for row in sample.x])


def test_unknown_cells_are_filled_from_neighbours_or_the_fallback():
    truth = blobs([[0] * 5, [50] * 5], 60)
    x = truth.copy()
    x[::7, 1] = x[:, 4] = np.nan
    sample = distinct_sample(x, np.ones(120), np.full(5, 9, np.float32))
    assert np.abs(sample.x[:, 1] - truth[:, 1]).max() < 8  # the column's mean is 25 away
    assert (sample.x[:, 4] == 9).all()
    assert_array_equal(sample.x[~np.isnan(x)], x[~np.isnan(x)])


def dense(graph):
    n = len(graph.offsets) - 1
    matrix = np.zeros((n, n))
    np.add.at(matrix, (np.repeat(np.arange(n), np.diff(graph.offsets)), graph.target), graph.length)
    return matrix


@pytest.mark.parametrize(("n", "d", "k"), [(2, 1, 5), (40, 2, 1), (90, 3, 2), (200, 20, 10)])
def test_graph_is_the_neighbours_plus_the_shortest_bridges(n, d, k):
    x = cloud(n, d, n)
    apart, near = np.sqrt(squared_distances(x, x)), np.zeros((n, n), bool)
    np.put_along_axis(near, brute_force(x, x, k + 1)[0][:, 1:], True, 1)
    near |= near.T
    spanning = minimum_spanning_tree(np.where(near, 1e-6, apart)).toarray() > 0
    graph = neighbour_graph(x, k)
    assert_allclose(dense(graph), apart * (near | spanning | spanning.T), rtol=1e-5)
    assert graph.bridges == connected_components(near)[0] - 1


def test_edges_of_length_zero_survive():
    graph = neighbour_graph(np.repeat(cloud(30, 3), 3, axis=0), 2)
    source = np.repeat(np.arange(90), np.diff(graph.offsets))
    assert (source != graph.target).all()
    assert (np.bincount(source[graph.length == 0]) == 2).all()
    assert graph.bridges == 29


def misfit(y, wanted):
    """After the best rotation, relative to the size of `wanted`."""
    y, wanted = y - y.mean(axis=0), wanted - wanted.mean(axis=0)
    return np.linalg.norm(y @ orthogonal_procrustes(y, wanted)[0] - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(("name", "n", "dim"), [("fish_bowl", 250, 3), ("roll_a", 700, 2)])
def test_exact_isomap_is_scikit_learns(name, n, dim):
    x = surface(name, n)
    theirs = Isomap(n_neighbors=8, n_components=dim).fit(x.astype(float))
    ours = isomap(x, neighbour_graph(x, 8), dim, n, 0)
    assert misfit(ours.y, theirs.embedding_) < 1e-4
    assert_allclose(ours.eigenvalues[:dim], theirs.kernel_pca_.eigenvalues_ / n, rtol=1e-4)


def test_landmarks_unroll_the_roll_as_all_points_do():
    x = surface("roll_c", 2000)
    graph = neighbour_graph(x, 8)
    few, many = (isomap(x, graph, 2, landmarks, 0) for landmarks in (64, 2000))
    assert misfit(few.y, many.y) < 0.03
    assert residual_variance(few)[-1] < 0.005


@pytest.mark.parametrize(("name", "fewest", "most"), [("roll_c", 2, 2), ("fish_bowl", 3, 8)])
def test_dimension_comes_from_the_spectrum(name, fewest, most):
    x = np.pad(surface(name, 2000), ((0, 0), (0, 5))) + np.float32(1e-4) * cloud(2000, 8)
    assert fewest <= isomap(x, neighbour_graph(x, 10), AUTO, 100, 0).y.shape[1] <= most
