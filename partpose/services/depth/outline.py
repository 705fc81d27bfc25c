"""The template's outline against the depth image, found by walking across it: to a step, or to a drop-out's rim."""

import math

import numpy as np

from partpose.services.depth.scan import BACKGROUND, Scan, cell_at, cell_point
from partpose.services.geometry.solver import Vector, dot, row
from partpose.services.jit import inner, leaf
from partpose.services.model.samples import F, Samples, add_rows, locate, place_edges, sector, turn
from partpose.services.model.template import UNIT
from partpose.services.recognise.channel import NOBODY

BEHIND, NOTHING, ON, COVERED = F(-1), F(0), F(1), F(2)  # a pixel, against the surface just inside the outline
CUES = {  # shares of the outline
    "outline_step": 1,  # the surface ends there, with something behind it
    "outline_rim": 0,  # it ends at a drop-out
    "outline_seam": 0,  # it goes on into a part that is believed
    "outline_no_edge": 0,
    "outline_missing": -1,  # the surface inside is not there
    "outline_hidden": 0,
    "outline_runs_on": -1,  # the scanned surface goes on in the same plane
}
STEP, RIM, SEAM, NO_EDGE, MISSING, UNKNOWN, RUNS_ON = range(len(CUES))
COUNT, FOUND, FAULT, RUN = range(4)  # the columns of a table of sectors
LIMB_DEPTH = 0.15  # of the diameter: how far a curved surface may come forward from its limb within the walk
WALK = 10  # pixels read across the outline: four inside it, and six outside
INSIDE = 4
GOLDEN = 0.618034  # staggers the walks, so that their mean is finer than their stride
RIM_WEIGHT = 0.3  # of a step's: on a shiny part the data ends anywhere
THIN_STEP = 0.75  # of a flat part's thickness


@inner
def least_step(close: float, loose: float, thickness: float) -> float:
    """The drop that ends a surface. A rough pose needs a `loose` one, but a thin part stands no higher than it is."""
    return min(loose, max(close, THIN_STEP * thickness))


@leaf
def find_outline(
    s: Samples, scan: Scan, rows: np.ndarray, T: np.ndarray, own: int, diameter: float, close: float, reach: float
) -> None:
    """Walk up to `reach` mm across the outline's rows. `state` is what each met, and `residual` how far outside."""
    count, stride = len(rows), min(max(1.0, reach * scan.lens[0] / max(T[2, 3], diameter / 2) / INSIDE), 1e4)
    place_edges(s, rows, T, diameter, scan.lens)
    locate(s, count, scan.depth.shape, scan.cells.shape, scan.stride, (WALK - INSIDE) * stride + 1)
    _classify(s, count, scan, T, diameter, close, F(stride))
    for i in range(count):
        s.hit[i], s.state[i], s.residual[i] = 0, UNKNOWN, 0
    for k in range(1, WALK - 2):  # the best place where the surface ends, a speck of missing data being the worst
        for i in range(count):
            here, beyond, further, walked = s.taps[k, i], s.taps[k + 1, i], s.taps[k + 2, i], s.start[i] + F(k - 0.5)
            ends = (s.taps[k - 1, i] == ON) & (here != ON) & ((here != NOTHING) | (beyond != ON))
            hit = (F(1) if beyond != ON else F(0.5)) / (F(1) + F(0.2) * walked * walked)
            dropped = (here == BEHIND) | (beyond == BEHIND) | (further == BEHIND)
            met = UNKNOWN if (here == COVERED) | (beyond == COVERED) else STEP if dropped else RIM
            better = ends & (hit > s.hit[i])
            s.hit[i], s.state[i] = hit if better else s.hit[i], np.int32(met) if better else s.state[i]
            s.residual[i] = walked * F(stride) * s.pixel[i] if better else s.residual[i]
    owners = scan.owners.flat
    for i in range(count):
        owner = owners[np.uint32(s.cell[i])]
        if s.hit[i] == 0:
            on, off = s.taps[WALK - 3, i] == ON, (s.taps[0, i] == BEHIND) & (s.taps[INSIDE - 1, i] == BEHIND)
            s.state[i] = NO_EDGE if on else MISSING if off else UNKNOWN
            if on and s.inside[i]:
                beyond = scan.owners[cell_at(scan, s.u[i] + 3 * stride * s.du[i], s.v[i] + 3 * stride * s.dv[i])]
                s.state[i] = SEAM if beyond != NOBODY and beyond != own else NO_EDGE
        if not s.inside[i] or (owner != NOBODY and owner != own and s.state[i] != SEAM):
            s.state[i] = UNKNOWN


