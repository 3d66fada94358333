"""The synthetic hand: its skeleton, renderer, moments and tables."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from skimage import measure

from hisosom_cli.datasets import hand_render
from hisosom_cli.datasets.hand_render import FOCAL_LENGTH, SIZE, camera_axes, render
from hisosom_cli.datasets.hand_skeleton import POSES, pose_capsules
from hisosom_cli.datasets.hands import GESTURES, hand_table, render_gesture, view_angles
from hisosom_cli.datasets.moments import hu_moments, smooth_features
from hisosom_cli.errors import InputError

HU = [f"hu{number}" for number in range(1, 8)]
SHADE = [f"shade{number}" for number in range(1, 8)]
VIEW = ["view_x", "view_y", "view_z"]


def posed(gesture):
    return pose_capsules(np.array([POSES[gesture]], dtype=float))


def columns(table, names):
    return np.column_stack([table[name] for name in names])


def marched(capsules, angles):
    """Step along each ray, in the hand's own coordinates, until it touches the surface."""
    right, up, back = camera_axes(np.array([angles]))[0].T
    eye = hand_render.LOOK_AT + hand_render.CAMERA_DISTANCE * back
    rows, cols = np.indices((SIZE, SIZE)).reshape(2, -1, 1) - (SIZE - 1) / 2
    rays = cols * right - rows * up - FOCAL_LENGTH * back
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    start, extent = capsules.ends[0, :, 0], capsules.ends[0, :, 1] - capsules.ends[0, :, 0]

    depth, light = np.full(len(rays), 35.0), np.zeros(len(rays))
    active = np.arange(len(rays))
    while len(active):
        offset = (eye + depth[active, None] * rays[active])[:, None] - start
        t = np.clip((offset * extent).sum(axis=2) / (extent**2).sum(axis=1), 0, 1)
        outward = offset - t[..., None] * extent
        gaps = np.linalg.norm(outward, axis=2) - capsules.radii
        nearest, gap = gaps.argmin(axis=1), gaps.min(axis=1)
        normal = outward[np.arange(len(active)), nearest] / capsules.radii[nearest, None]
        falloff = (hand_render.FULL_LIGHT_DISTANCE / depth[active]) ** 2
        diffuse = -(normal * rays[active]).sum(axis=1) * falloff
        touching = gap < 1e-4
        ambient = hand_render.AMBIENT
        light[active[touching]] = ambient + (1 - ambient) * diffuse[touching]
        depth[active] += gap
        active = active[~touching & (depth[active] < 65)]
    return light.reshape(SIZE, SIZE)


@pytest.mark.parametrize(("gesture", "angles"), [("pick", (50, 20, 35)), ("call", (-180, 90, 0))])
def test_renderer_agrees_with_ray_marching(gesture, angles):
    expected = marched(posed(gesture), angles)
    silhouette, shaded = (
        kind[0] for kind in render(posed(gesture), np.array([angles]), shaded=True)
    )
    clear = abs(silhouette - 0.5) > 0.01
    np.testing.assert_array_equal((silhouette > 0.5)[clear], (expected > 0)[clear])
    assert silhouette.sum() == pytest.approx(np.count_nonzero(expected), rel=0.01)
    # Where two capsules cross, or a ray grazes one, marching may stop on the other.
    assert np.mean(abs(shaded - expected)[silhouette == 1] < 0.005) > 0.995


def test_a_capsule_seen_end_on_is_a_disc_with_a_soft_edge():
    ends = np.array([[[(0, 0, 0), (0, 0, -3)]]]) + hand_render.LOOK_AT
    capsule = posed("open")._replace(ends=ends, radii=np.array([2.0]))
    silhouette, shaded = render(capsule, np.zeros((1, 3)), shaded=True)
    radius = FOCAL_LENGTH * np.tan(np.arcsin(2 / hand_render.CAMERA_DISTANCE))
    assert silhouette.sum() == pytest.approx(np.pi * radius**2, rel=0.003)
    assert np.isfinite(shaded).all()


@pytest.mark.parametrize("gesture", GESTURES)
def test_the_whole_hand_is_in_the_picture(gesture):
    batches = render_gesture(gesture, view_angles("random", 100), jitter=5.0)
    images = np.concatenate([batch.silhouette for batch in batches])
    assert images.shape == (100, SIZE, SIZE)
    assert (images.max(axis=(1, 2)) >= 1).all()
    assert not images[:, [0, -1]].any()
    assert not images[:, :, [0, -1]].any()


def test_gestures_differ_by_centimetres_and_keep_their_bones():
    ends = pose_capsules(np.array(list(POSES.values()), dtype=float)).ends
    assert len(ends) == 15
    assert pdist(ends.reshape(15, -1), "chebyshev").min() > 2
    lengths = np.linalg.norm(ends[:, :, 1] - ends[:, :, 0], axis=2)
    assert np.ptp(lengths, axis=0).max() < 1e-12


