"""How well `layout` keeps neighbours together, beside UMAP trained on the same rows.

FOLDER holds NAME-train.npy, NAME-test.npy and NAME-test-labels.npy. Both methods are trained with
their defaults on the training rows, on one thread, and then place the test rows. UMAP needs
umap-learn and takes some minutes. Times are CPU seconds, without compiling.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import hisosom_cli as hs

TRUSTED_ROWS, TRUSTED_NEIGHBOURS, VOTERS, RANKED_ROWS = 4000, 15, 10, 1000
WARM_UP_ROWS = 5000  # UMAP compiles its approximate search only for over 4,096 rows
Placer = Callable[[np.ndarray], np.ndarray]


def ours(train: np.ndarray, seed: int) -> Placer:
    model = hs.fit(train, {"seed": seed}, jobs=1)
    return lambda rows: model.encode(rows).layout


def umap(train: np.ndarray, seed: int) -> Placer:
    from umap import UMAP

    placer: Placer = UMAP(random_state=seed, n_jobs=1).fit(train).transform
    return placer


def quality(rows: np.ndarray, labels: np.ndarray, places: np.ndarray) -> list[float]:
    """Trustworthiness, leave-one-out k-NN accuracy, and the rank correlation of distances."""
    first, few = slice(TRUSTED_ROWS), slice(RANKED_ROWS)
    return [
        trustworthiness(rows[first], places[first], n_neighbors=TRUSTED_NEIGHBOURS),
        np.mean(KNeighborsClassifier(VOTERS).fit(places, labels).predict(None) == labels),
        spearmanr(pdist(rows[few]), pdist(places[few])).statistic,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name", default="fashion")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", nargs="+", default=["hisosom", "umap"])
    given = parser.parse_args()
    train, test, labels = (
        np.load(given.folder / f"{given.name}-{part}.npy")
        for part in ("train", "test", "test-labels")
    )
    print("| Method | Trustworthiness | 10-NN accuracy | Rank correlation | Train | Place |")
    print("|---|---|---|---|---|---|")
    for name in given.methods:
        method, results = {"hisosom": ours, "umap": umap}[name], []
        method(train[:WARM_UP_ROWS], 0)(test[:100])
        for seed in range(given.seeds):
            start = time.process_time()
            placer = method(train, seed)
            trained = time.process_time()
            places = placer(test)
            times = [trained - start, time.process_time() - trained]
            results.append([*quality(test, labels, places), *times])
        form = "| {} | {:.3f} | {:.3f} | {:.2f} | {:.1f} s | {:.2f} s |"
        print(form.format(name, *np.mean(results, axis=0)), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
