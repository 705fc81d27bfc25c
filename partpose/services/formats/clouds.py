"""Point clouds of every format, in millimetres and without their invalid points."""

from collections.abc import Sequence

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.images import SAMPLED_VALUES, to_picture
from partpose.services.formats.points import Points
from partpose.services.formats.units import FARTHEST_MM, millimetres_per
from partpose.services.jit import kernel
from partpose.services.observations import Cloud

SINGLE_PRECISION_MM = 16_384  # up to here float32 resolves a micrometre
AT_THE_SENSOR_MM = 0.01  # a cloud moved into the robot's frame has its all-zero points here


def to_cloud(
    listed: Points, filename: str, units: str | None, viewpoint: Sequence[float] | np.ndarray | None = None
) -> Cloud:
    """`viewpoint` is in millimetres, and overrides the file's."""
    scale = millimetres_per(units, f"the coordinates in {filename!r}")
    if viewpoint is not None:
        origin = _checked_viewpoint(viewpoint, "`viewpoint`")
    elif listed.viewpoint is not None:
        origin = _checked_viewpoint(listed.viewpoint, f"The viewpoint in {filename!r}") * scale
    else:
        origin = np.zeros(3)
    is_single = listed.xyz.dtype.kind == "f" and listed.xyz.dtype.itemsize <= 4
    with np.errstate(all="ignore"):
        points = np.require(listed.xyz, np.float32 if is_single else np.float64, ["C", "ALIGNED", "WRITEABLE"])
    rows, reach = _keep_valid(points, scale, origin)
    valid = points[: len(rows)]
    if reach > SINGLE_PRECISION_MM:
        valid = np.multiply(valid, scale, dtype=np.float64)
    else:
        valid *= scale
        valid = valid.astype(np.float32, copy=False)
    picture = None if listed.picture is None else to_picture(listed.picture)
    pixels = rows if listed.pixels is None else listed.pixels[rows].astype(rows.dtype)
    if picture is None or not _shows_anything(picture, pixels):
        return Cloud(valid, origin)
    return Cloud(valid, origin, picture, pixels)


def _shows_anything(picture: np.ndarray, pixels: np.ndarray) -> bool:
    """One shade on all the points and another on the missing ones is a mask, and no picture."""
    shades = picture.reshape(-1, *picture.shape[2:])[pixels[:: len(pixels) // SAMPLED_VALUES + 1]]
    return not len(shades) or bool((shades != shades[0]).any())


def _checked_viewpoint(value: Sequence[float] | np.ndarray, name: str) -> np.ndarray:
    try:
        point = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        point = np.zeros(0)
    if point.shape != (3,) or not (np.abs(point) < FARTHEST_MM).all():
        raise InputError(f"{name} must be three finite numbers: where the sensor stood, in the cloud's frame.")
    return point


@kernel
def _keep_valid(points: np.ndarray, scale: float, viewpoint: np.ndarray) -> tuple[np.ndarray, float]:
    """Moves the valid rows of (N, 3) `points` to the front. Returns where they were, and their reach in mm."""
    rows, count, reach = np.empty(len(points), np.int32), 0, 0.0
    for row in range(len(points)):
        x, y, z = points[row, 0] * scale, points[row, 1] * scale, points[row, 2] * scale
        from_sensor = abs(x - viewpoint[0]) + abs(y - viewpoint[1]) + abs(z - viewpoint[2])
        if 0 < abs(x) + abs(y) + abs(z) < FARTHEST_MM and from_sensor > AT_THE_SENSOR_MM:
            reach = max(reach, abs(x), abs(y), abs(z))
            for axis in range(3):
                points[count, axis] = points[row, axis]
            rows[count] = row
            count += 1
    return rows[:count], reach
