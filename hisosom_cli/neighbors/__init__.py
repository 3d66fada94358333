"""Exact nearest-node search, the SIMD types that it is written in, and the JIT decorators.

Kernels that train a map search through `nearest`; Python searches a model through `search`. Both
hand wide rows to the 8-bit `screen` and others to `narrow`.
"""
