"""The kernels between a posed wireframe and the images, each against a plain statement of the same thing."""

from functools import cache

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.special import log_ndtr

from partpose.services.geometry.poses import pose, transform, turn
from partpose.services.geometry.render import render
from partpose.services.simulation.solids import block, rod, to_mesh
from partpose.services.stereo import alignment, configurations, crowding, fitting, likelihood, shifts, stencils
from partpose.services.stereo import projection as p
from partpose.services.stereo.edges import THRESHOLD
from partpose.services.stereo.placement import MEASURE, believe, refine
from partpose.services.stereo.scene import look
from partpose.services.stereo.verification import check_features
from partpose.services.stereo.wireframe import BEND, TANGENT
from tests.parts import error_mm
from tests.stereo.studio import model, model_of, trio


@cache
def sight():
    return look(trio().pair)


def placed(name):
    return model(name).stereo, trio().true(name) @ model(name).part.T_part_centred


def rows_of(stereo, T, side=0, rounding=0.0):
    eye = sight().eyes[side]
    return p.project(stereo.wire, p.in_view(stereo.wire, eye, T), eye, T, rounding)


def pixels_of(points, side):
    seen = transform(sight().eyes[side].T_eye_left, points) @ sight().images[side].camera.K.T
    return seen[:, :2] / seen[:, 2:]


@pytest.mark.parametrize("side", [0, 1])
def test_rows_are_the_pinhole_projection_and_its_derivative(side):
    stereo, T = placed("step_block")
    rows = rows_of(stereo, T, side)
    samples = stereo.wire.samples[rows[:, p.SAMPLE].astype(int)].astype(float)
    points, normals = transform(T, samples[:, :3]), rows[:, [p.NU, p.NV]]
    pixels = pixels_of(points, side)
    np.testing.assert_allclose(rows[:, [p.U, p.V]], pixels, atol=1e-3)
    along = pixels_of(points + 0.01 * samples[:, TANGENT : TANGENT + 3] @ T[:3, :3].T, side) - pixels
    np.testing.assert_allclose((along * normals).sum(axis=1), 0, atol=1e-5)
    for axis, step in enumerate(np.eye(3) * 1e-3):
        moved = ((pixels_of(points + step, side) - pixels) * normals).sum(axis=1) / 1e-3
        np.testing.assert_allclose(rows[:, p.PUSH + axis], moved, atol=1e-3)


def test_each_camera_sees_a_limb_where_its_own_rays_touch_the_cylinder():
    stereo, T = (
        model_of("rod", to_mesh(rod(30, 60))).stereo,
        pose(translation=(20, 0, 600)) @ turn(np.array([1.2, 0.2, 0])),
    )
    for side in range(2):
        rows, T_eye_part = rows_of(stereo, T, side), sight().eyes[side].T_eye_left @ T
        limbs = rows[stereo.wire.samples[rows[:, p.SAMPLE].astype(int), BEND] > 0]
        rays = (
            np.column_stack([limbs[:, [p.U, p.V]], np.ones(len(limbs))])
            @ np.linalg.inv(sight().images[side].camera.K).T
        )
        square = np.cross(rays, T_eye_part[:3, 2])
        assert len(set(limbs[:, p.GROUP])) == 2
        np.testing.assert_allclose(np.abs(square @ T_eye_part[:3, 3]) / np.linalg.norm(square, axis=1), 15, atol=0.01)
        assert len(set(rows[:, p.GROUP])) == 6  # and each rim in two halves


def test_the_rims_of_a_thin_plate_merge_only_from_afar():
    stereo = model_of("plate", to_mesh(block((60, 40, 1.5)))).stereo

    def lines_at(distance):
        rows = rows_of(stereo, pose(translation=(0, 0, distance)) @ turn(np.array([0.55, 0.5, 0])))
        kept = crowding.resolved(stereo.wire, rows, 1.0, crowding.MERGE_PX)[0]
        return np.count_nonzero(np.bincount(rows[kept, p.GROUP].astype(int)) > 20)

    assert (lines_at(250), lines_at(900)) == (6, 4)


def test_point_costs_are_equation_6():
    eye, rows = sight().eyes[0], rows_of(*placed("bracket"))
    rows = rows[rows[:, p.PIXELS] > 0]
    offsets, normals = np.random.default_rng(0).uniform(-1.5, 1.5, len(rows)), rows[:, [p.NU, p.NV]]

    def gradient(step):
        places = (rows[:, [p.U, p.V]] + (offsets + step)[:, None] * normals)[:, ::-1].T
        return np.column_stack([map_coordinates(eye.gradient[..., k].astype(float), places, order=1) for k in (0, 1)])

    before, strength, after = (np.linalg.norm(gradient(step), axis=1) for step in (-1, 0, 1))
    sigma = np.hypot(eye.noise, likelihood.RIDGE_SIGMA * strength)
    ranks = np.array([strength / eye.noise - THRESHOLD, (strength - before) / sigma, (strength - after) / sigma])
    sine_squared = 1 - ((gradient(0) * normals).sum(axis=1) / np.maximum(strength, 1e-9)) ** 2
    expected = -log_ndtr(ranks.clip(-8, 4)).sum(axis=0) + sine_squared / (2 * eye.turn_sigma**2)
    np.testing.assert_allclose(likelihood.point_costs(rows, eye, offsets), expected, rtol=0.08, atol=0.15)


