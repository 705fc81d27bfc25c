"""Two poses that explain much the same edges, compared only where they differ."""

import numpy as np

from partpose.services.jit import kernel
from partpose.services.stereo.candidates import Candidate
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.projection import NU, NV, PIXELS, Eye, U, V, Wire, in_view, project
from partpose.services.stereo.scene import Sight

APART_PX = 1.2  # edges nearer than this are the same edge
PARALLEL = 0.85
CLEAR_STRENGTH = 7.0  # in units of the noise: a fainter ridge may be a shadow's, and counts for less
MISSING_WORTH = 0.3  # an edge that fails to show says far less than one that shows
STRAY_WORTH = 0.3
LEAST_LEAD_PX, LEAST_LEAD_SHARE = 16.0, 0.12  # a decisive lead: this length, and this share of all that differs


def lead(a: Candidate, b: Candidate, sight: Sight) -> float:
    """How clearly the images prefer `a` to `b`: beyond 1 or -1 it is decided."""
    (found_a, missing_a), (found_b, missing_b) = (
        _alone(own.fit, own.pixels, other.model.wire, other.T, other.fit, sight.eyes) for own, other in ((a, b), (b, a))
    )
    strays = b.evidence.stray + b.evidence.strays.behind - a.evidence.stray - a.evidence.strays.behind
    margin = found_a - found_b + MISSING_WORTH * (missing_b - missing_a) + STRAY_WORTH * strays
    margin += min(max(b.evidence.strain - a.evidence.strain, -LEAST_LEAD_PX), LEAST_LEAD_PX)  # never decisive alone
    found, missing = (found_a, missing_a) if margin > 0 else (found_b, missing_b)
    margin *= max((found + LEAST_LEAD_PX) / (found + missing + LEAST_LEAD_PX), 0.5)  # it should show its own edges
    return margin / (LEAST_LEAD_PX + LEAST_LEAD_SHARE * (found_a + missing_a + found_b + missing_b))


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
