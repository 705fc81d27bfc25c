import cv2
import numpy as np
import pytest

from partpose.services.geometry.poses import pose, transform
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import Item, Scene, overhead
from partpose.services.simulation.solids import rod, to_mesh
from partpose.services.simulation.stereo_camera import GAMMA, StereoCamera, photograph, verged_rig


@pytest.mark.parametrize("vertical", [False, True])
def test_a_disc_in_the_corner_appears_where_opencv_projects_it(vertical):
    rig, centre = verged_rig(320, 240, 300.0, vertical=vertical), np.array([250.0, 170, 0.01])
    scene = Scene((Item("disc", to_mesh(rod(24, 0.01)), pose(translation=centre - (0, 0, 0.005))),))
    T_camera_world = overhead(650, 4)
    pair = photograph(StereoCamera(rig, noise=0, mottle=0), scene, T_camera_world)
    for image, camera, T in ((pair.left, rig.left, np.eye(4)), (pair.right, rig.right, rig.T_right_left)):
        point = transform(T @ T_camera_world, centre)
        expected = cv2.projectPoints(point[None], np.zeros(3), np.zeros(3), camera.K, camera.D)[0].ravel()
        light = (image / 255) ** GAMMA
        moments = cv2.moments(light - np.median(light))
        assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(expected, abs=0.15)
        assert np.linalg.norm((camera.K @ point / point[2])[:2] - expected) > 1


@pytest.mark.parametrize(("vertical", "second"), [(False, (95, 0, 0)), (True, (0, 95, 0))])
def test_the_axes_cross_at_the_working_distance(vertical, second):
    T_right_left = verged_rig(vertical=vertical).T_right_left
    assert transform(T_right_left, np.array([0, 0, 650]))[:2] == pytest.approx((0, 0), abs=1e-9)
    assert transform(T_right_left, np.array(second)) == pytest.approx((0, 0, 0), abs=1e-9)


def test_exposure_and_noise_are_as_set():
    camera = StereoCamera(verged_rig(160, 120, 200.0), noise=3, right_gain=0.5, mottle=0)
    pair = photograph(camera, Scene(), overhead(), seed=4)
    assert pair.left.std() == pytest.approx(3, rel=0.05)
    assert (pair.right.mean() / pair.left.mean()) ** GAMMA == pytest.approx(0.5, rel=0.02)
    np.testing.assert_array_equal(pair.left, photograph(camera, Scene(), overhead(), seed=4).left)


def test_a_part_is_shaded_and_casts_shadows():
    camera = StereoCamera(verged_rig(160, 120, 500.0), noise=0, mottle=0)
    scene = Scene((Item("flange", sample("flange"), np.eye(4)),))
    bare, image = (photograph(camera, s, overhead(tilt_deg=30), seed=2).left.astype(int) for s in (Scene(), scene))
    assert np.ptp(bare) == 0
    assert (image > np.median(image) + 20).sum() > 1000
    assert (image < np.median(image) - 5).sum() > 100
