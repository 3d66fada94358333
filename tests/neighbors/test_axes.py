"""Subspace iteration against the singular value decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hisosom_cli.neighbors.axes import main_subspace, refine_axes, with_positive_peaks
from support.references import cloud


@pytest.mark.parametrize(("rows", "columns"), [(300, 40), (20, 200)])
def test_the_main_subspace_is_that_of_the_largest_singular_vectors(rows, columns):
    x = cloud(rows, 3) @ cloud(3, columns, 1) + cloud(rows, columns, 2) / 100
    basis, wanted = main_subspace(x, 3), np.linalg.svd(x)[2][:3]
    assert_allclose(basis.T @ basis, np.eye(3), atol=1e-5)
    assert_allclose(basis @ basis.T, wanted.T @ wanted, atol=1e-4)


def test_a_weight_counts_as_that_many_copies_of_the_row():
    x, start, copies = cloud(30, 8).astype(float), cloud(8, 2, 1), np.arange(30) % 4
    assert_allclose(refine_axes(x, start, copies), refine_axes(x.repeat(copies, axis=0), start))


def test_an_axis_and_its_opposite_get_the_same_sign():
    axes = with_positive_peaks(cloud(9, 4))
    assert_allclose(with_positive_peaks(-axes), axes)
    assert_allclose(axes.max(axis=0), np.abs(axes).max(axis=0))
