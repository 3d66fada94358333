"""PyPI's flowsom with its defaults, for a Python that need not have hisosom.

python run_flowsom.py CELLS.fcs SEEDS OUT.npz
"""

import sys
import time

import flowsom
import numpy as np


def main(path: str, seeds: str, out: str) -> None:
    cells, clusters, seconds = flowsom.io.read_FCS(path), [], []
    flowsom.FlowSOM(cells[:2000].copy(), n_clusters=10)  # compiles its kernels
    for seed in range(int(seeds)):
        started = time.perf_counter()
        clusters.append(flowsom.FlowSOM(cells, n_clusters=10, seed=seed).metacluster_labels)
        seconds.append(time.perf_counter() - started)
    np.savez(out, clusters=clusters, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
