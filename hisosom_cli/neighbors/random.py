"""Random numbers as a pure function of a seed and a counter (SplitMix64).

There is no state to share, so neither the number of workers nor a restart can change a draw.
"""

import numpy as np

from hisosom_cli.neighbors.jit import kernel, leaf


@leaf
def mix(seed: int, counter: int) -> int:
    """Return a 62-bit hash of both numbers. It also seeds the `counter`-th part of a job."""
    z = np.uint64(seed) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(2))  # type: ignore[return-value]


@leaf
def uniform(seed: int, counter: int) -> float:
    """Return the `counter`-th random number of a seed, from 0 up to 1."""
    return (mix(seed, counter) >> 10) / 2.0**52


@leaf
def stratum(n: int, size: int, seed: int, i: int) -> int:
    """Return a random number from the `i`-th of `size` equal parts of `range(n)`."""
    start, stop = i * n // size, (i + 1) * n // size
    return start + int(uniform(seed, i) * (stop - start))


@kernel
def pick(n: int, most: int, seed: int) -> np.ndarray:
    """Return at most `most` distinct random numbers from `range(n)`, in ascending order."""
    picks = np.empty(min(n, most), np.int64)
    for i in range(len(picks)):
        picks[i] = i if n <= most else stratum(n, most, seed, i)
    return picks
