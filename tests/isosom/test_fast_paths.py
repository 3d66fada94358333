"""The quick ways of the kernels against the slow ones that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.isosom.eigen import leading_eigenpairs
from hisosom_cli.isosom.som import sorted_weighted_rows
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare
from support.references import blobs, cloud, mqe, sheet
from support.runs import Run

SHAPES = {
    "sheet": sheet,
    "noise": lambda n, seed: cloud(n, 12, seed),
    "ties": lambda n, seed: np.round(2 * cloud(n, 3, seed)),
    "far apart": lambda n, seed: blobs([[0, 0], [1e4, 0]], n // 2, seed, 0.01),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [64, 150, 700])
def test_ruling_points_out_changes_no_answer(shape, count):
    rows, points = (
        sorted_weighted_rows(SHAPES[shape](1000, 1), np.ones(1000)),
        SHAPES[shape](count, 2),
    )
    assert len(rows.prepared.tiles.balls)
    for quick, slow in zip(bmus(rows.prepared, points), bmus(prepare(rows.x), points), strict=True):
        assert_array_equal(quick, slow)
    for k in 2, 11, 16, 17:
        answers = k_nearest(rows.prepared, points, k), k_nearest(prepare(rows.x), points, k)
        for quick, slow in zip(*answers, strict=True):
            assert_array_equal(quick, slow)


def test_compact_order_keeps_every_row_and_makes_small_tiles():
    x = sheet(4096)
    order = compact_order(x, np.arange(len(x)))
    assert_array_equal(np.sort(order), np.arange(len(x)))
    assert np.ptp(x[order].reshape(-1, 16, 2), axis=1).prod(axis=1).sum() < 2  # the sheet's area
    x[::3, 0] = np.nan
    assert_array_equal(np.sort(compact_order(x, np.arange(len(x)))), np.arange(len(x)))


@pytest.mark.parametrize("size", [1, 2, 6, 16, 300])
@pytest.mark.parametrize("spectrum", [(9, 4, 1, -3), (5, 5, 5, 2, 2), (1,), ()])
def test_eigenpairs_are_lapacks(size, spectrum):
    rng = np.random.default_rng(size)
    values = np.append(spectrum, np.zeros(size))[:size]
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix, count = (turn * values) @ turn.T, min(size, 5)
    found, vectors = leading_eigenpairs(matrix, count, 0)
    assert_allclose(found, np.linalg.eigvalsh(matrix)[::-1][:count], atol=1e-9)
    assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-9)
    assert_allclose(vectors @ matrix, found[:, None] * vectors, atol=1e-8)


def test_a_map_with_room_for_every_row_gives_each_a_node_and_a_cell(cli):
    x = sheet(300)
    nodes = Run(cli, x, "train.nodes=12", "refine.nodes=[100]").export()
    assert len(nodes["x"]) == 300
    assert mqe(x, nodes["x"]) < 1e-6
    assert len(np.unique(np.column_stack([nodes["parent"], nodes["z"]]), axis=0)) == 300


def test_a_level_made_in_batches_is_the_models(cli, monkeypatch):
    monkeypatch.setattr("hisosom_cli.hierarchy.level.BATCH_ROWS", 100)
    run = Run(cli, sheet(3000), "train.nodes=30", "refine.nodes=[20]")
    level, model = run.arrays("level-2"), run.arrays("model")
    assert len(level["nodes/x"]) > 500
    for name, column in level.items():
        assert_array_equal(column, model[name][model["starts"][1] :])
