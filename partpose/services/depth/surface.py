"""The template's surface points against the scan: their residuals, and what they say for and against a pose."""

import math

import numpy as np

from partpose.services.depth.scan import FREE, Scan
from partpose.services.geometry.solver import dot
from partpose.services.jit import inner, kernel, leaf
from partpose.services.model.samples import F, Samples, add_rows, larger, locate, place_surface, smaller
from partpose.services.model.template import Template
from partpose.services.model.view_edges import WELL_FACING
from partpose.services.recognise.channel import NOBODY

SAME_SLOPE = math.cos(math.radians(40))  # between the normals of a template point and of the data that it pairs with
OTHER_FACE = math.cos(math.radians(68))  # data in front that slopes so differently is a neighbour's
GATE = 4.0  # sigmas: beyond it a point has no say
ASKEW_WEIGHT = 0.3  # of data without a normal or with a somewhat different one, which mostly lies on an edge
NEAR_MISS = 4.0  # tolerances: data further in front may be something that lies on the part
LONG_PLANE = 1.3  # diameters

CUES = {  # shares of the points in view, and which way each may move a score
    "match": 1,
    "close_match": 1,
    "loose_match": 0,
    "seen_through": -1,
    "seen_far_through": -1,
    "near_misses": 0,
    "hidden": 0,
    "covered": 0,
    "shared": 0,
    "unmeasured": 0,
    "outside": 0,
    "on_long_plane": 0,
    "on_background": -1,
    "askew": 0,
    "flatter": 0,
    "normal_spread": 0,
}
MATCH, CLOSE, LOOSE, THROUGH, FAR_THROUGH, NEAR, HIDDEN, COVERED, SHARED, UNMEASURED, BEYOND = range(11)
ON_PLANE, ON_BACKGROUND, ASKEW, FLATTER, SPREAD = range(11, len(CUES))


OURS, SCENERY, THEIRS = range(3)  # the data at a point: unclaimed; background or out of bounds; a believed part's


@leaf
def pair(s: Samples, scan: Scan, template: Template, points: np.ndarray, T: np.ndarray, own: int) -> int:
    """Pair the numbered points with the pixels that they project to, and return their count.

    `residual` is how far a point stands out from the `measured` depth along its normal, `slope` the cosine to the
    data's normal, and `state` whose data it is.
    """
    count, (fx, fy, cx, cy) = place_surface(s, template, points, T, scan.lens), scan.lens
    locate(s, count, scan.depth.shape, scan.cells.shape, scan.stride, 2.0)
    depth, normals, labels, owners = scan.depth.flat, scan.normals.flat, scan.labels.flat, scan.owners.flat
    spans = scan.spans.flat
    for i in range(count):
        cell = np.uint32(s.cell[i])
        s.measured[i], s.a[i], s.b[i], s.c[i] = (
            depth[np.uint32(s.index[i])],
            normals[3 * cell],
            normals[3 * cell + 1],
            normals[3 * cell + 2],
        )
        s.span[i] = spans[cell]
        s.state[i] = THEIRS if (owners[cell] != NOBODY) & (owners[cell] != own) else labels[cell] != FREE
    for i in range(count):
        x, y = (np.floor(s.u[i] + F(0.5)) - F(cx)) * F(1 / fx), (np.floor(s.v[i] + F(0.5)) - F(cy)) * F(1 / fy)
        s.measured[i] = s.measured[i] if s.inside[i] else F(0)
        s.residual[i] = -s.facing[i] * s.depth[i] - s.measured[i] * (s.nx[i] * x + s.ny[i] * y + s.nz[i])
        s.slope[i] = s.nx[i] * s.a[i] + s.ny[i] * s.b[i] + s.nz[i] * s.c[i]
    return count


@inner
def scatter(s: Samples, count: int, close: float) -> float:
    """The root mean square residual of the paired points that match, with a heavy tail."""
    total, weights = F(0.5 * close * close), F(4)
    for i in range(count):
        share = F(1) / (F(1) + s.residual[i] * s.residual[i] * F(2 / close**2))
        share = share * share if (s.measured[i] > 0) & (s.state[i] == OURS) else F(0)
        total, weights = total + share * s.residual[i] * s.residual[i], weights + share
    return math.sqrt(total / weights)


@inner
def add_surface(s: Samples, count: int, sigma: float, weight: float, robust: bool, system: np.ndarray) -> None:
    """The paired points' residuals, under the Lorentzian (Wheeler and Ikeuchi, equations 5 to 8)."""
    gate, steepness = F(GATE * sigma), F(robust * 0.5 / sigma**2)
    for i in range(count):
        near = (abs(s.residual[i]) < gate) & (abs(s.measured[i] - s.depth[i]) < F(3) * gate)
        other = (s.slope[i] < F(OTHER_FACE)) & (s.c[i] != 0) & (s.depth[i] - s.measured[i] > F(sigma))
        askew = F(0) if other else F(weight * ASKEW_WEIGHT)
        share = F(weight) if s.slope[i] > F(SAME_SLOPE) else askew
        share /= F(1) + steepness * s.residual[i] * s.residual[i]
        s.weight[i] = share if near & (s.measured[i] > 0) & (s.state[i] == OURS) else F(0)
    add_rows(s, count, system)


