"""The default's accuracy and order against k-means, a tuned SOM and the paper's own figures."""

import numpy as np
import pytest
from scipy.spatial import cKDTree
from sklearn.cluster import KMeans

from hisosom_cli.datasets.surfaces import AREAS, SURFACES, surface
from support.calls import PROJECT
from support.runs import STAGES, Run

TABLE_1 = dict(zip(SURFACES, (0.0774, 0.0851, 0.0878, 0.0616, 0.0936), strict=True))
TABLE_3_NODES = dict(zip(SURFACES, (2211, 1151, 1294, 1739, 974), strict=True))
PLAIN_SOM = "embed.method=none", "train.polish=false", "train.radius=0.4"


def held_out(run, rows):
    np.save("held.npy", rows)
    return run.scores("-i", "held.npy")[-1]


def rows_of(name):
    if name in SURFACES:
        return surface(name, 10_000), surface(name, 10_000, 1), 290
    digits = np.loadtxt(PROJECT / "data/digits.csv", np.float32, delimiter=",", skiprows=1)[:, :-1]
    return *np.split(np.random.default_rng(0).permutation(digits), [1200]), 100


@pytest.mark.parametrize("name", [*SURFACES, "digits"])
def test_the_default_has_k_means_accuracy_and_a_soms_order(cli, name):
    x, fresh, nodes = rows_of(name)
    sizes = f"train.nodes={nodes}", "refine.nodes=[]"
    ours = held_out(Run(cli, x, *sizes), fresh)
    som = held_out(Run(cli, x, *sizes, *PLAIN_SOM, name="som"), fresh)
    centres = KMeans(nodes, random_state=0).fit(x).cluster_centers_
    assert ours["mqe"] <= 1.02 * cKDTree(centres).query(fresh)[0].mean()
    most = 0.03 if name in ("roll_a", "roll_c") else som["topographic_error"] + 0.05
    assert ours["topographic_error"] <= most


@pytest.mark.parametrize("name", SURFACES)
def test_the_published_method_gives_the_papers_first_table(cli, name):
    config = PROJECT / "configs/paper/m_isosom.yaml"
    stages = "-c", config, *STAGES
    score = held_out(Run(cli, surface(name, 10_000), stages=stages), surface(name, 5000, 1))
    assert score["mqe"] == pytest.approx(TABLE_1[name], rel=0.1)


@pytest.mark.parametrize("name", SURFACES)
def test_two_levels_come_near_the_hexagon_limit(cli, name):
    nodes = TABLE_3_NODES[name]
    run = Run(cli, surface(name, 100_000), f"refine.budget=[{nodes}]")
    score = held_out(run, surface(name, 10_000, 1))
    assert score["nodes"] <= nodes
    assert score["mqe"] <= 1.08 * 0.3772 * (AREAS[name] / nodes) ** 0.5


def test_one_column_gives_one_sorted_line(cli):
    x = np.random.default_rng(0).exponential(size=(5000, 1)).astype(np.float32)
    nodes = Run(cli, x, "train.nodes=150", "refine.nodes=[]").export()
    assert not nodes["z"][:, 1].any()
    steps = np.diff(nodes["x"][np.argsort(nodes["z"][:, 0]), 0])
    assert (steps > 0).all() or (steps < 0).all()


def test_the_million_row_config_reaches_its_figures(cli):
    cli("-c", PROJECT / "configs/roll_1m.yaml", "-r", "run", *STAGES)
    np.save("held.npy", surface("roll_a", 20_000, 1))
    lines = cli("-r", "run", "eval", "-i", "held.npy").out.splitlines()
    column = lines[0].split().index("snr_db")
    assert (
        np.array([float(line.split()[column]) for line in lines[1:]]) >= [17.5, 41.2, 52.5]
    ).all()
