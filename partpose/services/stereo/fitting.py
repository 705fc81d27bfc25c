"""The pose, and one lateral shift for each feature, that minimise equation 6 over both images.

Each round gives every feature its least costly shift, then takes a Gauss-Newton step on the pose and the shifts
together. A shift is shared by both images, so it takes up what lighting and blunt edges do, and leaves the
disparity to set the depth. Its prior is centred on what one edge radius, fitted with the pose, predicts.
"""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import cross, take_step
from partpose.services.jit import kernel
from partpose.services.stereo.likelihood import COST, OFFSET, PEAKS, STRENGTH, TRUNCATION, ridges
from partpose.services.stereo.projection import (
    GROUP,
    GROUPS_PER_FEATURE,
    OUTLINE,
    PIXELS,
    ROUNDING,
    SCALE,
    SLACK,
    Eye,
    Wire,
    arm_and_push,
    project,
)
from partpose.services.stereo.wireframe import SHIFT_MM

BOUND_PX = 3.0  # the largest lateral shift
BIN_PX = 0.25
BINS = 2 * int(BOUND_PX / BIN_PX) + 1
RIDGE_PX = 0.35  # the width of the edge potential about a ridge, once the pose is near
RUN_PX = 4.0  # points along an edge are independent this far apart
SHIFT_PX = 0.25  # the prior's width for a sharp edge: exposure and the tone curve move even that
CREASE_SHARE, OUTLINE_SHARE = 0.4, 0.15  # and what each mm of edge radius adds: light slides round a blunt crease
MOST_ROUNDING = 0.04  # of the diameter
SHIFT_FREEDOM = 4  # of the prior, Student's t: a highlight or a shadow may shift a feature far
BIAS_PX = 0.06  # the error that all points of one feature share in one image
SCATTER_PX = 0.1  # a strong edge point's own error
NOISE_PX = 2.2  # and what is added to one that is only as strong as the noise
STIFF = 1e6


class Fit(NamedTuple):
    """What the last round saw. Rows of the left image come first."""

    rows: np.ndarray  # (N, COLUMNS)
    split: int  # how many are of the left image
    shifts: np.ndarray  # (N,) pixels along each row's normal
    sigmas: np.ndarray  # (N,) the width of that shift's prior
    misses: np.ndarray  # (N,) pixels from there to the ridge that it took; NaN if none
    costs: np.ndarray  # (N,) equation 6, truncated
    weights: np.ndarray  # (N,) one over the variance
    system: np.ndarray  # (6, 7) of the pose alone
    rounding: float


@kernel
def fit(
    wire: Wire,
    eyes: tuple[Eye, Eye],
    T: np.ndarray,
    chosen: tuple[np.ndarray, np.ndarray],
    slack: np.ndarray,
    rounding: float,
    widths: np.ndarray,
    shifting: bool,
) -> Fit:
    """Refine `T_left_part` in place on each image's `chosen` samples: a round for each of the potential's `widths`.

    The last round only measures.
    """
    split = len(chosen[0])
    for turn, width in enumerate(widths):
        left, right = project(wire, chosen[0], eyes[0], T, rounding), project(wire, chosen[1], eyes[1], T, rounding)
        rows = np.concatenate((left, right))
        peaks = np.concatenate((ridges(left, eyes[0], BOUND_PX + width), ridges(right, eyes[1], BOUND_PX + width)))
        for n in range(len(rows)):
            rows[n, SLACK] = slack[n]
        groups, sigmas = _groups(wire, rows, split, rounding, eyes[0].midpoint == eyes[1].midpoint)
        shifts = best_shifts(rows, peaks, groups, sigmas, width) if shifting else np.zeros(len(sigmas))
        misses, costs, weights = _take_ridges(rows, split, peaks, groups, shifts, width)
        full = _normal_equations(rows, groups, shifts, sigmas if shifting else sigmas / STIFF, misses, weights)
        prior = 1 / wire.rounding[1] ** 2 if shifting else STIFF**2
        full[6, 6], full[6, 7] = full[6, 6] + prior, full[6, 7] + prior * (rounding - wire.rounding[0])
        if rounding <= 0 and full[6, 7] > 0:
            full[6, 6] = STIFF**2  # an edge is never sharper than sharp
        system = np.zeros((6, 7))
        for i in range(6):
            for j in range(i, 7):
                system[i, j] = full[i, j + (j == 6)] - full[i, 6] * (full[6, 7] if j == 6 else full[j, 6]) / full[6, 6]
        if turn < len(widths) - 1:
            take_step(system, T, wire.diameter / 2)
            pull = full[6, 7]
            for i in range(6):
                pull -= full[i, 6] * system[i, 6]
            rounding = min(max(rounding - pull / full[6, 6], 0.0), MOST_ROUNDING * wire.diameter)
    return Fit(rows, split, shifts[groups], sigmas[groups], misses, costs, weights, system, rounding)


