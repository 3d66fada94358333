"""The reference pages against the schema, the commands and real files."""

import json
import re
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pytest
import xxhash
from numpy.testing import assert_allclose

from hisosom_cli.cli.main import hisosom
from hisosom_cli.io.artifact import VERSION
from hisosom_cli.settings import load
from hisosom_cli.settings.schema import INHERITED, MapTraining
from support.calls import PROJECT, arrays
from support.references import cloud
from support.runs import STAGES, Run, meta, write_csv

PAGES = {path.stem: path.read_text() for path in (PROJECT / "docs").glob("*.md")}
ARTIFACTS = ("data", "graph", "embedding", "level-1", "level-2", "eval", "model")
OPTIONAL = ("clusters_unmerged", "reference/unmixed")
IN_MODEL = ("ranges/", "reference/")
TYPES = {"real": ("float32", "float64"), "int": ("int32", "int64")}


def section(page, heading):
    return PAGES[page].split(f"\n## {heading}\n")[1].split("\n## ")[0]


def quoted(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def documented_keys():
    row = r"^\| `({})` \| (.+?) \| .+ \|$"
    rows = re.findall(row.format(r"run_dir|seed|\w+\.[\w.]+"), PAGES["config"], re.MULTILINE)
    return dict(
        rows + re.findall(row.format(r"dask\.[\w.]+"), "".join(PAGES.values()), re.MULTILINE)
    )


def test_every_key_is_documented_and_no_other():
    inherited = {key for key in load.keys_of() if key.startswith("refine.") and key.count(".") == 2}
    assert inherited >= {f"refine.train.{name}" for name in MapTraining.model_fields}
    assert {f"refine.{name}.*" for name in INHERITED} <= quoted(PAGES["config"])
    documented = {key.removesuffix(".NAME") for key in documented_keys()}
    assert documented == {key.removesuffix(".NAME") for key in load.keys_of()} - inherited


def test_documented_defaults_are_the_defaults():
    def settings(*options):
        required = "data.generate.name=roll_a", "data.groups.NAME.columns=0"
        return load.settings_from([c for o in (*required, *options) for c in load.from_option(o)])

    for key, cell in documented_keys().items():
        if key in ("data.generate.name", "data.groups.NAME.columns"):
            assert cell == "required"
        elif not key.startswith("dask.jobqueue"):
            assert settings(f"{key}={cell.strip('`')}") == settings(), key


def test_the_example_configs_are_valid(tmp_path):
    examples = re.findall(r"```yaml\n(.+?)```", PAGES["config"], re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "c.yaml").write_text(example)
        load.settings_from(load.from_file(tmp_path / "c.yaml"))


def test_every_command_and_option_is_documented_and_no_other():
    page = PAGES["commands"]
    assert set(hisosom.commands) <= {text.split()[0] for text in quoted(page)}
    options = [p for command in (hisosom, *hisosom.commands.values()) for p in command.params]
    written = set(re.findall(r"(?<![\w|-])--?[a-z][a-z-]*", page))
    assert not [option.opts for option in options if written.isdisjoint(option.opts)]
    real = {name for option in options for name in (*option.opts, *option.secondary_opts)}
    assert written <= real | {"-h", "--help"}


@pytest.fixture
def run(cli):
    """It has every optional array."""
    a, b, c, w = cloud(200, 4).T
    labels, ids = np.where(a > 0, "p", "q"), [f"s{i}" for i in range(200)]
    write_csv("t.csv", id=ids, a=a, b=a + 9 * b, c=c + 40, w=np.abs(w), label=labels)
    settings = "data.weight=w", "data.groups.g={columns: [a, b], scale: whiten}", "data.holdout=0.1"
    return Run(cli, "t.csv", *settings, "refine.nodes=3", "cluster.k=2", stages=(*STAGES, "eval"))


def documented_arrays(heading):
    rows = re.findall(r"^\| `(\S+)` \| \((.+?)\) \| (\w+) \|", section("formats", heading), re.M)
    return {
        name.replace("SPLIT", split).replace("-N/", "-0/"): (shape.split(", "), kind)
        for name, shape, kind in rows
        for split in ("train", "holdout")
    }


def test_the_format_page_lists_each_files_arrays_and_facts(run):
    common = quoted(section("formats", "Every artifact"))
    for name in ARTIFACTS:
        path, heading = run.folder / f"{name}.h5", re.sub(r"\d", "N", name) + ".h5"
        wanted, found, sizes = documented_arrays(heading), arrays(path), {}
        if name == "model":
            wanted |= documented_arrays("level-N.h5")
            wanted |= {
                k: v for k, v in documented_arrays("data.h5").items() if k.startswith(IN_MODEL)
            }
        for key in [key for key in found if key.startswith("transforms/")]:
            kind, array = key.split("/")[2:]
            assert re.search(rf"^\| {kind} \| [\w, ]*{array}", PAGES["formats"], re.M), key
        found = {k: v for k, v in found.items() if not k.startswith(("checksums/", "transforms/"))}
        wanted = {k: v for k, v in wanted.items() if k in found or k not in OPTIONAL}
        assert found.keys() == wanted.keys(), name
        for key, (shape, kind) in wanted.items():
            assert found[key].dtype.name in TYPES.get(kind, [kind]), key
            for letter, size in zip(shape, found[key].shape, strict=True):
                letter += key.split("/")[0] * (letter == "n")
                assert sizes.setdefault(letter, size) == size, key
        own = quoted(section("formats", heading))
        assert set(meta(path)) <= common | own
        assert set(meta(path).get("content", ())) <= own
        with h5py.File(path) as file:
            assert set(file.attrs) <= common
            assert file.attrs["version"] == VERSION
            assert all(file[k].fletcher32 or f"checksums/{k}" in file for k in (*found, "meta"))
    assert f"the format's version, now {VERSION}." in PAGES["formats"]


def test_digests_and_fingerprints_follow_the_page(run):
    def hashed(*values):
        text = "".join(json.dumps(value, sort_keys=True) for value in values)
        return xxhash.xxh3_128_hexdigest(text.encode())

    before = None
    for name in ARTIFACTS:
        facts = meta(run.folder / f"{name}.h5")
        parts = {k: xxhash.xxh3_128_hexdigest(v.tobytes()) for k, v in run.arrays(name).items()}
        parts = {key: part for key, part in parts.items() if f"checksums/{key}" not in parts}
        assert facts["input"] == before
        assert facts["digest"] == hashed(parts, before, facts.get("content"))
        if name in ARTIFACTS[:4]:
            assert facts["fingerprint"] == hashed(facts["own"], before)
        before = before if name == "eval" else facts["digest"]


def test_the_pages_script_reads_what_export_writes(run):
    exported, scope = run.export(), {}
    (run.folder / "model.h5").rename("model.h5")
    exec(re.search(r"```python\n(.+?)```", PAGES["formats"], re.DOTALL)[1], scope)
    assert scope["names"] == ["a", "b", "c"]
    assert_allclose(scope["leaves"], exported["x"])


def test_every_output_field_is_documented(run):
    def fields(*arguments):
        run(*arguments, "-o", "out.h5")
        return set(arrays(Path("out.h5"))) - {"columns"}

    assert set(run.scores()[0]) <= quoted(section("commands", "eval"))
    queried = fields("query", "-i", "t.csv", "--details", "--complete", "--score")
    assert queried <= quoted(section("commands", "query"))
    assert fields("encode", "-i", "t.csv") <= quoted(section("commands", "encode and decode"))
    of_nodes = section("commands", "Fields of a node")
    for form in [], ["--rows"], ["--embedding"]:
        assert fields("export", *form) <= quoted(section("commands", "export") + of_nodes)


def test_the_contributors_page_names_real_functions():
    names = quoted(section("contributing", "From the paper to the code"))
    assert len(names) > 15
    for module, _, name in (dotted.rpartition(".") for dotted in names):
        assert hasattr(import_module(f"hisosom_cli.{module}"), name)
