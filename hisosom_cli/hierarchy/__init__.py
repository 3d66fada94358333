"""Many maps in a tree: arrays in, arrays out."""
