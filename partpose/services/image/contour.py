"""The template's silhouettes and creases against a picture.

An edge counts by its strength, its orientation and its distance, as in Coupe, Thacker and Bromiley's equation 6.
"""

import numpy as np

from partpose.services.depth.scan import Scan
from partpose.services.image.picture import GAIN
from partpose.services.jit import inner, kernel, leaf
from partpose.services.model.samples import TAPS, F, Samples, add_rows, locate, place_edges, sector
from partpose.services.model.template import UNIT
from partpose.services.recognise.channel import NOBODY

CUES = {
    "picture": 0,  # 1 if there is one
    "silhouette_found": 1,  # shares of the samples in view
    "silhouette_missing": 0,
    "creases_found": 1,
    "creases_missing": 0,
    "edges_by_chance": 0,  # the share that finds an edge a little way inside too
}
PICTURE, SILHOUETTE_FOUND, SILHOUETTE_MISSING, CREASES_FOUND, CREASES_MISSING, CHANCE = range(len(CUES))
TURN_SIGMA = 0.25  # radians: how far a true edge's direction strays
REACH_PX, REACH_SHARE = 1.5, 0.005  # how far from its place an edge may show: in pixels, and of the diameter
WIDEST_PX = 4.0  # more than an edge's own width: any further, and the picture's nearest edge is another one
FAINTEST = 0.4 * GAIN
CREASE_WEIGHT = 0.6  # of a silhouette's: its two faces may shade alike, and light slides round it


@inner
def edge_width(scan: Scan, diameter: float, z: float) -> float:
    """In pixels."""
    return float(np.hypot(REACH_PX, REACH_SHARE * diameter * scan.lens[0] / max(z, diameter / 2)))


@leaf
def find_contour(
    s: Samples,
    scan: Scan,
    gradient: np.ndarray,
    rows: np.ndarray,
    T: np.ndarray,
    own: int,
    diameter: float,
    close: float,
    width: float,
) -> None:
    """`seek` the contour's rows. A sample is not `inside` if data or a believed part lies in front of it."""
    place_edges(s, rows, T, diameter, scan.lens)
    locate(s, len(rows), scan.depth.shape, scan.cells.shape, scan.stride, TAPS)
    depth, owners, front = scan.depth.flat, scan.owners.flat, scan.front.flat
    for i in range(len(rows)):
        nearest, cell = s.depth[i] - s.b[i] * F(diameter / UNIT) - F(3 * close), np.uint32(s.cell[i])
        measured = depth[np.uint32(s.index[i])]
        covered = (owners[cell] != NOBODY) & (owners[cell] != own) & (front[cell] < nearest)
        s.inside[i] &= not (covered | ((measured > 0) & (measured < nearest)))
    seek(s, len(rows), gradient, width)


