"""Rigid motions as 4x4 matrices. `T_a_b` takes points from frame b to frame a."""

import numpy as np
from scipy.spatial.transform import Rotation

from partpose.services.errors import InputError

RIGID_TOLERANCE = 2e-3  # passes a rotation typed with three decimals, refuses any scale that matters


def pose(rotation: np.ndarray | None = None, translation: np.ndarray | tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """A (4, 4) motion from a (3, 3) rotation and a (3,) translation."""
    matrix = np.eye(4)
    if rotation is not None:
        matrix[:3, :3] = rotation
    matrix[:3, 3] = translation
    return matrix


def turn(rotation_vector: np.ndarray, pivot: np.ndarray | tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """The (4, 4) rotation about an axis through `pivot`, by the vector's length in radians."""
    rotation = Rotation.from_rotvec(np.array(rotation_vector, float)).as_matrix()
    return pose(rotation, np.asarray(pivot) - rotation @ pivot)


def invert(T_a_b: np.ndarray) -> np.ndarray:
    """`T_b_a`."""
    return pose(T_a_b[:3, :3].T, -T_a_b[:3, :3].T @ T_a_b[:3, 3])


def transform(T_a_b: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) points of frame b, in frame a."""
    return points @ T_a_b[:3, :3].T + T_a_b[:3, 3]


def angle_between(T_a: np.ndarray, T_b: np.ndarray) -> float:
    """The angle in radians of the rotation from one pose to another."""
    return float(np.arccos(np.clip((np.sum(T_a[:3, :3] * T_b[:3, :3]) - 1) / 2, -1, 1)))


def frame_along(direction: np.ndarray) -> np.ndarray:
    """A (3, 3) rotation whose third column is `direction`, normalised."""
    z = direction / np.linalg.norm(direction)
    x = np.eye(3)[np.argmin(np.abs(z))]
    x = x - z * (x @ z)
    x /= np.linalg.norm(x)
    (a, b, c), (d, e, f) = x.tolist(), z.tolist()  # NumPy's cross product would take a tenth of a model's training
    return np.array([[a, e * c - f * b, d], [b, f * a - d * c, e], [c, d * b - e * a, f]])


def orthonormal(T_a_b: np.ndarray) -> np.ndarray:
    """The rigid motion nearest to a (4, 4) matrix."""
    u, _, vt = np.linalg.svd(np.asarray(T_a_b[:3, :3], float))
    return pose(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt, T_a_b[:3, 3])


def checked_pose(value: object, name: str) -> np.ndarray:
    """A user's nested list as a rigid motion, or an error that names the field."""
    try:
        matrix = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        matrix = np.zeros(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a 4x4 nested list of numbers, row by row.")
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-9:
        raise InputError(f"{name} must end in the row 0, 0, 0, 1. If it is column-major, transpose it.")
    rotation = matrix[:3, :3]
    if np.abs(rotation).max() > 2 or np.abs(rotation @ rotation.T - np.eye(3)).max() > RIGID_TOLERANCE:
        raise InputError(f"{name} is scaled or sheared. Its upper left 3x3 must be a pure rotation.")
    if np.linalg.det(rotation) < 0:
        raise InputError(f"{name} is a mirror image. Both of its frames must be right-handed.")
    return orthonormal(matrix)
