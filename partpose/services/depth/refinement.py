"""3-D template matching (Wheeler and Ikeuchi, section 4.1) by Gauss-Newton, on surface, outline and picture at once."""

from typing import NamedTuple

import numpy as np

from partpose.services.depth.outline import add_outline, find_outline, least_step
from partpose.services.depth.scan import Scan, tolerance
from partpose.services.depth.surface import add_surface, pair, scatter, surface_promise
from partpose.services.geometry.solver import take_step
from partpose.services.geometry.views import nearest_view
from partpose.services.image.contour import WIDEST_PX, add_contour, edge_width, find_contour
from partpose.services.jit import kernel
from partpose.services.model.template import Template, girth, stoutness

SETTLED = 0.7  # sigmas: a step this small has arrived
NARROWEST = 0.45  # of the tolerance: the least that sigma shrinks to
USUAL_SCATTER = (
    0.42  # of the tolerance: a surface that fits closer than this outweighs the edges, whose place is less sure
)
OUTLINE_WEIGHT = 0.5  # of a surface point's: an edge is rounded, and sensors bite into it
CONTOUR_WEIGHT = 0.45


class Schedule(NamedTuple):
    """Sigma and the edges' reach shrink from `start` to `end` diameters, but not below what noise allows."""

    rounds: int
    spare: int  # more rounds, in which sigma waits for a pose that is still on its way
    surface_points: int
    edge_points: int
    start: float
    end: float
    least: float = -np.inf  # a pose is given up if its surface has less promise in the third round
    robust: bool = True  # or else least squares within the same gates, for comparison


@kernel
def refine(
    scratch: np.ndarray,
    scan: Scan,
    gradient: np.ndarray,
    template: Template,
    poses: np.ndarray,
    owns: np.ndarray,
    schedule: Schedule,
    thickness: float,
) -> np.ndarray:
    """Move (N, 4, 4) poses to the data, in place. Returns their last (N, 6, 7) systems, weighted by 1 / variance.

    Data that a believed part claims is left out, unless that is the part which (N,) `owns` numbers.
    """
    s = scratch[0]
    systems, work, diameter = np.zeros((len(poses), 6, 7)), np.zeros((6, 7)), template.size[0]
    for index in range(len(poses)):
        T, own, inset, shift = poses[index], owns[index], 0.0, 0.0
        close, narrowest = tolerance(scan, stoutness(template), T[2, 3]), edge_width(scan, diameter, T[2, 3])
        pixel, start = (
            max(T[2, 3], 1e-3) / scan.lens[0],
            max(min(schedule.start * diameter, girth(template), thickness), close / 2),
        )
        end = min(max(min(schedule.end * diameter, girth(template) / 4), NARROWEST * close), start)
        sigma, shrink, left = start, (end / start) ** (1 / max(schedule.rounds - 1, 1)), schedule.rounds
        for done in range(schedule.rounds + schedule.spare):
            view = nearest_view(template.lookup, T)
            count = pair(s, scan, template, template.visible[view, : schedule.surface_points], T, own)
            if done == 2 and surface_promise(s, count, close + sigma / 2, diameter) < schedule.least:
                break
            work[:] = 0
            spread = scatter(s, count, close) if schedule.end == 0 else USUAL_SCATTER * close
            narrow = min(sigma, max(1.6 * spread, sigma / 2)) if schedule.end == 0 else sigma
            weight = (2 / close) ** 2 * (USUAL_SCATTER * close / spread) ** 3
            add_surface(s, count, narrow, weight, schedule.robust, work)

            rows = template.outline[view, : min(schedule.edge_points, template.outline_counts[view])]
            loose, weight = max(sigma, 0.7 * close), OUTLINE_WEIGHT * (2 / close) ** 2
            find_outline(
                s, scan, rows, T, own, diameter, least_step(close, max(close, 0.7 * sigma), thickness), 3 * loose
            )
            inset = min(max(add_outline(s, len(rows), loose, weight, inset, work), -close), close)

            wider = 0.7 * max(sigma - close / 2, 0.0) / pixel
            if len(gradient) and wider < WIDEST_PX:
                rows = template.contour[view, : min(schedule.edge_points * 3 // 2, template.contour_counts[view])]
                find_contour(s, scan, gradient, rows, T, own, diameter, max(close, sigma), narrowest + wider)
                shift = add_contour(s, len(rows), CONTOUR_WEIGHT * (2 / (narrowest * pixel)) ** 2, shift, work)

            for i in range(6):
                for j in range(7):
                    systems[index, i, j] = work[i, j]
            if take_step(work, T, diameter / 2) < SETTLED * sigma or schedule.spare == 0:
                sigma, left = sigma * shrink, left - 1
            if left == 0:
                break
    return systems
