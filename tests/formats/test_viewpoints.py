"""A cloud is read only if it can have been seen from its viewpoint."""

import json
import re

import numpy as np
import pytest

from partpose.services.errors import InputError
from partpose.services.formats.scans import read_scan
from partpose.services.formats.viewpoints import check_hand_eye_frame, viewing_direction
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import pose, transform, turn
from tests.formats import writers

BOXES = np.array([[[-70, -40, 0], [-20, 0, 30]], [[10, 10, 0], [60, 40, 45]], [[0, -60, 0], [30, -30, 20]]])
DOWN = pose(np.diag([1.0, -1, -1]), (0, 0, 600))  # T_table_camera
ASIDE = turn([1.0, 0, 0]) @ DOWN


def distances(origins, rays):
    """Along rays to the first of the boxes on the table z = 0."""
    with np.errstate(all="ignore"):
        ends = (BOXES[:, :, None] - origins) / rays
    enter, leave = np.fmin(ends[:, 0], ends[:, 1]).max(axis=2), np.fmax(ends[:, 0], ends[:, 1]).min(axis=2)
    return np.minimum(np.where(enter < leave, enter, np.inf).min(axis=0), -origins[..., 2] / rays[:, 2])


def scan(T_table_camera, seed=0):
    """In the table's frame, with noise and drop-outs."""
    rng, origin = np.random.default_rng(seed), T_table_camera[:3, 3]
    rays = Camera.centred(120, 90, 330).unproject(np.ones((90, 120))).reshape(-1, 3) @ T_table_camera[:3, :3].T
    points = origin + rays * (distances(origin, rays) + rng.normal(0, 0.15, len(rays)))[:, None]
    return points[rng.random(len(points)) > 0.05]


def profile():
    origins = np.mgrid[-80:80:1.5, -100:100:1.25, 99:100].reshape(3, -1).T[:, [1, 0, 2]]
    down = np.tile([0.0, 0, -1], (len(origins), 1))
    return origins + down * (distances(origins, down) + np.random.default_rng(0).normal(0, 0.1, len(down)))[:, None]


def read(points, viewpoint=None, stated=(0, 0, 0)):
    return read_scan(writers.pcd(points, "binary", stated), "a.pcd", units="mm", viewpoint=viewpoint)


def shuffled(points):
    return np.random.default_rng(0).permutation(points)


ON_TABLE = scan(DOWN)
IN_CAMERA = transform(DOWN, ON_TABLE)  # DOWN is its own inverse
ORDERS = pytest.mark.parametrize("order", [np.asarray, shuffled])


@ORDERS
@pytest.mark.parametrize("seed", range(4))
def test_a_cloud_in_any_frame_is_read_with_its_viewpoint(order, seed):
    rng = np.random.default_rng(seed)
    T = pose(translation=rng.uniform(-900, 900, 3)) @ turn(rng.normal(size=3))
    points, viewpoint = order(transform(T, IN_CAMERA)), T[:3, 3]
    for cloud in read(points, viewpoint), read(points, viewpoint + 60), read(points, stated=viewpoint):
        assert viewing_direction(cloud) @ T[:3, 2] > 0.97
        check_hand_eye_frame(cloud, "a.pcd", is_identity=True)
        with pytest.raises(InputError, match="move it twice"):
            check_hand_eye_frame(cloud, "a.pcd")


@ORDERS
@pytest.mark.parametrize("base", [(0, 0, 0), (500, 100, 0), (600, 0, 200), (500, 0, -700)])
def test_a_moved_cloud_without_its_viewpoint_is_refused(order, base):
    with pytest.raises(InputError, match=r"cannot have been seen from the origin.*`viewpoint`"):
        read(order(ON_TABLE - base))


def test_the_refusal_says_where_the_sensor_stood():
    for viewpoint in None, (-500, -100, -600), (-0.5, -0.1, 0.6):
        with pytest.raises(InputError, match="measured from about") as refusal:
            read(ON_TABLE - (500, 100, 0), viewpoint)
        place = json.loads(re.search(r"about (\[.*?\])", str(refusal.value))[1])
        np.testing.assert_allclose(place, (-500, -100, 600), atol=25)


@pytest.mark.parametrize("stated", [(500, -100, 590), (40, 0, 1200), (-300, 200, -100)])
def test_a_stated_pose_that_was_never_applied_is_no_viewpoint(stated):
    cloud = read(IN_CAMERA, stated=stated)
    assert not cloud.viewpoint.any()
    check_hand_eye_frame(cloud, "a.pcd")


@pytest.mark.parametrize("stated", [(500, -100, 590), (40, 0, 1200)])
def test_without_its_rays_such_a_cloud_is_refused(stated):
    with pytest.raises(InputError, match="viewpoint that the file states"):
        read(shuffled(IN_CAMERA), stated=stated)


@ORDERS
def test_joined_clouds_are_read_from_either_camera_or_between_them(order):
    joined = order(np.vstack([ON_TABLE, scan(ASIDE, 1)]))
    assert len(read(transform(DOWN, joined)).points) == len(joined)
    for viewpoint in ASIDE[:3, 3], (ASIDE + DOWN)[:3, 3] / 2:
        assert len(read(joined, viewpoint).points) == len(joined)


@ORDERS
def test_a_profiler_looks_down_on_its_heights_wherever_their_zero_is(order):
    points = order(profile())
    for raised in 0, 500, -500:
        cloud = read(points + np.array([0, 0, raised]))
        assert len(cloud.points) == len(points) and viewing_direction(cloud).tolist() == [0, 0, -1]
        check_hand_eye_frame(cloud, "a.pcd")
    assert viewing_direction(read(transform(DOWN, points))).tolist() == [0, 0, 1]
    tilt = turn([0.3, 0.2, 0.5])
    assert viewing_direction(read(transform(tilt, points), tilt[:3, 2] * 900)) @ tilt[:3, 2] < -0.99


@ORDERS
@pytest.mark.parametrize(
    ("axis", "rotation"), [("-z", np.diag([1, -1, -1])), ("+x", [[0, 0, 1], [-1, 0, 0], [0, -1, 0]])]
)
def test_a_cloud_outside_the_optical_frame_is_read_but_takes_no_hand_eye_on_trust(order, axis, rotation):
    check_hand_eye_frame(read(order(IN_CAMERA)), "a.pcd")
    cloud = read(order(IN_CAMERA @ np.transpose(rotation)))
    assert viewing_direction(cloud) @ np.array(rotation)[:, 2] > 0.99
    with pytest.raises(InputError, match=re.escape(f"looks along {axis}")):
        check_hand_eye_frame(cloud, "a.pcd")
