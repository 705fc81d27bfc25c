"""A scan's picture as gradients, in units of the contrast around them."""

from typing import NamedTuple

import cv2
import numpy as np

from partpose.services.jit import kernel

GAIN = 256  # gradients are int16, and this is one as strong as the contrast around it
BLUR_PX = 1.0
LEAST_CONTRAST = 0.015  # of the brightness, per pixel: a weaker gradient is noise or shading
AROUND = 0.5  # of the mean gradient nearby, which an edge must also stand out from
CELL_PX, AROUND_CELLS = 4, 5
DARK = 10  # grey levels: below about this a camera shows mostly noise

_PER_LOG = 255 / np.log1p(255 / DARK)
_LOGARITHM = np.rint(np.log1p(np.arange(256) / DARK) * _PER_LOG).astype(np.uint8)
_STEPS = 64  # of a raw gradient, for each level of that logarithm per pixel


class Picture(NamedTuple):
    gradient: np.ndarray  # (H, W, 2) int16
    levels: np.ndarray  # (H, W) uint8: the logarithm of the brightness; 0 where it is black, or was not painted


NO_PICTURE = Picture(np.zeros((0, 0, 2), np.int16), np.zeros((0, 0), np.uint8))


def read_edges(picture: np.ndarray, depth: np.ndarray) -> Picture:
    """From a grey or BGR picture. The logarithm makes an edge in shadow count as one in the light."""
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    if picture.ndim == 3 and np.ptp(picture[::16, ::16], axis=2).max() < DARK:
        picture = grey
    taps, (height, width) = np.arange(-2, 3), depth.shape
    smooth = np.exp(-0.5 * (taps / BLUR_PX) ** 2)
    slope, smooth = _STEPS * taps * smooth / (taps**2 @ smooth), smooth / smooth.sum()
    levels = levels_of(picture)
    across, down = (cv2.sepFilter2D(levels, cv2.CV_16S, *kernels) for kernels in ((slope, smooth), (smooth, slope)))
    gradient, around = _strongest(across.reshape(height, width, -1), down.reshape(height, width, -1))
    scale = GAIN / (LEAST_CONTRAST * _PER_LOG * _STEPS + AROUND * cv2.blur(around, (AROUND_CELLS, AROUND_CELLS)))
    scale = cv2.resize(scale.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR)
    if is_painted(picture, depth):
        scale[cv2.dilate(cv2.inRange(picture, (0, 0, 0), (0, 0, 0)), np.ones((5, 5), np.uint8)) > 0] = 0
    _scale(gradient.ravel(), scale.ravel())
    return Picture(gradient, levels if picture is grey else levels_of(grey))


def levels_of(picture: np.ndarray) -> np.ndarray:
    """`Picture.levels`."""
    return cv2.LUT(picture, _LOGARITHM)


def is_painted(picture: np.ndarray, depth: np.ndarray) -> bool:
    """Whether a picture was made from the colours of the points, and so is black wherever they are missing."""
    gaps, unlit = depth[::8, ::8] == 0, np.atleast_3d(picture[::8, ::8]).max(axis=2) == 0
    return bool(np.count_nonzero(gaps & unlit) > 0.9 * np.count_nonzero(gaps))


@kernel
def _strongest(across: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (H, W, colours) slopes: the (H, W, 2) of the colour that changes most, and each cell's mean length."""
    height, width, colours = across.shape
    gradient = np.empty((height, width, 2), np.int16)
    around = np.zeros((height // CELL_PX + 1, width // CELL_PX + 1), np.float32)
    for v in range(height):
        for u in range(width):
            x, y = np.int32(across[v, u, 0]), np.int32(down[v, u, 0])
            for colour in range(1, colours):
                a, b = np.int32(across[v, u, colour]), np.int32(down[v, u, colour])
                stronger = a * a + b * b > x * x + y * y
                x, y = a if stronger else x, b if stronger else y
            gradient[v, u, 0], gradient[v, u, 1] = x, y
        for u in range(0, width * (v & 1), 2):
            length = np.sqrt(np.float32(gradient[v, u, 0]) ** 2 + np.float32(gradient[v, u, 1]) ** 2)
            around[v // CELL_PX, u // CELL_PX] += length * np.float32(4 / CELL_PX**2)
    return gradient, around


@kernel
def _scale(gradient: np.ndarray, scale: np.ndarray) -> None:
    for pixel in range(len(scale)):
        gradient[2 * pixel] = gradient[2 * pixel] * scale[pixel]
        gradient[2 * pixel + 1] = gradient[2 * pixel + 1] * scale[pixel]