def test_pick_brings_the_thumb_to_the_index_finger():
    ends, radii = posed("pick")
    assert np.linalg.norm(ends[0, 2, 1] - ends[0, 5, 1]) == pytest.approx(
        radii[[2, 5]].sum(), abs=0.3
    )


def test_hu_moments_agree_with_scikit_image():
    images = np.concatenate(render(posed("pick"), view_angles("random", 4), shaded=True))[:, :, 5:]
    expected = [
        measure.moments_hu(measure.moments_normalized(measure.moments_central(image)))
        for image in images.astype(float)
    ]
    np.testing.assert_allclose(hu_moments(images), expected, rtol=1e-8)


def test_a_mirror_flips_only_the_seventh_feature():
    images = render(posed("pick"), view_angles("random", 4)).silhouette
    mirrored = smooth_features(hu_moments(images[:, ::-1]))
    np.testing.assert_allclose(
        mirrored * [1, 1, 1, 1, 1, 1, -1], smooth_features(hu_moments(images))
    )


def test_a_symmetric_shape_has_finite_features():
    features = smooth_features(hu_moments(np.ones((1, 4, 4))))
    np.testing.assert_allclose(features, [[np.log(2.5 / 16), 0, 0, 0, 0, 0, 0]], atol=1e-12)


def test_the_grids_are_the_papers():
    train, test = view_angles("train"), view_angles("test")
    assert (len(train), len(test), len(view_angles("random", 7))) == (15376, 861, 7)
    for angles, step, counts in ((train, 12, (31, 16, 31)), (test[:, :2], 8, (41, 21))):
        assert len(np.unique(angles, axis=0)) == len(angles)
        for column, count in zip(angles.T, counts, strict=True):
            np.testing.assert_array_equal(np.diff(np.unique(column)), [step] * (count - 1))
    gaps, _ = KDTree(camera_axes(train)[:, :, 2]).query(camera_axes(test)[:, :, 2])
    assert np.degrees(gaps).min() > 1.9


def test_random_views_cover_the_sphere_evenly():
    directions = camera_axes(view_angles("random", 5000))[:, :, 2]
    np.testing.assert_allclose(directions.T @ directions / 5000, np.eye(3) / 3, atol=0.02)
    np.testing.assert_allclose(directions.mean(axis=0), 0, atol=0.03)


@pytest.fixture(scope="module")
def pick_train():
    return hand_table(["pick"], "train")


def test_roll_changes_neither_features_nor_target(pick_train):
    features = columns(pick_train, HU)
    by_direction = features.reshape(-1, 31, 7) / features.std(axis=0)
    assert 0 < by_direction.std(axis=1).mean(axis=0).max() < 0.01
    assert np.ptp(columns(pick_train, VIEW).reshape(-1, 31, 3), axis=1).max() < 1e-12


def test_features_tell_the_view(pick_train):
    queries = hand_table(["pick"], "random", n_samples=500, seed=3)
    features = columns(pick_train, HU)
    whiten = np.linalg.cholesky(np.linalg.inv(np.cov(features.T)))
    _, nearest = KDTree(features @ whiten).query(columns(queries, HU) @ whiten)
    cosines = (columns(pick_train, VIEW)[nearest] * columns(queries, VIEW)).sum(axis=1)
    assert np.mean(cosines > np.cos(np.radians(15))) > 0.85  # chance is 0.017


def test_table_layout():
    table = hand_table(["fist", "pick"], "random", n_samples=40, shaded=True)
    assert list(table) == [*HU, *SHADE, *VIEW, "label"]
    assert table["label"].dtype == object
    assert list(table["label"]) == ["fist"] * 40 + ["pick"] * 40
    assert np.isfinite(columns(table, HU + SHADE)).all()
    np.testing.assert_allclose(np.linalg.norm(columns(table, VIEW), axis=1), 1)


def test_rows_depend_on_the_seed_and_jitter_but_not_on_the_other_gestures():
    def rows(gestures, names, **settings):
        return columns(hand_table(gestures, "random", n_samples=40, **settings), names)[-40:]

    jittered = rows(["pick"], HU, jitter=5.0)
    np.testing.assert_array_equal(jittered, rows(["fist", "pick"], HU, jitter=5.0, shaded=True))
    assert (jittered != rows(["pick"], HU, jitter=5.0, seed=1)).all()
    assert (jittered != rows(["pick"], HU)).all()
    np.testing.assert_array_equal(rows(["pick"], VIEW, jitter=5.0), rows(["pick"], VIEW))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gestures": ["wave"]}, "no gesture 'wave'"),
        ({"gestures": []}, "no gesture was given"),
        ({"views": "all"}, "train, test, random"),
        ({"n_samples": 0}, "at least 1"),
        ({"jitter": -1.0}, "jitter is -1"),
        ({"jitter": np.nan}, "jitter is nan"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        hand_table(**{"gestures": ["pick"], "views": "random"} | change)
