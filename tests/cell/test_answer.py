"""Picks for parts whose poses are given, in simulated scans. The world is the robot's base."""

import numpy as np
import pytest

from partpose.services.cell.answer import answer
from partpose.services.cell.fields import CellFields, Grasp
from partpose.services.cell.frames import Cell
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, turn
from partpose.services.geometry.symmetry import Symmetry
from partpose.services.observations import Cloud, DepthImage, StereoPair
from partpose.services.parts import Part
from partpose.services.results import Detection, Findings
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import Item, Scene, overhead
from partpose.services.simulation.solids import block, to_mesh

SENSOR, T_CAMERA_BASE = RangeSensor(Camera.centred(512, 384, 700.0)), overhead(600, 10)
NO_TWINS = np.zeros((0, 4, 4))
HALF_TURNS = np.array([np.eye(4), *(turn(np.pi * axis) for axis in np.eye(3))])
BRICK = Part("brick", to_mesh(block((60, 30, 20), (-30, -15, -10))), Symmetry(HALF_TURNS), NO_TWINS)
SHAFT = Part("shaft", sample("shaft"), Symmetry(axis=np.array([0.0, 0, 1])), NO_TWINS)
BALL = Part("ball", BRICK.mesh, Symmetry(spherical=True), NO_TWINS)
PARTS = {part.name: part for part in (BRICK, SHAFT, BALL)}
DOWN = np.diag([1.0, -1, -1])
TOP = Grasp(name="top", T_part_tcp=pose(DOWN, (0, 0, 10)).tolist())
PINCH = Grasp(name="pinch", T_part_tcp=pose(DOWN, (0, 0, 0)).tolist())
SIDE = Grasp(name="side", T_part_tcp=(pose(translation=(0, 0, 50)) @ turn([0, np.pi / 2, 0])).tolist())
CUP = [{"shape": "cylinder", "radius_mm": 8, "length_mm": 60, "centre_mm": (0, 0, -28)}]  # presses 2 mm into the part
FINGERS = [{"shape": "box", "size_mm": (14, 6, 50), "centre_mm": (0, y, -22)} for y in (-21, 21)]


def at(x, y=0.0, z=10.0, rotation=(0, 0, 0), model="brick", seen=1.0, score=0.99):
    T_camera_part = T_CAMERA_BASE @ pose(translation=(x, y, z)) @ turn(np.radians(rotation))
    return Detection(model, T_camera_part, score, np.eye(6), seen)


def scanned(detections, *strangers):
    items = [Item(d.model, PARTS[d.model].mesh, invert(T_CAMERA_BASE) @ d.T_camera_part) for d in detections]
    items += [Item("stranger", to_mesh(solid), np.eye(4)) for solid in strangers]
    return DepthImage(scan(SENSOR, Scene(tuple(items)).placed(T_CAMERA_BASE))[0], SENSOR.camera)


def ask(detections, grasps=(TOP,), observation=None, keep_order=False, **fields):
    cell = Cell.locate(CellFields(**{"approach": (0, 0, -1)} | fields), T_base_camera=invert(T_CAMERA_BASE))
    findings = Findings("found", detections, stats={"noise_mm": SENSOR.noise_mm})
    observation = observation or scanned(detections)
    return answer(findings, observation, PARTS, dict.fromkeys(PARTS, grasps), cell, keep_order)


@pytest.mark.parametrize("rotation", [(0, 0, 0), (180, 0, 0), (0, 180, 0), (0, 0, 180)])
def test_every_copy_of_a_symmetric_pose_gives_the_same_pick(rotation):
    (pick,) = ask([at(25, rotation=rotation)], pose_format="fanuc").picks
    assert np.array(pick["T_base_tcp"]) == pytest.approx(pose(DOWN, (25, 0, 20)), abs=1e-6)
    assert pick["pose"][:3] == pytest.approx([25, 0, 20], abs=1e-6)
    assert not pick["collision_checked"]


@pytest.mark.parametrize("roll", [0, 13, 171, 304])
def test_a_turned_part_is_gripped_from_straight_above_whatever_its_roll(roll):
    lying = at(0, z=12, rotation=(0, 90, 0), model="shaft")
    lying.T_camera_part = lying.T_camera_part @ turn([0, 0, np.radians(roll)])
    (pick,) = ask([lying], [SIDE]).picks
    assert pick["tilt_deg"] < 1e-3
    assert np.array(pick["T_base_tcp"])[:3, 0] == pytest.approx([-1, 0, 0], abs=1e-5)  # still towards the same end


