"""Lateral feature shifts (section 2.2): one for each feature, or each half of an ellipse, shared by both images."""

import numpy as np

from partpose.services.jit import kernel
from partpose.services.stereo.likelihood import COST, OFFSET, PEAKS, STRENGTH, TRUNCATION
from partpose.services.stereo.projection import GROUP, GROUPS_PER_FEATURE, OUTLINE, PIXELS, SCALE, SLACK, Wire
from partpose.services.stereo.wireframe import SHIFT_MM

BOUND_PX = 3.0  # the largest shift
BIN_PX = 0.25
BINS = 2 * int(BOUND_PX / BIN_PX) + 1
RUN_PX = 4.0  # points along an edge are independent this far apart
SHIFT_PX = 0.25  # the prior's width for a sharp edge: exposure and the tone curve move even that
CREASE_SHARE, OUTLINE_SHARE = 0.4, 0.15  # and what each mm of edge radius adds: light slides round a blunt crease
PRIOR_WEIGHT, PRIOR_SHARE = 2.0, 0.05  # the second grows with the evidence, or a long feature would ignore its prior
HALF_STRENGTH = 8.0  # in units of the noise: of two ridges that fit, the stronger is likelier the feature's


@kernel
def group_rows(
    wire: Wire, rows: np.ndarray, split: int, rounding: float, shared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the groups that shift as one, and the width in pixels of each group's prior.

    Cameras that look from different sides see different shifts, so they share none.
    """
    size, features = GROUPS_PER_FEATURE * len(wire.features), wire.features
    numbers, groups, count = np.full(2 * size, -1, np.int64), np.empty(len(rows), np.int64), 0
    sums = np.zeros((len(rows), 2))
    for n in range(len(rows)):
        key = int(rows[n, GROUP]) + (0 if shared or n < split else size)
        if numbers[key] < 0:
            numbers[key], count = count, count + 1
        groups[n] = numbers[key]
        blunt = rounding * (OUTLINE_SHARE if rows[n, OUTLINE] else CREASE_SHARE) * rows[n, SCALE]
        learned = features[int(rows[n, GROUP]) // GROUPS_PER_FEATURE, SHIFT_MM] * rows[n, SCALE]
        sums[groups[n], 0] += rows[n, SLACK] ** 2 + (learned**2 if learned > 0 else SHIFT_PX**2 + blunt**2)
        sums[groups[n], 1] += 1
    sigmas = np.empty(count)
    for group in range(count):
        sigmas[group] = np.sqrt(sums[group, 0] / sums[group, 1])
    return groups, sigmas


@kernel
def best_shifts(
    rows: np.ndarray, peaks: np.ndarray, groups: np.ndarray, sigmas: np.ndarray, width: float
) -> np.ndarray:
    """For each group the bounded shift, in pixels, with the least truncated cost under a heavy-tailed prior."""
    gains, steep = np.zeros((len(sigmas), 32), np.float32), np.float32(BIN_PX**2 / (2 * width * width))
    for n in range(len(rows)):
        group, length = groups[n], min(rows[n, PIXELS] / RUN_PX, 1.0)
        for slot in range(PEAKS):
            depth = np.float32(TRUNCATION - peaks[n, slot, COST])
            if depth > 0:
                centre = np.float32(peaks[n, slot, OFFSET] / BIN_PX + BINS // 2)
                weight = np.float32(length * (1 - 0.5 / (1 + abs(peaks[n, slot, STRENGTH]) / HALF_STRENGTH)))
                for k in range(32):  # a fixed count, so that it runs on whole vector registers
                    gap = np.float32(k) - centre
                    gains[group, k] += weight * max(depth - steep * gap * gap, np.float32(0))
    shifts = np.zeros(len(sigmas))
    for group in range(len(sigmas)):
        best, most = np.float64(gains[group, BINS // 2]), 0.0
        for k in range(BINS):
            most = max(most, gains[group, k])
        for k in range(BINS):
            if gains[group, k] > best:
                shift = (k - BINS // 2) * BIN_PX
                prior = (PRIOR_WEIGHT + PRIOR_SHARE * most) * np.log(1 + (shift / (sigmas[group] + width)) ** 2)
                if gains[group, k] - prior > best:
                    best, shifts[group] = gains[group, k] - prior, shift
    return shifts
