"""Every kind of range data as one ideal depth image, seen from where the sensor stood."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander, polyvander2d
from scipy.spatial import cKDTree

from partpose.services.formats.resampling import resampled_depth
from partpose.services.formats.sightlines import is_height_map
from partpose.services.formats.viewpoints import viewing_direction
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import frame_along, invert, pose, transform
from partpose.services.jit import kernel
from partpose.services.observations import Cloud, DepthImage, RangeData

WIDEST = 4.0  # tangent of the largest angle off the axis that is kept: 76 degrees
MOST_PIXELS = 16_000_000
SPACING_SAMPLE = 30_000
SPECKLED = 0.025  # of the pixels between two measured ones
FILL_PASSES = 3
HIDING = 8.0  # pixel widths
AFAR = 20.0  # widths of a profiler's scan
LENS_DEGREE = 5
LATTICE_SLACK = 0.1  # of a pixel: what rounding in a file leaves of a camera's grid


def as_depth_image(data: RangeData) -> tuple[DepthImage, np.ndarray]:
    """An image without distortion, and `T_data_image`, which takes its camera's frame to that of the data."""
    image, T_data_image = _grid_cloud(data) if isinstance(data, Cloud) else (data, np.eye(4))
    camera, depth = image.camera, np.ascontiguousarray(image.depth, np.float32)
    for _ in range(FILL_PASSES):
        depth = _fill_pixels(depth, camera.lens[0])
    if np.any(camera.D) or camera.K[0, 1]:
        return _undistort(DepthImage(depth, camera, image.picture)), T_data_image
    return DepthImage(depth, camera, image.picture), T_data_image


