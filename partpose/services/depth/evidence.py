"""Everything that one scan and its picture say of a pose, as the cues that the judge weighs."""

import math

import numpy as np

from partpose.services.depth import outline, surface
from partpose.services.depth.noise import noise_at
from partpose.services.depth.outline import COUNT, FAULT, FOUND, RUN, find_outline, outline_cues
from partpose.services.depth.scan import Scan, tolerance
from partpose.services.depth.surface import pair, surface_cues
from partpose.services.depth.surroundings import Walls, sunk_depth
from partpose.services.geometry.views import nearest_view
from partpose.services.image import contour
from partpose.services.image.contour import contour_cues, edge_width, find_contour
from partpose.services.jit import kernel
from partpose.services.model.samples import SECTORS
from partpose.services.model.template import Template, stoutness

WHOLE = {
    "worst_side_bare": -1,  # of the outline that faces one way: the share with no edge of any kind
    "worst_side_runs_on": -1,
    "worst_side_missing": -1,
    "worst_side_unpictured": 0,
    "sunk": -1,  # how far it reaches through a wall, in tens of tolerances
    "view_size": 0,  # its image, as a share of its largest
    "coarseness": 0,  # the tolerance over the root of its image's area
    "noisiness": 0,  # the noise as a share of the tolerance
}
CUES = surface.CUES | outline.CUES | contour.CUES | WHOLE
OUTLINE = len(surface.CUES)
CONTOUR = OUTLINE + len(outline.CUES)
BARE, RUNS_ON, MISSING, UNPICTURED, SUNK, VIEW_SIZE, COARSENESS, NOISINESS = range(len(CUES) - len(WHOLE), len(CUES))
SURFACE_POINTS = 320
SHORT_SIDE = 0.02  # of the outline: a side as short as this counts half


@kernel
def gather(
    scratch: np.ndarray,
    scan: Scan,
    gradient: np.ndarray,
    walls: Walls,
    template: Template,
    poses: np.ndarray,
    owns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(N, CUES) for (N, 4, 4) poses, and (N,) the believed part with which each shares the most data."""
    s = scratch[0]
    cues, holders, diameter = np.zeros((len(poses), NOISINESS + 1)), np.zeros(len(poses), np.int64), template.size[0]
    for index in range(len(poses)):
        T, own, found = poses[index], owns[index], cues[index]
        view, close = nearest_view(template.lookup, T), tolerance(scan, stoutness(template), T[2, 3])
        sides, pictured = np.zeros((SECTORS, 4)), np.zeros((SECTORS, 2))
        count = pair(s, scan, template, template.visible[view, :SURFACE_POINTS], T, own)
        holders[index] = surface_cues(s, count, scan, diameter, close, found)
        rows = template.outline[view, : template.outline_counts[view]]
        find_outline(s, scan, rows, T, own, diameter, close, 2.5 * close)
        outline_cues(s, len(rows), scan, close, found[OUTLINE:], sides)
        if len(gradient):
            rows, width = template.contour[view, : template.contour_counts[view]], edge_width(scan, diameter, T[2, 3])
            find_contour(s, scan, gradient, rows, T, own, diameter, close, width)
            contour_cues(s, len(rows), gradient, width, found[CONTOUR:], pictured)
        for way in range(SECTORS):
            length, shown = sides[way, COUNT] + SHORT_SIDE, pictured[way, 1] / (pictured[way, 0] + 1e-9)
            found[BARE] = max(found[BARE], (sides[way, COUNT] - sides[way, FOUND]) / length * (1 - shown))
            found[RUNS_ON] = max(found[RUNS_ON], sides[way, RUN] / length)
            found[MISSING] = max(found[MISSING], sides[way, FAULT] / length)
            found[UNPICTURED] = max(found[UNPICTURED], pictured[way, 0] * (1 - shown) / (pictured[way, 0] + SHORT_SIDE))
        found[SUNK] = min(sunk_depth(walls, scan.cell_lens, template.points[:128], T) / (10 * close), 1.0)
        found[VIEW_SIZE] = template.areas[view] / template.size[1]
        found[COARSENESS] = min(close / (diameter * math.sqrt(template.areas[view]) + 1e-9), 1.0)
        found[NOISINESS] = 3 * noise_at(scan.noise, T[2, 3]) / close
    return cues, holders
