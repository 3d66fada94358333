"""A grid of settings, each entry in a run folder of its own."""
