"""Gauss-Newton on a pose, for both sensors.

A step is (x, y, z, rx, ry, rz) along the camera's axes, turning about the part's centre. A `system` is a (6, 7) array:
the upper triangle of the Hessian, then the gradient in the last column.
"""

import math

import numpy as np

from partpose.services.jit import inner, leaf

Vector = tuple[float, float, float]

# Of the mean curvature: a direction that the data leaves free stays where it is. Few edges may hold a turn.
SHIFT_DAMPING, TURN_DAMPING = 1e-3, 3e-4
_IDENTITY, _UPPER = np.eye(6), np.triu(np.ones((6, 6), bool))


@inner
def rotate(T: np.ndarray, vectors: np.ndarray, index: int) -> Vector:
    """Row `index` of (N, 3) vectors, turned by a pose."""
    x, y, z = vectors[index, 0], vectors[index, 1], vectors[index, 2]
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z,
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z,
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z,
    )


@inner
def row(vectors: np.ndarray, index: int) -> Vector:
    """The first three numbers of a row."""
    return np.float64(vectors[index, 0]), np.float64(vectors[index, 1]), np.float64(vectors[index, 2])


@inner
def handedness(T: np.ndarray) -> float:
    """1, or -1 for a pose that mirrors its part."""
    return 1.0 if dot(cross(row(T, 0), row(T, 1)), row(T, 2)) > 0 else -1.0


@inner
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def lorentzian_weight(residual: float, sigma: float) -> float:
    """The weight under which least squares minimises log(1 + (z / sigma)² / 2): Wheeler and Ikeuchi, equation 8."""
    return 1 / (1 + 0.5 * (residual / sigma) ** 2)


@inner
def add_row(system: np.ndarray, arm: Vector, gradient: Vector, residual: float, weight: float) -> None:
    """Add a residual that grows by `gradient` per mm that a point moves; `arm` leads from the part's centre to it."""
    moment = cross(arm, gradient)
    terms = (gradient[0], gradient[1], gradient[2], moment[0], moment[1], moment[2], residual)
    for i in range(6):
        weighted = weight * terms[i]
        for j in range(i, 7):
            system[i, j] += weighted * terms[j]


@leaf
def take_step(system: np.ndarray, T_camera_part: np.ndarray, radius: float) -> float:
    """Solve the system, which is used up, and move the pose in place. Returns about how far the part moved, in mm."""
    trace = 0.0
    for i in range(3):
        trace += system[i, i] + system[i + 3, i + 3] / radius**2
    if not trace > 0:
        return 0.0
    for i in range(3):
        system[i, i] += SHIFT_DAMPING * trace / 6
        system[i + 3, i + 3] += TURN_DAMPING * trace / 6 * radius**2
    for i in range(6):
        for j in range(i + 1, 6):
            factor = system[i, j] / system[i, i]
            for k in range(j, 7):
                system[j, k] -= factor * system[i, k]
    for i in range(5, -1, -1):
        for j in range(i + 1, 6):
            system[i, 6] -= system[i, j] * system[j, 6]
        system[i, 6] /= system[i, i]
    shift, spin = (-system[0, 6], -system[1, 6], -system[2, 6]), (-system[3, 6], -system[4, 6], -system[5, 6])
    move(T_camera_part, shift, spin)
    return math.sqrt(dot(shift, shift)) + radius * math.sqrt(dot(spin, spin))


@leaf
def take_steps(systems: np.ndarray, poses: np.ndarray, radius: float) -> None:
    for index in range(len(poses)):
        take_step(systems[index], poses[index], radius)


@leaf
def move(T_camera_part: np.ndarray, shift: Vector, spin: Vector) -> None:
    """Shift a pose in place, and turn it about its own origin by a rotation vector (Rodrigues)."""
    T = T_camera_part
    angle = max(math.sqrt(dot(spin, spin)), 1e-12)
    sine, versine = math.sin(angle) / angle, (1 - math.cos(angle)) / angle**2
    for column in range(3):
        once = cross(spin, (T[0, column], T[1, column], T[2, column]))
        twice = cross(spin, once)
        for axis in range(3):
            T[axis, column] += sine * once[axis] + versine * twice[axis]
        T[column, 3] += shift[column]


def isotropic(deviation: float, radius: float, spin_axes: np.ndarray) -> np.ndarray:
    """The (6, 6) covariance of a pose that is off by `deviation` mm in every way, at `radius`, but for its symmetry."""
    spread = np.eye(6)
    spread[3:, 3:] = (np.eye(3) - spin_axes.T @ spin_axes) / radius**2
    return deviation**2 * spread


def covariance(system: np.ndarray, radius: float, spin_axes: np.ndarray) -> tuple[np.ndarray, float]:
    """The (6, 6) covariance from a system weighted by 1 / variance, and its worst standard deviation in mm at `radius`.

    Turns about the (K, 3) camera-frame `spin_axes` change nothing, by symmetry, and get no variance.
    A direction that the data leaves free gets the part's own size.
    """
    scale = np.array([1, 1, 1, radius, radius, radius])
    scales, matters = scale[:, None] * scale, _IDENTITY.copy()
    matters[3:, 3:] -= spin_axes.T @ spin_axes
    hessian = np.where(_UPPER, system[:, :6], system[:, :6].T) / scales
    stiffness, ways = np.linalg.eigh(matters @ hessian @ matters)
    ways = matters @ ways / np.sqrt(np.maximum(stiffness, 0) + 1 / radius**2)
    return ways @ ways.T / scales, math.sqrt((ways * ways).sum(axis=0).max())
