"""The passes over all training rows: sort them by patch, sample them, and tally them by node."""
