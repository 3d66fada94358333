"""Draw capsules through a perspective camera by casting one ray a pixel.

The camera circles the hand at a fixed distance and carries the only light, so rolling it turns
the image and changes nothing else. Outlines are anti-aliased: the third moments of a hard-edged
image this small would be noisy.
"""

import math
from typing import NamedTuple

import numpy as np

from hisosom_cli.datasets.hand_skeleton import Capsules, rotations
from hisosom_cli.neighbors.jit import kernel, leaf

# Images are this many pixels wide and high, which leaves a finger about ten across.
SIZE = 128
CAMERA_DISTANCE = 50.0  # centimetres: a hand in front of a desk camera
FIELD_OF_VIEW = 30.0  # degrees: an open hand fits from every side
# This is about the middle of an open hand.
LOOK_AT = (0.8, 7.5, 1.0)
FOCAL_LENGTH = SIZE / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2))  # pixels
# This light keeps a surface that is seen edge on apart from the black background.
AMBIENT = 0.15
# The light falls off with the square of the distance. Nothing comes closer than this, so no
# pixel is brighter than 1.
FULL_LIGHT_DISTANCE = 38.0

_MIDDLE = (SIZE - 1) / 2
# The kernels' loops are vectorised over up to this many pixels.
_LANES = 8
# Keeps a capsule that is seen exactly end on from dividing by zero.
_TINY = 1e-9


class Images(NamedTuple):
    """Float32 images (n, SIZE, SIZE) in [0, 1], top row first."""

    silhouette: np.ndarray
    shaded: np.ndarray | None


def camera_axes(angles: np.ndarray) -> np.ndarray:
    """Turn yaw, pitch and roll (n, 3) into the camera's right, up and backward axes, as columns.

    At zero the camera faces the palm. Yaw takes it round by the thumb, and pitch up to the
    fingertips.
    """
    yaw, pitch, roll = angles.T
    return rotations(1, yaw) @ rotations(0, -pitch) @ rotations(2, roll)


def render(capsules: Capsules, angles: np.ndarray, *, shaded: bool = False) -> Images:
    """Draw one pose, or one pose for each view, from the camera angles (n, 3)."""
    ends = (capsules.ends - LOOK_AT) @ camera_axes(angles)[:, None]
    # From here on the camera is at the origin, with y down the image and z away from it.
    ends = ends * (1.0, -1.0, -1.0) + (0.0, 0.0, CAMERA_DISTANCE)
    boxes = _pixel_boxes(ends, capsules.radii)
    offsets = (np.arange(SIZE) - _MIDDLE) / FOCAL_LENGTH
    ray_z = 1 / np.sqrt(1 + offsets**2 + offsets[:, None] ** 2)

    silhouette = np.zeros((len(angles), SIZE, SIZE), np.float32)
    _cover(ends, capsules.radii, boxes, offsets, ray_z, silhouette)
    if not shaded:
        return Images(silhouette, None)
    light = np.zeros_like(silhouette)
    _shade(ends, capsules.radii, boxes, offsets, ray_z, light)
    light *= silhouette
    return Images(silhouette, light)