@kernel
def _groups(wire: Wire, rows: np.ndarray, split: int, rounding: float, shared: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the groups that shift as one, and the width in pixels of each group's prior.

    Cameras that look from different sides see different shifts, so they share none.
    """
    size = GROUPS_PER_FEATURE * len(wire.features)
    numbers, groups, count = np.full(2 * size, -1, np.int64), np.empty(len(rows), np.int64), 0
    sums = np.zeros((len(rows), 2))
    for n in range(len(rows)):
        key = int(rows[n, GROUP]) + (0 if shared or n < split else size)
        if numbers[key] < 0:
            numbers[key], count = count, count + 1
        groups[n] = numbers[key]
        blunt = rounding * (OUTLINE_SHARE if rows[n, OUTLINE] else CREASE_SHARE) * rows[n, SCALE]
        learned = wire.features[int(rows[n, GROUP]) // GROUPS_PER_FEATURE, SHIFT_MM] * rows[n, SCALE]
        sums[groups[n], 0] += rows[n, SLACK] ** 2 + (learned**2 if learned > 0 else SHIFT_PX**2 + blunt**2)
        sums[groups[n], 1] += 1
    return groups, np.sqrt(sums[:count, 0] / sums[:count, 1])


@kernel
def best_shifts(
    rows: np.ndarray, peaks: np.ndarray, groups: np.ndarray, sigmas: np.ndarray, width: float
) -> np.ndarray:
    """For each group the bounded shift, in pixels, with the least truncated cost under a heavy-tailed prior."""
    gains, steep = np.zeros((len(sigmas), BINS)), BIN_PX**2 / (2 * width * width)
    for n in range(len(rows)):
        for slot in range(PEAKS):
            depth = TRUNCATION - peaks[n, slot, COST]
            if depth > 0:
                centre, half = peaks[n, slot, OFFSET] / BIN_PX + BINS // 2, np.sqrt(depth / steep)
                weight = min(rows[n, PIXELS] / RUN_PX, 1.0) * (1 - 1 / (2 + abs(peaks[n, slot, STRENGTH]) / 4))
                for k in range(max(int(centre - half + 1), 0), min(int(centre + half) + 1, BINS)):
                    gains[groups[n], k] += weight * (depth - steep * (k - centre) ** 2)
    shifts = np.zeros(len(sigmas))
    for group in range(len(sigmas)):
        best, most = gains[group, BINS // 2], gains[group].max()
        for k in range(BINS):
            if gains[group, k] > best:
                shift = (k - BINS // 2) * BIN_PX
                gain = gains[group, k] - (2 + 0.05 * most) * np.log(1 + (shift / (sigmas[group] + width)) ** 2)
                if gain > best:
                    best, shifts[group] = gain, shift
    return shifts


@kernel
def _take_ridges(
    rows: np.ndarray, split: int, peaks: np.ndarray, groups: np.ndarray, shifts: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each shifted row's miss, cost and weight. The `shifts` settle, in place, on the mean of their ridges."""
    misses, costs, weights = np.full(len(rows), np.nan), np.full(len(rows), TRUNCATION), np.zeros(len(rows))
    sums = np.zeros((len(shifts), 2, 2))
    for n in range(len(rows)):
        for slot in range(PEAKS):
            miss = peaks[n, slot, OFFSET] - shifts[groups[n]]
            cost = peaks[n, slot, COST] + miss * miss / (2 * width * width)
            if cost < costs[n]:
                variance = SCATTER_PX**2 + (NOISE_PX / peaks[n, slot, STRENGTH]) ** 2
                misses[n], costs[n] = miss, cost
                weights[n] = min(rows[n, PIXELS] / RUN_PX, 1.0) * (1 - cost / TRUNCATION) ** 2 / variance
        if weights[n] > 0:
            sums[groups[n], int(n >= split), 0] += weights[n]
            sums[groups[n], int(n >= split), 1] += weights[n] * misses[n]
    for n in range(len(rows)):
        if weights[n] > 0:
            g, side = groups[n], int(n >= split)
            both = (sums[g, 0, 1] + sums[g, 1, 1]) / (sums[g, 0, 0] + sums[g, 1, 0])
            apart = (sums[g, side, 1] / sums[g, side, 0] - both) * (width <= RIDGE_PX)
            weights[n] /= 1 + sums[g, side, 0] * (BIAS_PX**2 + (rows[n, SLACK] / 3) ** 2 + apart**2 / 2)
    return misses, costs, weights


@kernel
def _normal_equations(
    rows: np.ndarray,
    groups: np.ndarray,
    shifts: np.ndarray,
    sigmas: np.ndarray,
    misses: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """(8, 8) over the pose, the edge radius and the residual, with every shift eliminated (a Schur complement)."""
    full, sums, row = np.zeros((8, 8)), np.zeros((len(shifts), 9)), np.empty(8)
    for n in range(len(rows)):
        if weights[n] > 0:
            arm, push = arm_and_push(rows, n)
            row[0], row[1], row[2] = push
            row[3], row[4], row[5] = cross(arm, push)
            row[6], row[7] = rows[n, ROUNDING], -misses[n] - shifts[groups[n]]
            sums[groups[n], 8] += weights[n]
            for i in range(8):
                sums[groups[n], i] += weights[n] * row[i]
                for j in range(8):
                    full[i, j] += weights[n] * row[i] * row[j]
    for g in range(len(shifts)):
        if sums[g, 8] > 0:
            variance = sigmas[g] ** 2 * (
                1 + (shifts[g] / sigmas[g]) ** 2 / SHIFT_FREEDOM
            )  # Student's prior, reweighted
            for i in range(8):
                for j in range(8):
                    full[i, j] -= sums[g, i] * sums[g, j] / (sums[g, 8] + 1 / variance)
    return full
