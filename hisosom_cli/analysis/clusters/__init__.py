"""Clusters of a tree's leaves.

`links.link_leaves` makes the graph of the leaves, and `nodes.cluster_nodes` clusters it.
"""
