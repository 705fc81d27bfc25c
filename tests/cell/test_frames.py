import numpy as np
import pytest
from pydantic import ValidationError

from partpose.services.cell.fields import CellFields
from partpose.services.cell.frames import Cell
from partpose.services.errors import InputError
from partpose.services.geometry.poses import pose

LOOKING_DOWN = pose(np.diag([1.0, -1, -1]), (500, 0, 800))
ROI = {"frame": "base", "T_frame_box": pose(translation=(520, 30, 50)).tolist(), "size_mm": [300, 200, 100]}
FLANGE = [500, 0, 900, 0, 0, 180]


def test_a_fixed_and_a_riding_sensor_at_the_same_place_agree():
    fixed = Cell.locate(CellFields(pose_format="kuka", roi=ROI), T_base_camera=LOOKING_DOWN)
    fields = CellFields(pose_format="kuka", roi=ROI, robot_pose=FLANGE)
    riding = Cell.locate(fields, T_flange_camera=pose(translation=(0, 0, 100)))
    for cell in (fixed, riding):
        assert cell.pose(pose(translation=(10, 20, 700)))[:3] == pytest.approx([510, -20, 100])
        assert cell.box.T_camera_box[:3, 3] == pytest.approx([20, -30, 750])
        assert (cell.convention["frame"], cell.convention["length_unit"]) == ("base", "mm")


def test_camera_frame_poses_are_given_only_when_asked_for():
    cell = Cell.locate(CellFields(pose_format="ur", frame="camera"), T_base_camera=LOOKING_DOWN)
    assert cell.pose(pose(translation=(10, 20, 700))) == pytest.approx([0.01, 0.02, 0.7, 0, 0, 0])
    assert cell.convention["frame"] == "camera"


@pytest.mark.parametrize(
    ("fields", "hand_eye", "cause"),
    [
        ({"pose_format": "kuka"}, {}, "frame=camera"),
        ({"roi": ROI}, {}, "needs hand-eye"),
        ({"frame": "base"}, {}, "needs hand-eye"),
        ({}, {"T_flange_camera": np.eye(4)}, "send robot_pose"),
        ({"robot_pose": FLANGE, "pose_format": "kuka"}, {"T_base_camera": LOOKING_DOWN}, "only for a sensor on"),
        ({}, {"T_base_camera": LOOKING_DOWN, "T_flange_camera": np.eye(4)}, "not both"),
        ({"pose_format": "ur", "avoid": [[0.5, 0.1, 0]]}, {"T_base_camera": LOOKING_DOWN}, "in millimetres"),
        ({}, {"T_base_camera": np.diag([1.01, 1.01, 1.01, 1])}, "scaled"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(fields, hand_eye, cause):
    with pytest.raises(InputError, match=cause):
        Cell.locate(CellFields(**fields), **hand_eye)


@pytest.mark.parametrize(
    "fields",
    [
        {"approach": [0, 0, 0]},
        {"roi": ROI | {"walls_mm": 3}},
        {"roi": ROI | {"size_mm": [300, -200, 100]}},
        {"roi": ROI | {"T_frame_box": pose(translation=(5, 0, 0)).T.tolist()}},
        {"gripper": [{"shape": "cylinder", "centre_mm": [0, 0, 0], "size_mm": [1, 1, 1]}]},
        {"avoid": [[0, 0, float("nan")]]},
    ],
)
def test_malformed_fields_are_refused(fields):
    with pytest.raises(ValidationError):
        CellFields(**fields)
