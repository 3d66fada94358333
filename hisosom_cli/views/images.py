"""Nodes as pictures, where the rows are flattened images or gridded fields."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.model import Model
from hisosom_cli.views.colours import GREYS, MASKED, RAMPS, channels, ramp_table
from hisosom_cli.views.columns import in_blocks

STEPS = 255  # the bytes below this are the steps of a scale, and this one is a masked pixel
PERCENTILES = (1, 99.5)  # of an image's scale: LLI overshoots in a few pixels
FIELD_PERCENTILES = (0.1, 99.9)  # a field's extremes are what it is looked at for
SAMPLED_PIXELS = 200_000  # this many are enough for those percentiles
BALANCE = 0.2  # values have both signs if the lesser sign reaches this share of the other
MOST_STRETCH = 4.0  # of a field's cells either way, or one near a pole would be a line


@dataclass(frozen=True)
class ImageFormat:
    """How a row becomes a picture."""

    schema: Schema
    shrink: int = 1  # this many pixels along each axis are averaged into one

    def within(self, side: int) -> "ImageFormat":
        """Return a format whose pictures have at most `side` pixels each way."""
        return replace(self, shrink=-(-max(ImageFormat(self.schema).size[:2]) // max(1, side)))

    @property
    def shape(self) -> list[int]:
        return list(self.schema.image_shape or ())

    @cached_property
    def size(self) -> tuple[int, int, int]:
        """The picture's height, width and channels."""
        _, height, width, depth = self._whole(np.empty((0, len(self.schema.names)))).shape
        return -(-height // self.shrink), -(-width // self.shrink), depth

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """A field's latitudes and longitudes, the latter without their jump at 180 or 360."""
        geo = self.schema.geo
        if not geo or [len(geo["lat"]), len(geo["lon"])] != self.shape[-2:]:
            return None
        return np.array(geo["lat"], float), np.unwrap(geo["lon"], period=360)

    @property
    def aspect(self) -> float:
        """A pixel's height over its width. A field has its true shape at its middle latitude."""
        if self.axes is None or min(map(len, self.axes)) < 2 or np.abs(self.axes[0]).max() > 90:
            return 1.0
        lat, lon = self.axes
        high, wide = (np.ptp(axis) / (len(axis) - 1) for axis in (lat, lon))
        wide *= np.cos(np.radians(lat.mean()))
        return float(np.clip(high / wide, 1 / MOST_STRETCH, MOST_STRETCH)) if wide > 0 else 1.0

    @property
    def quantity(self) -> str:
        """What a field's values are, such as "msl (Pa)". It is empty for other images."""
        geo = self.schema.geo or {"variable": "", "units": ""}
        return str(f"{geo['variable']} ({geo['units']})" if geo["units"] else geo["variable"])

    @property
    def in_row_order(self) -> bool:
        """Whether the picture's pixels are just the row's cells."""
        plain = self.axes is None and self.schema.pixels is None
        return plain and list(self.size) in (self.shape, [*self.shape, 1])

    def _whole(self, rows: np.ndarray) -> np.ndarray:
        shape, count = self.shape, len(rows)
        # data.image_shape may have replaced the shape that the pixels refer to.
        if self.schema.pixels and max(self.schema.pixels) < math.prod(shape):
            rows, known = np.full((count, math.prod(shape)), np.nan), rows
            rows[:, self.schema.pixels] = known
        images = rows.reshape(count, *shape)
        if self.axes is not None:  # north at the top, and east on the right
            lat, lon = self.axes
            images = images[..., :: -1 if lat[0] < lat[-1] else 1, :: -1 if lon[0] > lon[-1] else 1]
        elif len(shape) == 3 and shape[2] in (1, 3, 4):
            return images[..., :3]
        elif len(shape) == 3 and shape[0] in (3, 4):
            return images.transpose(0, 2, 3, 1)[..., :3]
        return images.reshape(count, math.prod(shape[:-1]), shape[-1], 1)

    def pictures(self, rows: np.ndarray) -> np.ndarray:
        """Turn rows into pictures (rows, height, width, 1 or 3), with NaN where masked.

        Alpha is dropped, and planes that are not colours lie one below the other.
        """
        images = self._whole(rows)
        if self.shrink == 1:
            return images
        total, count = np.nan_to_num(images), ~np.isnan(images)
        for axis in 1, 2:
            starts = np.arange(0, images.shape[axis], self.shrink)
            total, count = (np.add.reduceat(a, starts, axis, float) for a in (total, count))
        return total / np.where(count > 0, count, np.nan)

    def node_pictures(self, model: Model, ids: np.ndarray) -> np.ndarray:
        """Return these nodes' pictures, without holding all their full vectors at once."""
        blocks = in_blocks(ids, len(model.columns))
        return np.concatenate([self.pictures(model.describe(block).x) for block in blocks])


class ImageScale(NamedTuple):
    """One colour scale for a whole set of pictures."""

    low: float
    high: float
    ramp: tuple[str, ...]

    @classmethod
    def of(cls, images: np.ndarray, is_field: bool) -> "ImageScale":
        """Choose a diverging scale with 0 in the middle for anomalies, and greys for images."""
        some = images[:: -(-images.size // SAMPLED_PIXELS)]
        known = some[:, ~np.isnan(some[0])]
        low, high = np.percentile(known, FIELD_PERCENTILES if is_field else PERCENTILES).tolist()
        if low == high:
            low, high = float(np.nanmin(images)), float(np.nanmax(images))
        reach = max(-low, high)
        # A photograph scaled to -1..1 has both signs too, but its mean is not small.
        centred = np.mean(known.mean(axis=0) ** 2) < np.mean(known.var(axis=0))
        if images.shape[3] == 1 and min(-low, high) > BALANCE * reach and (is_field or centred):
            return cls(-reach, reach, RAMPS["signed"])
        return cls(low, high, RAMPS["value"] if is_field else GREYS)

    def colour(self, images: np.ndarray) -> np.ndarray:
        """Return the red, green and blue bytes (..., 3) of each pixel."""
        table = np.array([*ramp_table(self.ramp, STEPS), channels(MASKED)], np.uint8)
        return table[as_bytes(images, self.low, self.high), np.arange(3)]


def as_bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map values to bytes, from 0 at `low` to `STEPS` - 1 at `high`. NaN becomes `STEPS`."""
    steps = np.clip((values - low) * ((STEPS - 1) / (high - low or 1)), 0, STEPS - 1)
    return np.fmin(np.rint(steps), STEPS).astype(np.uint8)
