"""Locating the bin, and noticing a camera that has moved."""

import json

import cv2
import numpy as np
import pytest

from partpose.services.cell.fields import CellFields
from partpose.services.cell.frames import Cell
from partpose.services.cell.reference import learn
from partpose.services.cell.setting import check
from partpose.services.cell.sights import _without_strays, sights
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import angle_between, invert, pose, turn
from partpose.services.observations import DepthImage
from partpose.services.simulation.scenes import WALL_MM
from partpose.services.simulation.solids import block
from tests.cell.table import T_CAMERA_BASE, at, scanned

BIN_MM = (220.0, 160.0, 70.0)
T_BASE_BOX = pose(translation=(0, 0, 35))
STAND = block((40, 60, 30), (150, -30, 0)) + block((70, 30, 20), (-60, -150, 0))


def cell(T_base_box=T_BASE_BOX, size_mm=BIN_MM, wall_mm=WALL_MM, T_camera_base=T_CAMERA_BASE):
    roi = {"frame": "base", "T_frame_box": T_base_box.tolist(), "size_mm": size_mm, "wall_mm": wall_mm}
    return Cell.locate(CellFields(roi=roi), invert(T_camera_base))


def displaced(rng, size_mm):
    """Up to the promised tenth and 10 degrees."""
    shift = rng.uniform(-0.07, 0.07, 3) * size_mm * (1, 1, 0.2)
    return invert(pose(translation=shift) @ turn(np.radians(rng.uniform(-1, 1, 3) * (2, 2, 9))))


@pytest.mark.parametrize("seed", range(6))
def test_a_bin_is_found_off_its_taught_place(seed):
    heap = block((220, 160, 70 * seed / 5 + 0.01), (-110, -80, 0))  # the last is flush with the rim
    taught = cell(T_BASE_BOX @ displaced(np.random.default_rng(seed), 220))
    found = check(taught, scanned([], heap, bin_mm=BIN_MM), (), None)
    T_base_rim = np.array(found.bin["T_base_box"]) @ pose(translation=(0, 0, found.bin["size_mm"][2] / 2))
    assert np.linalg.norm(T_base_rim[:3, 3] - (0, 0, 70)) < 1
    assert np.degrees(angle_between(T_base_rim, np.eye(4))) < 0.3
    assert found.bin["fill"] == pytest.approx(seed / 5, abs=0.05)
    assert found.outcome("empty") == "empty"


@pytest.mark.parametrize(
    ("T_base_box", "bin_mm"),
    [(T_BASE_BOX, None), (pose(translation=(45, 0, 35)), BIN_MM), (T_BASE_BOX @ turn([0, 0, 0.35]), BIN_MM)],
)
def test_a_bin_that_is_gone_or_far_off_is_no_bin(T_base_box, bin_mm):
    found = check(cell(T_base_box), scanned([at(0)], bin_mm=bin_mm), (), None)
    assert (found.outcome("found"), found.bin) == ("no_bin", None)


def test_a_bin_that_returns_no_light_is_used_as_taught_but_never_empty():
    walls = block((228, 168, 70), (-114, -84, 0)) - block((220, 160, 72), (-110, -80, -1))
    found = check(cell(), scanned([], dark=[walls]), (), None)
    assert (found.outcome("found"), found.outcome("empty"), len(found.hints)) == ("found", "no_bin", 1)


def test_a_height_that_was_taught_too_low_leaves_the_floor_where_it_is():
    found = check(cell(pose(translation=(0, 0, 27)), (220, 160, 54)), scanned([at(0)], bin_mm=BIN_MM), (), None)
    assert found.bin["T_base_box"][2][3] - found.bin["size_mm"][2] / 2 == pytest.approx(0, abs=1)


def test_bins_of_shiny_parts_are_found_by_two_kinds_of_sensor(test_data):
    rng = np.random.default_rng(0)
    for scene in (test_data / "shop/test/000001", test_data / "shop-speckle/test/000001"):
        for name, facts in list(json.loads((scene / "scene_camera.json").read_text()).items())[:3]:
            depth = cv2.imread(str(scene / f"depth/{int(name):06d}.png"), -1).astype("f4") * facts["depth_scale"]
            image = DepthImage(depth, Camera(*depth.shape[::-1], np.reshape(facts["cam_K"], (3, 3))))
            T_camera_base = pose(np.reshape(facts["cam_R_w2c"], (3, 3)), facts["cam_t_w2c"])
            taught = cell(pose(translation=(0, 0, 55)) @ displaced(rng, 300), (300, 200, 110), 5, T_camera_base)
            assert np.abs(np.array(check(taught, image, (), None).bin["T_base_box"])[:2, 3]).max() < 1.5


@pytest.fixture(scope="module")
def reference():
    return learn(sights(scanned([at(0)], STAND, bin_mm=BIN_MM)), cell())


def after_bump(reference, bump):
    clutter = block((50, 40, 15), (-190, 60, 0))
    image = scanned([at(30, 20)], STAND, clutter, bin_mm=BIN_MM, T_camera_base=bump @ T_CAMERA_BASE)
    return check(cell(), image, (), reference[0])


def test_other_contents_and_clutter_are_no_shift(reference):
    assert "every direction" in reference[1]["note"]
    found = after_bump(reference, np.eye(4))
    assert found.fault is None and found.reference["shift_mm"] < 0.5


@pytest.mark.parametrize(
    "bump",
    [turn(np.radians(angles)) for angles in ([0.5, 0, 0], [0, -0.5, 0], [0, 0, 1.5], [6, 3, 0])]
    + [pose(translation=shift) for shift in ((4, 0, 0), (0, 0, 3))],
)
def test_a_bumped_camera_is_noticed_in_every_direction(reference, bump):
    assert after_bump(reference, bump).outcome("found") == "camera_moved"


def test_a_bare_table_shows_a_tilt_as_far_as_it_moves_the_picks():
    bare = learn(sights(scanned([], bin_mm=BIN_MM)), cell())
    assert "leaves 3 of" in bare[1]["note"]
    image = scanned([], bin_mm=BIN_MM, T_camera_base=turn(np.radians([0.5, 0, 0])) @ T_CAMERA_BASE)
    assert check(cell(), image, (), bare[0]).reference["shift_mm"] == pytest.approx(600 * np.radians(0.5), rel=0.2)


def test_a_new_hand_eye_clears_the_alarm(reference):
    T_camera_base = turn(np.radians([2, 1, 0])) @ T_CAMERA_BASE
    image = scanned([], STAND, bin_mm=BIN_MM, T_camera_base=T_camera_base)
    assert check(cell(T_camera_base=T_camera_base), image, (), reference[0]).fault is None


def test_a_pixel_is_kept_if_two_of_its_neighbours_are_at_its_depth():
    depth = np.random.default_rng(0).choice(np.float32([0, 500, 501, 520, 700]), (20, 31))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(depth, 1), (3, 3))
    alike = (np.abs(around - depth[..., None, None]) < 5).sum(axis=(2, 3)) - 1
    kept = _without_strays(depth, 5)
    assert np.array_equal(kept, np.where(alike >= 2, depth, 0))
    assert 0 < np.count_nonzero(kept) < np.count_nonzero(depth)
