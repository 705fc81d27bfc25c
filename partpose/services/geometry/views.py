"""Viewpoints around a part that is centred on its origin."""

from functools import cache

import numpy as np

from partpose.services.geometry.poses import frame_along, pose
from partpose.services.jit import leaf

LOOKUP_CELLS = 96  # along the edge of a cube face: about one degree, finer than any set of views
SAME_SIGHT = 0.3  # radians between two views, over which their errors cease to be alike


@cache
def view_directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors from the part towards its cameras, spread evenly on a Fibonacci spiral."""
    index = np.arange(count) + 0.5
    z, azimuth = 1 - 2 * index / count, np.pi * (1 + 5**0.5) * index
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z])


def view_pose(direction: np.ndarray, distance: float) -> np.ndarray:
    """`T_camera_part` of a camera that looks at the part's origin from `direction`."""
    return pose(frame_along(-direction).T, (0, 0, distance))


@cache
def view_lookup(count: int) -> np.ndarray:
    """(6, N, N) int16: the nearest of `view_directions(count)` for each cell of a cube around the origin."""
    from scipy.spatial import cKDTree

    steps = (np.arange(LOOKUP_CELLS) + 0.5) / LOOKUP_CELLS * 2 - 1
    a, b = np.meshgrid(steps, steps, indexing="ij")
    cells = np.array([np.roll(np.stack([a * 0 + s, a, b], -1), axis, -1) for axis in range(3) for s in (1, -1)])
    cells /= np.linalg.norm(cells, axis=-1, keepdims=True)
    return cKDTree(view_directions(count)).query(cells)[1].astype(np.int16)


@leaf
def nearest_view(lookup: np.ndarray, T_camera_part: np.ndarray) -> int:
    """The stored view nearest to where the camera stands in the part's frame."""
    T = T_camera_part
    x = -(T[0, 0] * T[0, 3] + T[1, 0] * T[1, 3] + T[2, 0] * T[2, 3])
    y = -(T[0, 1] * T[0, 3] + T[1, 1] * T[1, 3] + T[2, 1] * T[2, 3])
    z = -(T[0, 2] * T[0, 3] + T[1, 2] * T[1, 3] + T[2, 2] * T[2, 3])
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        side, main, a, b = 0, x, y, z
    elif abs(y) >= abs(z):
        side, main, a, b = 2, y, z, x
    else:
        side, main, a, b = 4, z, x, y
    if not abs(main) > 0:
        return 0
    last = lookup.shape[1] - 1
    row, column = int((a / abs(main) + 1) / 2 * (last + 1)), int((b / abs(main) + 1) / 2 * (last + 1))
    return int(lookup[side + (main < 0), max(0, min(row, last)), max(0, min(column, last))])


def likeness(T_cameras_part: np.ndarray) -> np.ndarray:
    """(V, V) 0 to 1 for how far the errors of (V, 4, 4) views of a part are alike. From one side they are the same."""
    sights = np.einsum("vi,vij->vj", T_cameras_part[:, :3, 3], T_cameras_part[:, :3, :3])
    sights /= np.linalg.norm(sights, axis=1, keepdims=True)
    return np.exp((sights @ sights.T - 1) / SAME_SIGHT**2)
