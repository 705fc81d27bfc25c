"""A depth image on other pixels, as when a lens is undone."""

import numpy as np

from partpose.services.jit import kernel

STEEPEST = 8.0  # depth change over a cell of four pixels, in pixel widths, up to which they lie on one surface


@kernel
def resampled_depth(depth: np.ndarray, u: np.ndarray, v: np.ndarray, focal: float) -> np.ndarray:
    """Interpolates within surfaces and takes the nearest pixel across their edges, so that no depth is invented.

    The maps `u` and `v`, (H, W) float32, say where each new pixel lies among the old ones.
    """
    (height, width), result = depth.shape, np.zeros(u.shape, np.float32)
    for row in range(u.shape[0]):
        for column in range(u.shape[1]):
            x, y = u[row, column], v[row, column]
            if not (-0.5 < x < width - 0.5 and -0.5 < y < height - 0.5):
                continue
            left, top = int(x), int(y)
            right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
            a, b, c, d = depth[top, left], depth[top, right], depth[bottom, left], depth[bottom, right]
            across, down, nearest = x - np.float32(left), y - np.float32(top), min(a, b, c, d)
            if (max(a, b, c, d) - nearest) * focal < STEEPEST * nearest:
                upper, lower = a + across * (b - a), c + across * (d - c)
                result[row, column] = upper + down * (lower - upper)
            else:
                result[row, column] = depth[bottom if down > 0.5 else top, right if across > 0.5 else left]
    return result
