"""What a wireframe shows at this image's scale: small features drop out, and the rims of a thin plate merge."""

import numpy as np

from partpose.services.jit import kernel
from partpose.services.stereo.projection import (
    DEPTH,
    GROUP,
    GROUPS_PER_FEATURE,
    NU,
    NV,
    PIXELS,
    SAMPLE,
    SCALE,
    Eye,
    U,
    V,
    Wire,
    in_view,
    project,
)
from partpose.services.stereo.stencils import Cover, hide_rows
from partpose.services.stereo.wireframe import LENGTH, SPAN

SMALLEST_PX = 4.0  # a shorter feature is all corner
MERGE_PX = 2.0  # the edge filter cannot part two edges nearer than this
CROWD_PX = 3.0  # and up to here each disturbs the other's place
PARALLEL = 0.9
CELLS = 128  # along each side of the hash grid, which wraps around


@kernel
def resolved(wire: Wire, rows: np.ndarray, thinning: float, merge: float) -> tuple[np.ndarray, np.ndarray]:
    """Which projected rows to keep, and for each how far a crowding neighbour may have moved its edge, in pixels.

    Of two edges within `merge` pixels, the nearer to the camera stays. Each row stands for `thinning` samples.
    """
    kept, slack, spacing = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.float32), max(CROWD_PX, merge)
    for n in range(len(rows)):
        span = wire.features[int(rows[n, GROUP]) // GROUPS_PER_FEATURE, SPAN]
        if rows[n, PIXELS] > 0 and span * rows[n, SCALE] >= SMALLEST_PX:
            kept[n], spacing = (
                True,
                max(spacing, wire.samples[int(rows[n, SAMPLE]), LENGTH] * rows[n, SCALE] * thinning * 0.7),
            )
    heads, following = np.full((CELLS, CELLS), -1, np.int16), np.empty(len(rows), np.int16)
    for n in range(min(len(rows), 32767)):
        if rows[n, PIXELS] == 0 or not kept[n]:
            continue
        column, row = int(rows[n, U] / spacing), int(rows[n, V] / spacing)
        for cell in range(9):
            j = np.int64(heads[(row + cell // 3 - 1) & (CELLS - 1), (column + cell % 3 - 1) & (CELLS - 1)])
            while j >= 0:
                if (
                    rows[j, GROUP] != rows[n, GROUP]
                    and abs(rows[j, NU] * rows[n, NU] + rows[j, NV] * rows[n, NV]) > PARALLEL
                ):
                    du, dv = rows[j, U] - rows[n, U], rows[j, V] - rows[n, V]
                    gap, along = abs(du * rows[n, NU] + dv * rows[n, NV]), abs(du * rows[n, NV] - dv * rows[n, NU])
                    if gap < max(CROWD_PX, merge) and along < 0.6 * thinning * max(rows[j, PIXELS], rows[n, PIXELS]):
                        moved = min(gap / 2, CROWD_PX - gap)
                        slack[n], slack[j] = max(slack[n], moved), max(slack[j], moved)
                        if gap < merge:
                            kept[n if rows[n, DEPTH] >= rows[j, DEPTH] else j] = False
                j = np.int64(following[j])
        following[n], heads[row & (CELLS - 1), column & (CELLS - 1)] = heads[row & (CELLS - 1), column & (CELLS - 1)], n
    return kept, slack


@kernel
def choose_samples(
    wire: Wire, eyes: tuple[Eye, Eye], T: np.ndarray, rounding: float, cover: Cover, own: int, count: int, merge: float
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray, float]:
    """Up to `count` samples to fit in each image: resolved, and not hidden by the cover's parts other than `own`.

    Also returns the slack of each, how many samples it stands for, and the share of the part's edges that is in view.
    """
    chosen, slacks, stands_for = np.empty(2 * count, np.uint16), np.empty(2 * count, np.float32), np.empty(2 * count)
    taken, first, whole, shown = 0, 0, 0, 0
    for side, eye in enumerate(eyes):
        seen = in_view(wire, eye, T)
        rows = project(wire, seen[: 2 * count], eye, T, rounding)
        thinning = len(seen) / max(len(rows), 1)
        kept, slack = resolved(wire, rows, thinning, merge)
        hide_rows(rows, cover, side, own, wire.diameter)
        first, free, (height, width) = taken, 0, eye.inside.shape
        for n in range(len(rows)):
            whole += kept[n] or not (0 < rows[n, U] < width and 0 < rows[n, V] < height)
            if kept[n] and rows[n, PIXELS] > 0:
                free += 1
                if free <= count:
                    chosen[taken], slacks[taken], taken = seen[n], slack[n], taken + 1
        stands_for[first:taken], shown = max(free / count, 1.0) * thinning, shown + free
    return (chosen[:first], chosen[first:taken]), slacks[:taken], stands_for[:taken], shown / max(whole, 1)
