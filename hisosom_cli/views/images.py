"""Nodes as pictures, where the rows are flattened images."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


def as_images(rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(n, height, width, 1 or 3). Alpha is dropped, and other planes lie one below the other."""
    if len(shape) == 3 and shape[2] in (1, 3, 4):
        return rows.reshape(len(rows), *shape)[..., :3]
    if len(shape) == 3 and shape[0] in (3, 4):
        return rows.reshape(len(rows), *shape).transpose(0, 2, 3, 1)[..., :3]
    return rows.reshape(len(rows), math.prod(shape[:-1]), shape[-1], 1)


class Thumbnails(NamedTuple):
    shape: Sequence[int]  # as the schema has it
    shrink: int  # this many pixels along each axis are averaged into one

    @classmethod
    def within(cls, shape: Sequence[int], side: int) -> "Thumbnails":
        return cls(shape, -(-max(cls(shape, 1).size[:2]) // max(1, side)))

    @property
    def size(self) -> tuple[int, int, int]:
        _, height, width, channels = as_images(
            np.empty((0, math.prod(self.shape))), self.shape
        ).shape
        return -(-height // self.shrink), -(-width // self.shrink), channels

    def of(self, rows: np.ndarray) -> np.ndarray:
        images = as_images(rows, self.shape)
        for axis in 1, 2:
            starts = np.arange(0, images.shape[axis], self.shrink)
            counts = np.diff(starts, append=images.shape[axis]).reshape(-1, *[1] * (3 - axis))
            images = np.add.reduceat(images, starts, axis) / counts
        return images


def black_and_white(pixels: np.ndarray) -> tuple[float, float]:
    """The values to show as such. LLI overshoots in a few pixels, which would leave all grey."""
    low, high = np.percentile(pixels, (1, 99.5))
    return (float(low), float(high)) if low < high else (float(pixels.min()), float(pixels.max()))


def as_bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 at `low` and 255 at `high`."""
    return np.round(np.clip((values - low) / (high - low or 1), 0, 1) * 255).astype(np.uint8)