def _pixel_boxes(ends: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the left, top, right and bottom (n, capsules, 4) of each capsule's pixels."""
    scale = FOCAL_LENGTH / ends[..., 2:]
    centres = _MIDDLE + ends[..., :2] * scale
    # Off the axis a sphere's image stretches, by under 5% here; its soft edge adds half a pixel.
    reach = 1.05 * radii[:, None, None] * scale + 0.6
    low, high = centres - reach, centres + reach
    low = np.ceil(np.minimum(low[:, :, 0], low[:, :, 1])).clip(0, SIZE)
    high = np.ceil(np.maximum(high[:, :, 0], high[:, :, 1])).clip(0, SIZE)
    # Rows are short, so one pixel left over from the vector loop costs as much as a whole vector.
    width = np.ceil((high[..., 0] - low[..., 0]) / _LANES) * _LANES
    low[..., 0] = np.minimum(low[..., 0], SIZE - width)
    high[..., 0] = low[..., 0] + width
    # Unsigned indices spare the kernels the check for negative ones, which stops vectorisation.
    return np.concatenate([low, high], axis=-1).astype(np.uint64)


@leaf
def _products(ends: np.ndarray) -> tuple[float, float, float, tuple[float, ...]]:
    """Describe a segment by its start `a` and its extent `e`: a.a, a.e, e.e and the vectors."""
    ax, ay, az = ends[0, 0], ends[0, 1], ends[0, 2]
    ex, ey, ez = ends[1, 0] - ax, ends[1, 1] - ay, ends[1, 2] - az
    aa, ae = ax * ax + ay * ay + az * az, ax * ex + ay * ey + az * ez
    return aa, ae, ex * ex + ey * ey + ez * ez, (ax, ay, az, ex, ey, ez)


@leaf
def _along_ray(vectors: tuple[float, ...], x: float, y: float, z: float) -> tuple[float, float]:
    """Return a.d and e.d, where the unit ray `d` is (x, y, 1) times `z`."""
    ax, ay, az, ex, ey, ez = vectors
    return (ax * x + (ay * y + az)) * z, (ex * x + (ey * y + ez)) * z


@kernel
def _cover(
    ends: np.ndarray,
    radii: np.ndarray,
    boxes: np.ndarray,
    offsets: np.ndarray,
    ray_z: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set each pixel from the gap between its ray `d` and the nearest segment `a + t e`."""
    for n in range(len(out)):
        for c in range(len(radii)):
            aa, ae, ee, vectors = _products(ends[n, c])
            radius, left, right = radii[c], boxes[n, c, 0], boxes[n, c, 2]
            for row in range(boxes[n, c, 1], boxes[n, c, 3]):
                down = offsets[row]
                for col in range(left, right):
                    ad, ed = _along_ray(vectors, offsets[col], down, ray_z[row, col])
                    t = min(max((ad * ed - ae) / max(ee - ed * ed, _TINY), 0.0), 1.0)
                    along = ad + t * ed
                    gap = math.sqrt(max(aa + t * (2 * ae + t * ee) - along * along, 0.0))
                    cover = 0.5 + (radius - gap) * FOCAL_LENGTH / max(along, _TINY)
                    out[n, row, col] = max(out[n, row, col], min(cover, 1.0))


@kernel
def _shade(
    ends: np.ndarray,
    radii: np.ndarray,
    boxes: np.ndarray,
    offsets: np.ndarray,
    ray_z: np.ndarray,
    out: np.ndarray,
) -> None:
    """Light the first surface on each ray as a matt one. Rays that miss get the ambient light."""
    depth = np.empty((SIZE, SIZE))
    for n in range(len(out)):
        depth.fill(np.inf)
        out[n].fill(AMBIENT)
        for c in range(len(radii)):
            aa, ae, ee, vectors = _products(ends[n, c])
            rr, left, right = radii[c] * radii[c], boxes[n, c, 0], boxes[n, c, 2]
            diffuse = (1 - AMBIENT) * FULL_LIGHT_DISTANCE**2 / radii[c]
            for row in range(boxes[n, c, 1], boxes[n, c, 3]):
                down = offsets[row]
                for col in range(left, right):
                    ad, ed = _along_ray(vectors, offsets[col], down, ray_z[row, col])
                    # A capsule is a sphere swept along its segment. Find the sphere that the ray
                    # would meet first on an endless line, then keep it within the segment.
                    inverse = 1 / max(ee - ed * ed, _TINY)
                    t = (ad * ed - ae) * inverse
                    slack = rr - (aa - ad * ad) + t * (ad * ed - ae)
                    t -= ed * math.sqrt(max(slack, 0.0) * inverse / max(ee, _TINY))
                    t = min(max(t, 0.0), 1.0)
                    along = ad + t * ed
                    slack = rr - (aa + t * (2 * ae + t * ee) - along * along)
                    half_chord = math.sqrt(max(slack, 0.0))
                    hit = along - half_chord
                    light = AMBIENT + diffuse * half_chord / max(hit * hit, _TINY)
                    if slack > 0 and hit < depth[row, col]:
                        depth[row, col] = hit
                        out[n, row, col] = light
