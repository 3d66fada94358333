"""`report` as a file: where it goes, what it may replace, and how large it gets."""

import json
import re
import shutil
import subprocess
import sys
from base64 import b64decode

import numpy as np
import pytest

from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.metrics import routed_metrics
from hisosom_cli.views.report.page import PageContent, make_page
from support.calls import PROJECT
from support.drawn import awkward_run, grid, made_to_order


@pytest.fixture
def run(tmp_path_factory, tmp_path):
    return shutil.copytree(awkward_run(tmp_path_factory.getbasetemp()), tmp_path / "a")


def parts(model):
    """The page's size, its data and its omissions."""
    whole = make_page(PageContent(model, routed_metrics(model)))
    data = json.loads(re.search(rb'application/json">(.*?)</script>', whole)[1])
    return len(whole), data, " ".join(re.findall("<li>(.*?)</li>", whole.decode()))


def unpacked(array):
    return np.frombuffer(b64decode(array[1]), f"<{array[0]}")


def test_run_ends_with_the_report_and_refreshes_its_own(cli, run):
    first = (run / "report.html").read_bytes()
    (run / "report.html").write_bytes(first[:600])
    assert cli("-r", "a", "run").out.splitlines()[-1] == "a/report.html"
    assert (run / "report.html").read_bytes() == first


def test_a_page_that_is_not_ours_is_kept_unless_it_is_named(cli, run):
    (run / "report.html").write_text(mine := "<html>My notes on hisosom</html>")
    assert "report -o" in cli("-r", "a", "--overwrite", "report", code=2).err
    result = cli("-r", "a", "run")
    assert "not a hisosom report" in result.err
    assert "report.html" not in result.out
    assert (run / "report.html").read_text() == mine
    cli("-r", "a", "report", "-o", "a/report.html")
    assert "<canvas" in (run / "report.html").read_text(encoding="utf-8")


def test_outputs_are_checked(cli, run, tmp_path):
    assert ".html" in cli("-r", "a", "report", "-o", "a.pdf", code=2).err
    assert "-o FILE.html" in cli("report", "--model", "a/model.h5", code=2).err
    shutil.copy(run / "model.h5", "m.html")
    assert "is an input" in cli("report", "--model", "m.html", "-o", "m.html", code=2).err


def test_metrics_are_evals_or_are_said_not_to_be(cli, run, tmp_path):
    cli("-r", "a", "eval", "-o", "scores.json", "report", "--model", "a/model.h5", "-o", "a.html")
    lines = json.loads((tmp_path / "scores.json").read_text())["levels"]
    text = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert all(f"<td>{line['mqe']:#.4g}</td>" in text for line in lines)
    assert "not been evaluated" not in text
    (run / "eval.h5").unlink()
    cli("-r", "a", "report")
    text = (run / "report.html").read_text(encoding="utf-8")
    assert "not been evaluated" in text
    assert "<td>held out</td>" not in text
    assert f"<td>{lines[0]['mqe']:#.4g}</td>" in text  # at the root, the route is the nearest node


def test_the_report_needs_no_matplotlib(run):
    code = (
        "import sys; from hisosom_cli.cli.main import run_command_line as call;"
        "assert call(['-r', sys.argv[1], 'report']) == 0; assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, run], cwd=PROJECT, check=True)


@pytest.mark.parametrize("hexagonal", [True, False])
def test_a_small_model_is_whole_and_its_maps_are_measured_apart(run, hexagonal):
    lattices = [grid(*shape, hexagonal) for shape in ((2, 2), (3, 2), (2, 3))]
    model = made_to_order(run, lattices, hexagonal=hexagonal)
    _, data, omissions = parts(model)
    assert omissions.startswith("This page holds every node")
    assert unpacked(data["nodes"]["id"]).tolist() == list(range(4 + 24 + 144))
    singly = np.concatenate(
        [MapGrid.of(model, parent).neighbour_distances for parent in range(-1, 28)]
    )
    assert unpacked(data["nodes"]["distance"]) == pytest.approx(singly)


def test_a_million_nodes_fit_and_the_busiest_maps_are_kept(run):
    model = made_to_order(run, [grid(12, 14), grid(10, 25), grid(4, 6)])
    size, data, omissions = parts(model)
    assert len(model.tree.nodes.x) > 1_000_000
    assert 5e6 < size < 10e6
    opened = np.isin(np.arange(168, 168 + 42_000), unpacked(data["maps"]["parent"]).astype(int) - 1)
    hits = model.tree.level(2).hits
    assert hits[opened].min() >= hits[~opened].max()
    assert omissions.startswith(f"Level 3: {(~opened).sum():,} of 42,000 maps left out")


@pytest.mark.parametrize(
    ("lattices", "options", "said"),
    [
        ([grid(1000, 1000)], {}, "of 1,000,000 nodes are drawn"),
        ([grid(10, 10)], {"x": 30_000}, "of 30,000 columns left out"),
        ([grid(10, 10)], {"x": 49_152, "image_shape": [128, 128, 3]}, "Images are reduced to 64"),
        (
            [grid(10, 10), grid(15, 15)],
            {"labels": [f"{i}{'<' * 200}" for i in range(22_600)]},
            "of 100 maps left out",
        ),
    ],
    ids=["huge root", "wide", "large images", "long labels"],
)
def test_other_large_models_fit_and_say_what_is_left_out(run, lattices, options, said):
    size, _, omissions = parts(made_to_order(run, lattices, **options))
    assert size < 10e6
    assert said in omissions


def test_the_columns_that_are_kept_are_those_that_vary_in_the_scaled_space(run):
    model = made_to_order(run, [grid(3, 3), grid(30, 30)], 500)
    model.tree.nodes.x[:, 432] *= 3
    model.transforms.steps[0].factor[432] = 1000  # small in the user's units
    names = parts(model)[1]["names"]
    assert len(names) == 200
    assert "c432" in names
