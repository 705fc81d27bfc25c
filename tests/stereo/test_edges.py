"""Edges and edge stereo, against exact images and plain statements of the same sums."""

import itertools

import numpy as np
import pytest
from scipy.special import ndtr

from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import pose, transform
from partpose.services.observations import StereoPair
from partpose.services.stereo import epipolar, images, primitives
from partpose.services.stereo.edges import NX, NY, SHARPNESS, X, Y, ridge_points
from partpose.services.stereo.scene import look

CAMERA = Camera.centred(200, 160, 400.0)


def picture(signed_distance, blur=0.6, noise=0.0):
    rng = np.random.default_rng(0)
    return np.rint(rng.normal(60 + 120 * ndtr(signed_distance / blur), noise)).astype(np.uint8)


def disc(radius=40.3, **options):
    v, u = np.mgrid[:160, :200]
    return picture(radius - np.hypot(u - 99.2, v - 80.6), **options)


def test_a_disc_is_one_chain_placed_to_a_twentieth_of_a_pixel():
    edges = images.prepare(disc(noise=1.0), CAMERA).edges
    outward = edges.points[:, [X, Y]] - (99.2, 80.6)
    radii = np.linalg.norm(outward, axis=1)
    assert len(edges.chains) == 2
    assert np.sqrt(np.mean((radii - 40.3) ** 2)) < 0.05
    assert ((outward * edges.points[:, [NX, NY]]).sum(axis=1) / radii).max() < -0.99
    assert np.linalg.norm(np.diff(outward, axis=0), axis=1).max() < 2.1


def test_shading_is_soft_and_noise_has_no_edges():
    assert images.prepare(disc(), CAMERA).edges.points[:, SHARPNESS].min() > 0.9
    assert np.median(images.prepare(disc(blur=5, noise=0.5), CAMERA).edges.points[:, SHARPNESS]) < 0.15
    grain = images.prepare(disc(radius=-9, noise=4.0), CAMERA)
    assert len(grain.edges.points) == 0
    assert grain.noise == pytest.approx(grain.gradient[10:-10, 10:-10].std(), rel=0.1)


def test_ridge_points_are_the_maxima_along_the_nearer_axis():
    gradient = np.pad(np.random.default_rng(1).integers(-300, 300, (30, 40, 2)), ((5, 5), (5, 5), (0, 0))).astype(
        np.int16
    )
    length, level = np.hypot(*gradient.astype(float).T).T, np.abs(gradient[..., 0]) >= np.abs(gradient[..., 1])
    before, after = (np.where(level, np.roll(length, step, 1), np.roll(length, step, 0)) for step in (1, -1))
    expected = np.flatnonzero((length > 150) & (length > before) & (length >= after))
    np.testing.assert_array_equal(ridge_points(gradient, 150.0, 10_000)[1], expected)


def test_a_large_image_is_reduced_with_its_camera(monkeypatch):
    monkeypatch.setattr(images, "MOST_PIXELS", 10_000)
    image = images.prepare(disc(), CAMERA)
    rays = (image.edges.points[:, [X, Y]] - image.camera.K[:2, 2]) / image.camera.K[0, 0]
    assert image.grey.shape == (80, 100)
    np.testing.assert_allclose(np.linalg.norm(rays * 400 + CAMERA.K[:2, 2] - (99.2, 80.6), axis=1), 40.3, atol=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_the_runs_chosen_are_the_best_of_all(seed):
    rng, count = np.random.default_rng(seed), 6
    points = np.tile(np.float32([0, 0, 1, 0]), (2 * count, 1))
    left = epipolar.Rectified(points, np.zeros((2 * count, 4), np.uint8), np.array([0, 2 * count]))
    disparities = np.float32(np.tile([20, 40], count) + rng.normal(0, 0.8, 2 * count))
    gains, allowed = np.float32(rng.uniform(-0.9, 4, 2 * count)), 2 * epipolar.SLOPE + 0.4

    def worth(run):
        total = sum(gains[at] for at in run if at >= 0)
        for a, b in itertools.pairwise((-1, *run)):
            jump = epipolar.JUMP_COST / 2 * (int(a >= 0) + int(b >= 0))
            total -= min(jump, ((disparities[a] - disparities[b]) / allowed) ** 2) if min(a, b) >= 0 else jump
        return total

    best = max(itertools.product(*[(-1, 2 * node, 2 * node + 1) for node in range(count)]), key=worth)
    chosen = epipolar.best_runs(left, np.arange(count) * 2, np.arange(count + 1) * 2, disparities, gains)
    assert tuple(chosen) == best


def test_a_plane_of_disparities_is_fitted_past_outliers():
    angles = np.linspace(0, 5, 80)
    points = np.float32(np.column_stack([30 * np.cos(angles), 30 * np.sin(angles), np.cos(angles), np.sin(angles)]))
    disparity = np.float32(points[:, :2] @ (0.05, -0.08) + 70)
    disparity[5:12], disparity[60:70] = 140, np.nan
    plane, weight = primitives.fit_plane(points, disparity, 0, 80, 40)
    np.testing.assert_allclose(plane, (0.05, -0.08, 70), atol=0.003)
    assert weight > 20


def card(T_camera_card, signed_distance, baseline):
    """A flat bright shape, seen by two parallel cameras, the second darker."""
    T_right_left, taken = pose(translation=-np.array(baseline)), []
    for T in (T_camera_card, T_right_left @ T_camera_card):
        rays = CAMERA.unproject(np.ones((160, 200)))
        on_card = (rays * ((T[:3, 3] @ T[:3, 2]) / (rays @ T[:3, 2]))[..., None] - T[:3, 3]) @ T[:3, :3]
        taken.append(picture(signed_distance(on_card[..., 0], on_card[..., 1]), noise=0.5))
    return look(StereoPair(taken[0], (taken[1] * 0.6).astype(np.uint8), StereoRig(CAMERA, CAMERA, T_right_left)))


SLANTED = np.array([[0.8, -0.48, 0.36, 10], [0.6, 0.64, -0.48, 10], [0, 0.6, 0.8, 400], [0, 0, 0, 1]])


@pytest.mark.parametrize("baseline", [(40, 0, 0), (0, 35, 0), (-30, 20, 5)])
def test_a_slanted_disc_gives_its_circle_along_any_baseline(baseline):
    found = card(SLANTED, lambda x, y: 30 - np.hypot(x, y), baseline).primitives
    (circle,) = found.circles
    np.testing.assert_allclose([*circle[:3], circle[6]], [10, 10, 400, 30], atol=0.6)
    assert abs(circle[3:6] @ SLANTED[:3, 2]) > 0.999
    assert np.quantile(np.abs(found.tangents[found.measured] @ SLANTED[:3, 2]), 0.9) < 0.05


def test_a_rectangle_gives_its_four_lines_even_along_the_baseline():
    T = pose(np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]]), (15, 0, 400))
    lines = card(T, lambda x, y: np.minimum(40 - np.abs(x), 30 - np.abs(y)), (40, 0, 0)).primitives.lines
    on_card = transform(np.linalg.inv(T), lines)
    assert np.abs(on_card[..., 2]).max() < 2.5
    short = np.array([60, 60, 80, 80]) - sorted(np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1))
    assert short.min() > 0 and short.max() < 8  # corners take three pixels or so from each end
