"""Vector types, distance kernels and exact search, and the decorators that compile them."""
