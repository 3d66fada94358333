"""Each transform gives the rows of data that was transformed beforehand, and can be undone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import hisosom_cli as hs
from hisosom_cli.analysis import validation
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import creating, reading
from hisosom_cli.io.readers import Block
from hisosom_cli.io.transforms import add_transforms, read_transforms
from hisosom_cli.preprocess.unmixed import MOST_COLUMNS
from hisosom_cli.settings.python import settings_of
from support.preparing import prepared, ready
from support.references import cloud
from support.runs import Run

AMOUNTS = np.exp(cloud(400, 6).astype(float) * 2)
SMALL = {"train.nodes": 16, "refine.nodes": []}


def counts(rows=500, width=700, seed=0):
    """Sparse rows about a few topics."""
    rng = np.random.default_rng(seed)
    topics = np.random.default_rng(9).random((6, width)) ** 8
    return sparse.csr_array(rng.poisson(0.5 * topics[rng.integers(6, size=rows)]).astype(float))


def people(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)) * 30, columns=["a", "b"])
    frame.insert(1, "town", rng.choice(["Ely", "Rye", "Wells"], rows, p=[0.6, 0.3, 0.1]))
    return frame.assign(member=rng.random(rows) < 0.4)


@pytest.mark.parametrize(
    ("data", "before"),
    [
        ({"transform": "log1p"}, np.log1p(AMOUNTS)),
        ({"transform": "arcsinh"}, np.arcsinh(AMOUNTS / 5)),
        (
            {
                "transform": "log1p",
                "groups": {"g": {"columns": "4-5", "transform": "arcsinh", "cofactor": 2}},
            },
            np.hstack([np.log1p(AMOUNTS[:, :4]), np.arcsinh(AMOUNTS[:, 4:] / 2)]),
        ),
    ],
)
@pytest.mark.parametrize("scale", ["auto", "whiten"])
def test_log1p_and_arcsinh(data, before, scale):
    found = ready(AMOUNTS, scale=scale, **{"transform": "none"} | data)
    plain = {"groups": {"g": {"columns": "4-5"}}} if "groups" in data else {}
    assert_array_equal(found.x, ready(before, scale=scale, transform="none", **plain).x)
    assert_allclose(found.transforms.invert(found.x), AMOUNTS, 1e-5, 1e-5)


def test_log1p_refuses_what_it_cannot_take():
    x = AMOUNTS.copy()
    x[7, 2] = -1
    with pytest.raises(InputError, match=r"'c2' goes down to -1.*arcsinh"):
        ready(x, transform="log1p")
    with pytest.raises(InputError, match=r"data row 8, column 'c2'.*above -1"):
        validation.scaled(*ready(AMOUNTS, transform="log1p")[:2], x)


def test_deviations_come_back_in_the_users_units():
    found = ready(AMOUNTS, transform="log1p", scale="whiten")
    noise = np.random.default_rng(0).normal(size=(20_000, 6)) * (sd := np.arange(1, 7) / 100)
    wanted = found.transforms.invert(found.x[:1] + noise).std(axis=0)
    assert_allclose(found.transforms.deviation(found.x[:1], sd[None])[0], wanted, rtol=0.03)


def test_cosine_trains_on_unit_rows_and_leaves_out_zeros():
    unit = AMOUNTS / np.linalg.norm(AMOUNTS, axis=1, keepdims=True)
    found = ready(np.vstack([AMOUNTS, np.zeros(6)]), metric="cosine")
    assert_allclose(found.x, ready(unit, scale="none", transform="none").x, atol=1e-7)
    assert found.facts.dropped["zero"] == 1


@pytest.mark.parametrize(
    ("x", "asked"),
    [(AMOUNTS, np.exp(cloud(40, 6, 1))), (counts(), counts(40, seed=1))],
    ids=["dense", "sparse"],
)
def test_cosine_matches_are_those_of_brute_force(x, asked):
    model = hs.fit(x, {"data.metric": "cosine", "train.nodes": 8, "refine.nodes": [4]}, jobs=1)
    nodes, found = model.nodes(), model.query(asked, 3)
    wanted = cdist(validation.dense(asked), nodes.x, "cosine")
    assert_array_equal(found.node, nodes.node[wanted.argsort(axis=1)[:, :3]])
    assert_allclose(found.distance, np.sort(wanted, axis=1)[:, :3], atol=1e-5)


@pytest.mark.parametrize(
    ("data", "remedy"), [({"metric": "cosine"}, "euclidean"), ({"reduce": 2}, "data.reduce")]
)
def test_partial_queries_are_refused_where_columns_mix(data, remedy):
    facts, transforms, _, rows = ready(cloud(200, 5, holes=0.1), **data)
    assert not np.isnan(rows.x).all(axis=1).any()
    x = cloud(3, 5)
    x[0] = np.nan
    assert np.isnan(validation.scaled(facts, transforms, x)[0]).all()
    x[2, 1] = np.nan
    with pytest.raises(InputError, match=rf"data row 3 lacks 'c1'.*{remedy}"):
        validation.scaled(facts, transforms, x)
    with pytest.raises(InputError, match="known="):
        validation.known_mask(facts, transforms, "0-2")


@pytest.mark.parametrize("scale", ["none", "standard", "whiten"])
def test_a_category_counts_as_one_standard_deviation(scale):
    frame = people()
    facts, transforms, _, rows = ready(frame, categorical=["town", "member"], scale=scale)
    assert (facts.width, facts.categories["town"]) == (7, ["Ely", "Rye", "Wells"])
    variance = transforms.by_column(rows.x).mean(axis=0)
    shares = [frame[name].value_counts(normalize=True) for name in ("town", "member")]
    town, member = (1 - np.square(share).sum() for share in shares)
    assert_allclose(variance / variance[0], [1, town, 1, member], rtol=0.12)
    assert transforms.scaled_mask(np.array([0, 1, 0, 0], bool)).tolist() == [0, 1, 1, 1, 0, 0, 0]
    back = transforms.invert(rows.x)
    assert validation.category_names(facts, "town", back[:, 1]).tolist() == frame["town"].tolist()
    middle = rows.x.mean(axis=0, keepdims=True)
    assert transforms.invert(middle)[0, 1] == 0
    shares = frame["town"].value_counts(normalize=True)
    assert_allclose(transforms.category_shares(middle, 1)[0], shares, atol=1e-5)


def test_an_unseen_category_is_unknown_and_counted():
    facts, *_ = ready(people(), categorical=["town", "member"])
    towns, members = np.array(["Rye", "Bath", ""], object), np.array(["TRUE", "", "false"], object)
    x, unseen = validation.in_units(facts, Block(np.ones((3, 4)), categories=(towns, members)))
    assert_array_equal(x[:, [1, 3]], [[1, 1], [np.nan, np.nan], [np.nan, 0]])
    assert {column: rows.tolist() for column, rows in unseen.items()} == {1: [1]}


def test_categories_alone_carry_the_class(cli):
    frame = people(2000)
    frame.assign(label=(frame["town"] == "Ely") ^ frame["member"]).to_csv("p.csv", index=False)
    run = Run(cli, "p.csv", "data.categorical=[town,member]", "data.holdout=0.2")
    assert [line for line in run.scores() if line["rows"] == "holdout"][-1]["accuracy"] > 0.95


def test_too_many_categories_are_refused():
    with pytest.raises(InputError, match="'name' has more than 1,000 categories"):
        ready(people(1200).assign(name=[f"n{i}" for i in range(1200)]), categorical="name")


def test_few_columns_are_reduced_as_by_pca():
    x = cloud(300, 9).astype(float) * np.arange(1, 10) + 100
    found, pca = ready(x, reduce=3, scale="none"), PCA(3).fit(x)
    assert_allclose(np.abs(found.x), np.abs(pca.transform(x)), atol=1e-4)
    assert_allclose(found.transforms.invert(found.x), pca.inverse_transform(pca.transform(x)), 1e-6)
    assert_allclose(found.facts.variance_kept, pca.explained_variance_ratio_.sum())


@pytest.mark.parametrize("topics", [True, False], ids=["topics", "flat spectrum"])
def test_sparse_rows_are_reduced_without_becoming_dense(topics, monkeypatch):
    x = counts() if topics else sparse.random_array((1500, 700), density=0.02, rng=0).tocsr()
    wanted = PCA(50, svd_solver="covariance_eigh").fit(x.toarray()).explained_variance_ratio_.sum()
    to_array = sparse._compressed._cs_matrix.toarray

    def only_if_folded(matrix):
        assert matrix.shape[1] == MOST_COLUMNS < x.shape[1]
        return to_array(matrix)

    monkeypatch.setattr(sparse._compressed._cs_matrix, "toarray", only_if_folded)
    facts, transforms, _, rows = ready(x)
    assert facts.width == 50 and 0.99 * wanted < facts.variance_kept <= wanted + 1e-9
    asked = validation.in_units(facts, Block(x))[0]
    assert_allclose(validation.scaled(facts, transforms, asked), rows.x, atol=1e-5)


@pytest.mark.parametrize(
    "data", [{"scale": "standard"}, {"transform": "log1p", "metric": "cosine"}, {"missing": [2]}]
)
def test_sparse_and_dense_rows_are_prepared_alike(data):
    x = counts(200, 300)
    thin, full = (ready(rows, reduce=5, **data) for rows in (x, x.toarray()))
    assert_allclose(pdist(thin.x), pdist(full.x), atol=1e-3)
    back = thin.transforms.invert(thin.x)
    assert_allclose(back, full.transforms.invert(full.x), atol=1e-3)
    assert_allclose(thin.transforms.invert(thin.x, [200, 3]), back[:, [200, 3]])
    assert_array_equal(thin.transforms.high, full.transforms.high)


@pytest.mark.parametrize("rank", [1, 3, 40])
def test_wide_rows_of_few_dimensions_get_sound_axes(rank):
    x = cloud(60, rank).astype(float) * np.geomspace(1, 1e-3, rank) @ cloud(rank, 600, 1) + 1e4
    found = ready(x, reduce=5, scale="none")
    axes = found.transforms.steps[-1].axes
    assert_allclose(axes.T @ axes, np.eye(5), atol=1e-9)
    wanted = PCA(5, svd_solver="full").fit(x).explained_variance_ratio_.sum()
    assert_allclose(found.facts.variance_kept, wanted, rtol=1e-4)


def test_column_weights_are_factors():
    x, schema = cloud(100, 2), Schema(["a", "b"], ["a", "b"], True, column_weights=[1, 0.5])
    assert prepared(schema, [Block(x)], settings_of({})).transforms.column_factors.tolist() == [
        1,
        0.5,
    ]


def test_every_step_is_stored(tmp_path):
    groups = {"g": {"columns": ["a", "b"], "scale": "whiten", "transform": "arcsinh"}}
    frame = people().assign(c=1.0)
    settings = {"transform": "log1p", "groups": groups, "metric": "cosine", "reduce": 3}
    transforms = ready(frame, categorical=["town", "member"], **settings).transforms
    assert len(set(transforms.kinds)) == 7
    with creating(tmp_path / "t.h5") as writer:
        add_transforms(writer, transforms)
        writer.seal("model", {"made": {}})
    with reading(tmp_path / "t.h5") as reader:
        assert read_transforms(reader).same_as(transforms)
        assert_array_equal(read_transforms(reader).low, transforms.low)
