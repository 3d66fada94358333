"""Stages: find what is stale, read, call, write."""
