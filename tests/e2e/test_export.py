"""`export` in all its forms, and the mapping both ways."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.datasets.surfaces import surface
from hisosom_cli.io.readers import Roles, Source
from support.calls import arrays
from support.reading import open_training
from support.references import brute_force, cloud, descend, mqe, sheet
from support.runs import Run, assert_same_arrays, meta, read_csv, stamps, write_csv

X = (sheet(500) * (1, 10) + (0, 500)).astype(float)


def table_run(cli, *settings):
    write_csv(
        "t.csv", **{"u": X[:, 0], "v w": X[:, 1], "label": np.where(X[:, 0] < 1, "a b", "=c")}
    )
    sizes = "train.nodes=11", "refine.nodes=4", "refine.min_samples=42"
    return Run(cli, "t.csv", *sizes, "data.scale=standard", "data.holdout=0.1", *settings)


@pytest.fixture
def run(cli):
    return table_run(cli)


@pytest.fixture
def roll(cli):
    return Run(cli, surface("roll_c", 10_000), "train.nodes=150", "refine.nodes=[]")


def read_back(name, **roles):
    schema, (block,) = open_training(Source((Path(name),)), Roles(**roles))
    return schema, block


def test_levels_and_leaves_are_parts_of_the_whole_tree(run):
    every, leaves, root = run.export("--all-levels"), run.export(), run.export("--level", 1)
    assert every.pop("columns").tolist() == [b"u", b"v w"]
    assert_array_equal(every["node"], np.arange(len(every["x"])))
    childless = ~np.isin(every["node"], every["parent"])
    for part, chosen in (leaves, childless), (root, every["parent"] == -1):
        assert_same_arrays({k: part[k] for k in every}, {k: v[chosen] for k, v in every.items()})
        assert part["hits"].sum() == 450
    assert set(leaves["level"]) == {1, 2}
    assert_allclose(X[leaves["example"]], leaves["x"], atol=1.5)
    assert "the model's last is 2" in run("export", "-o", "n.csv", "--level", 3, code=2).err


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".csv.gz", ".parquet"])
def test_tables_hold_every_digit(run, ending):
    nodes = run.export()
    run("export", "-o", f"n{ending}")
    _, block = read_back(f"n{ending}", columns=("node", "level", "parent", "hits", "u", "v w"))
    wanted = [nodes[name] for name in ("node", "level", "parent", "hits", "x")]
    assert_array_equal(block.x, np.column_stack(wanted))
    assert block.label.tolist() == [label.decode() for label in nodes["label"]]


@pytest.mark.parametrize(("lattice", "word"), [("hex", "hexa"), ("rect", "rect")])
def test_a_codebook_has_each_node_in_its_cell(cli, lattice, word):
    run = table_run(cli, f"train.lattice={lattice}")
    root = run.export("--level", 1)
    run("export", "-o", "map.cod")
    dim, topology, width, height, _ = Path("map.cod").read_text().split()[:5]
    schema, block = read_back("map.cod")
    assert (dim, topology, schema.names) == ("2", word, ["u", "v_w"])
    assert len(block.x) == int(width) * int(height)
    real = np.flatnonzero(block.label != "(copy)")
    row, column = np.divmod(real, int(width))
    z = [column + row % 2 / 2, row * 0.75**0.5] if lattice == "hex" else [column, row]
    node, apart = (found[:, 0] for found in brute_force(np.transpose(z), root["z"], 1))
    assert apart.max() < 1e-5
    assert sorted(node) == list(range(len(root["x"])))
    assert_array_equal(block.x[real], root["x"][node])
    run("export", "-o", "dense.cod", "--interpolate", 2)
    assert len(read_back("dense.cod")[1].x) > 2 * len(block.x)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["n.xlsx"], "must end in one of"),
        (["n.cod", "--level", 2], "only the root map"),
        (["n.csv", "--without-rows"], ".h5"),
        (["n.csv", "--rows", "--embedding"], "a file of their own"),
        (["n.csv", "--interpolate", 1024, "--memory", "1G"], "Lower --interpolate"),
    ],
)
def test_what_cannot_be_written_is_refused(run, arguments, said):
    assert said in run("export", "-o", *arguments, code=2).err
    assert not Path(arguments[0]).exists()


def test_every_row_has_its_route_in_the_order_of_the_source(run):
    every, factor = run.export("--all-levels"), run.arrays("data")["transforms/0/affine/factor"]
    run("export", "--rows", "-o", "rows.parquet")
    rows = pq.read_table("rows.parquet").to_pydict()
    assert rows["row"] == list(range(500))
    held_out = np.flatnonzero(np.array(rows["split"]) == "holdout")
    assert_array_equal(held_out, run.arrays("data")["holdout/row"])
    wanted = [(*descend(row * factor, every["x"] * factor, every["parent"]), None)[:2] for row in X]
    assert list(zip(rows["node_1"], rows["node_2"], strict=True)) == wanted
    assert None in rows["node_2"]


def test_rows_of_many_blocks_are_written_once_each(cli):
    run = Run(cli, cloud(700, 4000), "data.holdout=0.2", "train.nodes=4", "refine.nodes=[]")
    assert_array_equal(run.export("--rows")["row"], np.arange(700))


def test_rows_need_the_models_own_data(run):
    run("-s", "seed=1", "--overwrite", "graph")
    assert "does not hold the rows" in run("export", "--rows", "-o", "r.csv", code=2).err


def test_the_embedding_is_isomaps_for_the_sample_and_encodes_for_the_rest(run):
    found, sample = run.export("--embedding"), run.arrays("graph")["row"]
    assert_array_equal(found["y"][sample], run.arrays("embedding")["y"])
    encoded = run.answer("encode", X)
    for name in "y", "z":
        assert_allclose(*(np.delete(a[name], sample, 0) for a in (found, encoded)), atol=1e-3)


def test_decode_undoes_encode_on_new_rows(roll, cli):
    new = surface("roll_c", 500, 1)
    write_csv("new.csv", id=[f"p{i}" for i in range(500)], c0=new[:, 0], c1=new[:, 1], c2=new[:, 2])
    (roll.folder / "model.h5").rename("model.h5")
    for name in "y.csv", "y.h5":
        cli("encode", "--model", "model.h5", "-i", "new.csv", "--id", "id", "-o", name)
        for space, most in ("embedding", 0.01), ("lattice", 0.03):
            cli("decode", "--model", "model.h5", "-i", name, "--from", space, "-o", "x.csv")
            back = read_csv("x.csv")
            x = np.float64([back["c0"], back["c1"], back["c2"]]).T
            assert np.linalg.norm(x - new, axis=1).mean() < most
            assert back["id"] == read_csv("new.csv")["id"]


def test_a_row_with_nothing_known_has_no_coordinates(run):
    encoded = run.answer("encode", np.array([[np.nan, np.nan], [1, np.nan], [1e30, 505]]))
    for name in "y", "z":
        assert np.isfinite(encoded[name]).all(axis=1).tolist() == [False, True, True]
    assert np.isnan(run.answer("decode", encoded["y"])["x"][0]).all()
    assert "--from lattice" in run("decode", "-i", "t.csv", code=2).err


def test_interpolated_nodes_lie_on_the_surface_and_make_a_model(roll, cli):
    before, new = stamps(roll.folder), surface("roll_c", 300, 1)
    coarse, dense = roll.export(), roll.export("--interpolate", 4)
    assert stamps(roll.folder) == before
    assert 10 < len(dense["x"]) / len(coarse["x"]) <= 16
    assert brute_force(dense["x"], surface("roll_c", 5000, 2), 1)[1].max() < 0.1
    assert mqe(new, dense["x"]) < 0.5 * mqe(new, coarse["x"])
    assert len(np.unique(dense["z"].round(3), axis=0)) == len(dense["z"])
    found = roll.answer("query", new, "--model", "nodes.h5")
    assert_array_equal(found["node"], brute_force(new, dense["x"], 1)[0])
    (line,) = roll.scores("-i", "asked.npy", "--model", "nodes.h5")
    assert line["mqe"] == pytest.approx(mqe(new, dense["x"]), rel=1e-5)


def test_a_model_without_rows_answers_alike_and_names_no_folder(run, tmp_path):
    run("export", "--without-rows", "-o", "bare.h5")
    assert "anchors/x" in run.arrays("model")
    assert not [name for name in arrays("bare.h5") if name.startswith("anchors")]
    assert tmp_path.name not in str(meta("bare.h5"))
    bare = "--model", "bare.h5"
    assert_same_arrays(run.answer("query", X, *bare), run.answer("query", X))
    back = run.answer("decode", run.answer("encode", X, *bare)["y"], *bare)["x"]
    assert (np.abs(back - X) / X.std(axis=0)).mean() < 0.05


def test_equal_rows_get_equal_places(cli):
    x = np.random.default_rng(0).random((7, 3), np.float32).repeat(30, axis=0)
    found = Run(cli, x).export("--embedding")
    for name in "y", "z", "layout":
        assert_array_equal(found[name], found[name][::30].repeat(30, axis=0))