@inner
def surface_promise(s: Samples, count: int, close: float, diameter: float) -> float:
    """The share of the paired points that match unclaimed data, less those seen through or set into a long plane.

    A point without data counts half: a shiny part returns little.
    """
    total, missing, per_close = F(0), F(0), F(1 / close)
    for i in range(count):
        gap = s.residual[i] * per_close
        match = (F(1) if s.slope[i] > F(SAME_SLOPE) else F(0.55)) * (F(1) - F(0.5) * gap * gap)
        match = match if s.state[i] == OURS else F(-1) if s.state[i] == SCENERY else F(0)
        worth = -smaller(F(0.4) * (gap - F(1)), F(1.2)) if gap > F(1) else match
        sunk = F(-0.7) if (gap > F(-2 * NEAR_MISS)) & (s.span[i] > F(LONG_PLANE * diameter)) else F(0)
        total += (worth if gap > F(-1) else sunk) if s.measured[i] > 0 else F(0)
        missing += F(s.inside[i]) if s.measured[i] == 0 else F(0)
    return float(total / larger(F(count) - missing / F(2), F(1)))


@kernel
def surface_cues(s: Samples, count: int, scan: Scan, diameter: float, close: float, cues: np.ndarray) -> int:
    """Add CUES, each paired point counting by the area that it shows. Returns the part that shares the most data."""
    owners, front = scan.owners.flat, scan.front.flat
    total, holder, majority = 1e-9, NOBODY, 0
    seen, known, turned = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
    for i in range(count):
        weight, gap, cell = max(s.facing[i], 0.1), s.residual[i] / close, np.uint32(s.cell[i])
        total += weight
        if not s.inside[i]:
            cues[BEYOND] += weight
            continue
        behind = (s.depth[i] - front[cell]) * weight / close
        if s.state[i] == THEIRS and behind > -1 and (behind > 1 or _well_inside(scan.owners, s.cell[i])):
            shared = behind <= 1 and weight > WELL_FACING  # a steep side may just touch its neighbour
            cues[SHARED if shared else COVERED] += weight
            if shared:  # Boyer and Moore's majority vote
                holder = int(owners[cell]) if majority == 0 else holder
                majority += 1 if owners[cell] == holder else -1
            continue
        if s.measured[i] == 0:
            cues[UNMEASURED] += weight
            continue
        share = weight / (1 + 0.5 * gap * gap) ** 2
        if s.state[i] == SCENERY:
            cues[ON_BACKGROUND] += share
        else:
            cues[MATCH] += share
            cues[CLOSE] += weight / (1 + 4.5 * gap * gap) ** 2
            cues[LOOSE] += weight / (1 + 0.08 * gap * gap) ** 2
            cues[ON_PLANE] += share * (s.span[i] > LONG_PLANE * diameter)
            if s.c[i] != 0:
                cues[ASKEW] += share * min(4 * (1 - s.slope[i]), 1.0)
                seen = seen[0] + share * s.a[i], seen[1] + share * s.b[i], seen[2] + share * s.c[i]
                known = known[0] + share * s.nx[i], known[1] + share * s.ny[i], known[2] + share * s.nz[i]
                turned += share
        if gap < 1:
            cues[NEAR if gap > -NEAR_MISS else HIDDEN] += (weight - share) * (gap < 0)
        else:
            clear = (_nearest_around(scan.depth, s.index[i]) - s.depth[i]) * weight / close
            cues[THROUGH] += (weight - share) * (clear > 1)
            cues[FAR_THROUGH] += weight * (clear > NEAR_MISS)
    cues[:FLATTER] /= total
    spread_seen, spread = (
        1 - math.sqrt(dot(seen, seen)) / (turned + 1e-9),
        1 - math.sqrt(dot(known, known)) / (turned + 1e-9),
    )
    cues[SPREAD] = max(min(spread, spread_seen), 0.0) * (turned > 0)
    cues[FLATTER] = max(spread - spread_seen, 0.0)
    return holder


@inner
def _well_inside(owners: np.ndarray, cell: int) -> bool:
    """Whether a cell's owner also has those beside it. The cells along a seam belong to both parts."""
    (v, u), (height, width) = divmod(np.int64(cell), owners.shape[1]), owners.shape
    above, below = owners[max(v - 1, 0), u], owners[min(v + 1, height - 1), u]
    return bool(above == below == owners[v, max(u - 1, 0)] == owners[v, min(u + 1, width - 1)] == owners[v, u])


@inner
def _nearest_around(depth: np.ndarray, index: int) -> float:
    """The least depth within two pixels. Beside an edge, one pixel that lies behind proves no free space."""
    v, u = divmod(np.int64(index), depth.shape[1])
    nearest = depth[v, u]
    for z in (depth[v - 2, u], depth[v + 2, u], depth[v, u - 2], depth[v, u + 2]):
        nearest = z if 0 < z < nearest else nearest
    return float(nearest)
