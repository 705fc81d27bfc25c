import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from partpose.services.cell.pose_formats import CONVENTIONS, read_pose, write_pose
from partpose.services.errors import InputError
from partpose.services.geometry.poses import pose

ROTATION = [(0.813798, -0.440970, 0.378522), (0.469846, 0.882564, 0.018028), (-0.342020, 0.163176, 0.925417)]
WRITTEN = {
    "kuka": [400, -250, 120, 30, 20, 10],
    "fanuc": [400, -250, 120, 10, 20, 30],
    "yaskawa": [400, -250, 120, 10, 20, 30],
    "abb": [400, -250, 120, 0.951549, 0.038135, 0.189308, 0.239298],
    "ur": [0.4, -0.25, 0.12, 0.077525, 0.384852, 0.486479],
    "ros": [0.4, -0.25, 0.12, 0.038135, 0.189308, 0.239298, 0.951549],
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_known_pose_is_written_and_read_as_the_vendor_does(name):
    T_base_flange = pose(np.array(ROTATION), (400, -250, 120))
    assert write_pose(T_base_flange, name) == pytest.approx(WRITTEN[name], abs=1e-4)
    assert read_pose(WRITTEN[name], name) == pytest.approx(T_base_flange, abs=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CONVENTIONS)
def test_every_rotation_survives_the_round_trip(name):
    locked = [(a, sign * (90 - gap), c) for a, c in ((0, 0), (40, -75)) for sign in (1, -1) for gap in (0, 1e-7, 1e-4)]
    half_turns = [(0, 0, 180), (0, 180, 0), (180, 0, 0), (35, 0, 180)]
    awkward = Rotation.from_euler("ZYX", locked + half_turns, degrees=True).as_matrix()
    for rotation in (*awkward, *Rotation.random(50, 1).as_matrix()):
        T_base_flange = pose(rotation, (-310, 20, 700))
        assert read_pose(write_pose(T_base_flange, name), name) == pytest.approx(T_base_flange, abs=1e-6)


@pytest.mark.parametrize(
    ("value", "name", "cause"),
    [
        (WRITTEN["kuka"], None, "pose_format"),
        (WRITTEN["kuka"], "abb", "7 numbers"),
        (WRITTEN["kuka"], "ur", "in metres"),
        (WRITTEN["ur"], "kuka", "send millimetres"),
        ([0.4, 0, 0.3, 180, 0, 0], "ur", "degrees"),
        ([400, 0, 300, 0, 30, 20, 10], "abb", "length 1"),
        ([400, 0, float("nan"), 0, 0, 0], "fanuc", "6 numbers"),
        (np.diag([2, 2, 2, 1]).tolist(), "kuka", "scaled"),
        (pose(translation=(0.4, 0, 0.3)).tolist(), "ros", "send millimetres"),
    ],
)
def test_a_pose_in_the_wrong_form_is_refused(value, name, cause):
    with pytest.raises(InputError, match=cause):
        read_pose(value, name)
