"""The search that polish uses, which ranks wide rows by their estimates, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.isosom.polish.nudge import find_nearest_nodes
from hisosom_cli.isosom.som import points
from support.references import blobs, brute_force, cloud, squared_distances


def rough(x, nodes, k):
    return find_nearest_nodes(points(x, np.ones(len(x))), nodes, k, 0.1)[:2]


@pytest.mark.parametrize("seed", range(12))
def test_matches_are_within_a_percent_of_the_nearest(seed):
    rng = np.random.default_rng(seed)
    (n, count), d, k = rng.integers(2, 150, 2), rng.integers(32, 300), int(rng.integers(2, 9))
    x, nodes = cloud(n, d, seed) + np.float32(50), cloud(count, d, seed + 99) / 3 + np.float32(50)
    (near, squared), best = rough(x, nodes, k), brute_force(x, nodes, k)[1]
    assert all(len(set(row)) == min(k, count) for row in near)
    assert_allclose(np.take_along_axis(squared_distances(x, nodes), near, 1) ** 0.5, best, 0.01)
    assert_allclose(squared**0.5, best, 0.01)
    assert not np.allclose(squared**0.5, best, 1e-5)  # so the estimates were used


@pytest.mark.parametrize("kind", ["tight clusters", "a huge value", "gaps"])
def test_rows_that_bytes_cannot_tell_apart_are_searched_exactly(kind):
    x = cloud(200, 80, holes=0.1 * (kind == "gaps"))
    if kind == "tight clusters":
        x = blobs(100 * cloud(4, 80), 50, spread=0.01)
    nodes = np.nan_to_num(x[::7])
    x[5, 3] = 1e19 if kind == "a huge value" else x[5, 3]
    near, best = np.delete([rough(x, nodes, 3)[0], brute_force(x, nodes, 3)[0]], 5, axis=1)
    assert_array_equal(near, best)
