"""Poses from the configuration of 3-D lines and circles, through the field of matches that the range side uses.

A site pairs an observed line or circle with one of the wireframe, by length or radius. Two sites support each other
if their angle and distance agree, and each observed line lies within its match. A primitive is a row of eight:
middle, axis, half its length and its radius. Circles come first.
"""

import numpy as np

from partpose.services.geometry.solver import Vector, cross, dot
from partpose.services.jit import kernel
from partpose.services.matching import mrf
from partpose.services.stereo import curves
from partpose.services.stereo import wireframe as columns
from partpose.services.stereo.primitives import Primitives, unit
from partpose.services.stereo.projection import Wire, vector

MIDDLE, AXIS, HALF, RADIUS = 0, 3, 6, 7
SHORTEST, SMALLEST = 0.12, 0.03  # of the diameter: lines, and radii, that have a direction worth using
MOST_FEATURES, MOST_OBSERVED, SITES_EACH = 40, 120, 8
WHOLE_SHARE = 0.6  # of observed lines; the rest are fragments of any length
LENGTH_SIGMA, RADIUS_SIGMA = 0.035, 0.012  # of the diameter; corners are rounded, so lines come out a sigma short
ANGLE, DISTANCE = 0.14, 0.04  # radians, and share of the diameter, within which two relations agree
PARALLEL = 0.4  # sine: nearer to parallel, two lines have no steady point of closest approach
NEIGHBOURS = 0.3  # of the diameter: how far apart two primitives may lie and still be compared
MOST_CLIQUES = 1000


def model_primitives(wire: Wire) -> tuple[np.ndarray, np.ndarray]:
    """A wireframe's longest lines and circles, and P(M): how much of each its views see."""
    features, owners = wire.features, wire.samples[:, columns.FEATURE].astype(int)
    seen = np.bincount(owners, np.bincount(wire.seen, minlength=len(owners)), len(features))
    kind, radius, span = features[:, columns.KIND], features[:, columns.RADIUS], features[:, columns.SPAN]
    lines = np.isin(kind, (curves.LINE, curves.BLUNT)) & (span > SHORTEST * wire.diameter)
    circles = np.isin(kind, (curves.CIRCLE, curves.ARC)) & (radius > SMALLEST * wire.diameter) & (span > 2 * radius)
    kept = np.flatnonzero((lines | circles) & (seen > 0))
    kept = kept[np.argsort(-seen[kept], kind="stable")[:MOST_FEATURES]]
    kept = kept[np.argsort(lines[kept], kind="stable")]
    table = np.column_stack([features[:, columns.CENTRE : columns.AXIS + 3], span / 2 * lines, radius * circles])
    return table[kept], seen[kept]


