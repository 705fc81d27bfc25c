"""The region of interest."""

import numpy as np

from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import invert, transform


def within(roi: Box | None, points: np.ndarray) -> np.ndarray:
    """(N,) which camera-frame points lie in the region. A bin is open at the top, where parts may be heaped."""
    if roi is None:
        return np.ones(len(points), bool)
    local = transform(invert(roi.T_camera_box), points)
    if roi.wall_mm > 0:
        local[:, 2] = np.minimum(local[:, 2], 0)
    return (np.abs(local) <= roi.size_mm / 2).all(axis=1)
