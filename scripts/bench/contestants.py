"""One contestant a process: `contestants.py NAME ARGUMENT...` leaves its result in NAME.npz.

Each imports only what it needs. Those that are timed in process save `seconds` with their result.
"""

import os
import sys
import time

import numpy as np

TOP = 10
SIDE, EPOCHS = 17, 20
WARM_UP_ROWS = 10_000
SINGLE_ROWS = 1000  # are asked about one by one
CORES = len(os.sched_getaffinity(0))
clock = time.process_time if "BENCH_CPU_TIME" in os.environ else time.perf_counter


def timed(work, x):
    """`work(x)` by the clock, after a run on some of the rows that loads its code."""
    work(x[:WARM_UP_ROWS])
    start = clock()
    result = work(x)
    return result | {"seconds": clock() - start}


# Training.


def our_fit(data, *sizes):
    import hisosom_cli as hs

    settings = {"train.nodes": int(sizes[0]), "refine.nodes": [*map(int, sizes[1:])]}
    result = timed(lambda x: {"model": hs.fit(x, settings, jobs=CORES)}, np.load(data))
    model = result.pop("model")
    model.save("our_fit.h5")
    return result | {"x": model.nodes().x}


def _super_k_means(x, count, quantizer="f32"):
    from superkmeans import SuperKMeans

    options = {"hierarchical": True, "quantizer": quantizer, "n_threads": CORES}
    return {"x": SuperKMeans(int(count), x.shape[1], **options).train(x)}


def superkmeans(data, count, quantizer="f32"):
    width = (x := np.load(data)).shape[1]
    if quantizer == "rabitq" and width % 8:
        x = np.pad(x, ((0, 0), (0, -width % 8)))
    result = timed(lambda x: _super_k_means(x, count, quantizer), x)
    return result | {"x": result["x"][:, :width]}


def superkmeans_script(data, count):
    return _super_k_means(np.load(data), count)


def rabitq(data, count, kind):
    """Five iterations give about SuperKMeans' error. It takes no fewer than 64 columns."""
    import rabitqlib

    x = np.load(data)
    padded = np.pad(x, ((0, 0), (0, max(0, 64 - x.shape[1]))))
    means = getattr(rabitqlib, kind)(padded.shape[1], int(count), niter=5, num_threads=CORES)
    start = clock()
    means.train(padded)
    return {"seconds": clock() - start, "x": means.centroids[:, : x.shape[1]]}


def faiss_tree(data, *sizes):
    import faiss

    def leaves(x, sizes, each):
        if len(x) <= sizes[0]:
            return [x]
        means = faiss.Clustering(x.shape[1], sizes[0])
        means.niter, means.max_points_per_centroid, means.min_points_per_centroid = 10, each, 1
        index = faiss.IndexFlatL2(x.shape[1])
        means.train(x, index)
        if len(sizes) == 1:
            return [faiss.vector_to_array(means.centroids).reshape(sizes[0], -1)]
        winner = index.search(x, 1)[1][:, 0].astype(np.int16)
        cuts = np.cumsum(np.bincount(winner))[:-1]
        parts = np.split(x.take(np.argsort(winner, kind="stable"), axis=0), cuts)
        return [leaf for part in parts for leaf in leaves(part, sizes[1:], 10)]

    return {"x": np.concatenate(leaves(np.load(data), [*map(int, sizes)], 32))}


def xpysom(data):
    from xpysom import XPySom

    x = np.load(data)
    som = XPySom(SIDE, SIDE, 3, sigmaN=0.8, random_seed=0, n_parallel=1000)
    som.pca_weights_init(x[:10_000])
    som.train(x, EPOCHS)
    return {"x": som.get_weights()}


def python_som(data):
    from python_som import SOM

    x = np.load(data)
    som = SOM(SIDE, SIDE, 3, neighborhood_radius=1.5, random_seed=0, min_neighborhood_radius=0.4)
    som.weight_initialization("linear", data=x[:10_000])
    som.train(x, EPOCHS, "batch")
    return {"x": som.get_weights()}


def minisom(data):
    from minisom import MiniSom

    x = np.load(data)
    som = MiniSom(SIDE, SIDE, 3, sigma=1.5, random_seed=0)
    som.pca_weights_init(x[:10_000])
    som.train(x, EPOCHS, use_epochs=True)
    return {"x": som.get_weights()}


# Search.


def our_query(model, queries, k=TOP):
    """Each run has a model of its own, so that building the index is timed too."""
    import hisosom_cli as hs

    models = [hs.load(model, jobs=1) for _ in range(2)]
    leaves = models[0].nodes().node
    result = timed(lambda rows: {"node": models.pop().query(rows, int(k)).node}, np.load(queries))
    return result | {"node": np.searchsorted(leaves, result["node"])}


def faiss_knn(nodes, queries, k=TOP):
    """Blocked search on BLAS. Under masks, the distance is one longer inner product."""
    import faiss

    x, rows, metric = np.load(nodes), np.load(queries), faiss.METRIC_L2
    if np.isnan(rows).any():
        rows = np.hstack([2 * np.nan_to_num(rows), np.isnan(rows) - np.float32(1)])
        x, metric = np.hstack([x, x * x]), faiss.METRIC_INNER_PRODUCT
    faiss.knn(rows[:500], x, int(k), metric)
    start = clock()
    return {"node": faiss.knn(rows, x, int(k), metric)[1], "seconds": clock() - start}


def _one_by_one(search, queries):
    """The median seconds of a call for one row, and the nodes that were found."""
    seconds, found = [], []
    for row in np.load(queries)[:SINGLE_ROWS, None]:
        start = clock()
        found.append(search(row)[0])
        seconds.append(clock() - start)
    return {"node": np.array(found), "seconds": np.median(seconds)}


def our_single(model, queries, k):
    import hisosom_cli as hs

    model = hs.load(model, jobs=1)
    result = _one_by_one(lambda row: model.query(row, int(k)).node, queries)
    return result | {"node": np.searchsorted(model.nodes().node, result["node"])}


def faiss_single(nodes, queries, k):
    import faiss

    x = np.load(nodes)
    return _one_by_one(lambda row: faiss.knn(row, x, int(k))[1], queries)


def pykdtree(nodes, queries, leaf_size):
    from pykdtree.kdtree import KDTree

    distance, node = KDTree(np.load(nodes), int(leaf_size)).query(np.load(queries), TOP)
    return {"distance": distance, "node": node}


if __name__ == "__main__":
    np.savez(sys.argv[1], **globals()[sys.argv[1]](*sys.argv[2:]))