@leaf
def seek(s: Samples, count: int, gradient: np.ndarray, width: float) -> None:
    """The best ridge within about `width` pixels across each located sample.

    `hit` is 0 to 1 for how well it does, and `residual` how many mm outward it lies.
    """
    half, line, flat = min(int(1.5 * width + 1.5), TAPS // 2), np.int32(gradient.shape[1]), gradient.view(np.int32).flat
    for i in range(count):
        level = abs(s.du[i]) > abs(s.dv[i])
        s.step[i], s.slope[i] = (np.int32(1) if level else line) * s.inside[i], s.du[i] if level else s.dv[i]
        s.start[i] = (np.floor(s.u[i] + F(0.5)) - s.u[i]) * s.du[i] + (np.floor(s.v[i] + F(0.5)) - s.v[i]) * s.dv[i]
        s.hit[i], s.residual[i] = 0, 0
    for k in range(2 * half + 1):
        for i in range(count):
            s.fetched[i] = flat[np.uint32(s.index[i] + (k - half) * s.step[i])]
        for i in range(count):
            x, y = F(np.int16(s.fetched[i])), F(np.int32(s.fetched[i] >> 16))  # both slopes came in one read
            s.taps[k, i], s.sideways[k, i] = x * s.du[i] + y * s.dv[i], x * s.dv[i] - y * s.du[i]
    for k in range(1, 2 * half):
        for i in range(count):
            before, peak, after, along = s.taps[k - 1, i], s.taps[k, i], s.taps[k + 1, i], s.sideways[k, i]
            power = peak * peak
            ridge = (power > F(FAINTEST**2)) & (power > peak * before) & (power >= peak * after)
            offset = (
                s.start[i] + (F(k - half) + F(0.5) * (before - after) / (before - peak - peak + after)) * s.slope[i]
            )
            fall = F(1) + along * along / (along * along + power) * F(1 / (6 * TURN_SIGMA**2))
            fall += offset * offset * F(1 / (6 * width * width))
            hit = power / ((power + F(GAIN * GAIN)) * fall * fall * fall)
            better = ridge & (hit > s.hit[i])
            s.hit[i], s.residual[i] = hit if better else s.hit[i], offset * s.pixel[i] if better else s.residual[i]


@inner
def add_contour(s: Samples, count: int, weight: float, shift: float, system: np.ndarray) -> float:
    """Silhouettes share one lateral `shift` in mm, as blunt edges draw them in. Returns a better estimate of it."""
    total, weights = F(0), F(4)
    for i in range(count):
        outer, inside = s.a[i] * F(1 / UNIT), -s.residual[i]
        s.residual[i] = inside - F(shift) * outer
        s.weight[i] = F(weight) * s.hit[i] * (F(CREASE_WEIGHT) + F(1 - CREASE_WEIGHT) * outer)
        total, weights = total + outer * s.hit[i] * inside, weights + outer * s.hit[i]
    add_rows(s, count, system)
    return float(total / weights)


@inner
def contour_promise(s: Samples, count: int) -> float:
    """The share of the contour that the picture shows, less what chance would give."""
    total = F(0)
    for i in range(count):
        total += s.hit[i] - F(0.22) if s.inside[i] else F(0)
    return float(total / max(count, 1))


@kernel
def contour_cues(
    s: Samples, count: int, gradient: np.ndarray, width: float, cues: np.ndarray, sectors: np.ndarray
) -> None:
    """Add CUES, and to a (SECTORS, 2) table the silhouette's share in view and found in each direction."""
    share, cues[PICTURE] = 1 / max(count, 1), 1
    for i in range(count):
        if s.inside[i]:
            hit, outer = s.hit[i], s.a[i] != 0
            cues[SILHOUETTE_FOUND if outer else CREASES_FOUND] += share * hit
            cues[SILHOUETTE_MISSING if outer else CREASES_MISSING] += share * max(1 - 2 * hit, 0.0)
            sectors[sector(s, i), 0] += share * outer
            sectors[sector(s, i), 1] += share * outer * hit
    some = min(count, 64)
    for i in range(some):
        aside = np.int32(min(4 * width, TAPS // 2) * np.sign(s.slope[i]))
        s.index[i] -= s.step[i] * aside
    seek(s, some, gradient, width)
    cues[CHANCE] = s.hit[:some].sum() / max(some, 1)


@kernel
def trace(
    scratch: np.ndarray,
    scan: Scan,
    gradient: np.ndarray,
    rows: np.ndarray,
    T: np.ndarray,
    own: int,
    diameter: float,
    close: float,
) -> np.ndarray:
    """(5, N) for the contour's rows: u, v, du, dv, and how well the picture shows each; -1 where it is not in view."""
    s = scratch[0]
    table = np.empty((5, len(rows)), np.float32)
    find_contour(s, scan, gradient, rows, T, own, diameter, close, 0.7 * edge_width(scan, diameter, T[2, 3]))
    for i in range(len(rows)):
        table[0, i], table[1, i], table[2, i], table[3, i] = s.u[i], s.v[i], s.du[i], s.dv[i]
        table[4, i] = s.hit[i] if s.inside[i] else -1
    return table


@kernel
def edges_alone(ours: np.ndarray, theirs: np.ndarray, width: float) -> tuple[float, float]:
    """Of two traces: the pixels of edge, found and missing, that only the first has."""
    spacing, reach, found, missing = _spacing(ours), np.float32(1.2 * _spacing(theirs) + 1), 0.0, 0.0
    for i in range(ours.shape[1]):
        u, v, du, dv, hit, near = ours[0, i], ours[1, i], ours[2, i], ours[3, i], ours[4, i], False
        for j in range(theirs.shape[1] * (hit >= 0)):
            x, y = theirs[0, j] - u, theirs[1, j] - v
            beside = (abs(x * du + y * dv) < np.float32(width)) & (abs(x * dv - y * du) < reach)
            near |= beside & (abs(theirs[2, j] * du + theirs[3, j] * dv) > np.float32(0.8))
        if hit >= 0 and not near:
            found, missing = found + max(1.5 * hit - 0.3, 0.0), missing + max(1 - 2.5 * hit, 0.0)
    return found * spacing, missing * spacing


@kernel
def _spacing(table: np.ndarray) -> float:
    """The pixels of edge that a sample stands for. The last few were put into the widest gaps left."""
    total, count = 0.0, table.shape[1]
    for i in range(max(count - 8, 1), count):
        nearest = np.float32(1e9)
        for j in range(i):
            nearest = min(nearest, (table[0, j] - table[0, i]) ** 2 + (table[1, j] - table[1, i]) ** 2)
        total += np.sqrt(nearest)
    return 1.4 * total / 8
