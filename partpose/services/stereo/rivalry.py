"""Two poses that explain much the same edges, compared only where they differ."""

import numpy as np

from partpose.services.jit import kernel
from partpose.services.stereo.candidates import Candidate
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.projection import NU, NV, PIXELS, U, V

APART_PX = 1.2  # edges nearer than this are the same edge
PARALLEL = 0.85
CLEAR_STRENGTH = 7.0  # in units of the noise: a fainter ridge may be a shadow's, and counts for less
MISSING_WORTH = 0.3  # an edge that fails to show says far less than one that shows
STRAY_WORTH = 0.3
LEAST_LEAD_PX, LEAST_LEAD_SHARE = 16.0, 0.15  # a decisive lead: this length, and this share of all that differs


def lead(a: Candidate, b: Candidate) -> float:
    """How clearly the images prefer `a` to `b`: beyond 1 or -1 it is decided."""
    (found_a, missing_a), (found_b, missing_b) = (_alone(x.fit, x.pixels, y.fit, y.pixels) for x, y in ((a, b), (b, a)))
    strays = b.evidence.stray + b.evidence.strays.behind - a.evidence.stray - a.evidence.strays.behind
    margin = found_a - found_b + MISSING_WORTH * (missing_b - missing_a) + STRAY_WORTH * strays
    margin += b.evidence.strain - a.evidence.strain
    return margin / (LEAST_LEAD_PX + LEAST_LEAD_SHARE * (found_a + missing_a + found_b + missing_b))


@kernel
def _alone(fit: Fit, pixels: np.ndarray, other: Fit, other_pixels: np.ndarray) -> tuple[float, float]:
    """Pixels found and missing of the edges that the `other` fit does not have."""
    ours, theirs, found, missing = fit.rows, other.rows, 0.0, 0.0
    table = np.empty((5, len(theirs)), np.float32)
    for j in range(len(theirs)):
        nu, nv = theirs[j, NU], theirs[j, NV]
        table[0, j], table[1, j] = theirs[j, U], theirs[j, V]
        table[2, j], table[3, j], table[4, j] = nu, nv, (other_pixels[j] + 2) * (theirs[j, PIXELS] > 0)
    for n in range(len(ours)):
        nu, nv, near = ours[n, NU], ours[n, NV], 0
        u, v = ours[n, U], ours[n, V]
        first, last = (0, other.split) if n < fit.split else (other.split, len(theirs))
        for j in range(np.uint64(first), np.uint64(last)):
            du, dv = table[0, j] - u, table[1, j] - v
            beside = (abs(du * nu + dv * nv) < APART_PX) & (abs(du * nv - dv * nu) < table[4, j])
            near += beside & (abs(table[2, j] * nu + table[3, j] * nv) > PARALLEL)
        if not near:
            shown = min(1.5 * (1 - fit.costs[n] / TRUNCATION), 1.0)
            shown /= 1 + (fit.shifts[n] / (fit.sigmas[n] + APART_PX / 2)) ** 4
            found += pixels[n] * shown * min(fit.strengths[n] / CLEAR_STRENGTH, 1.0)
            missing += pixels[n] * (1 - shown)
    return found, missing
