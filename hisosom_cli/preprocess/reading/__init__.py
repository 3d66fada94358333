"""The first pass over the training data, and the rows that it leaves for the later ones."""
