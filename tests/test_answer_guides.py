"""The commands of docs/completion.md and docs/hands.md, as a reader would run them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import PROJECT


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(text):
    lines = "".join(blocks(text, "sh")).splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("hisosom ")]


def column(path, name):
    with Path(path).open(newline="") as file:
        return np.array([float(line[name]) for line in csv.DictReader(file)])


def test_the_guide_leads_to_completed_rows(cli):
    guide = (PROJECT / "docs/completion.md").read_text().partition("\n## Masks")[0]
    Path("table.yaml").write_text(blocks(guide, "yaml")[0])
    Path("new.csv").write_text(blocks(guide, "csv")[0])
    for command in commands(guide):
        cli(*command)
    x, y, z = (column("completed.csv", name) for name in "xyz")
    assert [abs(y[0]), abs(x[1]), z[2]] == pytest.approx([0.39**0.5, 0.9**0.5, -0.8], abs=0.02)
    assert sorted(column("both.csv", "y")[:2]) == pytest.approx([-0.62, 0.62], abs=0.1)


def test_the_pick_model_finds_the_view(cli, monkeypatch):
    shutil.copytree(PROJECT / "configs/hands", "configs/hands")
    Path("runs/hands").mkdir(parents=True)
    *making, measuring = commands((PROJECT / "docs/hands.md").read_text())
    for command in making:
        cli(*command)
    cli(*measuring, "-o", "eval.json")
    scores = json.loads(Path("eval.json").read_text())
    rates = np.array([line["correct"] for line in scores["retrieval"]])
    assert scores["levels"][-1]["nodes"] <= 6000
    assert (rates[[0, 4, 9]] >= [0.90, 0.98, 0.99]).all()

    monkeypatch.syspath_prepend(PROJECT / "scripts")
    from hands.marks import Marker

    marker = Marker(Path("runs/hands/dense.h5"), Path("runs/hands/test.parquet"))
    np.testing.assert_allclose(marker.retrieval_rate(10, distinct=True), rates, atol=0.01)