@kernel
def _fill_pixels(depth: np.ndarray, focal: float) -> np.ndarray:
    """Give a missing pixel the mean of the two opposite neighbours that agree best, if they lie on one surface.

    An image comes back as it is unless so many single pixels are missing that few windows would be whole.
    """
    flanked, missing = 0, 0
    for v in range(0, len(depth), max(1, len(depth) // 24)):
        for u in range(1, depth.shape[1] - 1):
            between = (depth[v, u - 1] > 0) & (depth[v, u + 1] > 0)
            flanked, missing = flanked + between, missing + (between & (depth[v, u] == 0))
    if missing <= SPECKLED * flanked:
        return depth
    filled = depth.copy()
    for v in range(1, depth.shape[0] - 1):
        for u in range(1, depth.shape[1] - 1):
            best = 6 / focal
            for side in range(4 * (depth[v, u] == 0)):
                dv, du = min(side, 1), 1 if side == 0 else side - 2
                a, b = depth[v + dv, u + du], depth[v - dv, u - du]
                if min(a, b) > 0 and abs(a - b) < best * a:
                    best, filled[v, u] = abs(a - b) / a, (a + b) / 2
    return filled


def _undistort(image: DepthImage) -> DepthImage:
    depth, camera, picture = image.depth, image.camera, image.picture
    K = camera.K * [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    u, v = _lens_maps(camera.width, camera.height, tuple(camera.K.ravel()), tuple(camera.D.ravel()))
    ideal = resampled_depth(depth, u, v, camera.lens[0])
    if picture is not None:
        picture = cv2.remap(picture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return DepthImage(ideal, Camera(camera.width, camera.height, K), picture)


@lru_cache(maxsize=2)
def _lens_maps(
    width: int, height: int, matrix: tuple[float, ...], D: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    skewed = np.reshape(matrix, (3, 3))
    K = skewed * [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    u, v = cv2.initUndistortRectifyMap(K, np.array(D), np.eye(3), K, (width, height), cv2.CV_32FC1)
    return u + np.float32(skewed[0, 1] / K[1, 1]) * (v - np.float32(K[1, 2])), v


def _grid_cloud(cloud: Cloud) -> tuple[DepthImage, np.ndarray]:
    T_cloud_image, least_pitch = _viewpoint(cloud)
    tangents, depths = _project(np.ascontiguousarray(cloud.points, float), invert(T_cloud_image))
    if len(depths) < 16:
        return DepthImage(np.zeros((1, 1), np.float32), Camera.centred(1, 1, 1.0)), T_cloud_image
    sample = tangents[:: max(1, len(depths) // SPACING_SAMPLE)]
    inner = np.quantile(sample, [0.001, 0.999], axis=0)  # a few strays must not stretch the image
    margin = 0.25 * (inner[1] - inner[0])
    low = np.maximum([tangents[:, 0].min(), tangents[:, 1].min()], inner[0] - margin)
    high = np.minimum([tangents[:, 0].max(), tangents[:, 1].max()], inner[1] + margin)
    spacing = _spacing(sample, len(depths))
    lattice = [_lattice(sample[:, side], spacing) for side in range(2)]
    if lattice[0] and lattice[1]:
        pitch, origin = np.array([lattice[0], lattice[1]]).T
        low = origin + np.rint((low - origin) / pitch) * pitch
    else:
        pitch = np.full(2, max(spacing, least_pitch))
    finest = max(np.sqrt(np.prod(high - low) / MOST_PIXELS), np.max(high - low) / 16_000, 1e-9)
    pitch = np.maximum(pitch, finest)
    width, height = (np.rint((high - low) / pitch) + 1).astype(int)
    K = np.array([[1 / pitch[0], 0, -low[0] / pitch[0]], [0, 1 / pitch[1], -low[1] / pitch[1]], [0, 0, 1]])
    camera = Camera(int(width), int(height), K)
    depth = _splat(tangents, depths, camera.lens, camera.height, camera.width)
    return DepthImage(depth, camera, _picture_on(camera, cloud, invert(T_cloud_image))), T_cloud_image


def _viewpoint(cloud: Cloud) -> tuple[np.ndarray, float]:
    """`T_cloud_image`, and the least angle between pixels that leaves no gaps between a profiler's lines.

    A profiler has no viewpoint, so its heights are seen from far above.
    """
    points = cloud.points[:: max(1, len(cloud.points) // SPACING_SAMPLE)]
    if len(points) > 1000 and is_height_map(cloud.points):
        down, distance = viewing_direction(cloud), AFAR * float(np.ptp(points, axis=0).max())
        steps = [np.diff(np.unique(points[:, axis])) for axis in range(2)]
        line = max((float(np.median(each)) for each in steps if len(each)), default=0.0)
        return pose(frame_along(down), points.mean(axis=0) - distance * down), 0.7 * line / max(distance, 1e-9)
    rays = points - cloud.viewpoint
    rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-9)
    axis = rays.sum(axis=0)
    # A cloud in its camera's own frame keeps that frame, and with it the camera's pixel grid.
    ahead = not np.linalg.norm(axis) > 0 or np.mean(rays[:, 2] > 0.6) > 0.99
    return pose(np.eye(3) if ahead else frame_along(axis), cloud.viewpoint), 0.0


def _picture_on(camera: Camera, cloud: Cloud, T_image_cloud: np.ndarray) -> np.ndarray | None:
    """An organised cloud's picture on the new grid, by the smooth map that its points' own pixels follow, if any."""
    if cloud.picture is None or cloud.pixels is None:
        return None
    some = np.random.default_rng(0).integers(len(cloud.points), size=3000)
    points, (fx, fy, cx, cy) = transform(T_image_cloud, cloud.points[some]), camera.lens
    u, v = (points[:, :2] / np.maximum(points[:, 2:], 1e-9) * (fx, fy) + (cx, cy)).T
    terms = polyvander2d(2 * u / camera.width - 1, 2 * v / camera.height - 1, (LENS_DEGREE, LENS_DEGREE))
    pixels = np.column_stack(np.divmod(cloud.pixels[some], cloud.picture.shape[1])[::-1])
    fitted = np.linalg.lstsq(terms, pixels, rcond=1e-6)[0]
    if np.quantile(np.abs(terms @ fitted - pixels), 0.9) > 1:
        return None
    across, down = (polyvander(2 * np.arange(side) / side - 1, LENS_DEGREE) for side in (camera.width, camera.height))
    u, v = ((down @ each.reshape(LENS_DEGREE + 1, -1).T @ across.T).astype(np.float32) for each in fitted.T)
    return cv2.remap(cloud.picture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _spacing(sample: np.ndarray, total: int) -> float:
    """The side of the square that holds one of `total` points on average, where there are points."""
    neighbours = min(24, len(sample) - 1)
    probes = sample[:: max(1, len(sample) // 300)]
    radius = np.median(cKDTree(sample, balanced_tree=False).query(probes, [neighbours + 1])[0])
    return float(radius * np.sqrt(np.pi / neighbours * len(sample) / total))


def _lattice(values: np.ndarray, spacing: float) -> tuple[float, float] | None:
    """The pitch and one line of the regular grid on which the values lie, if there is one near this spacing."""
    values = np.sort(values)
    gaps = np.diff(values)
    wide = gaps[gaps > 0.3 * spacing]
    if len(wide) < 8:
        return None
    lines = np.concatenate([[0], np.cumsum(np.rint(gaps / np.quantile(wide, 0.3)))])
    pitch, origin = np.polyfit(lines, values, 1)
    regular = np.quantile(np.abs(values - origin - pitch * lines), 0.99) < LATTICE_SLACK * pitch
    return (float(pitch), float(origin)) if regular and pitch < 3 * spacing else None


@kernel
def _project(points: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) x / z and y / z, and (M,) z, of the (N, 3) points that lie in front of the camera."""
    tangents, depths, count = np.empty((len(points), 2)), np.empty(len(points), np.float32), 0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x, y = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3], T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3]
        z = T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3]
        if max(abs(x), abs(y)) < WIDEST * z:
            tangents[count, 0], tangents[count, 1], depths[count] = x / z, y / z, z
            count += 1
    return tangents[:count], depths[:count]


@kernel
def _splat(
    tangents: np.ndarray, depths: np.ndarray, lens: tuple[float, float, float, float], height: int, width: int
) -> np.ndarray:
    """Each pixel's depth: the bilinear mean of the points around it that lie on its own surface.

    Its own surface is that of the point nearest its centre, unless another lies well in front of that, as where the
    clouds of two cameras were joined. A point on a pixel's centre gives just that pixel.
    """
    fx, fy, cx, cy = lens
    own, best = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    total, weights = np.zeros((height, width)), np.zeros((height, width), np.float32)
    for sweep in range(2):
        for i in range(len(depths)):
            x, y, z = tangents[i, 0] * fx + cx, tangents[i, 1] * fy + cy, depths[i]
            for corner in range(4):
                u, v = int(np.floor(x)) + (corner & 1), int(np.floor(y)) + (corner >> 1)
                weight = (1 - abs(x - u)) * (1 - abs(y - v))
                if weight < LATTICE_SLACK or not (0 <= u < width and 0 <= v < height):
                    continue
                if sweep == 0:
                    before, behind = z < own[v, u] * (1 - HIDING / fx), z > own[v, u] * (1 + HIDING / fx) > 0
                    if (before and weight > 0.2) or (weight > best[v, u] and not (behind and best[v, u] > 0.2)):
                        own[v, u], best[v, u] = z, weight
                elif abs(z - own[v, u]) < 4 * z / fx:
                    total[v, u] += weight * z
                    weights[v, u] += weight
    for v in range(height):
        for u in range(width):
            own[v, u] = total[v, u] / weights[v, u] if weights[v, u] > 0 else 0
    return own
