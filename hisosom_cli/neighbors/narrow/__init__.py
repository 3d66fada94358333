"""Exact search on rows of few columns, where a float distance costs less than screening it.

`tile_search` compares 16 rows at a time with the nodes of a map that is being trained. `boxes` and
`box_search` are a tree over the many nodes of a finished model.
"""

MOST_BOXED_COLUMNS = 8  # with more, boxes rule out too little, and the 8-bit screen is quicker