@inner
def _classify(
    s: Samples,
    count: int,
    scan: Scan,
    T: np.ndarray,
    diameter: float,
    close: float,
    stride: np.float32,
) -> None:
    """Fill `taps` with what lies along each walk. On a limb, the surface inside is taken to face the camera."""
    (fx, fy, cx, cy), width, depth = scan.lens, np.int32(scan.depth.shape[1]), scan.depth.flat
    turn(s.a, s.b, s.c, count, T, 1 / UNIT)
    tx, ty = F(T[0, 3]), F(T[1, 3])
    for i in range(count):
        limb = s.a[i] * s.a[i] + s.b[i] * s.b[i] + s.c[i] * s.c[i] == 0
        s.c[i], s.facing[i] = F(-1) if limb else s.c[i], F(close + LIMB_DEPTH * diameter) if limb else F(close)
        s.measured[i] = s.a[i] * (s.x[i] + tx) + s.b[i] * (s.y[i] + ty) + s.c[i] * s.depth[i]
        s.a[i], s.b[i] = s.a[i] * F(1 / fx), s.b[i] * F(1 / fy)
        s.c[i] -= s.a[i] * F(cx) + s.b[i] * F(cy)
        s.start[i] = F(i) * F(GOLDEN) - np.floor(F(i) * F(GOLDEN)) - F(INSIDE)
    for k in range(WALK):
        for i in range(count):
            walked = (s.start[i] + F(k)) * stride
            u = np.floor(s.u[i] + walked * s.du[i] + F(0.5)) if s.inside[i] else F(0)
            v = np.floor(s.v[i] + walked * s.dv[i] + F(0.5)) if s.inside[i] else F(0)
            s.index[i], s.slope[i] = np.int32(v) * width + np.int32(u), s.a[i] * u + s.b[i] * v + s.c[i]
        for i in range(count):
            s.hit[i] = depth[np.uint32(s.index[i])]
        for i in range(count):
            height = s.hit[i] * s.slope[i] - s.measured[i]
            sight = BEHIND if height < F(-close) else COVERED if height > s.facing[i] else ON
            s.taps[k, i] = sight if s.hit[i] > 0 else NOTHING


@inner
def add_outline(s: Samples, count: int, sigma: float, weight: float, inset: float, system: np.ndarray) -> float:
    """The edges found lie inside the outline by an `inset` common to all of them. Returns a better estimate of it."""
    total, weights, steepness = F(0), F(4), F(0.5 / sigma**2)
    for i in range(count):
        inside, share = -s.residual[i], F(1) if s.state[i] == STEP else F(RIM_WEIGHT) if s.state[i] == RIM else F(0)
        s.residual[i] = inside - F(inset)
        share /= F(1) + steepness * s.residual[i] * s.residual[i]
        s.weight[i], total, weights = F(weight) * share, total + share * inside, weights + share
    add_rows(s, count, system)
    return float(total / weights)


@inner
def outline_promise(s: Samples, count: int) -> float:
    """The share of the outline where the data ends, less the share where it goes on or is not there."""
    total = F(0)
    for i in range(count):
        met = s.state[i]
        total += F(1) if met == STEP else F(0.6) if met <= SEAM else F(-0.8) if met <= MISSING else F(0)
    return float(total / max(count, 1))


@leaf
def outline_cues(s: Samples, count: int, scan: Scan, close: float, cues: np.ndarray, sectors: np.ndarray) -> None:
    """Add CUES, and to the (SECTORS, 4) table what was met in each direction."""
    share = 1 / max(count, 1)
    for i in range(count):
        met = s.state[i]
        hit = 1 / (1 + (s.residual[i] / close) ** 2 / 4) if met <= RIM else 1.0
        runs_on = _runs_on(s, i, scan, close) if met == NO_EDGE else 0.0
        cues[met] += share * hit
        cues[RUNS_ON] += share * runs_on
        if met != UNKNOWN:
            way = sector(s, i)
            sectors[way, COUNT] += share
            sectors[way, FOUND] += share * hit * (met <= SEAM)
            sectors[way, FAULT] += share * (met == MISSING)
            sectors[way, RUN] += share * runs_on


@inner
def _runs_on(s: Samples, i: int, scan: Scan, close: float) -> float:
    """1 where the data on the two sides of the outline lies in one plane, falling to 0 as it bends or breaks."""
    reach = min(max(2.5 * close / s.pixel[i], 4.0), s.u[i], s.v[i])
    u, v, du, dv = s.u[i], s.v[i], reach * s.du[i], reach * s.dv[i]
    (inside, inner_normal), (outside, outer_normal) = (
        _surface_at(scan, u - 0.6 * du, v - 0.6 * dv),
        _surface_at(scan, u + du, v + dv),
    )
    if inner_normal[2] == 0 or outer_normal[2] == 0:
        return 0.0
    if scan.labels[cell_at(scan, u + du, v + dv)] == BACKGROUND:
        return 0.0  # a sheet may lie flush on a table
    across = outside[0] - inside[0], outside[1] - inside[1], outside[2] - inside[2]
    return math.exp(-(dot(across, inner_normal) ** 2 + dot(across, outer_normal) ** 2) / close**2)


@inner
def _surface_at(scan: Scan, u: float, v: float) -> tuple[Vector, Vector]:
    line, column = cell_at(scan, u, v)
    return cell_point(scan.cell_lens, column, line, scan.cells[line, column]), row(scan.normals[line], column)
