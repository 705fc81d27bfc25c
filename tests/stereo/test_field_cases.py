"""Ways in which tools of this kind are known to fail their users, on stereo pairs."""

import numpy as np
import pytest
import trimesh

from partpose.services import engine
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import angle_between, pose, turn
from partpose.services.results import Search
from partpose.services.simulation.random_parts import stranger
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import Item, Scene
from partpose.services.simulation.solids import block, rod, to_mesh
from partpose.services.simulation.stereo_camera import verged_rig
from tests.parts import error_mm
from tests.stereo.studio import TRIO, model, model_of, shoot, shoot_scene, trio

SMALL_RIG = verged_rig(320, 240, 1100.0)
FLIP = turn(np.array([np.pi, 0, 0]))


def detections(shot, *models):
    return engine.recognise(shot.pair, models, Search()).detections


def alone(name, mesh, seed=0, **options):
    return shoot([(name, mesh)], seed, **{"rig": SMALL_RIG, "area": (1, 1)} | options)


def lying(name, mesh, T, seed=0):
    """Turned by T, and set down in the middle of the table."""
    vertices = mesh.vertices @ T[:3, :3].T
    T = pose(T[:3, :3], (*-vertices.mean(axis=0)[:2], -vertices[:, 2].min()))
    return shoot_scene(Scene((Item(name, mesh, T),)), seed, SMALL_RIG)


def assert_found(shot, whole, within_mm=1.0):
    (found,) = detections(shot, whole)
    assert found.accepted
    assert error_mm(whole.part, found.T_camera_part, shot.truths[0][1]) < within_mm


def test_a_far_origin_and_finer_triangles_change_nothing():
    mesh, offset = sample("step_block"), np.array([2000.0, -500, 300])
    vertices, faces = mesh.vertices + offset, mesh.faces
    for _ in range(3):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    whole = model_of("step_block", Mesh(vertices, faces.astype(np.int32)))
    (found,), (usual,) = detections(trio(), whole), detections(trio(), model("step_block"))
    assert error_mm(model("step_block").part, found.T_camera_part @ pose(translation=offset), usual.T_camera_part) < 0.6


@pytest.mark.parametrize("name", ["shaft", "hex_nut"])
def test_a_symmetric_part_keeps_one_pose_under_noise(name):
    shot, poses = alone(name, sample(name), 1), []
    for seed in range(5):
        images = (
            np.random.default_rng(seed).normal([shot.pair.left, shot.pair.right], 1.5).clip(0, 255).astype(np.uint8)
        )
        (found,) = engine.recognise(type(shot.pair)(*images, SMALL_RIG), [model(name)], Search()).detections
        poses.append(found.T_camera_part)
        assert error_mm(model(name).part, found.T_camera_part, shot.true(name)) < 1.5
    assert max(angle_between(poses[0], T) for T in poses) < np.radians(3)


@pytest.mark.parametrize("pocket", [block((20, 16, 6), (10, 8, 4)), rod(16, 6, (20, 16, 4))], ids=["square", "round"])
def test_a_pocket_decides_the_pose_or_leaves_it_ambiguous(pocket):
    mesh = to_mesh(block((80, 50, 10)) - pocket)
    whole = model_of("plate", mesh)
    assert_found(lying("plate", mesh, turn(np.array([0, 0, 0.5]))), whole)
    (found,) = detections(lying("plate", mesh, turn(np.array([0, 0, 0.5])) @ FLIP), whole)
    assert found.rivals and not found.accepted and "as well" in found.reason


@pytest.mark.parametrize("side", [np.eye(4), FLIP])
def test_bent_sheet_is_found_from_both_sides(side):
    assert_found(lying("bent_sheet", sample("bent_sheet"), turn(np.array([0, 0, 0.6])) @ side), model("bent_sheet"))


def test_a_washer_is_found_flat_on_the_table():
    assert_found(lying("washer", sample("washer"), np.eye(4)), model("washer"), 1.5)


def test_strangers_and_a_bare_table_give_nothing():
    models = [model(name) for name in (*TRIO, "hex_nut", "shaft")]
    findings = engine.recognise(shoot([("?", stranger(seed)) for seed in range(4)]).pair, models, Search())
    assert (findings.outcome, findings.detections) == ("no_match", [])
    assert findings.rejected and all(found.reason for found in findings.rejected)
    assert engine.recognise(shoot([], rig=SMALL_RIG).pair, models, Search()).outcome in ("no_match", "no_data")


@pytest.mark.parametrize("scale", [(1.1, 1.1, 1.1), (1, -1, 1)])
def test_a_larger_copy_and_a_mirror_image_are_not_the_part(scale):
    mesh = sample("bracket")
    other = Mesh(mesh.vertices * scale, np.ascontiguousarray(mesh.faces[:, :: int(np.sign(np.prod(scale)))]))
    assert detections(alone("other", other, 2), model("bracket")) == []


def test_a_smaller_copy_whose_end_is_out_of_view_is_not_accepted():
    mesh = to_mesh(block((80, 20, 10), (-40, -10, 0)) - rod(8, 5, (-22, 0, 6)))
    whole, T = model_of("bar", mesh), pose(translation=(0, -40, 0)) @ turn(np.array([0, 0, -1.4]))

    def accepted(size):
        shot = shoot_scene(Scene((Item("bar", Mesh(mesh.vertices * size, mesh.faces), T),)), rig=SMALL_RIG)
        return any(found.accepted for found in detections(shot, whole))

    assert accepted(1) and not accepted(0.94)


def test_touching_copies_are_each_found_once():
    mesh, whole = sample("hex_nut"), model("hex_nut")
    step, height = np.ptp(mesh.vertices, axis=0), mesh.vertices[:, 2].min()
    spots = [(step[0] * (x - 1.5), step[1] * (y - 0.5), -height) for x in range(4) for y in range(2)]
    shot = shoot_scene(
        Scene(tuple(Item("hex_nut", mesh, turn(np.array([0, 0, 0.3])) @ pose(translation=spot)) for spot in spots)),
        tilt=10,
    )
    misses = np.array(
        [[error_mm(whole.part, d.T_camera_part, T) for _, T in shot.truths] for d in detections(shot, whole)]
    )
    assert sorted(misses.argmin(axis=1)) == list(range(8))
    assert np.median(misses.min(axis=1)) < 1.5 and misses.min(axis=1).max() < 0.1 * whole.part.diameter


@pytest.mark.parametrize("size", [20, 500])
def test_small_and_large_parts_need_no_tuning(size):
    scale = size / model("step_block").part.diameter
    mesh = Mesh(sample("step_block").vertices * scale, sample("step_block").faces)
    rig = verged_rig(320, 240, 1100.0, 95 * scale, 650 * scale)
    assert_found(alone("block", mesh, 1, rig=rig, distance=650 * scale), model_of("block", mesh), 0.015 * size)


def test_a_sphere_gets_an_answer():
    ball = trimesh.creation.icosphere(3, 25)
    mesh = Mesh(np.array(ball.vertices), np.array(ball.faces, np.int32))
    shot = alone("ball", mesh)
    (found,) = detections(shot, model_of("ball", mesh))
    assert np.linalg.norm((found.T_camera_part - shot.true("ball"))[:3, 3]) < 1
