"""An articulated right hand made of capsules, and 15 gestures for it (paper, section 4).

Lengths are in centimetres and angles in degrees. The wrist is at the origin, +y runs along the
fingers, +x points to the thumb's side and +z comes out of the palm.
"""

from typing import NamedTuple

import numpy as np


class Capsules(NamedTuple):
    """Segments with a thickness: a capsule is all that lies within its radius of its segment."""

    ends: np.ndarray  # (poses, capsules, 2, 3)
    radii: np.ndarray  # (capsules,)


class _Digit(NamedTuple):
    """A thumb or finger: where it starts, and the lengths and radii of its three bones."""

    base: tuple[float, float, float]
    lengths: tuple[float, float, float]
    radii: tuple[float, float, float]


# The digits have about the proportions of an adult's hand.
_THUMB = _Digit((1.9, 1.7, 0.5), (4.4, 3.2, 2.3), (1.55, 1.08, 0.98))
_FINGERS = (
    _Digit((2.9, 9.0, 0.0), (4.2, 2.4, 1.7), (1.00, 0.88, 0.78)),
    _Digit((0.8, 9.3, -0.2), (4.6, 2.8, 1.8), (1.00, 0.88, 0.78)),
    _Digit((-1.2, 8.8, 0.0), (4.3, 2.7, 1.8), (0.95, 0.84, 0.75)),
    _Digit((-3.0, 7.9, 0.3), (3.4, 1.9, 1.6), (0.85, 0.75, 0.68)),
)
# The thumb's pad faces across the palm, so it bends in another plane than the fingers do.
_THUMB_TWIST = -60.0

# Start, end and radius of the parts that do not move.
_PALM = (
    ((1.5, 1.5, 0.0), (2.7, 8.6, 0.0), 1.30),
    ((0.4, 1.5, -0.2), (0.8, 8.9, -0.2), 1.30),
    ((-0.7, 1.5, -0.1), (-1.1, 8.4, 0.0), 1.30),
    ((-1.7, 1.5, 0.1), (-2.9, 7.5, 0.3), 1.25),
    ((-1.7, 1.8, 0.5), (-2.4, 4.6, 0.5), 1.50),  # heel
    ((1.0, -1.0, 0.0), (1.0, 1.2, 0.0), 1.90),  # wrist
    ((-1.0, -1.0, 0.0), (-1.0, 1.2, 0.0), 1.90),
)

# Many gestures share these angles of a curled finger and of a thumb tucked over it.
_CURLED = (0, 85, 100, 55)
_TUCKED = (90, 55, 25, 58)

# Rows are the thumb, then index to little finger. The thumb has opposition, spread and two bends;
# a finger has spread (towards the thumb) and three bends.
POSES = {
    "open": ((10, 55, 0, -5), (14, 0, 5, 3), (1, 0, 5, 3), (-12, 0, 5, 3), (-28, 0, 5, 3)),
    "fist": (_TUCKED, _CURLED, _CURLED, _CURLED, _CURLED),
    "pick": ((70, 42, 12, 18), (2, 48, 48, 24), (0, 22, 30, 14), (-6, 14, 24, 12), (-14, 6, 18, 9)),
    "point": (_TUCKED, (3, 5, 3, 2), _CURLED, _CURLED, _CURLED),
    "victory": (_TUCKED, (14, 0, 3, 2), (-10, 0, 3, 2), _CURLED, _CURLED),
    "three": ((10, 60, 0, -5), (12, 0, 3, 2), (-8, 0, 3, 2), _CURLED, _CURLED),
    "four": ((70, 30, 55, 50), (12, 0, 4, 2), (1, 0, 4, 2), (-10, 0, 4, 2), (-24, 0, 4, 2)),
    "thumb_up": ((10, 65, -5, -20), _CURLED, _CURLED, _CURLED, _CURLED),
    "ell": ((5, 70, 0, -10), (2, 0, 3, 2), _CURLED, _CURLED, _CURLED),
    "horns": (_TUCKED, (8, 0, 3, 2), _CURLED, _CURLED, (-16, 0, 3, 2)),
    "call": ((10, 70, -5, -15), _CURLED, _CURLED, _CURLED, (-30, 0, 3, 2)),
    "little": (_TUCKED, _CURLED, _CURLED, _CURLED, (-12, 0, 3, 2)),
    "cup": ((80, 62, 12, 22), (0, 25, 45, 25), (0, 25, 45, 25), (0, 25, 45, 25), (0, 22, 40, 25)),
    "claw": ((30, 58, 25, 50), (16, 0, 65, 50), (2, 0, 65, 50), (-12, 0, 65, 50), (-26, 0, 65, 50)),
    "shelf": ((10, 35, 0, 0), (-1, 75, 4, 2), (0, 75, 4, 2), (1, 75, 4, 2), (2, 75, 4, 2)),
}


def rotations(axis: int, degrees: np.ndarray | float) -> np.ndarray:
    """Return right-handed rotations (..., 3, 3) about a coordinate axis, for angles (...)."""
    radians = np.radians(degrees)
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.zeros((*np.shape(radians), 3, 3))
    matrices[..., axis, axis] = 1.0
    matrices[..., i, i] = matrices[..., j, j] = np.cos(radians)
    matrices[..., j, i] = np.sin(radians)
    matrices[..., i, j] = -np.sin(radians)
    return matrices


def pose_capsules(angles: np.ndarray) -> Capsules:
    """Pose the hand for joint angles (poses, 5, 4), laid out as in `POSES`.

    The capsules are three for each digit, from its base to its tip, and then the palm's.
    """
    opposition, spread, *bends = angles[:, 0].T
    frame = rotations(1, -opposition) @ rotations(2, -spread) @ rotations(1, _THUMB_TWIST)
    parts = [_bones(_THUMB, frame, [np.zeros(len(angles)), *bends])]
    for row, finger in enumerate(_FINGERS, start=1):
        spread, *bends = angles[:, row].T
        parts.append(_bones(finger, rotations(2, -spread), bends))
    palm = np.array([(start, end) for start, end, _ in _PALM])
    parts.append(np.broadcast_to(palm, (len(angles), *palm.shape)))

    radii = [radius for digit in (_THUMB, *_FINGERS) for radius in digit.radii]
    radii += [radius for _, _, radius in _PALM]
    return Capsules(np.concatenate(parts, axis=1), np.array(radii))


def _bones(digit: _Digit, frame: np.ndarray, bends: list[np.ndarray]) -> np.ndarray:
    """Return the ends (poses, 3, 2, 3) of a chain of bones that starts along the frame's y axis."""
    joint = np.broadcast_to(digit.base, (len(frame), 3))
    bones = []
    for length, bend in zip(digit.lengths, bends, strict=True):
        frame = frame @ rotations(0, bend)
        tip = joint + length * frame[:, :, 1]
        bones.append(np.stack([joint, tip], axis=1))
        joint = tip
    return np.stack(bones, axis=1)
