"""Configs and options: values take the schema's type, and a mistake is named before any work."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from hisosom_cli.settings import load
from support.calls import PROJECT
from support.references import cloud
from support.runs import meta, write_csv


def settings_of(text, *options):
    Path("c.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    changes = load.from_file(Path("c.yaml"))
    return load.settings_from(changes + [c for option in options for c in load.from_option(option)])


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(cli):
    x = cloud(40, 4)
    write_csv("t.csv", **{"a": x[:, 0], "no": x[:, 1], "1:30": x[:, 2], "010": x[:, 3]})


def test_values_take_the_schemas_type_and_are_remembered_so(cli):
    Path("c.yaml").write_text(
        "run_dir: a\n"
        "data: {path: t.csv, columns: [no, 1:30, 010]}\n"
        "graph: {n_neighbors: 010, max_samples: 1e6}\n"
        "train: {polish: no}\n"
        "refine: {target_mqe: 1e-3}\n"
    )
    cli("-c", "c.yaml", "graph")
    assert "data.h5 is current" in cli("-r", "a", "graph").err
    assert meta("a/data.h5")["content"]["schema"]["names"] == ["no", "1:30", "010"]
    kept = yaml.safe_load(Path("a/hisosom-run.yaml").read_text())
    assert kept["graph"] == {"n_neighbors": 10, "max_samples": 1_000_000}
    assert (kept["train"]["polish"], kept["refine"]["target_mqe"]) == (False, 0.001)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("seed: 1\nseed: 2", "line 2: the key seed is repeated"),
        ("train:\n  nodes: 4\n  nodes: 5", "line 3: the key train.nodes is repeated"),
        ("train: {nodes: 4}\nTrain.nodes: 5", "line 2: the key train.nodes is repeated"),
        ("train:\n  node: 4", "line 2: there is no key train.node. Did you mean train.nodes?"),
        ("graph: {n_neighbours: 4}", "Did you mean graph.n_neighbors?"),
        ("train: {target_snr: 4}", "Did you mean refine.target_snr?"),
        ("refine: {train: {nodes: 4}}", "Did you mean refine.nodes?"),
        ("train: {nodes: 1:30}", "train.nodes is '1:30'. It should be 'auto' or a whole number."),
        ("train: {nodes: 0}", "It should be 'auto' or at least 1."),
        ("train: {polish: 2}", "It should be true or false."),
        ("refine:\n  nodes: 250, 24", "a list needs brackets, as in [250, 24]"),
        ("seed: 1e9999999999", "seed is '1e9999999999'"),
        ("data: {holdout: 1}", "It should be 'auto' or less than 1."),
        ("refine: {target_snr: .nan}", "refine.target_snr is '.nan'"),
        ("refine: {nodes: [4], budget: [9, 9]}", "refine has more entries in budget"),
        ("data: {generate: {n_samples: 9}}", "data.generate.name is missing"),
        ("data: {path: t.csv, generate: {name: roll_a}}", "both path and generate"),
        ("data: {groups: {g: {columns: []}}}", "It should be at least one item."),
        ("train:\n  nodes:4", "train is a section"),
        ("train:\n\tnodes: 4", "line 2: not valid YAML"),
        ("a,b\n1,2", "is not a config"),
        ("train: &loop {nodes: *loop}", "nested without end"),
    ],
)
def test_a_bad_config_is_refused_before_a_folder_is_made(cli, text, said):
    Path("c.yaml").write_text(text)
    error = cli("-c", "c.yaml", "-r", "a", "run", code=2).err
    assert error.startswith("error: c.yaml")
    assert said in error
    assert error.count("\n") == 1
    assert not Path("a").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["-s", "train.nodes"], "write KEY=VALUE"),
        (["-s", "=3"], "write KEY=VALUE"),
        (["-s", "data.generate=roll_a"], "-s data.generate.name=..."),
        (["-s", "data.columns=a,no"], "A list needs brackets, as in [a,no]."),
        (["-s", "data.label=none"], "set data.label to null"),
        (["-s", "data.weight=auto"], "there is no column 'auto'"),
        (["-s", "data.image_shape=[3,3]"], "does not hold the 4 columns"),
        (["-s", "data.groups={g: {columns: a}, h: {columns: 0}}"], "is in both g and h"),
        (["-r", "b"], "Give it once"),
        (["-c", ""], "it is empty"),
        (["--memory", "lots"], "no size such as"),
        (["query", "-i", "t.csv", "-k", "0"], "not a whole number from 1"),
        (["generate", "--name", "roll_a", "--shaded"], "are for --name hands"),
    ],
)
def test_a_bad_option_is_named(cli, arguments, said):
    assert said in cli("-d", "t.csv", "-r", "a", *arguments, "graph", code=2).err
    assert not list(Path().glob("*/*.h5"))


PLAIN = "seed: 3\ntrain:\n  nodes: 20\n  lattice: rect\nrefine:\n  nodes: [5]\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        "---\n# a\nSeed: '3'\ntrain.nodes: 2e1\nTrain.Lattice: RECT\nrefine: {nodes: 5}\ndata:\n",
        '{"seed": 3, "train": {"nodes": 20.0, "lattice": "rect"}, "refine": {"nodes": [5]}}',
        "seed: 3\ntrain: {<<: {nodes: 9, lattice: rect}, nodes: 20}\nrefine:\n  nodes:\n  - 5",
    ],
)
def test_other_spellings_give_the_same_settings(text):
    assert settings_of(text) == settings_of(PLAIN)


def test_child_maps_inherit_what_refine_leaves_unsaid():
    text = "graph: {n_neighbors: 7}\ntrain: {lattice: rect, epochs: 9}\nrefine.train.lattice: hex"
    graph, _, fit = settings_of(text).below_root()
    assert (graph.n_neighbors, fit.lattice, fit.epochs) == (7, "hex", 9)
    remembered = yaml.safe_dump(settings_of(text).plain())
    assert settings_of(remembered, "train.epochs=4").below_root()[2].epochs == 4


def test_later_options_win_and_one_source_replaces_the_other():
    found = settings_of("data.path: t.csv", "seed=1", "seed=2", "data.generate.name=roll_b")
    assert (found.seed, found.data.path, found.data.generate.name) == (2, (), "roll_b")
    assert settings_of("data.generate.name: roll_a", "data.path=t.csv").data.generate is None
    assert settings_of("train.nodes: 5", "train=").train.nodes == "auto"


def test_paths_and_patterns_are_relative_to_the_config(cli):
    Path("con[fig]s").mkdir()
    Path("con[fig]s/c.yaml").write_text("run_dir: ../runs/a\ndata: {path: ../part-*.npy}")
    for part in range(2):
        np.save(f"part-{part}.npy", cloud(20, 2, part))
    cli("-c", "con[fig]s/c.yaml", "graph")
    assert meta("runs/a/data.h5")["content"]["rows"] == {"source": 40, "train": 40, "holdout": 0}


@pytest.mark.parametrize("name", ["digits", "roll_1m"])
def test_the_shipped_configs_are_valid(name):
    data = load.settings_from(load.from_file(PROJECT / "configs" / f"{name}.yaml")).data
    assert data.generate or Path(data.path[0]).is_file()
