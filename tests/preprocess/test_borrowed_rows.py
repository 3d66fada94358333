"""A large float32 array is trained on where it is, and gives the model that a copy would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hisosom_cli as hs
from hisosom_cli.preprocess import scaled_rows
from support.references import blobs, cloud

SIZES = {"train.nodes": 9, "refine.nodes": [6, 3]}


@pytest.mark.parametrize(("columns", "holes"), [(3, 0), (37, 0.02), (70, 0)])
def test_the_model_is_that_of_a_scaled_copy(monkeypatch, columns, holes):
    x = 100 + cloud(3000, columns, holes=holes) * np.arange(1, columns + 1, dtype=np.float32)
    given, settings = x.copy(), SIZES | {"data.scale": "standard", "cluster.k": 3}
    more = {"labels": x[:, 0] > 100, "weights": np.random.default_rng(0).random(len(x))}
    copied = hs.fit(x, settings, **more)
    monkeypatch.setattr(scaled_rows, "CHEAP_TO_COPY", 0)
    borrowed = hs.fit(x, settings, **more)
    assert np.shares_memory(hs.fit(x, SIZES).link_rows.whole.x, x)
    for ours, theirs in zip(
        (*borrowed.tree.nodes, *borrowed.reference, borrowed.clusters, x),
        (*copied.tree.nodes, *copied.reference, copied.clusters, given),
        strict=True,
    ):
        assert_array_equal(ours, theirs)


def test_an_array_that_changes_after_the_training_does_not_give_the_clusters(monkeypatch):
    monkeypatch.setattr(scaled_rows, "CHEAP_TO_COPY", 0)
    given = (x := blobs(20 * cloud(3, 8), 500)).copy()
    model = hs.fit(x, SIZES)
    x[:] = cloud(*x.shape)
    with pytest.warns(UserWarning, match="has changed"):
        found = model.cluster(3).query(given).cluster.reshape(3, -1)
    assert (found == found[:, :1]).all() and len(set(found[:, 0])) == 3
