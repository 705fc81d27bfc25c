"""Whether a picture lies on its scan's own pixels: the scan's steps should run along the picture's edges."""

import cv2
import numpy as np

from partpose.services.errors import InputError
from partpose.services.image.picture import GAIN

SIDE = 256  # both are compared at about this width
STEP = 3.0  # reduced pixels' widths: a jump in depth that counts half
FEWEST_EDGES = 300  # reduced pixels in each: fewer cannot show that the two disagree
NEAR = 1  # reduced pixels by which a registered picture may be off
REGISTERED = 0.3  # a correlation that needs no further look
CHANCE = 3.0  # standard deviations of the correlation over all shifts
BETTER = 1.5  # times the correlation as it is, that another shift must reach


def check_registration(gradient: np.ndarray, depth: np.ndarray, focal: float) -> None:
    """Raise if the picture plainly fits better when shifted, or shows another scene."""
    here, best, chance, shift = agreement(gradient, depth, focal)
    if best > BETTER * here:
        moved = (
            f" They would meet if it were moved by ({shift[0]}, {shift[1]}) pixels."
            if best > 2 * CHANCE * chance
            else ""
        )
        raise InputError(
            f"`image` is not registered to the scan: its edges do not lie on the scan's.{moved} Send the sensor's own "
            "picture of this scan, on the depth's pixels, or leave `image` out."
        )


def agreement(gradient: np.ndarray, depth: np.ndarray, focal: float) -> tuple[float, float, float, tuple[int, int]]:
    """The correlation of the two's edges as they are, at the best shift, and by chance; and that shift."""
    skip = max(1, round(max(depth.shape) / SIDE))
    steps = _steps(np.ascontiguousarray(depth[skip // 2 :: skip, skip // 2 :: skip]), focal / skip)
    half = max(skip // 2, 1)
    x, y = cv2.split(np.ascontiguousarray(gradient[::half, ::half]).astype(np.float32))
    edges = cv2.resize(_orientations(x, y, 2.0 * GAIN), steps.shape[1::-1], interpolation=cv2.INTER_AREA)
    norm = np.sqrt(np.vdot(steps, steps) * np.vdot(edges, edges))
    if (
        min(np.vdot(steps, steps), 16 * np.vdot(edges, edges)) < FEWEST_EDGES
        or np.vdot(steps, edges) > REGISTERED * norm
    ):
        return 1.0, 1.0, 0.0, (0, 0)
    first, second = cv2.dft(steps), cv2.dft(edges)
    shifts = (
        np.fft.fftshift(cv2.idft(cv2.mulSpectrums(first, second, 0, conjB=True), flags=cv2.DFT_SCALE)[..., 0]) / norm
    )
    (v, u), (line, column) = np.array(shifts.shape) // 2, np.unravel_index(shifts.argmax(), shifts.shape)
    here = shifts[v - NEAR : v + NEAR + 1, u - NEAR : u + NEAR + 1].max()
    return float(here), float(shifts.max()), float(shifts.std()), (int(column - u) * skip, int(line - v) * skip)


def _steps(depth: np.ndarray, focal: float) -> np.ndarray:
    """A shadow takes the depth behind it, so that its step lies on the outline that casts it."""
    filled = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((9, 9), np.uint8)))
    known = cv2.erode((filled > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    x, y = (
        cv2.Sobel(filled, cv2.CV_32F, *order, scale=focal / 4) * known / (filled + 1e-9) for order in ((1, 0), (0, 1))
    )
    return _orientations(x, y, STEP)


def _orientations(x: np.ndarray, y: np.ndarray, half: float) -> np.ndarray:
    """(H, W, 2) gradients at twice their angle, which drops their sign, and of lengths that saturate at 1."""
    weight = 1 / (x * x + y * y + np.float32(half**2))
    return cv2.merge([(x * x - y * y) * weight, 2 * x * y * weight])
