#!/usr/bin/env python
"""Reproduce the paper's Tables 1 to 5, and print the tables of docs/results.md.

Needs the `bench` extra. With --data, the table `order` also has the real data in that folder.
"""

import argparse
import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
from paper import systems
from paper.reported import SURFACES, TABLE_5, TABLES
from paper.systems import hisosom, k_means, levels, score_of, train
from scipy.io import loadmat

from hisosom_cli.datasets.surfaces import AREAS, surface

SEEDS = 0, 1, 2
NODES = 290
ROOT = 64  # of the two-level models
ONE_LEVEL = {"train.nodes": NODES, "refine.nodes": []}
RECT = {"train.lattice": "rect"}


def table(head, lines):
    print("\n".join("| " + " | ".join(line) + " |" for line in (head, ["---"] * len(head), *lines)))
    print(flush=True)


def hexagon_limit(name, nodes):
    return 0.3772 * (AREAS[name] / nodes) ** 0.5


def cell(score):
    mqe, snr, stdqe, nodes = score[:4]
    return f"{mqe:.4f}, {snr:.1f}, {stdqe:.4f}" + (f" ({nodes:,.0f})" if nodes else "")


def over_seeds(rows, measure):
    """`measure(name, x, held_out, seed)` yields (table, system, score); print their means."""
    found = {}
    for name in SURFACES:
        for seed in SEEDS:
            x, held_out = surface(name, rows, seed), surface(name, 10_000, 100 + seed)
            for number, system, score in measure(name, x, held_out, seed):
                found.setdefault(number, {}).setdefault(system, {}).setdefault(name, []).append(
                    score
                )
    for number, ours in found.items():
        lines = [
            [f"*{k}, in the paper*", *map(cell, v.values())] for k, v in TABLES[number].items()
        ]
        lines += [[k, *(cell(np.mean(s, axis=0)) for s in v.values())] for k, v in ours.items()]
        if number == 3:
            ratios = (
                np.mean([s.mqe / hexagon_limit(n, s.nodes) for s in v])
                for n, v in ours["**Default**"].items()
            )
            lines.append(["Default's MQE over the hexagon limit", *(f"{r:.3f}" for r in ratios)])
        table([f"Table {number}", *(f"`{name}`" for name in SURFACES)], lines)


def one_level(name, x, held_out, seed):
    factor = 4 if name.startswith("roll") else 2
    for system, config, settings in (
        ("SOM", "som", {}),
        ("ISOSOM", "isosom", {}),
        ("M-ISOSOM", "m_isosom", {}),
        ("M-ISOSOM, sample by sample", "m_isosom", {"train.algorithm": "online"}),
    ):
        train(x, config, settings | {"seed": seed})
        yield 1, system, levels(held_out)[0]
    for system, config in ("SOM", "som"), ("M-ISOSOM", "m_isosom"):
        train(x, config, RECT | {"seed": seed})
        yield 2, system, systems.interpolated(held_out, factor)
    train(x, None, ONE_LEVEL | {"seed": seed})
    for number, score in (1, levels(held_out)[0]), (2, systems.interpolated(held_out, factor)):
        yield number, "**Default**", score
        yield number, "k-means", score_of(k_means(x, score.nodes, seed), held_out)


def two_levels(name, x, held_out, seed):
    nodes, dense = (TABLES[number]["H-ISOSOM"][name][3] for number in (3, 4))
    for system, config in ("GHSOM", "ghsom"), ("H-ISOSOM", "h_isosom"), ("**Default**", None):
        train(x, config, {"train.nodes": ROOT, "refine.budget": [nodes], "seed": seed})
        yield 3, system, levels(held_out)[-1]
        yield 4, system, systems.densest(held_out, dense)
    yield 3, "k-means", score_of(k_means(x, nodes, seed), held_out)
    centres = x if dense >= len(x) else [*systems.k_means_tree(x, (ROOT, dense))][-1]
    yield 4, "k-means", score_of(centres, held_out)


