"""A quick look at many poses, with a few samples each: which of them are worth a fit?"""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.depth.noise import noise_at
from partpose.services.depth.outline import MISSING, NO_EDGE, RIM, SEAM, STEP, find_outline, least_step, outline_promise
from partpose.services.depth.scan import Scan, tolerance
from partpose.services.depth.surface import LONG_PLANE, OURS, SCENERY, THEIRS, pair, surface_promise
from partpose.services.geometry.views import nearest_view
from partpose.services.image.contour import WIDEST_PX, contour_promise, edge_width, find_contour
from partpose.services.jit import inner, kernel
from partpose.services.model.samples import F, Samples, larger
from partpose.services.model.template import Template, girth, stoutness

SURFACE_SHARE, OUTLINE_SHARE, CONTOUR_SHARE = 0.6, 0.4, 0.8  # of a promise
HOPELESS = -0.03  # the surface's promise, under which the edges are not looked at
CUES = {  # and which way each may move a pose's prospect
    # Shares of the surface:
    **{"match": 1, "close_match": 1, "same_slope": 1, "seen_through": -1, "seen_far_through": -1, "near_misses": 0},
    **{"hidden": 0, "unmeasured": 0, "on_background": -1, "shared": -1, "on_long_plane": 0, "spread": 0, "curve": 0},
    # of the outline:
    **{"step": 1, "rim": 0, "seam": 0, "no_edge": 0, "missing": -1, "ends_in_place": 1},
    # and of the picture's edges:
    **{"picture": 0, "edges_found": 1, "edges_missing": 0},
    **{"view_size": 0, "girth": 0, "coarseness": 0, "noisiness": 0},
}
OUTLINE, CONTOUR, WHOLE, COUNT = *map(list(CUES).index, ("step", "picture", "view_size")), len(CUES)


class Glance(NamedTuple):
    surface_points: int
    edge_points: int
    slack: float  # diameters more than the tolerance


ROUGH, ALIGNED = Glance(32, 16, 0.025), Glance(96, 48, 0.002)


@kernel
def glance_at(
    scratch: np.ndarray,
    scan: Scan,
    gradient: np.ndarray,
    template: Template,
    poses: np.ndarray,
    owns: np.ndarray,
    glance: Glance,
    thickness: float,
) -> tuple[np.ndarray, np.ndarray]:
    """(N,) promises: about the share of the part that bears each pose out, less what speaks against it.

    Also (N, CUES), which are all 0 for a hopeless pose.
    """
    s = scratch[0]
    promises, cues, diameter = np.empty(len(poses)), np.zeros((len(poses), COUNT)), template.size[0]
    slack = min(glance.slack * diameter, girth(template) / 3)
    for index in range(len(poses)):
        T, own, found = poses[index], owns[index], cues[index]
        view, close = nearest_view(template.lookup, T), tolerance(scan, stoutness(template), T[2, 3])
        count = pair(s, scan, template, template.visible[view, : glance.surface_points], T, own)
        promises[index] = SURFACE_SHARE * surface_promise(s, count, close + slack, diameter)
        if promises[index] < HOPELESS:
            continue
        _surface_cues(s, count, close + slack, diameter, found)
        rows = template.outline[view, : min(glance.edge_points, template.outline_counts[view])]
        find_outline(s, scan, rows, T, own, diameter, least_step(close, close + slack, thickness), 2 * close + slack)
        promises[index] += OUTLINE_SHARE * outline_promise(s, len(rows))
        _outline_cues(s, len(rows), close + slack, found[OUTLINE:])
        if len(gradient) and promises[index] > 0:
            rows = template.contour[view, : min(glance.edge_points, template.contour_counts[view])]
            wider = min(0.5 * slack * scan.lens[0] / max(T[2, 3], 1e-3), WIDEST_PX)
            width = edge_width(scan, diameter, T[2, 3]) + wider
            find_contour(s, scan, gradient, rows, T, own, diameter, close + slack, width)
            promises[index] += CONTOUR_SHARE * contour_promise(s, len(rows)) * (slack < close)
            _contour_cues(s, len(rows), found[CONTOUR:])
        found[WHOLE], found[WHOLE + 1] = template.areas[view] / template.size[1], template.size[1]
        found[WHOLE + 2] = min(close / (diameter * math.sqrt(template.areas[view]) + 1e-9), 1.0)
        found[WHOLE + 3] = 3 * noise_at(scan.noise, T[2, 3]) / close
    return promises, cues


@inner
def _surface_cues(s: Samples, count: int, close: float, diameter: float, cues: np.ndarray) -> None:
    match = tight = sloped = through = far = near = hidden = blank = scenery = shared = flat = F(0)
    a = b = c = x = y = z = turned = F(0)
    for i in range(count):
        gap, seen = s.residual[i] * F(1 / close), F(s.measured[i] > 0)
        fits = seen * larger(F(1) - F(0.5) * gap * gap, F(0))
        ours = fits if s.state[i] == OURS else F(0)
        match, tight = match + ours, tight + ours * larger(F(1) - F(5) * gap * gap, F(0))
        sloped += ours * larger(F(5) * s.slope[i] - F(4), F(0))
        through, far = through + seen * F(gap > F(1.2)), far + seen * F(gap > F(3))
        near, hidden = near + seen * F((gap < F(-1.2)) & (gap >= F(-3))), hidden + seen * F(gap < F(-3))
        blank += F(s.inside[i]) - seen
        scenery, shared = scenery + fits * F(s.state[i] == SCENERY), shared + fits * F(s.state[i] == THEIRS)
        flat += ours * F(s.span[i] > F(LONG_PLANE * diameter))
        ours = ours if s.c[i] != 0 else F(0)
        a, b, c, turned = a + ours * s.a[i], b + ours * s.b[i], c + ours * s.c[i], turned + ours
        x, y, z = x + ours * s.nx[i], y + ours * s.ny[i], z + ours * s.nz[i]
    spread, curve = turned - np.sqrt(a * a + b * b + c * c), turned - np.sqrt(x * x + y * y + z * z)
    sums = match, tight, sloped, through, far, near, hidden, blank, scenery, shared, flat, spread, curve
    for k, total in enumerate(sums):
        cues[k] = max(total, F(0)) / max(count, 1)


@inner
def _outline_cues(s: Samples, count: int, close: float, cues: np.ndarray) -> None:
    step = rim = seam = none = missing = placed = F(0)
    for i in range(count):
        met, off = s.state[i], s.residual[i] * F(2 / close)
        step, rim, seam = step + F(met == STEP), rim + F(met == RIM), seam + F(met == SEAM)
        none, missing = none + F(met == NO_EDGE), missing + F(met == MISSING)
        placed += F(met <= RIM) / (F(1) + off * off)
    for k, total in enumerate((step, rim, seam, none, missing, placed)):
        cues[k] = total / max(count, 1)


@inner
def _contour_cues(s: Samples, count: int, cues: np.ndarray) -> None:
    found = missing = F(0)
    for i in range(count):
        found += s.hit[i] * F(s.inside[i])
        missing += larger(F(1) - F(2) * s.hit[i], F(0)) * F(s.inside[i])
    cues[0], cues[1], cues[2] = 1, found / max(count, 1), missing / max(count, 1)