def test_ridges_and_nearest_edges_find_a_displaced_outline():
    stereo, T = placed("step_block")
    true, moved = rows_of(stereo, T), rows_of(stereo, pose(translation=(0.9, -0.6, 0)) @ T)
    expected = ((true - moved)[:, [p.U, p.V]] * moved[:, [p.NU, p.NV]]).sum(axis=1)
    peaks = likelihood.ridges(moved, sight().eyes[0], 3.0)
    best = peaks[np.arange(len(peaks)), peaks[:, :, likelihood.COST].argmin(axis=1)]
    clear = best[:, likelihood.COST] < 1
    assert clear.mean() > 0.6
    assert np.median(np.abs(best[:, likelihood.OFFSET] - expected)[clear]) < 0.2
    found, offsets = alignment.nearest_edges(moved, sight().eyes[0], 4.0, 0.9)
    assert np.mean(found >= 0) > 0.6
    assert np.median(np.abs(offsets - expected)[found >= 0]) < 0.25


def test_each_group_takes_its_own_bounded_shift():
    rows, groups = np.zeros((90, p.COLUMNS), np.float32), np.repeat(np.arange(3), 30)
    rows[:, p.PIXELS] = 4
    peaks = np.tile(np.float32([0, likelihood.TRUNCATION, 0]), (90, likelihood.PEAKS, 1))
    peaks[:, 0] = np.column_stack([np.repeat([1.5, -0.75, 6.0], 30), np.zeros(90), np.full(90, 20)])
    peaks[30:60, 1] = 2.5, 0, 20  # as good, but further from the prior
    np.testing.assert_array_equal(shifts.best_shifts(rows, peaks, groups, np.ones(3), 0.35), [1.5, -0.75, 0])


def test_eliminating_the_shifts_equals_solving_for_them():
    rng, count = np.random.default_rng(0), 120
    rows, groups = rng.normal(size=(count, p.COLUMNS)).astype(np.float32), rng.integers(0, 5, count)
    sigmas, misses, weights = rng.uniform(0.2, 1, 5), rng.normal(size=count), rng.uniform(1, 9, count)
    full = fitting._normal_equations(rows, 50, (0.6, 0.8), groups, np.zeros(5), sigmas, misses, weights)
    push, slide = rows[:, p.PUSH : p.PUSH + 3], (np.arange(count) >= 50) * (rows[:, [p.NU, p.NV]] @ (0.6, 0.8))
    J = np.column_stack(
        [push, np.cross(rows[:, p.ARM : p.ARM + 3], push), rows[:, p.ROUNDING], slide, np.eye(5)[groups]]
    )
    dense = np.linalg.solve((J.T * weights) @ J + np.diag([0] * 8 + list(sigmas**-2)), (J.T * weights) @ misses)
    np.testing.assert_allclose(np.linalg.solve(full[:8, :8], -full[:8, 8]), dense[:8], atol=1e-5)


def test_a_stencil_is_the_rendered_depth_and_hides_what_lies_behind():
    stereo, T = placed("step_block")
    found, cover = refine(stereo, T, sight(), sight().bare), stencils.Cover.empty(sight().eyes)
    depth = render(sight().images[0].camera, [(stereo.shell, found.T)])[0][::2, ::2]
    (height, width), (_, left, top) = found.stencil.depth.shape, found.stencil
    np.testing.assert_allclose(found.stencil.depth, depth[top : top + height, left : left + width], rtol=1e-5)
    believe(found, sight(), cover, 1)
    behind = T.copy()
    behind[:3, 3] *= 1.5
    for own, least, most in ((stencils.NOBODY, 0, 0.2), (1, 0.9, 1)):
        rows = rows_of(stereo, behind)
        stencils.hide_rows(rows, cover, 0, own, stereo.wire.diameter)
        assert least <= np.mean(rows[:, p.PIXELS] > 0) <= most


@pytest.mark.parametrize("name", ["step_block", "flange"])
def test_exact_lines_and_circles_give_the_exact_pose(name):
    stereo, T = placed(name)
    features, priors = stereo.primitives
    observed = features[:8].copy()
    observed[:, :3], observed[:, 3:6] = transform(T, observed[:, :3]), -observed[:, 3:6] @ T[:3, :3].T
    poses = configurations.match_configurations(observed, features, priors, stereo.wire.diameter)
    assert min(error_mm(stereo.part, found, T) for found in poses) < 0.01


def test_wrong_poses_fail_the_feature_tests():
    stereo, T = placed("bracket")

    def verified(T):
        return check_features(refine(stereo, T, sight(), sight().bare, effort=MEASURE), sight()).verified

    assert verified(T) > 0.8
    assert verified(pose(translation=(3.5, 3.5, 0)) @ T) < 0.4
    assert verified(turn(np.radians([0, 0, 10]), T[:3, 3]) @ T) < 0.5