def test_a_sphere_is_gripped_along_the_approach():
    (pick,) = ask([at(0, rotation=(40, 100, 7), model="ball")]).picks
    assert np.array(pick["T_base_tcp"]) == pytest.approx(pose(DOWN, (0, 0, 20)), abs=1e-6)


def test_the_tilt_limit_holds():
    leaning = [at(0, z=30, rotation=(0, 35, 0))]
    assert ask(leaning, max_tilt_deg=36).picks[0]["tilt_deg"] == pytest.approx(35)
    refused = ask(leaning, max_tilt_deg=34)
    assert (refused.outcome, refused.picks, len(refused.detections)) == ("no_pick", [], 1)
    assert "leans 35 degrees" in refused.obstacles[0]


@pytest.mark.parametrize("as_cloud", [False, True])
def test_the_scan_blocks_a_gripper_but_the_gripped_part_does_not(as_cloud):
    def picks(grasp, gripper, *strangers):
        image = scanned([at(0)], *strangers)
        cloud = Cloud(image.camera.unproject(image.depth)[image.depth > 0])
        return ask([at(0)], [grasp], cloud if as_cloud else image, gripper=gripper).picks

    beside, overhang = block((40, 20, 18), (-20, 19, 0)), block((6, 200, 4), (2, -100, 130))
    assert picks(TOP, CUP, beside)[0]["collision_checked"]
    assert picks(PINCH, FINGERS)
    assert not picks(PINCH, FINGERS, beside)
    assert not picks(TOP, CUP, overhang)  # free at the grasp itself, but not on the way in


def test_a_blocked_grasp_on_a_turned_part_rolls_until_it_is_free():
    lying = [at(-50, z=12, rotation=(0, 90, 0), model="shaft")]
    roof = block((100, 40, 3), (-50, 3, 70))
    (pick,) = ask(lying, [SIDE], scanned(lying, roof), gripper=CUP).picks
    assert pick["tilt_deg"] == pytest.approx(10, abs=0.01)
    assert pick["T_base_tcp"][1][2] > 0  # it comes in from the open side


def test_a_stereo_pick_avoids_the_bin_and_known_parts_but_says_that_it_is_unchecked():
    pair = StereoPair(np.zeros((4, 4), np.uint8), np.zeros((4, 4), np.uint8), None)
    roi = {"frame": "base", "T_frame_box": pose(translation=(0, 0, 40)).tolist(), "size_mm": (400, 200, 80)}
    bricks = [at(-120), at(0), at(0, 32), at(120, 82)]
    found = ask(bricks, [PINCH], pair, gripper=FINGERS, roi=roi | {"wall_mm": 3})
    assert [(found.detections[p["detection"]], p["collision_checked"]) for p in found.picks] == [(bricks[0], False)]
    assert "the bin" in found.obstacles[found.detections.index(bricks[3])]


def test_order_and_priority():
    low, high, sure = at(-90, seen=0.99), at(0, z=40, seen=0.7), at(90, z=20, seen=0.8, score=1.0)
    doubtful = at(0, 70, z=60, score=0.6)
    found = [doubtful, sure, high, low]
    assert ask(found).detections == [low, sure, high, doubtful]
    assert ask(found, sort="height").detections == [high, sure, low, doubtful]
    assert ask(found, sort="score").detections[0] is sure
    picks = ask(found, [TOP, PINCH.model_copy(update={"priority": 2})]).picks
    assert [(p["detection"], p["grasp"]) for p in picks] == [(i, name) for i in range(3) for name in ("pinch", "top")]


def test_the_cap_comes_after_avoid_and_the_tilt_limit():
    steep, failed, good = at(-90, z=40, rotation=(0, 60, 0)), at(0, seen=0.9), at(90, seen=0.8)
    found = ask([steep, failed, good], avoid=[(1, 1, 20)], max_results=1)
    assert (found.outcome, found.detections) == ("found", [good])
    assert [pick["detection"] for pick in found.picks] == [0]
    assert ask([failed], grasps=(), avoid=[(0, 0, 10)]).outcome == "no_pick"
    assert ask([failed], grasps=()).outcome == "found"


def test_poses_that_the_caller_sent_keep_their_places():
    sent = [at(-90, score=0.1), at(0, seen=0.5), at(90)]
    found = ask(sent, keep_order=True, max_results=1)
    assert found.detections == sent
    assert [pick["detection"] for pick in found.picks] == [2]


def test_an_ambiguous_part_is_never_picked():
    unsure = at(0)
    unsure.unconstrained = True
    found = ask([unsure])
    assert (found.outcome, found.picks) == ("no_pick", [])
