"""Whether images are raw or rectified, where a calibration describes both and the request does not say."""

import cv2
import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.lenses import Lens, camera_for, is_fisheye, rig_for
from partpose.services.geometry.camera import Camera, StereoRig

SAME_PX = 1.0  # two readings that differ by less need not be told apart
FEATURES = 1500
DISTINCT = 0.75  # Lowe's ratio, of a match's distance to the next best's
ON_LINE_PX, OFF_LINE_PX = 0.7, 2.0  # from its epipolar line
FEWEST_VOTES = 15
MAJORITY = 5  # times the votes for the other reading


def settled_camera(camera: Camera, filename: str) -> Camera:
    """One image cannot tell."""
    if (shift := np.linalg.norm(_shifts(camera), axis=1).max()) > SAME_PX:
        raise _unsettled(f"{filename!r} is", shift)
    return camera_for(camera, rectified=False)


def settled_rig(rig: StereoRig, images: list[np.ndarray]) -> StereoRig:
    """A pair can tell, if its features lie on the epipolar lines of just one reading."""
    left, right = _shifts(rig.left), _shifts(rig.right)
    shift = np.linalg.norm([left, right, left - right], axis=2).max()
    if shift <= SAME_PX:
        return rig_for(rig, rectified=False)
    readings, matches = [rig_for(rig, rectified) for rectified in (False, True)], _matches(images)
    if len(matches[0]) >= FEWEST_VOTES:
        errors = np.array([_epipolar_errors(reading, *matches) for reading in readings])
        votes = np.sum((errors < ON_LINE_PX) & (errors[::-1] > OFF_LINE_PX), axis=1)
        if votes.max() >= max(FEWEST_VOTES, MAJORITY * int(votes.min()), len(matches[0]) / 10):
            return readings[votes.argmax()]
    raise _unsettled("the images are", shift)


def _unsettled(subject: str, shift: float) -> InputError:
    return InputError(
        f"The calibration describes raw images by K and D, and rectified ones by P. The two differ by up to "
        f"{shift:.1f} pixels, and the data do not show which {subject}. Set `rectified` to true for ROS's image_rect "
        "topics and depth made from them, or to false for image_raw."
    )


def _shifts(camera: Camera) -> np.ndarray:
    """(N, 2) pixels by which rectification moves the points of a grid over the image."""
    grid = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T * (camera.width - 1, camera.height - 1)
    if not isinstance(camera, Lens) or camera.rectification is None:
        return grid * 0
    K, R = camera.rectification
    moved = _rays(camera, grid) @ (K @ R).T
    return moved[:, :2] / moved[:, 2:] - grid


def _rays(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """(N, 3), with z = 1."""
    undistort = cv2.fisheye.undistortPoints if is_fisheye(camera) else cv2.undistortPoints
    ideal = undistort(np.ascontiguousarray(pixels[:, None], float), camera.K, camera.D)
    return np.column_stack([ideal.reshape(-1, 2), np.ones(len(pixels))])


def _matches(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) pixels in each image."""
    sift = cv2.SIFT.create(FEATURES)
    (left, left_codes), (right, right_codes) = (sift.detectAndCompute(image, None) for image in images)
    pairs = cv2.BFMatcher().knnMatch(left_codes, right_codes, 2) if min(len(left), len(right)) > 1 else []
    good = [best for best, second in pairs if best.distance < DISTINCT * second.distance]
    return np.array([left[m.queryIdx].pt for m in good]), np.array([right[m.trainIdx].pt for m in good])


def _epipolar_errors(rig: StereoRig, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(N,) pixels from each right point to the line of its left one."""
    lines = np.cross(rig.T_right_left[:3, 3], _rays(rig.left, left) @ rig.T_right_left[:3, :3].T)
    return np.abs(np.sum(lines * _rays(rig.right, right), axis=1)) / np.hypot(*lines.T[:2]) * rig.right.K[0, 0]
