"""What a sensor saw, as pictures for people: the ground that `overlay` draws on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.observations import Cloud, DepthImage, Observation

SIDE_PX = (1024, 1600)  # the longer side of a picture: labels stay legible, and a large scan stays a small file
CLOUD_SIDE_PX = (64, 1024)  # of the grid that a cloud is drawn into, at about two points a pixel
UNMEASURED = (24, 27, 33)
NEAR, FAR = (232, 235, 240), (112, 122, 140)
LIGHT = np.array([-0.35, -0.45, -0.82])  # towards a lamp above the camera's left shoulder


@dataclass(frozen=True, eq=False)
class View:
    """A picture taken by a camera without distortion."""

    image: np.ndarray  # (H, W, 3) uint8 RGB
    camera: Camera
    T_view_camera: np.ndarray  # from the frame that poses are given in
    depth: np.ndarray  # (H, W) float32, infinite where unknown


def views(observation: Observation) -> list[View]:
    """One shaded picture of a scan, or the two images of a pair."""
    if isinstance(observation, DepthImage):
        depth = _undistorted(observation.depth, observation.camera, cv2.INTER_NEAREST)
        return [_shaded(depth, observation.camera, np.eye(4))]
    if isinstance(observation, Cloud):
        return [_shaded(*_gridded(observation))]
    rig = observation.rig
    return [_photo(observation.left, rig.left, np.eye(4)), _photo(observation.right, rig.right, rig.T_right_left)]


def scaled(camera: Camera, width: int, height: int) -> Camera:
    """The camera of the same picture at another size."""
    x, y = width / camera.width, height / camera.height
    return Camera(width, height, np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ camera.K)


def _undistorted(image: np.ndarray, camera: Camera, interpolation: int) -> np.ndarray:
    if not camera.D.any():
        return image
    size = camera.width, camera.height
    across, down = cv2.initUndistortRectifyMap(camera.K, camera.D, np.eye(3), camera.K, size, cv2.CV_32FC1)
    return cv2.remap(image, across, down, interpolation)


def _fitted(image: np.ndarray, camera: Camera, T_view_camera: np.ndarray, depth: np.ndarray) -> View:
    side = max(camera.width, camera.height)
    scale = np.clip(side, *SIDE_PX) / side
    size = max(1, round(camera.width * scale)), max(1, round(camera.height * scale))
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return View(image, scaled(camera, *size), T_view_camera, cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST))


def _photo(grey: np.ndarray, camera: Camera, T_view_camera: np.ndarray) -> View:
    image = cv2.cvtColor(_undistorted(grey, camera, cv2.INTER_LINEAR), cv2.COLOR_GRAY2RGB)
    return _fitted(image, camera, T_view_camera, np.full(grey.shape, np.inf, np.float32))


def _shaded(depth: np.ndarray, camera: Camera, T_view_camera: np.ndarray) -> View:
    """Lit from one side so that shape shows, and paler towards the sensor so that height does."""
    depth = np.ascontiguousarray(depth, np.float32)
    depth = np.where(depth > 0, depth, cv2.medianBlur(depth, 3))  # single drop-outs would only be speckle
    measured = depth > 0
    image = np.full((*depth.shape, 3), UNMEASURED, np.uint8)
    if measured.any():
        near, far = np.percentile(depth[measured], (1, 99))
        filled = np.where(measured, depth, cv2.dilate(depth, np.ones((7, 7), np.uint8)))
        footprint = float(near + far) / 2 / camera.lens[0]
        smooth = cv2.bilateralFilter(filled, 7, 4 * footprint, 2.0)
        x, y = (cv2.Sobel(smooth, cv2.CV_32F, *order) / (8 * footprint) for order in ((1, 0), (0, 1)))
        light = np.clip((x * LIGHT[0] + y * LIGHT[1] - LIGHT[2]) / np.sqrt(x * x + y * y + 1), 0, 1)
        distance = np.clip((depth - near) / max(far - near, 1e-6), 0, 1)[..., None]
        colour = (NEAR + distance * np.subtract(FAR, NEAR)) * (0.3 + 0.7 * light[..., None])
        image[measured] = colour[measured]
    return _fitted(image, camera, T_view_camera, np.where(measured, depth, np.float32(np.inf)))


def _gridded(cloud: Cloud) -> tuple[np.ndarray, Camera, np.ndarray]:
    """A depth image of the cloud from its viewpoint, with that image's camera and `T_view_cloud`."""
    rays = cloud.points - cloud.viewpoint
    z = np.median(rays[:: len(rays) // 10_000 + 1], axis=0) if len(rays) else np.zeros(3)
    z = z / np.linalg.norm(z) if z.any() else np.array([0.0, 0.0, 1.0])
    y = np.cross(z, np.eye(3)[0 if abs(z[0]) < 0.9 else 1])  # keeps a camera-frame cloud upright
    y /= np.linalg.norm(y)
    T_view_cloud = invert(pose(np.column_stack([np.cross(y, z), y, z]), cloud.viewpoint))
    points = transform(T_view_cloud, cloud.points)
    points = points[points[:, 2] > 0]
    if not len(points):
        return np.zeros((3, 4), np.float32), Camera.centred(4, 3, 4.0), T_view_cloud
    slopes = points[:, :2] / points[:, 2:]
    low, high = np.percentile(slopes, (0.1, 99.9), axis=0)
    span = np.maximum(high - low, max(1e-3, (high - low).max() / 4)) * 1.08
    focal = np.clip(np.sqrt(len(points) / 2 / span.prod()), *np.divide(CLOUD_SIDE_PX, span.max()))
    camera = Camera.centred(*(int(side) for side in np.ceil(span * focal)), focal)
    camera = replace(camera, K=camera.K - np.outer([*(low + high) / 2 * focal, 0], (0, 0, 1)))
    pixels = np.round(slopes * focal + camera.K[:2, 2])
    inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(depth, tuple(pixels[inside, ::-1].astype(int).T), points[inside, 2].astype(np.float32))
    depth = np.where(np.isinf(depth), cv2.erode(depth, np.ones((3, 3), np.uint8)), depth)
    return np.where(depth < np.finfo(np.float32).max, depth, 0), camera, T_view_cloud
