"""Cameras in OpenCV's conventions: x right, y down, z forward, pixel centres at whole numbers."""

from dataclasses import dataclass, field

import numpy as np

Lens = tuple[float, float, float, float]  # fx, fy, cx, cy


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole with OpenCV's distortion model."""

    width: int
    height: int
    K: np.ndarray  # (3, 3)
    D: np.ndarray = field(default_factory=lambda: np.zeros(5))  # k1, k2, p1, p2, k3 and, if given, the rest

    @classmethod
    def centred(cls, width: int, height: int, focal: float) -> Camera:
        """An ideal camera that looks through the middle of its image."""
        return cls(width, height, np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1.0]]))

    @property
    def lens(self) -> Lens:
        """fx, fy, cx, cy, as kernels take them."""
        return float(self.K[0, 0]), float(self.K[1, 1]), float(self.K[0, 2]), float(self.K[1, 2])

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """(H, W, 3) points of an (H, W) depth image without distortion."""
        fx, fy, cx, cy = self.lens
        x, y = (np.arange(self.width) - cx) / fx, (np.arange(self.height) - cy) / fy
        return np.stack([depth * x, depth * y[:, None], depth], axis=-1)


@dataclass(frozen=True, eq=False)
class StereoRig:
    """Two calibrated cameras. Poses are given in the left one."""

    left: Camera
    right: Camera
    T_right_left: np.ndarray  # (4, 4), mm
