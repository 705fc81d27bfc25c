"""A fisheye's images, resampled as a pinhole in the same place would have taken them."""

from functools import lru_cache

import cv2
import numpy as np

from partpose.services.formats import limits
from partpose.services.formats.lenses import is_fisheye
from partpose.services.formats.resampling import resampled_depth
from partpose.services.geometry.camera import Camera

WIDEST = np.tan(np.radians(60))  # to each side; a pinhole stretches what lies beyond over fourfold


def undo_picture(camera: Camera, picture: np.ndarray) -> tuple[Camera, np.ndarray]:
    """Any other camera's picture comes back as it is."""
    if not is_fisheye(camera):
        return camera, picture
    pinhole, u, v = _maps(camera.width, camera.height, camera.lens, tuple(camera.D))
    return pinhole, cv2.remap(picture, u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def undo_depth(camera: Camera, depth: np.ndarray) -> tuple[Camera, np.ndarray]:
    if not is_fisheye(camera):
        return camera, depth
    pinhole, u, v = _maps(camera.width, camera.height, camera.lens, tuple(camera.D))
    return pinhole, resampled_depth(depth, u, v, camera.lens[0])


@lru_cache(4)
def _maps(
    width: int, height: int, lens: tuple[float, float, float, float], D: tuple[float, ...]
) -> tuple[Camera, np.ndarray, np.ndarray]:
    """The pinhole with the fisheye's focal length that covers its image, and where each of its pixels lies in that."""
    focal, centre = np.array(lens[:2]), np.array(lens[2:])
    angles = np.linspace(0, np.arctan(np.sqrt(2) * WIDEST), 1000)
    radii = angles * np.polyval([*D[::-1], 1], angles**2)
    rising = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)  # past its calibration it may fold back
    angles, radii = angles[rising], radii[rising]
    seen = (np.mgrid[0:1:33j, 0:1:33j].reshape(2, -1).T * (width - 1, height - 1) - centre) / focal
    radius = np.maximum(np.linalg.norm(seen, axis=1, keepdims=True), 1e-9)
    tangents = np.clip(seen / radius * np.tan(np.interp(radius, radii, angles)), -WIDEST, WIDEST)
    span = np.ptp(tangents, axis=0)
    scaled = focal * min(1, np.sqrt(limits.MAX_PIXELS / np.prod(span * focal + 1)))
    size = np.ceil(span * scaled).astype(int) + 1
    pinhole = Camera(int(size[0]), int(size[1]), _matrix(scaled, -tangents.min(axis=0) * scaled))
    u, v = cv2.fisheye.initUndistortRectifyMap(
        _matrix(focal, centre), np.array(D), np.eye(3), pinhole.K, (pinhole.width, pinhole.height), cv2.CV_32FC1
    )
    x, y = ((np.arange(size[axis]) - pinhole.K[axis, 2]) / scaled[axis] for axis in range(2))
    u[np.hypot(x, y[:, None]) > np.tan(angles[-1])] = -2
    return pinhole, u, v


def _matrix(focal: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]])
