"""The pose, and the lateral shifts, that minimise equation 6 over both images.

Each round gives every feature its least costly shift, then takes a Gauss-Newton step on the pose and the shifts
together. Both images share a shift, so it takes up what lighting and blunt edges do, and leaves the disparity to set
the depth. Two more numbers are fitted with each pose: the radius to which the part's edges are rounded, on which the
shifts' prior is centred, and a drift of the disparity, which stands for an imperfect calibration.
"""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import cross, take_step
from partpose.services.jit import kernel
from partpose.services.stereo.likelihood import COST, OFFSET, PEAKS, STRENGTH, TRUNCATION, ridges
from partpose.services.stereo.projection import (
    NU,
    NV,
    PIXELS,
    ROUNDING,
    SCALE,
    SLACK,
    Eye,
    U,
    V,
    Wire,
    arm_and_push,
    project,
)
from partpose.services.stereo.shifts import BOUND_PX, RUN_PX, best_shifts, group_rows

RIDGE_PX = 0.35  # the width of the edge potential about a ridge, once the pose is near
STALE_PX = 0.8  # ridges are looked for again once the part has moved this far
MOST_ROUNDING = 0.04  # of the diameter
SHIFT_FREEDOM = 4  # of the shifts' prior, Student's t: a highlight or a shadow may shift a feature far
BIAS_PX, BIAS_SHARE = 0.05, 0.03  # the error that a feature's points share in one image, and what edge radius adds
SCATTER_PX = 0.1  # a strong edge point's own error
NOISE_PX = 2.2  # and what is added to one that is only as strong as the noise
DRIFT_RATIO = 0.5  # the width of the drift's prior, over the features' own discord between the images
TIGHT_PX, LOOSE_PX = 0.03, 2.0  # or at least this, for a good calibration and for one that has gone off
MOST_DRIFT_PX = 4.0
STIFF = 1e12
RADIUS, DRIFT, RESIDUAL = 6, 7, 8  # the normal equations' columns after the pose's


class Fit(NamedTuple):
    """What the last round saw. Rows of the left image come first."""

    rows: np.ndarray  # (N, COLUMNS)
    split: int  # how many are of the left image
    shifts: np.ndarray  # (N,) pixels along each row's normal
    sigmas: np.ndarray  # (N,) the width of that shift's prior
    misses: np.ndarray  # (N,) pixels from there to the ridge that it took; NaN if none
    costs: np.ndarray  # (N,) equation 6, truncated
    strengths: np.ndarray  # (N,) of that ridge, in units of the noise
    weights: np.ndarray  # (N,) one over the variance
    system: np.ndarray  # (6, 7) of the pose alone
    rounding: float  # mm
    drift: float  # pixels along the baseline, in the right image
    looseness: float  # the least width of the drift's prior