def three_levels():
    lines = []
    for name, (rows, *paper) in TABLE_5.items():
        x, held_out, counts = surface(name, rows), surface(name, 50_000, 100), [p[2] for p in paper]
        sizes = {"train.nodes": counts[0], "refine.budget": counts[1:]}
        columns = []
        for config in "h_isosom", None:
            train(x, config, sizes)
            columns.append(zip(levels(x), levels(held_out), strict=True))
        columns.append(
            (score_of(c, x), score_of(c, held_out)) for c in systems.k_means_tree(x, counts)
        )
        for level, ((mqe, snr, nodes), *ours) in enumerate(zip(paper, *columns, strict=True), 1):
            cells = [f"{a.mqe:.4f}, {a.snr_db:.1f}, {b.snr_db:.1f} ({a.nodes:,})" for a, b in ours]
            lines.append(
                [
                    f"`{name}`, {rows:,} rows",
                    str(level),
                    f"{mqe:.4f}, {snr:.1f} ({nodes:,})",
                    *cells,
                ]
            )
    table(["Table 5", "Level", "*In the paper*", "H-ISOSOM", "**Default**", "k-means tree"], lines)


def real_data(folder):
    joints = np.loadtxt(folder / "nyu_hand_joints.txt").reshape(-1, 14, 3)
    yield "Pen strokes", np.loadtxt(folder / "pendigits.tra", delimiter=",", skiprows=1)[:, :-1]
    yield "Frey faces", loadmat(folder / "frey_faces.mat")["ff"].T
    yield "NYU hand joints", (joints[:, :-1] - joints[:, -1:]).reshape(len(joints), -1)
    yield "Mammoth", np.array(json.loads((folder / "mammoth.json").read_text()))
    yield "Hand landmarks", np.loadtxt(folder / "hand_landmarks.csv", delimiter=",")[:, 1:]
    yield "Silhouettes", loadmat(folder / "silhouette_pose.mat")["Y"]


def order(folder):
    digits = np.loadtxt(systems.CONFIGS.parents[1] / "data/digits.csv", delimiter=",", skiprows=1)
    sets = [(f"`{name}`", surface(name, 12_500), NODES) for name in SURFACES]
    real = [*(real_data(folder) if folder else ()), ("Digits", digits[:, :-1])]
    lines = []
    for name, data, nodes in sets + [(name, x, 200) for name, x in real]:
        figures = []
        for seed in SEEDS:
            held_out, x = np.split(np.random.default_rng(seed).permutation(data), [len(data) // 5])
            figures.append([])
            best = score_of(k_means(x.astype(float), nodes, seed), held_out).mqe
            for config, more in (None, {}), ("som", {"train.radius": 0.4}), ("m_isosom", {}):
                train(x, config, ONE_LEVEL | more | {"train.nodes": nodes, "seed": seed})
                score = levels(held_out)[0]
                figures[-1].append((score.mqe / best, score.topographic_error))
        lines.append(
            [name, str(nodes), *(f"{a:.3f}, {b:.3f}" for a, b in np.mean(figures, axis=0))]
        )
    table(["Data", "Nodes", "**Default**", "SOM, radius 0.4", "M-ISOSOM"], lines)


def round_trip():
    lines = []
    for name in SURFACES:
        train(surface(name, 10_000), None, ONE_LEVEL)
        np.save("test.npy", held_out := surface(name, 10_000, 100))
        hisosom("-r", "run", "encode", "-i", "test.npy", "-o", "code.h5")
        lines.append([f"`{name}`"])
        for space in "embedding", "lattice":
            hisosom("-r", "run", "decode", "-i", "code.h5", "--from", space, "-o", "back.csv")
            back = np.loadtxt("back.csv", delimiter=",", skiprows=1)[:, 1:]
            lines[-1].append(f"{np.linalg.norm(back - held_out, axis=1).mean():.4f}")
    table(["Surface", "Through the embedding", "Through the lattice"], lines)


def main():
    parts = {
        "order": lambda: order(options.data),
        "1-2": lambda: over_seeds(10_000, one_level),
        "3-4": lambda: over_seeds(100_000, two_levels),
        "5": three_levels,
        "round-trip": round_trip,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.only or parts:
            parts[name]()


if __name__ == "__main__":
    main()
