#!/usr/bin/env python
"""Measure child maps, heavy tails and exact grids, and print those tables of docs/results.md.

Needs the `bench` and `netcdf` extras. --data has pendigits.tra, pendigits.tes, anomaly_shuttle.npz
and mslp_ei.nc. --wide has the benchmark's sets, which are made there if they are missing.
"""

import argparse
from pathlib import Path

import netCDF4
import numpy as np
from bench import datasets
from paper.systems import levels, train
from paper.tables import table
from sklearn.cluster import KMeans

from hisosom_cli.isosom.lattice import cells_of

ROOT_ONLY = {"refine.nodes": []}
NARROW_SOM = {
    "refine.embed.method": "none",
    "refine.train.polish": False,
    "refine.train.radius": 0.4,
}
HEAVY_ROWS, HEAVY_NODES = 200_000, 64


def two_level_sets(options):
    """Name, training rows, held-out rows, and the nodes in each map."""
    wide = (
        ("Fashion-MNIST", "fashion", 32),
        ("GloVe", "glove", 64),
        ("Colour patches", "patches", 64),
    )
    for title, name, nodes in wide:
        parts = (np.load(datasets.path(name, part, options.wide)) for part in ("train", "test"))
        yield title, *parts, nodes
    files = (options.data / f"pendigits.{ending}" for ending in ("tra", "tes"))
    yield (
        "Pen strokes",
        *(np.loadtxt(file, delimiter=",", skiprows=1)[:, :-1] for file in files),
        16,
    )


def children(options):
    """The root depends only on its own settings, so both systems refine the same patches."""
    lines = []
    for name, x, held_out, nodes in two_level_sets(options):
        figures = []
        for seed in range(options.seeds):
            sizes = {"train.nodes": nodes, "refine.nodes": [nodes], "seed": seed}
            ours, som = (
                levels(train(x, None, sizes | more), held_out)[1] for more in ({}, NARROW_SOM)
            )
            figures.append((ours.topographic_error, som.topographic_error, ours.mqe / som.mqe))
        means = (f"{mean:.3f}" for mean in np.mean(figures, axis=0))
        lines.append([name, f"{nodes}, then {nodes}", *means])
    table(["Data", "Nodes", "TE, **default**", "TE, narrow SOM", "MQE over the SOM's"], lines)


def heavy_sets(folder, rng):
    """Name, rows and weights."""
    spiky = rng.normal(size=(HEAVY_ROWS, 8))
    spiky[rng.choice(HEAVY_ROWS, 60, replace=False)] *= 300
    yield "60 spikes among 200,000 normal rows", spiky, None
    yield "Six log-normal columns, with sigma 2", rng.lognormal(0, 2, (HEAVY_ROWS, 6)), None
    yield "Shuttle", np.load(folder / "anomaly_shuttle.npz")["X"].astype(float), None
    weights = rng.pareto(0.7, HEAVY_ROWS) + 1
    yield "Normal rows with Pareto(0.7) weights", rng.normal(size=(HEAVY_ROWS, 4)), weights


def tails(options):
    ratios = {}
    for seed in range(options.seeds):
        for name, x, weights in heavy_sets(options.data, np.random.default_rng(seed)):
            settings = ROOT_ONLY | {"train.nodes": HEAVY_NODES, "seed": seed}
            distance = train(x, None, settings, weights=weights).query(x).distance[:, 0]
            best = KMeans(HEAVY_NODES, random_state=seed).fit(x, sample_weight=weights).inertia_
            error = distance**2 if weights is None else weights * distance**2
            ratios.setdefault(name, []).append(error.sum() / best)
    table(["Data", "MSE over k-means'"], [[k, f"{np.mean(v):.2f}"] for k, v in ratios.items()])


def grid_scores(fields, shape, lattice, seed):
    """The variance explained, and the share of rows whose best two cells do not touch at all."""
    held_out, x = np.split(np.random.default_rng(seed).permutation(fields), [len(fields) // 5])
    settings = {"train.shape": shape, "train.lattice": lattice, "seed": seed}
    model = train(x, None, ROOT_ONLY | settings)
    found, cells = model.query(held_out, k=2), cells_of(model.nodes().z, lattice == "hex")
    steps = np.ptp(np.column_stack(cells)[found.node], axis=1).max(axis=1)
    return 1 - np.mean(found.distance[:, 0] ** 2) / held_out.var(axis=0).sum(), np.mean(steps > 1)


def grids(options):
    with netCDF4.Dataset(options.data / "mslp_ei.nc") as file:
        fields = np.asarray(file["msl"][:]).reshape(len(file["msl"]), -1)
    lines = []
    for shape in "3x4", "1x9", "10x10", "50x80":
        for lattice in ("hex", "rect") if shape == "3x4" else ("hex",):
            scores = [grid_scores(fields, shape, lattice, seed) for seed in range(options.seeds)]
            lines.append(
                [f"`{shape}`", f"`{lattice}`", *(f"{s:.3f}" for s in np.mean(scores, axis=0))]
            )
    table(["Shape", "Lattice", "Variance explained", "TE, 8 neighbours"], lines)


def main():
    parts = {part.__name__: part for part in (children, tails, grids)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--wide", type=Path, default=Path(), metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    for name in options.only or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