def observed_primitives(found: Primitives, free: np.ndarray) -> np.ndarray:
    """The scene's circles, then its lines from the longest, where their edge points are `free`."""
    circles, lines = (
        found.circles[free[found.circles[:, 7].astype(int)]],
        found.lines[free[found.line_points.sum(1) // 2]],
    )
    along = lines[:, 1] - lines[:, 0]
    length = np.linalg.norm(along, axis=1, keepdims=True)
    lines = np.hstack([lines.mean(axis=1), along / length, length / 2, 0 * length])[
        np.argsort(-length[:, 0], kind="stable")
    ]
    return np.vstack([np.column_stack([circles[:, :6], np.zeros(len(circles)), circles[:, 6]]), lines])


def match_configurations(observed: np.ndarray, features: np.ndarray, priors: np.ndarray, diameter: float) -> np.ndarray:
    """(N, 4, 4) poses from the cliques that HCF leaves on, the likeliest first."""
    size = 2 * (observed[:, HALF] + observed[:, RADIUS]) / diameter
    observed = observed[(size < 1.05) & (size > np.where(observed[:, RADIUS] > 0, 2 * SMALLEST, SHORTEST))][
        :MOST_OBSERVED
    ]
    if not len(observed) or not len(features):
        return np.zeros((0, 4, 4))
    sites = mrf.make_sites(_likelihoods(observed, features, diameter), priors, 1 / diameter, SITES_EACH)
    cliques = mrf.find_cliques(sites, _supports(observed, features, sites, diameter))
    return _poses(observed, features, sites, cliques.members[:MOST_CLIQUES], diameter)


@kernel
def _likelihoods(observed: np.ndarray, features: np.ndarray, diameter: float) -> np.ndarray:
    """P(R|M), per mm of length or radius."""
    table = np.zeros((len(observed), len(features)))
    for o in range(len(observed)):
        for f in range(len(features)):
            if observed[o, RADIUS] > 0 and features[f, RADIUS] > 0:
                z = (observed[o, RADIUS] - features[f, RADIUS]) / (RADIUS_SIGMA * diameter)
                table[o, f] = np.exp(-z * z / 2) / (2.5066 * RADIUS_SIGMA * diameter) * (abs(z) < 3)
            elif observed[o, HALF] > 0 and features[f, HALF] > 0:
                z = 2 * (observed[o, HALF] - features[f, HALF]) / (LENGTH_SIGMA * diameter) + 1
                whole = np.exp(-z * z / 2) / (2.5066 * LENGTH_SIGMA * diameter)
                table[o, f] = (WHOLE_SHARE * whole + (1 - WHOLE_SHARE) / (2 * features[f, HALF])) * (z < 3)
    return table


@kernel
def _along(p: Vector, t: float, d: Vector) -> Vector:
    return p[0] + t * d[0], p[1] + t * d[1], p[2] + t * d[2]


@kernel
def _relation(
    table: np.ndarray, a: int, b: int, signs: int, crossing: bool
) -> tuple[Vector, Vector, Vector, Vector, float]:
    """The frame that two primitives span, as origin and two axes; their distance and where each lies; their cosine.

    The two bits of `signs` reverse their axes. Lines that are `crossing` hang on their common perpendicular.
    """
    zero = (0.0, 0.0, 0.0)
    x, d = (
        _along(zero, 1.0 - 2 * (signs & 1), vector(table, a, AXIS)),
        _along(zero, 1.0 - (signs & 2), vector(table, b, AXIS)),
    )
    origin, cosine = vector(table, a, MIDDLE), dot(x, d)
    gap = _along(vector(table, b, MIDDLE), -1.0, origin)
    if crossing:
        y, foot = unit(cross(x, d)), (dot(gap, x) - cosine * dot(gap, d)) / (1 - cosine * cosine + 1e-9)
        return _along(origin, foot, x), x, y, (dot(gap, y), -foot, dot(gap, d) - foot * cosine), cosine
    slide = dot(gap, d) if table[b, HALF] > 0 else 0.0
    gap = _along(gap, -slide, d)
    aside = _along(gap, -dot(gap, x), x)
    y = unit(aside if dot(aside, aside) > 1e-6 else cross(x, (0.53, 0.61, 0.59)))
    return origin, x, y, (dot(aside, y), dot(gap, x), slide), cosine


@kernel
def _crossing(table: np.ndarray, a: int, b: int) -> bool:
    return bool(table[a, HALF] > 0 and dot(vector(table, a, AXIS), vector(table, b, AXIS)) ** 2 < 1 - PARALLEL**2)


@kernel
def _agree(observed: np.ndarray, features: np.ndarray, sites: mrf.Sites, i: int, j: int, diameter: float) -> int:
    """Which of the four ways round two sites agree, as bits."""
    a, b, f, g, ways = sites.observed[i], sites.observed[j], sites.features[i], sites.features[j], 0
    crossing, limit = _crossing(observed, a, b), DISTANCE * diameter
    seen, known = (
        dot(vector(observed, a, AXIS), vector(observed, b, AXIS)),
        dot(vector(features, f, AXIS), vector(features, g, AXIS)),
    )
    if f == g or abs(seen * known) + np.sqrt(abs((1 - seen * seen) * (1 - known * known))) < 1 - ANGLE**2 / 2:
        return 0
    ours = _relation(observed, a, b, 0, crossing)[3]
    first, second = limit + features[f, HALF] - observed[a, HALF], limit + features[g, HALF] - observed[b, HALF]
    for signs in range(4):
        theirs, cosine = _relation(features, f, g, signs, crossing)[3:]
        if abs(cosine - seen) < ANGLE and abs(theirs[0] - ours[0]) < limit:
            ways |= (abs(theirs[1] - ours[1]) < first and abs(theirs[2] - ours[2]) < second) << signs
    return ways


@kernel
def _supports(observed: np.ndarray, features: np.ndarray, sites: mrf.Sites, diameter: float) -> np.ndarray:
    starts, pairs = np.zeros(len(observed) + 1, np.int64), [(0, 0)]
    for site in range(len(sites.observed)):
        starts[sites.observed[site] + 1 :] = site + 1
    for a in range(len(observed)):
        for b in range(a + 1, len(observed)):
            gap = _along(vector(observed, b, MIDDLE), -1.0, vector(observed, a, MIDDLE))
            reach = observed[a, HALF] + observed[b, HALF] + observed[a, RADIUS] + observed[b, RADIUS]
            if np.sqrt(dot(gap, gap)) < min(0.7 * reach + NEIGHBOURS * diameter, 0.8 * diameter):
                for i in range(starts[a], starts[a + 1]):
                    for j in range(starts[b], starts[b + 1]):
                        if _agree(observed, features, sites, i, j, diameter):
                            pairs.append((i, j))
    return np.array(pairs)[1:]


@kernel
def _poses(
    observed: np.ndarray, features: np.ndarray, sites: mrf.Sites, cliques: np.ndarray, diameter: float
) -> np.ndarray:
    """For each clique, the poses of its firmest pair that put its third member in place too."""
    poses, count = np.zeros((4 * len(cliques), 4, 4)), 0
    for i, j, k in cliques:
        if (
            k >= 0
            and observed[sites.observed[i], HALF] > 0
            and not _crossing(observed, sites.observed[i], sites.observed[j])
        ):
            j, k = k, j
        if j < 0 and observed[sites.observed[i], HALF] > 0:
            continue
        ways, j = (3, i) if j < 0 else (_agree(observed, features, sites, i, j, diameter), j)
        crossing = _crossing(observed, sites.observed[i], sites.observed[j])
        origin, x, y = _relation(observed, sites.observed[i], sites.observed[j], 0, crossing)[:3]
        for signs in range(4):
            if ways >> signs & 1:
                own, u, v = _relation(features, sites.features[i], sites.features[j], signs, crossing)[:3]
                z, w, T = cross(x, y), cross(u, v), poses[count]
                T[3, 3], miss = 1, (0.0, 0.0, 0.0)
                for row in range(3):
                    T[row, 0], T[row, 1], T[row, 2] = _along(_along(_along(miss, x[row], u), y[row], v), z[row], w)
                    T[row, 3] = origin[row] - dot(vector(T, row, 0), own)
                if k >= 0:
                    p, axis = vector(features, sites.features[k], MIDDLE), vector(observed, sites.observed[k], AXIS)
                    placed = (
                        dot(vector(T, 0, 0), p) + T[0, 3],
                        dot(vector(T, 1, 0), p) + T[1, 3],
                        dot(vector(T, 2, 0), p) + T[2, 3],
                    )
                    miss = cross(_along(placed, -1.0, vector(observed, sites.observed[k], MIDDLE)), axis)
                count += dot(miss, miss) < (2 * DISTANCE * diameter) ** 2
    return poses[:count]
