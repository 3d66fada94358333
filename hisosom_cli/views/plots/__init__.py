"""The figures of `plot`, which matplotlib draws."""
