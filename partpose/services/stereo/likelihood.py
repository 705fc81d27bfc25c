"""How well an image supports an edge at a place: the paper's equation 6, and its test of a single point."""

import numpy as np
from scipy.special import gammainccinv, log_ndtr

from partpose.services.jit import kernel
from partpose.services.stereo.edges import THRESHOLD, peak_offset
from partpose.services.stereo.projection import NU, NV, PIXELS, Eye, U, V

TEST_LEVEL = 1e-4  # the paper's: a point fails if a true edge would score this badly less often
# The potential of a true edge is exponential and the orientation term half a chi-square, so their sum is gamma.
FAILING_COST = float(gammainccinv(1.5, TEST_LEVEL))
TRUNCATION = 5.0  # the most that one point costs in a fit, however hidden or shiny
RIDGE_SIGMA = 0.12  # of an edge's strength: what blur and sampling add to the noise between neighbours
PEAKS = 3  # ridges kept across each sample
OFFSET, COST, STRENGTH = range(3)
_SURPRISE = -log_ndtr(np.arange(-64, 33) / 8)


@kernel
def surprise(z: float) -> float:
    """Minus the log of the chance that a standard normal lies below z, to the nearest eighth."""
    return float(_SURPRISE[int(min(max(z * 8 + 64.5, 0.0), 96.0))])


@kernel
def orientation_cost(along: float, across: float, sigma: float) -> float:
    """Equation 5 with constant variance, from the gradient's parts along and across the edge."""
    return (along * along + 1e-9) / (along * along + across * across + 1e-9) / (2 * sigma * sigma)


@kernel
def ridges(rows: np.ndarray, eye: Eye, reach: float) -> np.ndarray:
    """(N, PEAKS, 3) the least costly ridges within `reach` across each row: offset, cost on top, signed strength.

    The edge potential is least on a ridge and rises as a parabola beside it, so these describe it all.
    """
    gradient, (height, width) = eye.gradient.ravel(), eye.inside.shape
    peaks, profile = np.zeros((len(rows), PEAKS, 3), np.float32), np.empty(64)
    for n in range(len(rows)):
        for slot in range(PEAKS):
            peaks[n, slot, COST] = TRUNCATION
        if rows[n, PIXELS] == 0:
            continue
        u, v, nu, nv = rows[n, U], rows[n, V], rows[n, NU], rows[n, NV]
        column, row, level = int(u + 0.5), int(v + 0.5), abs(nu) > abs(nv)
        step, room = (1, min(column, width - 1 - column)) if level else (width, min(row, height - 1 - row))
        pace, start = nu if level else nv, (column - u) * nu + (row - v) * nv
        half = min(int(reach / abs(pace) + 1.5), room, 31)
        first = row * width + column - half * step
        for k in range(2 * half + 1):
            at = np.uint64(2 * (first + k * step))
            profile[k] = gradient[at] * nu + gradient[at + np.uint64(1)] * nv
        for k in range(1, 2 * half):
            sign = 1.0 if profile[k] > 0 else -1.0
            before, peak, after = sign * profile[k - 1], sign * profile[k], sign * profile[k + 1]
            if peak > eye.noise and peak > before and peak >= after:
                at = np.uint64(2 * (first + k * step))
                along = gradient[at] * nv - gradient[at + np.uint64(1)] * nu
                cost = surprise(peak / eye.noise - THRESHOLD) + orientation_cost(along, peak, eye.turn_sigma)
                worst = 0
                for slot in range(1, PEAKS):
                    worst = slot if peaks[n, slot, COST] > peaks[n, worst, COST] else worst
                if cost < peaks[n, worst, COST]:
                    peaks[n, worst, OFFSET] = start + (k - half + peak_offset(before, peak, after)) * pace
                    peaks[n, worst, COST], peaks[n, worst, STRENGTH] = cost, sign * peak / eye.noise
    return peaks


@kernel
def _gradient_at(gradient: np.ndarray, u: float, v: float) -> tuple[float, float]:
    u, v = min(max(u, 0.0), gradient.shape[1] - 1.001), min(max(v, 0.0), gradient.shape[0] - 1.001)
    column, row, gx, gy = int(u), int(v), 0.0, 0.0
    for down in range(2):
        for right in range(2):
            weight = (1 - abs(u - column - right)) * (1 - abs(v - row - down))
            gx += weight * gradient[row + down, column + right, 0]
            gy += weight * gradient[row + down, column + right, 1]
    return gx, gy


@kernel
def point_costs(rows: np.ndarray, eye: Eye, shifts: np.ndarray) -> np.ndarray:
    """(N,) equation 6 at each row, moved `shifts` pixels along its normal; infinite outside the image.

    The potential is minus the log of the chance that the edge strength there outranks the noise threshold and
    both neighbours across the edge.
    """
    costs, gradient = np.full(len(rows), np.inf), eye.gradient
    for n in range(len(rows)):
        if rows[n, PIXELS] > 0:
            nu, nv = np.float64(rows[n, NU]), np.float64(rows[n, NV])
            u, v = rows[n, U] + shifts[n] * nu, rows[n, V] + shifts[n] * nv
            gx, gy = _gradient_at(gradient, u, v)
            strength = np.sqrt(gx * gx + gy * gy)
            sigma = np.sqrt(eye.noise**2 + (RIDGE_SIGMA * strength) ** 2)
            costs[n] = surprise(strength / eye.noise - THRESHOLD)
            for side in (-1.0, 1.0):
                hx, hy = _gradient_at(gradient, u + side * nu, v + side * nv)
                costs[n] += surprise((strength - np.sqrt(hx * hx + hy * hy)) / sigma)
            costs[n] += orientation_cost(gx * nv - gy * nu, gx * nu + gy * nv, eye.turn_sigma)
    return costs
