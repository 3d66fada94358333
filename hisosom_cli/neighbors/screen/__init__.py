"""Exact search on wide rows: screen all nodes in 8 bits, then measure the few that are left.

Rows and nodes are rounded to bytes, each on its own scale (`quantise`), and the norm of what the
rounding lost is kept. Integer dot products give the distance between the rounded vectors (`dots`).
By the triangle inequality the true distance lies within the two norms of that, which leaves a short
list that must hold the k nearest (`shortlist`). Only those are measured in floats (`scan`), so no
answer depends on the rounding, which differs between CPUs. For large models, `cells` and
`sketch` first rule out whole groups of nodes. Only polish makes do with the estimates (`rough`).
"""
