"""The run folder: find what is stale, call the library, and write the result."""
