"""The commands of the README, docs/completion.md and docs/hands.md, as a reader would run them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import PROJECT

import hisosom_cli as hs


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(text):
    lines = "".join(blocks(text, "sh")).splitlines()
    calls = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in calls if words and Path(words[0]).name == "hisosom"]


def column(path, name):
    with Path(path).open(newline="") as file:
        return np.array([float(line[name]) for line in csv.DictReader(file)])


def test_the_readmes_commands_run(cli):
    for folder in "data", "configs":
        shutil.copytree(PROJECT / folder, folder)
    calls = commands((PROJECT / "README.md").read_text())
    assert len(calls) >= 5
    printed = [cli(*call).out for call in calls]
    assert Path(printed[0].splitlines()[-1].split()[-1]).read_text().startswith("<!")
    assert len(column("matches.csv", "node")) == 5 * 1797


def test_every_link_in_the_docs_leads_somewhere():
    for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                heads = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in heads], page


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

    marker = Marker(hs.load("runs/hands/dense.h5"), pq.read_table("runs/hands/test.parquet"))
    np.testing.assert_allclose(marker.retrieval_rate(10, distinct=True), rates, atol=0.01)
