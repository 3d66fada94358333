"""The exact search, by every route, against brute force in NumPy."""

import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.neighbors import nearest
from hisosom_cli.neighbors.numba_internals import cpu_features
from hisosom_cli.neighbors.search import NodeIndex
from support.batch import ENVIRONMENT
from support.references import blobs, brute_force, cloud, sheet


def with_huge_values(x):
    x[[3, 40, 77], [0, 5, 2]] = 1e20, -3e38, 1e6
    return x


def heavy_tails(n, d, seed):
    return cloud(n, d, seed) * np.exp(3 * cloud(n, 1, seed + 9))


KINDS = {
    "sheet": sheet,
    "ties": lambda n, seed: np.round(2 * cloud(n, 3, seed)),
    "wide ties": lambda n, seed: np.round(0.3 * cloud(n, 70, seed)),
    "noise": lambda n, seed: cloud(n, 41, seed),
    "wide noise": lambda n, seed: cloud(n, 131, seed),
    "far from the origin": lambda n, seed: cloud(n, 30, seed) + np.float32(1e5),
    "tight clusters": lambda n, seed: blobs(100 * cloud(10, 20), n // 10, seed, 0.01),
    "one loud column": lambda n, seed: cloud(n, 12, seed) * np.float32([1e4] + [1] * 11),
    "heavy tails": lambda n, seed: heavy_tails(n, 66, seed),
    "few axes": lambda n, seed: cloud(n, 6, seed) @ cloud(6, 170) + cloud(n, 170, seed) / 20,
    "few axes and huge values": lambda n, seed: with_huge_values(cloud(n, 3, seed) @ cloud(3, 170)),
    "tiny": lambda n, seed: cloud(n, 20, seed) * np.float32(1e-25),
    "a few huge values": lambda n, seed: with_huge_values(cloud(n, 20, seed)),
}


def assert_brute_force(found, rows, x, ids):
    """Equal nodes, except between distances that differ by float64's rounding."""
    wanted, distance = brute_force(rows, x[ids], found.node.shape[1])
    assert_allclose(found.distance, distance, rtol=1e-12)
    measured = np.sqrt(np.nansum((rows[:, None] - x[found.node].astype(float)) ** 2, axis=2))
    assert_allclose(measured, distance, rtol=1e-12)
    assert (np.diff(np.sort(found.node)) > 0).all()
    near_origin = distance[:, 0] < 1e9
    assert_array_equal(found.node[near_origin], ids[wanted[near_origin]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_is_searched_exactly_under_any_mask(kind):
    x, rows = KINDS[kind](900, 0), KINDS[kind](130, 1).astype(float)
    rows[::3] *= 1 + 1e-9  # between the values that float32 has
    if "ties" in kind:
        rows = np.round(rows)
    rows[60:, 1:][np.isnan(cloud(70, x.shape[1] - 1, holes=0.4))] = np.nan
    ids = np.flatnonzero(np.arange(len(x)) % 5 != 1)
    index, first = NodeIndex(x, ids), NodeIndex(x, ids).nearest(rows[50:70], 7)
    index.nearest(np.tile(rows[:1], (300, 1)), 1)  # enough rows to have it sort the nodes
    for k in 1, 7, 40, 200:
        found = index.nearest(rows, k)
        assert_brute_force(found, rows, x, ids)
        assert_array_equal(index.nearest(rows[:60], k), [column[:60] for column in found])
        # The same bits from sorted and unsorted nodes, whatever the other rows and k.
        assert_array_equal(found.distance[50:70, :7], first.distance[:, :k])


@pytest.mark.parametrize("columns", [2, 10])
def test_many_nodes_and_a_row_with_nothing_known(columns):
    x, rows = cloud(24_000, columns), cloud(24, columns, 1).astype(float)
    rows[0] = np.nan
    index = NodeIndex(x)
    for copies in 1, 60:
        node, distance = index.nearest(np.tile(rows, (copies, 1)), 3)
        assert_array_equal(node[1:24], brute_force(rows[1:], x, 3)[0])
        assert (node[0] == -1).all()
        assert np.isnan(distance[0]).all()


@pytest.mark.parametrize("kind", ["sheet", "ties"])
def test_one_match_among_few_nodes_has_the_bits_of_the_first_of_many(kind):
    x, rows = KINDS[kind](300, 0), KINDS[kind](101, 1).astype(float)
    rows[np.isnan(cloud(*rows.shape, holes=0.4))] = rows[-1] = np.nan
    index = NodeIndex(x, np.arange(299, 100, -1))
    one, many = index.nearest(rows, 1), index.nearest(rows, 3)
    assert_array_equal(one, [column[:, :1] for column in many])
    assert one.node[-1] == -1


def test_wide_rows_that_know_few_cells_get_the_same_bits_through_boxes():
    x, rows = (np.sin(sheet(n, n) @ cloud(2, 20)) for n in (20_000, 60))
    rows[np.isnan(cloud(60, 20, holes=0.7))] = np.nan
    rows[30:] += cloud(30, 20)  # off the sheet, where boxes fail
    index, screened = NodeIndex(x), NodeIndex(x).nearest(rows, 5)
    assert_array_equal(index.nearest(np.tile(rows, (20, 1)), 5), np.tile(screened, (20, 1)))
    assert_brute_force(screened, rows.astype(float), x, np.arange(len(x)))


@pytest.mark.parametrize("columns", [3, 20])
def test_a_row_that_is_very_far_off_gets_its_nearest_nodes(columns):
    x, rows = cloud(300, columns), cloud(10, columns, 1).astype(float)
    found = NodeIndex(x).nearest(1e18 * rows, 4)
    assert_array_equal(found.node, np.argsort(-rows @ x.T, axis=1)[:, :4])
    assert_allclose(found.distance[:, 3], 1e18 * np.linalg.norm(rows, axis=1))


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("count", [1, 2, 31, 33, 100, 700])
@pytest.mark.parametrize("kind", ["wide ties", "noise", "wide noise", "heavy tails"])
def test_prepared_rows_find_the_nodes_of_brute_force(kind, count, holes):
    x, nodes = KINDS[kind](90, 1), KINDS[kind](count, 2)
    x[np.isnan(cloud(*x.shape, holes=holes))] = np.nan
    ids = np.random.default_rng(0).permutation(len(x))[:70]
    rows, (wanted, distance) = nearest.prepare_some(x, ids), brute_force(x[ids], nodes, 14)
    near, squared = nearest.k_nearest(rows, nodes, 14)
    assert_allclose(squared, distance**2, rtol=1e-5)
    if kind != "heavy tails":  # from a long row, float32 cannot tell the short nodes apart
        assert_array_equal(near, wanted)
    assert_array_equal(nearest.bmus(nearest.prepare(x[ids]), nodes), (near[:, 0], squared[:, 0]))


@pytest.mark.parametrize("columns", [5, 70])
def test_a_span_of_prepared_rows_gives_their_answers(columns):
    x, nodes = cloud(100, columns, holes=0.01), cloud(40, columns, 1)
    part = numba.njit(lambda rows: nearest.span(rows, 32, len(rows.x) - 9))(nearest.prepare(x))
    assert_array_equal(nearest.bmus(part, nodes), nearest.bmus(nearest.prepare(x[32:91]), nodes))


def answers_of_each_route():
    answers = []
    for kind in "ties", "few axes", "heavy tails":
        x, rows = KINDS[kind](700, 0), KINDS[kind](300, 1)
        for holes in 0, 0.2:
            rows[np.isnan(cloud(*rows.shape, holes=holes))] = np.nan
            answers += NodeIndex(x).nearest(rows, 5)
    return np.concatenate(answers)


def test_every_cpu_gives_the_same_bits(tmp_path):
    targets = {"generic": ""} | ({"haswell": "+avx2,+fma"} if "avx2" in cpu_features() else {})
    script = "import sys, test_search as t; t.np.save(sys.argv[1], t.answers_of_each_route())"
    children = [
        subprocess.Popen(
            [sys.executable, "-c", script, tmp_path / name],
            cwd=Path(__file__).parent,
            env=ENVIRONMENT | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        )
        for name, features in targets.items()
    ]
    assert [child.wait() for child in children] == [0] * len(targets)
    for name in targets:
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), answers_of_each_route())
