"""The hand data set of the paper's section 4: image features beside the view that gave them.

The paper's target is the camera's three angles. Ours is the direction to the camera as a unit
vector: that has no seam or poles, and Hu moments cannot see roll.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from hisosom_cli.datasets.hand_render import Images, camera_axes, render
from hisosom_cli.datasets.hand_skeleton import POSES, pose_capsules
from hisosom_cli.datasets.moments import hu_moments, smooth_features
from hisosom_cli.errors import InputError

Views = Literal["train", "test", "random"]

GESTURES = tuple(POSES)
DEFAULT_SAMPLES = 1000
# Few enough images to stay in the processor's cache between drawing and measuring them.
_BATCH = 32


def view_angles(views: Views, n_samples: int = DEFAULT_SAMPLES, seed: int = 0) -> np.ndarray:
    """Return yaw, pitch and roll (n, 3) in degrees. All gestures are seen from the same views.

    - train: 31 yaws, 16 pitches and 31 rolls, 12 degrees apart, with roll changing fastest.
    - test: 41 yaws and 21 pitches, 8 degrees apart, at random rolls. None is a training view.
    - random: `n_samples` directions spread evenly over the sphere, at random rolls.
    """
    rng = np.random.default_rng(seed)
    if views == "train":
        return _grid(12.0, (31, 16, 31))
    if views == "test":
        directions = _grid(8.0, (41, 21))
        return np.column_stack([directions, rng.uniform(-180, 180, len(directions))])
    if views != "random":
        raise InputError(f"views is {views!r}; choose one of {', '.join(get_args(Views))}")
    if n_samples < 1:
        raise InputError(f"the number of random views is {n_samples}; it must be at least 1")
    yaw, height, roll = rng.uniform(-1, 1, (n_samples, 3)).T
    return np.column_stack([180 * yaw, np.degrees(np.arcsin(height)), 180 * roll])


def hand_table(
    gestures: Sequence[str],
    views: Views,
    *,
    n_samples: int = DEFAULT_SAMPLES,
    jitter: float = 0.0,
    shaded: bool = False,
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """Render each gesture in turn from the `view_angles`, and return named columns.

    The columns are hu1..hu7 (`smooth_features` of the silhouette), shade1..shade7 (the same of
    the shaded image, if `shaded`), view_x, view_y, view_z and label. `jitter` is the standard
    deviation in degrees of the noise on each joint angle of each row.
    """
    check_gestures(gestures, jitter)
    angles = view_angles(views, n_samples, seed)
    blocks = []
    for gesture in gestures:
        for images in render_gesture(gesture, angles, jitter, shaded, seed):
            blocks.append(np.hstack([hu_moments(kind) for kind in images if kind is not None]))
    moments = np.concatenate(blocks)

    table = {}
    for prefix, block in (("hu", moments[:, :7]), ("shade", moments[:, 7:]))[: 1 + shaded]:
        for number, column in enumerate(smooth_features(block).T, start=1):
            table[f"{prefix}{number}"] = column.copy()
    for axis, column in zip("xyz", camera_axes(angles)[:, :, 2].T, strict=True):
        table[f"view_{axis}"] = np.tile(column, len(gestures))
    table["label"] = np.repeat(np.array(gestures, dtype=object), len(angles))
    return table


def check_gestures(gestures: Sequence[str], jitter: float) -> None:
    """Refuse unknown gestures, and a jitter that is no angle."""
    choices = ", ".join(GESTURES)
    if len(gestures) == 0:
        raise InputError(f"no gesture was given; choose from {choices}")
    for gesture in gestures:
        if gesture not in POSES:
            raise InputError(f"there is no gesture {gesture!r}; choose from {choices}")
    if not 0 <= jitter < np.inf:
        raise InputError(f"jitter is {jitter}; it must be a finite angle of 0 degrees or more")


def _grid(step: float, counts: tuple[int, ...]) -> np.ndarray:
    """Return the points of a grid about the origin, with `counts` points along its axes."""
    axes = [step * (np.arange(count) - (count - 1) / 2) for count in counts]
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])


def render_gesture(
    gesture: str, angles: np.ndarray, jitter: float = 0.0, shaded: bool = False, seed: int = 0
) -> Iterator[Images]:
    """Yield the images of a gesture from each yaw, pitch and roll (n, 3), a few at a time."""
    pose = np.array([POSES[gesture]], dtype=np.float64)
    capsules = pose_capsules(pose)
    # A stream for each gesture, so that its rows do not depend on which others were asked for.
    rng = np.random.default_rng([seed, 1 + GESTURES.index(gesture)])
    for start in range(0, len(angles), _BATCH):
        batch = angles[start : start + _BATCH]
        if jitter:
            capsules = pose_capsules(rng.normal(pose, jitter, (len(batch), *pose.shape[1:])))
        yield render(capsules, batch, shaded=shaded)
