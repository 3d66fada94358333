#!/usr/bin/env python
"""Reproduce the paper's Tables 1 to 5, and print the tables of docs/results.md.

Needs the `bench` extra. With --data, the table `order` also has the real data in that folder.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from paper import systems
from paper.reported import SURFACES, TABLE_5, TABLES
from paper.systems import k_means, levels, score_of, train
from paper.tables import table
from scipy.io import loadmat

from hisosom_cli.datasets.surfaces import AREAS, surface

SEEDS = 0, 1, 2
NODES = 290
ROOT = 64  # of the two-level models
ONE_LEVEL = {"train.nodes": NODES, "refine.nodes": []}
RECT = {"train.lattice": "rect"}
MEASURES = ("MQE", ".4f"), ("SNR in dB", ".1f"), ("STDQE", ".4f"), ("Nodes", ",.0f")


def hexagon_limit(name, nodes):
    return 0.3772 * (AREAS[name] / nodes) ** 0.5


def paper_table(number, ours):
    """`ours[system]` has a score for each surface. Each measure gets a block of lines."""
    theirs = {f"*{k}, in the paper*": list(v.values()) for k, v in TABLES[number].items()}
    lines = []
    for at, (measure, form) in enumerate(MEASURES):
        block = [
            [system, *(format(score[at], form) for score in scores)]
            for system, scores in (theirs | ours).items()
            if scores[0][at] is not None
        ]
        lines += [["" if i else f"**{measure}**", *line] for i, line in enumerate(block)]
    if number == 3:
        pairs = zip(SURFACES, ours["**Default**"], strict=True)
        ratios = (f"{s[0] / hexagon_limit(name, s[3]):.3f}" for name, s in pairs)
        lines.append(["**MQE over the hexagon limit**", "**Default**", *ratios])
    table([f"Table {number}", "System", *(f"`{name}`" for name in SURFACES)], lines)


def over_seeds(rows, measure):
    """`measure(name, x, held_out, seed)` yields (table, system, score); print their means."""
    found = {}
    for name in SURFACES:
        for seed in SEEDS:
            x, held_out = surface(name, rows, seed), surface(name, 10_000, 100 + seed)
            for number, system, score in measure(name, x, held_out, seed):
                by_surface = found.setdefault(number, {}).setdefault(system, {})
                by_surface.setdefault(name, []).append(score)
    for number, ours in found.items():
        paper_table(number, {k: [np.mean(s, axis=0) for s in v.values()] for k, v in ours.items()})


def one_level(name, x, held_out, seed):
    factor = 4 if name.startswith("roll") else 2
    for system, config, settings in (
        ("SOM", "som", {}),
        ("ISOSOM", "isosom", {}),
        ("M-ISOSOM", "m_isosom", {}),
        ("M-ISOSOM, sample by sample", "m_isosom", {"train.algorithm": "online"}),
    ):
        yield 1, system, levels(train(x, config, settings | {"seed": seed}), held_out)[0]
    for system, config in ("SOM", "som"), ("M-ISOSOM", "m_isosom"):
        model = train(x, config, RECT | {"seed": seed})
        yield 2, system, systems.interpolated(model, held_out, factor)
    model = train(x, None, ONE_LEVEL | {"seed": seed})
    scores = levels(model, held_out)[0], systems.interpolated(model, held_out, factor)
    for number, score in enumerate(scores, 1):
        yield number, "**Default**", score
        yield number, "k-means", score_of(k_means(x, score.nodes, seed), held_out)


def two_levels(name, x, held_out, seed):
    nodes, dense = (TABLES[number]["H-ISOSOM"][name][3] for number in (3, 4))
    for system, config in ("GHSOM", "ghsom"), ("H-ISOSOM", "h_isosom"), ("**Default**", None):
        model = train(x, config, {"train.nodes": ROOT, "refine.budget": [nodes], "seed": seed})
        yield 3, system, levels(model, held_out)[-1]
        yield 4, system, systems.densest(model, held_out, dense)
    yield 3, "k-means", score_of(k_means(x, nodes, seed), held_out)
    centres = x if dense >= len(x) else [*systems.k_means_tree(x, (ROOT, dense))][-1]
    yield 4, "k-means", score_of(centres, held_out)


def three_levels():
    for name, (rows, *paper) in TABLE_5.items():
        x, held_out, counts = surface(name, rows), surface(name, 50_000, 100), [p[2] for p in paper]
        sizes, ours = {"train.nodes": counts[0], "refine.budget": counts[1:]}, {}
        for system, config in ("H-ISOSOM", "h_isosom"), ("**Default**", None):
            model = train(x, config, sizes)
            ours[system] = list(zip(levels(model, x), levels(model, held_out), strict=True))
        centres = systems.k_means_tree(x, counts)
        ours["k-means tree"] = [(score_of(c, x), score_of(c, held_out)) for c in centres]
        lines = []
        for at, (mqe, snr, nodes) in enumerate(paper):
            figures = f"{nodes:,}", f"{mqe:.4f}", f"{snr:.1f}", ""
            lines.append([f"**Level {at + 1}**", "*In the paper*", *figures])
            for system, scores in ours.items():
                own, fresh = scores[at]
                figures = f"{own.nodes:,}", f"{own.mqe:.4f}", f"{own.snr_db:.1f}"
                lines.append(["", system, *figures, f"{fresh.snr_db:.1f}"])
        table([f"`{name}`, {rows:,} rows", "System", "Nodes", "MQE", "SNR", "Held-out SNR"], lines)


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
                model = train(x, config, ONE_LEVEL | more | {"train.nodes": nodes, "seed": seed})
                score = levels(model, held_out)[0]
                figures[-1].append((score.mqe / best, score.topographic_error))
        lines.append([name, *(f"{mean:.3f}" for mean in np.mean(figures, axis=0).T.ravel())])
    names = "**default**", "narrow SOM", "M-ISOSOM"
    table(["Data", *(f"{measure}, {name}" for measure in ("MQE", "TE") for name in names)], lines)


def round_trip():
    lines = []
    for name in SURFACES:
        model, held_out = train(surface(name, 10_000), None, ONE_LEVEL), surface(name, 10_000, 100)
        code = model.encode(held_out)
        gaps = (model.decode(code, lattice=lattice) - held_out for lattice in (False, True))
        lines.append([f"`{name}`", *(f"{np.linalg.norm(gap, axis=1).mean():.4f}" for gap in gaps)])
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
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    for name in options.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
