"""Where a picture shows the outlines and creases of parts, rather than glints, shading, threads or shadows.

It is a small convolutional network, fitted by `benchmarks.tracer`. Its answer at a pixel is the chance of such an edge
times (cos 2a, sin 2a), for a normal at the angle a, as an edge has no sign.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from partpose.services.recognise.eye import convolved

WEIGHTS = Path(__file__).with_name("tracer.npz")
LAYERS = (4, 2), (3, 1), (3, 1), (3, 1)  # each one's side and stride
AROUND_PX, GREY_UNIT = 31, 20  # a pixel enters by how far it lies from the mean around it
BAND_PX, HALO_PX = 96, 8  # lines at a time, so that they stay in the cache


@cache
def _weights() -> list[np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return list(stored.values())


def contrasts(levels: np.ndarray) -> np.ndarray:
    """The network's (H, W) float32 input, from `Picture.levels`."""
    return (levels - cv2.boxFilter(levels, cv2.CV_32F, (AROUND_PX, AROUND_PX))) / np.float32(GREY_UNIT)


def trace(levels: np.ndarray) -> np.ndarray:
    """(H, W, 2) float32."""
    (*layers, output), (height, width), bands = _weights(), levels.shape, []
    padded = np.pad(contrasts(levels), ((HALO_PX, HALO_PX + height % 2), (0, width % 2)))
    for top in range(0, height, BAND_PX):
        maps = padded[top : top + BAND_PX + 2 * HALO_PX, :, None]
        for weights, shape in zip(layers, LAYERS, strict=True):
            maps = convolved(maps, weights, *shape)
        bands.append(maps[HALO_PX // 2 : -HALO_PX // 2] @ output)
    return np.ascontiguousarray(cv2.resize(np.concatenate(bands), None, fx=2, fy=2)[:height, :width])
