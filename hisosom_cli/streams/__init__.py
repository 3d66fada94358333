"""How the stages reach the world: rows in blocks, workers, and scratch space."""
