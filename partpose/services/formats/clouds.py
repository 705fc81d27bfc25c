"""Point clouds of every format, in millimetres and without their invalid points."""

from collections.abc import Sequence

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.units import FARTHEST_MM, millimetres_per
from partpose.services.jit import kernel
from partpose.services.observations import Cloud

SINGLE_PRECISION_MM = 16_384  # up to here float32 resolves a micrometre
AT_THE_SENSOR_MM = 0.01  # a cloud moved into the robot's frame has its all-zero points here


def to_cloud(
    points: np.ndarray,
    filename: str,
    units: str | None,
    file_viewpoint: np.ndarray | None = None,
    viewpoint: Sequence[float] | np.ndarray | None = None,
) -> Cloud:
    """(N, 3) `points` and `file_viewpoint` are in `units`. `viewpoint` is in millimetres, and overrides the file's."""
    scale = millimetres_per(units, f"the coordinates in {filename!r}")
    if viewpoint is not None:
        origin = _checked_viewpoint(viewpoint, "`viewpoint`")
    elif file_viewpoint is not None:
        origin = _checked_viewpoint(file_viewpoint, f"The viewpoint in {filename!r}") * scale
    else:
        origin = np.zeros(3)
    is_single = points.dtype.kind == "f" and points.dtype.itemsize <= 4
    with np.errstate(all="ignore"):
        points = np.require(points, np.float32 if is_single else np.float64, ["C", "ALIGNED", "WRITEABLE"])
    count, reach = _keep_valid(points, scale, origin)
    valid = points[:count]
    if reach > SINGLE_PRECISION_MM:
        return Cloud(np.multiply(valid, scale, dtype=np.float64), origin)
    if scale != 1:
        valid *= scale
    return Cloud(valid.astype(np.float32, copy=False), origin)


def _checked_viewpoint(value: Sequence[float] | np.ndarray, name: str) -> np.ndarray:
    try:
        point = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        point = np.zeros(0)
    if point.shape != (3,) or not (np.abs(point) < FARTHEST_MM).all():
        raise InputError(f"{name} must be three finite numbers: where the sensor stood, in the cloud's frame.")
    return point


@kernel
def _keep_valid(points: np.ndarray, scale: float, viewpoint: np.ndarray) -> tuple[int, float]:
    """Moves the valid rows of (N, 3) `points` to the front. Returns their count and largest coordinate in mm."""
    count, reach = 0, 0.0
    for row in range(len(points)):
        x, y, z = points[row, 0] * scale, points[row, 1] * scale, points[row, 2] * scale
        from_sensor = abs(x - viewpoint[0]) + abs(y - viewpoint[1]) + abs(z - viewpoint[2])
        if 0 < abs(x) + abs(y) + abs(z) < FARTHEST_MM and from_sensor > AT_THE_SENSOR_MM:
            reach = max(reach, abs(x), abs(y), abs(z))
            for axis in range(3):
                points[count, axis] = points[row, axis]
            count += 1
    return count, reach