@kernel
def fit(
    wire: Wire,
    eyes: tuple[Eye, Eye],
    T: np.ndarray,
    chosen: tuple[np.ndarray, np.ndarray],
    slack: np.ndarray,
    start: tuple[float, float, float],
    widths: np.ndarray,
    shifting: bool,
) -> Fit:
    """Refine `T_left_part` in place on each image's `chosen` samples: a round for each of the potential's `widths`.

    `start` is the rounding, the drift and its looseness. The last round only measures.
    """
    (rounding, drift, looseness), split, shared = start, len(chosen[0]), eyes[0].midpoint == eyes[1].midpoint
    bx, by = eyes[1].T_eye_left[0, 3], eyes[1].T_eye_left[1, 3]
    epipolar = (shared * bx / (np.hypot(bx, by) + 1e-9), shared * by / (np.hypot(bx, by) + 1e-9))
    rows, peaks, moved = np.zeros((0, 0), np.float32), np.zeros((0, PEAKS, 3), np.float32), np.inf
    for turn, width in enumerate(widths):
        before = rows
        rows = np.concatenate(
            (project(wire, chosen[0], eyes[0], T, rounding), project(wire, chosen[1], eyes[1], T, rounding))
        )
        for n in range(len(rows)):
            rows[n, SLACK], slide = slack[n], drift * (n >= split)
            rows[n, U], rows[n, V] = rows[n, U] + slide * epipolar[0], rows[n, V] + slide * epipolar[1]
        moved += _follow(peaks, before, rows)
        if moved > STALE_PX:
            reach, moved = BOUND_PX + width, 0.0
            peaks = np.concatenate((ridges(rows[:split], eyes[0], reach), ridges(rows[split:], eyes[1], reach)))
        groups, sigmas = group_rows(wire, rows, split, rounding, shared)
        shifts = best_shifts(rows, peaks, groups, sigmas, width) if shifting else np.zeros(len(sigmas))
        misses, costs, strengths, weights = _take_ridges(rows, peaks, groups, shifts, width)
        discord = _share_errors(rows, split, groups, len(sigmas), misses, weights, rounding, width <= RIDGE_PX)
        full = _normal_equations(rows, split, epipolar, groups, shifts, sigmas * shifting, misses, weights)
        _eliminate(full, DRIFT, max(DRIFT_RATIO * discord, looseness) ** -2, drift)
        held = not shifting or (rounding <= 0 and full[RADIUS, RESIDUAL] > 0)  # an edge is never sharper than sharp
        _eliminate(
            full, RADIUS, STIFF if held else wire.rounding[1] ** -2, 0.0 if held else rounding - wire.rounding[0]
        )
        system = np.empty((6, 7))
        for i in range(6):
            for j in range(7):
                system[i, j] = full[i, j if j < 6 else RESIDUAL]
        if turn < len(widths) - 1:
            take_step(system, T, wire.diameter / 2)
            blunter, further = -full[RADIUS, RESIDUAL], -full[DRIFT, RESIDUAL]
            for i in range(6):
                blunter, further = blunter + full[RADIUS, i] * system[i, 6], further + full[DRIFT, i] * system[i, 6]
            blunter /= full[RADIUS, RADIUS]
            drift = min(
                max(drift + (further - full[DRIFT, RADIUS] * blunter) / full[DRIFT, DRIFT], -MOST_DRIFT_PX),
                MOST_DRIFT_PX,
            )
            rounding = min(max(rounding + blunter, 0.0), MOST_ROUNDING * wire.diameter)
    return Fit(
        rows,
        split,
        shifts[groups],
        sigmas[groups],
        misses,
        costs,
        strengths,
        weights,
        system,
        rounding,
        drift,
        looseness,
    )


@kernel
def _follow(peaks: np.ndarray, before: np.ndarray, rows: np.ndarray) -> float:
    """Measure the ridges' offsets from where the rows are now. Returns how far those moved, as a root mean square."""
    total = 0.0
    for n in range(len(before)):
        du, dv = rows[n, U] - before[n, U], rows[n, V] - before[n, V]
        total += min(du * du + dv * dv, 100.0)
        for slot in range(PEAKS):
            peaks[n, slot, OFFSET] -= du * rows[n, NU] + dv * rows[n, NV]
    return float(np.sqrt(total / max(len(before), 1)))


