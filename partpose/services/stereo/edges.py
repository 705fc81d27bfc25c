"""Sub-pixel edge points, linked into chains."""

from typing import NamedTuple

import cv2
import numpy as np

from partpose.services.jit import kernel

THRESHOLD = 3.0  # in standard deviations of the gradient's noise: one pixel in a hundred passes by chance
SHORTEST_CHAIN = 6
CHAIN_EVIDENCE = 40.0  # a chain's summed strength over the threshold, in the same unit: mottled ground stays below
LINK_COSINE = 0.5  # neighbours on one edge have gradients within 60 degrees, even round a corner
MOST_POINTS = 60_000  # a busier image keeps its strongest edges
SOFT_PX = 3  # this far from a sharp edge its gradient is gone; that of shading or a shadow is not
FAINTEST_TRACE, SURE_TRACE, TRACE_GAIN = 0.08, 0.6, 1000
X, Y, NX, NY, STRENGTH, SHARPNESS = range(6)


class Edges(NamedTuple):
    """The edge points of one image, chain by chain. Along a chain the brighter side is always the same."""

    points: (
        np.ndarray
    )  # (N, 6) float32: x, y, the gradient's unit direction its length over the noise, and 0 to 1 for sharp
    chains: np.ndarray  # (C + 1,) where each chain starts
    numbers: np.ndarray  # (H, W) uint16: one more than the number of the point in each pixel, or 0


def find_edges(gradient: np.ndarray, noise: float) -> Edges:
    """Ridges of the gradient's length that stand out from its `noise`."""
    threshold = THRESHOLD * noise
    while True:
        points, pixels, index = ridge_points(gradient, threshold, 4 * MOST_POINTS)
        order, chains = link(points, pixels, index, threshold, CHAIN_EVIDENCE * noise)
        if len(points) < 4 * MOST_POINTS and len(order) <= MOST_POINTS:
            break
        threshold *= 1.5
    kept = np.zeros(index.shape, np.uint16)
    kept.ravel()[pixels[order]] = np.arange(1, len(order) + 1)
    points[:, STRENGTH] /= noise
    return Edges(points[order], chains, kept)


def traced_edges(traces: np.ndarray) -> Edges:
    """Ridges of what the tracer says, without chains. One that it is sure of has the strength THRESHOLD or more."""
    chances, angles = cv2.cartToPolar(traces[..., 0], traces[..., 1])
    vectors = cv2.merge(cv2.polarToCart(np.sqrt(chances / SURE_TRACE) * TRACE_GAIN, angles / 2)).astype(np.int16)
    points, _, index = ridge_points(vectors, TRACE_GAIN * (FAINTEST_TRACE / SURE_TRACE) ** 0.5, MOST_POINTS)
    points[:, STRENGTH] *= THRESHOLD / TRACE_GAIN
    return Edges(points, np.zeros(1, np.int64), (index + 1).astype(np.uint16))


@kernel
def peak_offset(before: float, peak: float, after: float) -> float:
    """Where the bell through three positive values has its top, from the middle one: its root is a parabola."""
    a, b, c = np.sqrt(max(before, 0.0)), np.sqrt(peak), np.sqrt(max(after, 0.0))
    return 0.5 * (a - c) / min(a - 2 * b + c, -1e-9)


@kernel
def ridge_points(gradient: np.ndarray, threshold: float, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels whose gradient beats both neighbours along its nearer axis: (N, 6) points, pixels, the map back."""
    height, width = gradient.shape[:2]
    flat = gradient.ravel()
    power = np.empty(height * width, np.int32)
    for pixel in range(height * width):
        power[pixel] = np.int32(flat[2 * pixel]) ** 2 + np.int32(flat[2 * pixel + 1]) ** 2
    points, pixels, count, least = np.empty((most, 6), np.float32), np.empty(most, np.int32), 0, int(threshold**2)
    for pixel in range((SOFT_PX + 1) * width, (height - SOFT_PX - 1) * width):
        here = power[pixel]
        if here > least and count < most:
            step = 1 if abs(flat[2 * pixel]) >= abs(flat[2 * pixel + 1]) else width
            pixels[count] = pixel
            count += (here > power[pixel - step]) & (here >= power[pixel + step])
    for n in range(count):
        pixel = pixels[n]
        gx, gy = flat[2 * pixel], flat[2 * pixel + 1]
        step, strength = 1 if abs(gx) >= abs(gy) else width, np.sqrt(power[pixel])
        offset = peak_offset(np.sqrt(power[pixel - step]), strength, np.sqrt(power[pixel + step]))
        points[n, X] = pixel % width + (offset if step == 1 else 0.0)
        points[n, Y] = pixel // width + (0.0 if step == 1 else offset)
        points[n, NX], points[n, NY], points[n, STRENGTH] = gx / strength, gy / strength, strength
        reach = 2 * (int(np.rint(SOFT_PX * gy / strength)) * width + int(np.rint(SOFT_PX * gx / strength)))
        before, after = 2 * pixel - reach, 2 * pixel + reach
        beside = (flat[before] + flat[after]) * gx + (flat[before + 1] + flat[after + 1]) * gy
        points[n, SHARPNESS] = min(max(1.5 - 1.25 * beside / power[pixel], 0.0), 1.0)
    power[:] = -1
    for n in range(count):
        power[pixels[n]] = n
    return points[:count], pixels[:count], power.reshape(height, width)


@kernel
def link(
    points: np.ndarray, pixels: np.ndarray, index: np.ndarray, threshold: float, evidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Join points that choose each other as next and previous. Returns the kept points in order, and chain starts."""
    count, width, flat = len(points), index.shape[1], index.ravel()
    ahead, behind = np.full(count, -1, np.int32), np.full(count, -1, np.int32)
    ahead_cost, behind_cost = np.full(count, np.inf, np.float32), np.full(count, np.inf, np.float32)
    for a in range(count):
        for step in (1, width - 1, width, width + 1):
            b = flat[pixels[a] + step]
            if b < 0:
                continue
            cosine = points[a, NX] * points[b, NX] + points[a, NY] * points[b, NY]
            dx, dy = points[b, X] - points[a, X], points[b, Y] - points[a, Y]
            along = dy * (points[a, NX] + points[b, NX]) - dx * (points[a, NY] + points[b, NY])
            if cosine < LINK_COSINE or along * along < dx * dx + dy * dy:
                continue
            first, second = (a, b) if along > 0 else (b, a)
            cost = dx * dx + dy * dy - cosine
            if cost < ahead_cost[first]:
                ahead[first], ahead_cost[first] = second, cost
            if cost < behind_cost[second]:
                behind[second], behind_cost[second] = first, cost
    order, chains = np.empty(count, np.int32), np.zeros(count // SHORTEST_CHAIN + 2, np.int64)
    used, found = np.zeros(count, np.bool_), 0
    for loops in range(2):
        for start in range(count):
            if used[start] or (not loops and behind[start] >= 0 and ahead[behind[start]] == start):
                continue
            point, end, total = start, chains[found], 0.0
            while not used[point]:
                used[point], order[end] = True, point
                end, total = end + 1, total + points[point, STRENGTH] - threshold
                if ahead[point] >= 0 and behind[ahead[point]] == point:
                    point = ahead[point]
            if end - chains[found] >= SHORTEST_CHAIN and total >= evidence:
                found += 1
                chains[found] = end
    return order[: chains[found]], chains[: found + 1].copy()
