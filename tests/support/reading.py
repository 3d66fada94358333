"""Read a whole file, or rows in memory, through the readers' public functions."""

from collections import namedtuple
from pathlib import Path

import numpy as np
from scipy import sparse

from hisosom_cli.io.readers import Roles, Source, plan_query, plan_training

Rows = namedtuple("Rows", "schema blocks")


def source_of(given, **options):
    if isinstance(given, Path | tuple):
        return Source(given if isinstance(given, tuple) else (given,), **options)
    return Source((Path("x"),), in_memory=given, **options)


def open_training(*arguments, **options):
    plan = plan_training(*arguments, **options)
    return Rows(plan.schema, plan.all_blocks())


def open_query(source, schema, **options):
    plan = plan_query(source, schema, **options)
    return Rows(plan.schema, plan.all_blocks())


def _joined(parts):
    if parts[0] is None:
        return None
    if sparse.issparse(parts[0]):
        assert all(part.format == "csr" and part.has_canonical_format for part in parts)
        return sparse.vstack(parts)
    assert all(part.flags.c_contiguous for part in parts)
    return np.concatenate(parts)


def read(given, roles=None, cells=12, **options):
    """The schema, rows, labels, ids and weights, from blocks of a few rows."""
    schema, blocks = open_training(source_of(given, **options), roles or Roles(), cells)
    blocks = list(blocks)
    names = ("x", "label", "id", "weight")
    return schema, *(_joined([getattr(block, name) for block in blocks]) for name in names)


def query(given, schema, keep=(), fallback=None, **options):
    """The one block of a small query."""
    source = source_of(given, **options)
    (block,) = open_query(source, schema, keep=keep, fallback=fallback).blocks
    return block
