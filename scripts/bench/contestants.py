"""One contestant a process: `contestants.py NAME OUTPUT.npz ARGUMENT...`.

Each imports only what it needs. Those that are timed in process save `seconds` with their result.
"""

import sys
import time

import numpy as np

TOP = 10
SIDE, EPOCHS = 17, 20


def timed(work):
    """Once to load code and warm the caches, then once by the clock."""
    work()
    start = time.perf_counter()
    result = work()
    return result | {"seconds": time.perf_counter() - start}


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


def torchsom(data):
    import torch
    from torchsom import SOM

    x = torch.from_numpy(np.load(data))
    som = SOM(SIDE, SIDE, 3, epochs=EPOCHS, batch_size=4096, sigma=1.5)
    som.initialize_weights(x[:10_000], "pca")
    som.fit(x, verbose=False)
    return {"x": som.weights.detach().numpy()}


def minisom(data):
    from minisom import MiniSom

    x = np.load(data)
    som = MiniSom(SIDE, SIDE, 3, sigma=1.5, random_seed=0)
    som.pca_weights_init(x[:10_000])
    som.train(x, EPOCHS, use_epochs=True)
    return {"x": som.get_weights()}


def sklearn_isomap(data):
    from sklearn.manifold import Isomap

    x = np.load(data)
    Isomap(n_neighbors=10).fit(x[:200])
    start = time.perf_counter()
    y = Isomap(n_neighbors=10).fit_transform(x)
    return {"y": y, "seconds": time.perf_counter() - start}


def our_isomap(data):
    from hisosom_cli.hierarchy.sizes import ROOT_LANDMARKS
    from hisosom_cli.isosom.embed import isomap
    from hisosom_cli.isosom.graph import distinct_sample, neighbour_graph
    from hisosom_cli.neighbors.kd_order import compact_order

    x = np.load(data)

    def work():
        order = compact_order(x, np.arange(len(x)))
        sample = distinct_sample(x[order], np.ones(len(x)), x[0])
        y = isomap(sample.x, neighbour_graph(sample.x, 10), 2, ROOT_LANDMARKS, 0).y
        return {"y": y[np.argsort(order[sample.first])]}

    return timed(work)


def kd_tree(nodes, queries):
    from scipy.spatial import cKDTree

    tree = cKDTree(np.load(nodes), balanced_tree=False, compact_nodes=False)  # its quickest build
    distance, node = tree.query(np.load(queries), TOP)
    return {"distance": distance, "node": node}


def our_search(nodes, queries):
    from hisosom_cli.neighbors import boxes, search

    x, rows = np.load(nodes), np.load(queries)
    index = boxes.build(x, np.arange(len(x)))
    return timed(lambda: {"node": search.exact(index, rows, TOP).node})


def faiss_ivf(nodes, queries):
    """The quickest of several list counts, each with the fewest probes that reach 0.99 recall."""
    import faiss

    x, rows, results = np.load(nodes), np.load(queries), []
    truth = faiss.knn(rows[:2000], x, TOP)[1]
    for lists in 256, 512, 1024, 2048:
        index = faiss.index_factory(x.shape[1], f"IVF{lists},Flat")
        index.cp.niter, index.cp.max_points_per_centroid = 10, 64
        index.train(x)
        index.add(x)
        while recall(index.search(rows[:2000], TOP)[1], truth) < 0.99:
            index.nprobe += 1
        results.append(timed(lambda index=index: {"node": index.search(rows, TOP)[1]}))
    return min(results, key=lambda result: result["seconds"])


def brute_force(nodes, queries):
    """faiss's blocked search on BLAS. Under masks, the distance is one longer inner product."""
    import faiss

    x, rows, metric = np.load(nodes), np.load(queries), faiss.METRIC_L2
    if np.isnan(rows).any():
        rows = np.hstack([2 * np.nan_to_num(rows), np.isnan(rows) - np.float32(1)])
        x, metric = np.hstack([x, x * x]), faiss.METRIC_INNER_PRODUCT
    return timed(lambda: {"node": faiss.knn(rows, x, TOP, metric)[1]})


def recall(found, truth):
    return (found[: len(truth), :, None] == truth[:, None, :]).any(axis=1).mean()


if __name__ == "__main__":
    np.savez(sys.argv[2], **globals()[sys.argv[1]](*sys.argv[3:]))
