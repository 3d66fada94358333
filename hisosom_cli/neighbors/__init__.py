"""Exact nearest-node search, the SIMD types that it is written in, and the JIT decorators.

Kernels that train a map search through `nearest`, and Python searches a model through `search`.
Both hand wide rows to the 8-bit `screen`. Narrow rows are measured in floats: by `tile_search`
during training, and by `boxes` in a finished model.
"""

MOST_BOXED_COLUMNS = 8  # with more, boxes rule out too little, and the 8-bit screen is quicker
