"""Rows that are flattened images. The shape serves the pictures; no result depends on it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError


def with_images(schema: Schema, shape: Sequence[int]) -> Schema:
    if shape and math.prod(shape) != len(schema.names):
        raise InputError(
            f"data.image_shape is {list(shape)}, which does not hold the {len(schema.names)} "
            "columns that are trained on. Correct it, or choose the pixels with data.columns."
        )
    return replace(schema, image_shape=list(shape)) if shape else schema
