"""The tree of maps, and the passes over the rows that train it."""
