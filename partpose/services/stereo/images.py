"""Both images made ready: lens distortion removed, gradients, their noise, and sub-pixel edges."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.jit import kernel
from partpose.services.stereo.edges import Edges, find_edges

MOST_PIXELS = 2_400_000  # larger images are reduced: it bounds time and memory
WIDEST_CANVAS = 0.15  # share of the image added on each side, at most, to keep what a barrel lens saw
FINDING_BLUR_PX = 1.1  # faint edges must stand out from the noise
FITTING_BLUR_PX = 0.8  # edges two pixels apart must not move each other
GAIN = 64  # gradients are int16, in 1/64 of a grey level per pixel
RIM_PX = 4  # the filter's reach, and one more
LEAST_NOISE = 0.12 * GAIN  # what rounding to whole grey levels does to a gradient
QUIET_SHARE = 0.3  # at least this much of an image is free of edges


@dataclass(frozen=True, eq=False)
class Image:
    """One image as an ideal pinhole would have taken it."""

    camera: Camera
    grey: np.ndarray  # (H, W) uint8
    gradient: np.ndarray  # (H, W, 2) int16, zero where the real camera saw nothing
    inside: np.ndarray  # (H, W) uint8, zero there
    noise: float  # standard deviation of either component of the gradient
    edges: Edges


def prepare(grey: np.ndarray, camera: Camera) -> Image:
    """Undistort, differentiate and find edges."""
    reduction = int(np.ceil(np.sqrt(grey.size / MOST_PIXELS)))
    if reduction > 1:
        height, width = grey.shape[0] // reduction, grey.shape[1] // reduction
        grey = cv2.resize(
            grey[: height * reduction, : width * reduction], (width, height), interpolation=cv2.INTER_AREA
        )
        K = camera.K / ((reduction,), (reduction,), (1,))
        K[:2, 2] += 0.5 / reduction - 0.5
        camera = Camera(width, height, K, camera.D)
    ideal, maps, inside = _lens(camera.width, camera.height, tuple(camera.K.ravel()), tuple(camera.D.ravel()))
    if maps:
        grey = cv2.remap(grey, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    grey = np.ascontiguousarray(grey)
    usable = (inside[::7, ::7] > 0) & (grey[::7, ::7] % 255 > 0)
    soft = _gradient(grey, inside, FINDING_BLUR_PX)
    edges = find_edges(soft, _noise(soft[::7, ::7], usable))
    gradient = _gradient(grey, inside, FITTING_BLUR_PX)
    return Image(ideal, grey, gradient, inside, _noise(gradient[::7, ::7], usable), edges)


def _gradient(grey: np.ndarray, inside: np.ndarray, blur: float) -> np.ndarray:
    steps = np.arange(-2, 3)
    smooth = np.exp(-0.5 * (steps / blur) ** 2)
    slope, smooth = GAIN * steps * smooth / (steps**2 @ smooth), smooth / smooth.sum()
    across, down = (cv2.sepFilter2D(grey, cv2.CV_16S, *taps) for taps in ((slope, smooth), (smooth, slope)))
    return _interleave(across, down, inside)


def _noise(gradient: np.ndarray, usable: np.ndarray) -> float:
    """From a low quantile of the gradient's length, which noise alone gives a Rayleigh distribution."""
    lengths = np.hypot(gradient[..., 0], gradient[..., 1])[usable]
    rank = int(QUIET_SHARE * len(lengths))
    quiet = float(np.partition(lengths, rank)[rank]) if len(lengths) else 0.0
    return max(quiet / float(np.sqrt(-2 * np.log(1 - QUIET_SHARE))), LEAST_NOISE)


@lru_cache(maxsize=4)
def _lens(
    width: int, height: int, matrix: tuple[float, ...], distortion: tuple[float, ...]
) -> tuple[Camera, tuple[np.ndarray, ...], np.ndarray]:
    """The ideal camera, the maps that fill its image (none if it is the real one), and where they are valid."""
    K, D = np.reshape(matrix, (3, 3)), np.array(distortion)
    ideal = Camera(width, height, K)
    inside: np.ndarray = np.ones((height, width), np.uint8)
    maps: tuple[np.ndarray, ...] = ()
    if D.any():
        size = np.array([width, height])
        rim = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)]) * (size - 1)
        rim = np.nan_to_num(cv2.undistortPoints(rim[:, None], K, D, P=K)[:, 0])
        before = np.clip(-rim.min(axis=0), 0, WIDEST_CANVAS * size).astype(int)
        after = np.clip(rim.max(axis=0) - size, 0, WIDEST_CANVAS * size).astype(int)
        shifted = K.copy()
        shifted[:2, 2] += before
        wide, high = (int(side) for side in size + before + after)
        ideal = Camera(wide, high, shifted)
        maps = cv2.initUndistortRectifyMap(K, D, np.eye(3), shifted, (wide, high), cv2.CV_32FC1)
        inside = cv2.remap(inside, maps[0], maps[1], cv2.INTER_NEAREST)
    return ideal, maps, cv2.erode(inside, np.ones((2 * RIM_PX + 1,) * 2), borderValue=(0,))


@kernel
def _interleave(across: np.ndarray, down: np.ndarray, inside: np.ndarray) -> np.ndarray:
    gradient = np.empty(2 * across.size, np.int16)
    xs, ys, valid = across.ravel(), down.ravel(), inside.ravel()
    for pixel in range(across.size):
        gradient[2 * pixel], gradient[2 * pixel + 1] = xs[pixel] * valid[pixel], ys[pixel] * valid[pixel]
    return gradient.reshape(across.shape[0], across.shape[1], 2)
