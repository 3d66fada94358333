"""A trained tree with its reference, for tests of the methods that work on scaled rows."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import hisosom_cli as hs
from hisosom_cli.analysis.validation import scaled


def trained(x, **settings):
    """The tree, the reference, and the function that scales rows."""
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    model = hs.fit(x, {"data.scale": "none"} | settings, jobs=1)
    return model.tree, model.reference, partial(scaled, model.data, model.transforms)


def blanked(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def blobs(rng, k, rows, width, apart=8.0):
    """Unit Gaussians of unequal sizes whose centres are at least `apart`, and each row's own."""
    centres = []
    while len(centres) < k:
        centre = rng.normal(size=width) * apart * k ** (1 / width) / width**0.5
        if all(np.linalg.norm(centre - other) > apart for other in centres):
            centres.append(centre)
    shares = rng.uniform(1, 3, k)
    own = rng.choice(k, rows, p=shares / shares.sum())
    return np.array(centres)[own] + rng.normal(size=(rows, width)), own


def sensor_log(rng, rows, causes=4, memory=0.98):
    """Twelve noisy readings of a machine whose hidden state wanders but does not drift away."""
    steps = rng.normal(size=(rows + 500, causes))
    state = lfilter([np.sqrt(1 - memory**2)], [1, -memory], steps, axis=0)[500:]
    return state @ rng.normal(size=(causes, 12)) + rng.normal(0, 0.1, (rows, 12))


def awkward_tables():
    """Small, constant, repeated, wide and wild tables, each of which must be answered."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4))
    return {
        "five rows": x[:5],
        "one column": x[:, :1],
        "constant columns": np.column_stack([x[:, :2], np.zeros(60), np.full(60, 0.1)]),
        "copied columns": np.column_stack([x, x, x.sum(axis=1)]),
        "two distinct rows": x[np.arange(60) % 2],
        "yes or no": (x > 1).astype(float),
        "a wild value": np.vstack([x, [1e9, 0, 0, 0]]),
        "tiny units": x * 1e-12,
        "mostly gaps": blanked(rng.normal(size=(200, 5)), 0.7),
        "more columns than rows": rng.normal(size=(12, 40)),
        "wide": rng.normal(size=(30, 300)),
    }