@kernel
def _take_ridges(
    rows: np.ndarray, peaks: np.ndarray, groups: np.ndarray, shifts: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each shifted row the miss, cost, strength and weight of its least costly ridge."""
    misses, costs = np.full(len(rows), np.nan), np.full(len(rows), TRUNCATION)
    strengths, weights, steep = np.zeros(len(rows)), np.zeros(len(rows)), 0.5 / width**2
    for n in range(len(rows)):
        for slot in range(PEAKS):
            miss = peaks[n, slot, OFFSET] - shifts[groups[n]]
            cost = peaks[n, slot, COST] + steep * miss * miss
            if cost < costs[n] and rows[n, PIXELS] > 0:
                misses[n], costs[n], strengths[n] = miss, cost, abs(peaks[n, slot, STRENGTH])
        trust = min(rows[n, PIXELS] / RUN_PX, 1.0) * (1 - costs[n] / TRUNCATION) ** 2
        weights[n] = trust * strengths[n] ** 2 / ((SCATTER_PX * strengths[n]) ** 2 + NOISE_PX**2)
    return misses, costs, strengths, weights


@kernel
def _share_errors(
    rows: np.ndarray,
    split: int,
    groups: np.ndarray,
    count: int,
    misses: np.ndarray,
    weights: np.ndarray,
    rounding: float,
    near: bool,
) -> float:
    """Lower the weights, in place, for the errors that a group's points share in one image.

    Once the pose is `near`, that includes how far the two images disagree on the group's shift. Returns the mean
    of that discord in pixels, and 0 before.
    """
    sums, discord, total = np.zeros((count, 2, 2)), 0.0, 1e-9
    for n in range(len(rows)):
        if weights[n] > 0:
            sums[groups[n], int(n >= split), 0] += weights[n]
            sums[groups[n], int(n >= split), 1] += weights[n] * misses[n]
    for n in range(len(rows)):
        if weights[n] > 0:
            g, side = groups[n], int(n >= split)
            both = (sums[g, 0, 1] + sums[g, 1, 1]) / (sums[g, 0, 0] + sums[g, 1, 0])
            apart = (sums[g, side, 1] / sums[g, side, 0] - both) * near
            discord, total = discord + 2 * weights[n] * abs(apart), total + weights[n]
            bias = BIAS_PX**2 + (BIAS_SHARE * rounding * rows[n, SCALE]) ** 2
            weights[n] /= 1 + sums[g, side, 0] * (bias + (rows[n, SLACK] / 3) ** 2 + apart**2 / 2)
    return discord / total


@kernel
def _normal_equations(
    rows: np.ndarray,
    split: int,
    epipolar: tuple[float, float],
    groups: np.ndarray,
    shifts: np.ndarray,
    sigmas: np.ndarray,
    misses: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """(9, 9) over the pose, radius, drift and residual, with every shift eliminated (a Schur complement)."""
    table, sums, count = np.empty((9, len(rows) + len(shifts))), np.zeros((len(shifts), 10)), 0
    scales = np.empty(table.shape[1])
    for n in range(len(rows)):
        if weights[n] > 0:
            arm, push = arm_and_push(rows, n)
            spin, slide = cross(arm, push), (n >= split) * (rows[n, NU] * epipolar[0] + rows[n, NV] * epipolar[1])
            row = (*push, *spin, np.float64(rows[n, ROUNDING]), slide, -misses[n] - shifts[groups[n]])
            for i in range(9):
                table[i, count] = row[i]
                sums[groups[n], i] += weights[n] * row[i]
            sums[groups[n], 9] += weights[n]
            scales[count], count = weights[n], count + 1
    for g in range(len(shifts)):
        variance = sigmas[g] ** 2 + shifts[g] ** 2 / SHIFT_FREEDOM
        for i in range(9):
            table[i, count] = sums[g, i]
        scales[count], count = -variance / (variance * sums[g, 9] + 1), count + 1
    full = np.empty((9, 9))
    for i in range(9):
        for j in range(i, 9):
            total = 0.0
            for k in range(count):
                total += scales[k] * table[i, k] * table[j, k]
            full[i, j] = full[j, i] = total
    return full


@kernel
def _eliminate(full: np.ndarray, k: int, prior: float, offset: float) -> None:
    """Give unknown `k`, now `offset` from its prior's centre, that prior, and take it out of the rows before it."""
    full[k, k], full[k, RESIDUAL] = full[k, k] + prior, full[k, RESIDUAL] + prior * offset
    for i in range(k):
        factor = full[i, k] / full[k, k]
        for j in range(9):
            full[i, j] -= factor * full[k, j]
