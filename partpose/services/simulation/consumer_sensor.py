"""What a cheap depth camera does to a scan: it matches blocks of a speckle pattern, not single pixels."""

import cv2
import numpy as np


def degrade(depth: np.ndarray, noise_mm: float, seed: int = 0) -> np.ndarray:
    """An (H, W) float32 scan with ragged, fattened edges, smooth noise, a slow warp and depth in steps.

    `noise_mm` holds at the scan's median depth. The seed also draws how strong each fault is.
    """
    rng, shape = np.random.default_rng(seed), depth.shape

    def field(width_px: float) -> np.ndarray:
        coarse = rng.standard_normal((int(shape[0] / width_px) + 2, int(shape[1] / width_px) + 2), np.float32)
        return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)

    v, u = np.indices(shape, np.float32)
    ragged, lumpy = rng.uniform(0.4, 1.4), rng.uniform(0, 2.5)
    u, v = (axis + ragged * field(5) + lumpy * field(20) for axis in (u, v))
    depth = cv2.remap(depth, u, v, cv2.INTER_NEAREST)
    for _ in range(rng.integers(3)):
        nearest = cv2.erode(np.where(depth > 0, depth, np.float32(1e9)), np.ones((3, 3), np.uint8))
        depth = np.where((nearest < 1e9) & ((depth == 0) | (depth - nearest > 10 * noise_mm)), nearest, depth)
    depth = cv2.bilateralFilter(depth, 13, noise_mm * rng.uniform(5, 40), rng.uniform(1.5, 4.5)) * (depth > 0)
    middle = np.median(depth[depth > 0])
    errors = 0.9 * field(rng.uniform(2.5, 6)) + rng.uniform(0.3, 2.5) * field(rng.uniform(15, 60))
    depth = np.maximum(depth + noise_mm * (depth / middle) ** 2 * errors, 1e-3)
    step = noise_mm * rng.uniform(0.5, 2.5) / middle**2
    return np.where(depth > middle / 10, 1 / (np.maximum(np.rint(1 / depth / step), 1) * step), 0).astype(np.float32)
