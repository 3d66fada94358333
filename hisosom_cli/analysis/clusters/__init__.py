"""Clusters of a tree's leaves, and what sets each apart.

`links.link_leaves` makes the graph of the leaves, and `nodes.cluster_nodes` clusters it. They are
not imported here, since profiles need no kernels.
"""
