from dataclasses import replace

import numpy as np
import pytest

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import pose, turn
from partpose.services.geometry.render import render
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.solids import block, to_mesh

PERFECT = RangeSensor(Camera.centred(240, 200, 600.0), noise_mm=0, baseline_mm=0, grazing_deg=90, dropout=0, mixed=0)
WALL = (to_mesh(block((900, 900, 1), (-450, -450, 0))), pose(translation=(0, 0, 600)))
TILE = (to_mesh(block((60, 60, 0.01), (-30, -30, 0))), pose(translation=(0, 0, 500)))


def slope(degrees):
    return [(TILE[0], TILE[1] @ turn(np.radians([degrees, 0, 0])))]


def test_a_perfect_sensor_gives_the_rendering_with_zero_for_nothing():
    depth, faces = scan(PERFECT, slope(30))
    exact, drawn = render(PERFECT.camera, slope(30))
    assert depth.dtype == np.float32
    np.testing.assert_array_equal(depth, np.where(drawn < 0, 0, exact))
    np.testing.assert_array_equal(faces, drawn)


@pytest.mark.parametrize("degrees", [0, 60])
def test_noise_grows_on_slopes(degrees):
    exact, noisy = (scan(replace(PERFECT, noise_mm=noise), slope(degrees))[0] for noise in (0, 0.2))
    assert (noisy - exact)[exact > 0].std() == pytest.approx(0.2 / np.cos(np.radians(degrees)), rel=0.06)


def test_grazing_surfaces_return_nothing():
    sensor = replace(PERFECT, grazing_deg=70)
    depth, faces = scan(sensor, slope(76))
    assert (faces >= 0).sum() > 500
    assert not depth.any()
    assert scan(sensor, slope(64))[0].any()


@pytest.mark.parametrize("baseline", [100.0, -60.0])
def test_shadows_fall_where_a_camera_at_the_projector_cannot_see(baseline):
    points = PERFECT.camera.unproject(scan(PERFECT, [WALL, TILE])[0])
    at_tile = (baseline, 0) + (points[..., :2] - (baseline, 0)) * 500 / 600
    shaded = (points[..., 2] > 550) & (np.abs(at_tile).max(axis=-1) < 30)
    missing = scan(replace(PERFECT, baseline_mm=baseline), [WALL, TILE])[0] == 0
    assert shaded.sum() > 800
    assert (missing != shaded).sum() <= shaded.any(axis=1).sum()  # the last pixel of a row may go either way


def test_dropouts_have_their_share_and_follow_the_seed():
    sensor = replace(PERFECT, dropout=0.1)
    first, again, other = (scan(sensor, [WALL], seed)[0] for seed in (1, 1, 2))
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.02)
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_mixed_pixels_lie_between_the_sides_of_a_step():
    depth = scan(replace(PERFECT, mixed=0.5), [WALL, TILE])[0]
    rows, columns = np.nonzero((depth > 500.1) & (depth < 599.9))
    assert len(rows) == pytest.approx(0.5 * 8 * 72, rel=0.15)
    assert np.abs(np.maximum(np.abs(rows - 99.5), np.abs(columns - 119.5)) - 36).max() <= 0.5
