"""Two poses that explain much the same edges, compared only where they differ."""

import numpy as np

from partpose.services.jit import kernel
from partpose.services.recognise.channel import ODDS
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.placement import Placement
from partpose.services.stereo.projection import NU, NV, PIXELS, Eye, U, V, Wire, in_view, project
from partpose.services.stereo.scene import Sight

APART_PX = 1.2  # edges nearer than this are the same edge
PARALLEL = 0.85
CLEAR_STRENGTH = 7.0  # in units of the noise: a fainter ridge may be a shadow's, and counts for less
SIZES = {  # what speaks for one of two poses. Lengths of edge enter by their logarithms
    "own_edges_found": 1,
    "own_edges_missing": -1,
    "strays_explained": 1,
    "strain_spared": 1,
}
SIDE = SIZES | ODDS
LEAD = SIDE | {f"rival_{name}": -sign for name, sign in SIDE.items()}
UNIT_PX = 4.0  # points along an edge are independent this far apart


def own_edges(a: Placement, b: Placement, sight: Sight) -> tuple[float, float, float, float]:
    """The lengths of SIZES for `a` against `b`, in UNIT_PX."""
    found, missing = _alone(a.fit, a.pixels, b.model.wire, b.T, b.fit, sight.eyes)
    strays = b.evidence.stray + b.evidence.strays.behind - a.evidence.stray - a.evidence.strays.behind
    strain = b.evidence.strain - a.evidence.strain
    return found / UNIT_PX, missing / UNIT_PX, max(strays, 0) / UNIT_PX, max(strain, 0) / UNIT_PX


@kernel
def _alone(
    fit: Fit, pixels: np.ndarray, wire: Wire, T: np.ndarray, other: Fit, eyes: tuple[Eye, Eye]
) -> tuple[float, float]:
    """Pixels found and missing of the edges in `fit` that the `other` fit's wireframe does not have at pose `T`."""
    ours, found, missing = fit.rows, 0.0, 0.0
    table = np.empty((5, 0), np.float32)
    for n in range(len(ours)):
        if n in (0, fit.split):
            eye = eyes[int(n == fit.split)]
            theirs = project(wire, in_view(wire, eye, T), eye, T, other.rounding)
            slide = (n == fit.split) * other.drift / (np.hypot(eye.T_eye_left[0, 3], eye.T_eye_left[1, 3]) + 1e-9)
            table = np.empty((5, len(theirs)), np.float32)
            for j in range(len(theirs)):
                table[0, j], table[1, j] = (
                    theirs[j, U] + slide * eye.T_eye_left[0, 3],
                    theirs[j, V] + slide * eye.T_eye_left[1, 3],
                )
                table[2, j], table[3, j], table[4, j] = (
                    theirs[j, NU],
                    theirs[j, NV],
                    theirs[j, PIXELS] + 1 if theirs[j, PIXELS] else 0,
                )
        u, v, nu, nv, near = ours[n, U], ours[n, V], ours[n, NU], ours[n, NV], False
        for j in range(table.shape[1]):
            du, dv = table[0, j] - u, table[1, j] - v
            beside = (abs(du * nu + dv * nv) < np.float32(APART_PX)) & (abs(du * nv - dv * nu) < table[4, j])
            near |= beside & (abs(table[2, j] * nu + table[3, j] * nv) > np.float32(PARALLEL))
        if not near:
            shown = min(1.5 * (1 - fit.costs[n] / TRUNCATION), 1.0)
            shown /= 1 + (fit.shifts[n] / (fit.sigmas[n] + APART_PX / 2)) ** 4
            found += pixels[n] * shown * min(fit.strengths[n] / CLEAR_STRENGTH, 1.0)
            missing += pixels[n] * (1 - shown)
    return found, missing
