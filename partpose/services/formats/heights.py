"""A profiler's heights on a regular grid, as a cloud with z up."""

from collections.abc import Sequence

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.points import Points

UNEVEN = 0.25  # of an axis's step: what rounding its printed values may add
SMALLEST_INT16 = -32768


def without_numbering(matrix: np.ndarray) -> np.ndarray:
    """A table without the row and column that number it, as pandas and R write them. `Y\\X` marks true axes."""
    if min(matrix.shape) < 3 or np.isneginf(matrix[0, 0]):
        return matrix
    has_header, has_index = (
        line[0] in (0, 1, 2) and (np.diff(line) == 1).all() for line in (matrix[0, 1:], matrix[1:, 0])
    )
    return matrix if has_header != has_index and axes_of(matrix) else matrix[int(has_header) :, int(has_index) :]


def axes_of(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """x from the first row and y from the first column, if they are evenly spaced and no edge of a sloping plane."""
    if min(matrix.shape) < 4 or not (np.isfinite(matrix[0, 1:]).all() and np.isfinite(matrix[1:, 0]).all()):
        return None
    for table in matrix, matrix.T:
        steps = np.diff(table[0, 1:])
        if not (np.abs(steps - steps.mean()) < UNEVEN * abs(steps.mean())).all() and not _is_named_axis(table, steps):
            return None
    is_plane = (np.abs(np.diff(matrix[:3, 1:], 2, axis=0)) < np.abs(matrix[0, 2] - matrix[0, 1])).mean() > 0.9
    return None if is_plane else (matrix[0, 1:], matrix[1:, 0])


def _is_named_axis(table: np.ndarray, steps: np.ndarray) -> bool:
    """Beside a blank or labelled corner it need only keep its direction: an encoder's steps vary."""
    return not np.isfinite(table[0, 0]) and bool((steps > 0).all() or (steps < 0).all())


def pitched_axes(shape: tuple[int, ...], pitch: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    if len(pitch) != 2 or not all(1e-6 < abs(step) < 1e6 for step in pitch):
        raise InputError("`pitch_mm` must be two numbers other than 0: the steps along a row and from row to row.")
    return np.arange(shape[1]) * pitch[0], np.arange(shape[0]) * pitch[1]


def on_axes(heights: np.ndarray, x: np.ndarray, y: np.ndarray, scale: float = 1.0) -> Points:
    """`heights` times `scale` are in the axes' unit."""
    z = np.where(_is_missing(heights), np.nan, heights * float(scale))
    return Points(np.stack(np.broadcast_arrays(x, y[:, None], z), axis=-1).reshape(-1, 3), (len(y), len(x)))


def _is_missing(heights: np.ndarray) -> np.ndarray:
    """Profilers write 0 in unsigned counts, and else the smallest int16 or a negative run of nines: -99.9999."""
    if heights.dtype.kind == "u":
        return (heights == 0) | (heights == np.iinfo(heights.dtype).max)
    missing, low = heights == SMALLEST_INT16, np.isfinite(heights) & (heights < -10)
    missing[low] |= np.log10(-heights[low].astype(float)) % 1 > np.log10(9.9989)
    return missing
