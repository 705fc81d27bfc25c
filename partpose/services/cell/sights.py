"""A job's scans as coarse depth images, which is all that bins, reference scans and collisions need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from partpose.services.depth.gridding import as_depth_image
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.jit import kernel
from partpose.services.observations import FurtherView, Observation, RangeData, StereoPair

MOST_PIXELS = 400_000  # still under 1 mm apart across a 500 mm bin
FAR = np.float32(1e9)  # stands for infinity, which OpenCV's filters do not keep
STEEPEST = 6.0  # depth per unit of width between neighbours on one surface: 80 degrees


@dataclass(frozen=True, eq=False)
class Sight:
    """One view, without distortion or stray points."""

    depth: np.ndarray  # (H, W) float32, 0 where nothing was measured
    camera: Camera
    T_camera_sight: np.ndarray  # to the job's camera frame
    pixel_mm: float  # the width of a pixel at the usual distance
    noise_mm: float

    @cached_property
    def points(self) -> np.ndarray:
        """(H, W, 3) in the job's camera frame. Only those of measured pixels mean anything."""
        v, u = np.arange(self.camera.height, dtype="f4")[:, None], np.arange(self.camera.width, dtype="f4")
        T_camera_pixels = self.T_camera_sight[:3] @ pose(np.linalg.inv(self.camera.K))
        return cv2.transform(
            cv2.merge([u * self.depth, v * self.depth, self.depth]), T_camera_pixels.astype(np.float32)
        )

    def within(self, T_camera_frame: np.ndarray, low: np.ndarray, high: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(N, 3) the points of the (H, W) chosen pixels that lie between two corners, in the corners' frame."""
        points = cv2.transform(self.points, invert(T_camera_frame)[:3].astype(np.float32))
        between = cv2.inRange(points, low.astype(float), high.astype(float)) > 0
        return points.reshape(-1, 3).compress((between & chosen).ravel(), axis=0)

    def pixels(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (N, 3) camera-frame points, their (N,) depths and those measured on their rays: NaN out of view."""
        seen = transform(invert(self.T_camera_sight), points) @ self.camera.K.T
        u, v = np.rint(seen[:, :2] / np.maximum(seen[:, 2:], 1e-6)).T
        inside = (seen[:, 2] > 0) & (u >= 0) & (u < self.camera.width) & (v >= 0) & (v < self.camera.height)
        measured = np.full(len(points), np.nan)
        measured[inside] = self.depth[v[inside].astype(int), u[inside].astype(int)]
        return seen[:, 2], measured


_made: WeakKeyDictionary[RangeData, Sight] = WeakKeyDictionary()


def sights(observation: Observation, further: Sequence[FurtherView] = ()) -> list[Sight]:
    """One for each scan that measured anything. A stereo pair has none."""
    if isinstance(observation, StereoPair):
        return []
    views = [FurtherView(observation, np.eye(4)), *further]
    for view in views:
        if view.data not in _made:
            _made[view.data] = _coarse(view.data)
    own = [(_made[view.data], view.T_camera_view) for view in views]
    return [replace(sight, T_camera_sight=T @ sight.T_camera_sight) for sight, T in own if sight.depth.any()]


def _coarse(data: RangeData) -> Sight:
    image, T_data_image = as_depth_image(data)
    depth, step = image.depth, int(np.ceil(np.sqrt(image.depth.size / MOST_PIXELS)))
    sample = depth[:: max(1, len(depth) // 64)]
    pixel_mm = float(np.median(sample[sample > 0])) / image.camera.lens[0] if sample.any() else 1.0
    noise_mm = _noise(sample)
    depth = _without_strays(depth, STEEPEST * pixel_mm + 4 * noise_mm)
    if step > 1:  # the nearest of each block, so that a wire stays
        nearest = cv2.erode(np.where(depth > 0, depth, FAR), np.ones((step, step)), anchor=(0, 0))
        depth = np.where(nearest < FAR, nearest, np.float32(0))[::step, ::step].copy()
    shift = (1 - step) / 2 / step
    K = np.array([[1 / step, 0, shift], [0, 1 / step, shift], [0, 0, 1]]) @ image.camera.K
    return Sight(depth, Camera(depth.shape[1], len(depth), K), T_data_image, pixel_mm * step, noise_mm)


def _noise(rows: np.ndarray) -> float:
    """From second differences, which a plane does not have: their variance is six times the noise's."""
    a, b, c = rows[:, :-4], rows[:, 2:-2], rows[:, 4:]
    bends = np.abs(a - 2 * b + c)[(a > 0) & (b > 0) & (c > 0)]
    return float(np.median(bends)) * 1.4826 / 6**0.5 if len(bends) else 0.0


def _without_strays(depth: np.ndarray, reach_mm: float) -> np.ndarray:
    """Outliers and mixed pixels have under two neighbours at about their depth. A wire one pixel wide has two."""
    return _with_neighbours(np.pad(depth, 1), np.float32(reach_mm))


@kernel
def _with_neighbours(padded: np.ndarray, reach_mm: np.float32) -> np.ndarray:
    """Of (H + 2, W + 2) depths, the inner (H, W): 0 unless two of the eight neighbours are within reach."""
    kept = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.float32)
    for v in range(kept.shape[0]):
        above, level, below = padded[v], padded[v + 1], padded[v + 2]
        for u in range(kept.shape[1]):
            own, alike = level[u + 1], 0  # it counts itself
            for k in range(3):
                alike += abs(above[u + k] - own) < reach_mm
                alike += abs(level[u + k] - own) < reach_mm
                alike += abs(below[u + k] - own) < reach_mm
            kept[v, u] = own if alike > 2 else np.float32(0)
    return kept
