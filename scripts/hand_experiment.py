"""The paper's hand-pose experiment: its Figures 3 to 5, and the tables of docs/hands.md.

    python scripts/hand_experiment.py --images docs/images

Choose settings with `--views random`, which leaves the test grid unseen.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from hands import figures
from hands.marks import Marker
from hands.models import methods

from hisosom_cli.datasets.hands import GESTURES, hand_table

TASKS = {"pick": ("pick",), "all": GESTURES}
TOPS = np.array([1, 5, 10])
DRAWN_TOP = 20
RECALL_TOP = 1000
JITTER = 5
RANDOM_VIEWS = {"n_samples": 861, "seed": 1}


def generated(task: str, views: str, **options: float) -> pa.Table:
    options |= RANDOM_VIEWS if views == "random" else {}
    return pa.concat_tables(pa.table(hand_table([name], views, **options)) for name in TASKS[task])


def experiment(task: str, views: str, images: Path | None) -> None:
    train, test = generated(task, "train"), generated(task, views)
    shaken = generated(task, views, jitter=JITTER)
    top = DRAWN_TOP if images else TOPS[-1]
    plain, distinct, curves = {}, {}, {}
    print(f"| {task}: top 1 / 5 / 10 | nodes | plain | distinct | distinct, {JITTER}° jitter |")
    print("|---|---|---|---|---|")
    for name, model in methods(task, train):
        marker = Marker(model, test)
        plain[name], distinct[name] = (marker.retrieval_rate(top, d) for d in (False, True))
        rates = plain[name], distinct[name], Marker(model, shaken).retrieval_rate(TOPS[-1], True)
        cells = (" / ".join(f"{100 * value:.1f}" for value in rate[TOPS - 1]) for rate in rates)
        print(f"| {name} | {len(marker.ids):,} | {' | '.join(cells)} |", flush=True)
        if images:
            curves[name] = marker.recall_precision(RECALL_TOP)
    print()
    if images:
        images.mkdir(parents=True, exist_ok=True)
        figures.draw_hands(images / "hands-pick.png")
        figures.draw_recall_precision(curves, images / "hands-recall-precision.png")
        panels = {"plain matches": plain, "distinct matches": distinct}
        figures.draw_rates(panels, images / "hands-retrieval-rate.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=Path, help="a folder for the figures, which show pick")
    parser.add_argument("--views", choices=["test", "random"], default="test")
    parser.add_argument("--only", choices=list(TASKS), help="one gesture, or all 15")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "The rows")  # the baselines record no error to compare with
    for task in [given.only] if given.only else TASKS:
        experiment(task, given.views, given.images if task == "pick" else None)


if __name__ == "__main__":
    main()
