"""Clusters, anomaly scores and fills on real data, beside the tools that people use for each.

    python scripts/compare_jobs.py FOLDER [--flowsom PYTHON] [--only JOB ...] [--timing]

It prints the tables of docs/comparisons.md, which also lists the files that FOLDER must hold.
Every model has the default settings. It needs scikit-learn, pandas, flowio and miceforest.
"""

import argparse
import warnings
from pathlib import Path

from jobs import anomalies, clusters, filling, poses, probabilities
from jobs.common import Setup

QUALITY = {
    "clusters": clusters.quality,
    "anomalies": anomalies.quality,
    "fill": filling.quality,
    "redshift": filling.redshift,
    "poses": poses.quality,
    "proba": probabilities.quality,
}
TIMING = {"clusters": clusters.timing, "anomalies": anomalies.timing, "fill": filling.timing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where the data files are")
    parser.add_argument(
        "--flowsom", metavar="PYTHON", help="a Python that has flowsom, evoc and igraph"
    )
    parser.add_argument("--only", nargs="+", choices=QUALITY, default=QUALITY, help="these jobs")
    parser.add_argument("--timing", action="store_true", help="measure speed instead of quality")
    parser.add_argument("--seeds", type=int, default=5, help="how many to average over")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", ".*Early stopping criterion")  # IterativeImputer's default
    setup = Setup(given.folder, range(given.seeds), given.flowsom)
    for name, job in (TIMING if given.timing else QUALITY).items():
        if name in given.only:
            try:
                job(setup)
            except FileNotFoundError as error:
                parser.error(f"{error}. docs/comparisons.md lists what is needed.")


if __name__ == "__main__":
    main()
