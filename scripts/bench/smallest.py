"""The least that a program like ours can cost: import h5py, and call one cached numba function."""

import h5py
import numba
import numpy as np


@numba.njit(cache=True)
def first(x):
    return x[0]


print(first(np.zeros(1)), h5py.__version__)
