"""Deciding between two explanations of the same data by looking only where they differ."""

import math

import numpy as np

from partpose.services.jit import kernel
from partpose.services.ranging.evidence import MATCHED, THROUGH, Shape, compare, draw, window
from partpose.services.ranging.refinement import edge_tolerance, tolerance
from partpose.services.ranging.scan import BACKGROUND, Scan

PIXELS_ACROSS = 170  # finer scans are thinned to about this across the part
FEWEST_PIXELS = 4  # a smaller lead may be a sensor's glitch
CLEAR_LEAD = 0.5  # the winner's lead, as a share of all pixels that take a side


def lead(scan: Scan, a: Shape, T_a: np.ndarray, b: Shape, T_b: np.ndarray) -> float:
    """How clearly the data prefers a to b: 1 or more is decisive, and so is -1 or less the other way."""
    for_a, for_b, neither = _take_sides(scan, a, T_a, b, T_b)
    return (for_a - for_b) / max(FEWEST_PIXELS, CLEAR_LEAD * (for_a + for_b), CLEAR_LEAD * neither)


@kernel
def _take_sides(scan: Scan, a: Shape, T_a: np.ndarray, b: Shape, T_b: np.ndarray) -> tuple[int, int, int]:
    """Pixels that speak for a, for b, and against both. Slivers along edges, which any small misfit makes, do not count."""
    pixel = max(T_a[2, 3], 1e-3) / scan.lens[0]
    skip = max(1, round(a.diameter / pixel / PIXELS_ACROSS))
    depth = scan.depth[::skip, ::skip]
    lens = scan.lens[0] / skip, scan.lens[1] / skip, scan.lens[2] / skip, scan.lens[3] / skip
    close = tolerance(scan, min(a.diameter, b.diameter), T_a[2, 3])
    slip = min(math.ceil(edge_tolerance(scan, a.diameter, T_a[2, 3]) / (pixel * skip) / 3), 4)
    one, other = window(a, T_a, lens, *depth.shape, slip), window(b, T_b, lens, *depth.shape, slip)
    left, top = max(min(one[0], other[0]), 0), max(min(one[1], other[1]), 0)
    right, bottom = min(max(one[2], other[2]), depth.shape[1]), min(max(one[3], other[3]), depth.shape[0])
    if right <= left or bottom <= top:
        return 0, 0, 0
    measured = np.ascontiguousarray(depth[top:bottom, left:right])
    lens, bounds = (lens[0], lens[1], lens[2] - left, lens[3] - top), (0, 0, right - left, bottom - top)
    states_a, gaps_a = compare(a, T_a, draw(a, T_a, lens, bounds), lens, measured, close)
    states_b, gaps_b = compare(b, T_b, draw(b, T_b, lens, bounds), lens, measured, close)
    labels, sides = scan.labels, np.zeros(measured.shape, np.uint8)
    for y in range(measured.shape[0]):
        for x in range(measured.shape[1]):
            first, second = states_a[y, x], states_b[y, x]
            if measured[y, x] == 0:
                sides[y, x] = 7  # goes along with its neighbours
            elif first == second:
                sides[y, x] = 4 * (first == THROUGH)
            elif first == 0 or second == 0 or abs(gaps_a[y, x] - gaps_b[y, x]) > close:
                v, u = (
                    min((y + top) * skip // scan.stride, len(labels) - 1),
                    min((x + left) * skip // scan.stride, labels.shape[1] - 1),
                )
                part = labels[v, u] != BACKGROUND
                sides[y, x] = (second == THROUGH or (first == MATCHED and part)) + 2 * (
                    first == THROUGH or (second == MATCHED and part)
                )
    for_a, for_b, neither = 0, 0, 0
    for y in range(measured.shape[0] - slip):
        for x in range(measured.shape[1] - slip):
            if 0 < sides[y, x] < 7:
                side = sides[y, x] & sides[y + slip, x] & sides[y, x + slip] & sides[y + slip, x + slip]
                for_a, for_b, neither = for_a + (side == 1), for_b + (side == 2), neither + (side == 4)
    return for_a, for_b, neither
