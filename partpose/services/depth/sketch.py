"""The sketch of a pose in a scan and its picture."""

import numpy as np

from partpose.services.depth.outline import MISSING, NO_EDGE, RIM, STEP, find_outline
from partpose.services.depth.scan import FREE, Scan, cell_at, tolerance
from partpose.services.depth.surface import LONG_PLANE
from partpose.services.geometry.camera import Lens
from partpose.services.geometry.views import nearest_view
from partpose.services.image.contour import edge_width, find_contour
from partpose.services.image.picture import Picture
from partpose.services.jit import inner, kernel
from partpose.services.model.drawing import Shape
from partpose.services.model.framing import (
    FACES,
    HEIGHT,
    MAPS,
    ON_PART,
    WIDTH,
    Frame,
    centre_greys,
    draw_part,
    frame_round,
    mark,
    ray_of,
    squashed,
)
from partpose.services.model.samples import Samples, place_edges
from partpose.services.model.template import FACING, Template, stoutness
from partpose.services.recognise.channel import NOBODY

MEASURED, IN_VIEW, GAP, WIDE_GAP, TAKEN, SCENERY, ALONG, ACROSS, GREY, EDGES, _, ENDS, _ = range(3, MAPS)
SIGNED = (ACROSS,), (ALONG,), (GREY,)  # the maps that turn their sign upside down, back to front, and in a negative
LEAST_MARGIN = 3.0  # tolerances
WIDE = 0.08  # of the diameter: the unit of the wide gap


@kernel
def sketch(
    scratch: np.ndarray,
    scan: Scan,
    picture: Picture,
    template: Template,
    shape: Shape,
    poses: np.ndarray,
    owns: np.ndarray,
) -> np.ndarray:
    """(N, HEIGHT, WIDTH, MAPS) for (N, 4, 4) poses."""
    s = scratch[0]
    sketches, diameter, lens = np.zeros((len(poses), HEIGHT, WIDTH, MAPS), np.float32), shape.diameter, scan.lens
    for index in range(len(poses)):
        T, own, maps = poses[index], owns[index], sketches[index]
        view, close = nearest_view(template.lookup, T), tolerance(scan, stoutness(template), T[2, 3])
        rows = template.outline[view, : template.outline_counts[view]]
        place_edges(s, rows, T, diameter, lens)
        xs, ys = (s.u[: len(rows)] - lens[2]) / lens[0], (s.v[: len(rows)] - lens[3]) / lens[1]
        frame = frame_round(xs, ys, LEAST_MARGIN * close / max(T[2, 3], 1e-3))
        _draw_data(scan, picture.levels, frame, draw_part(frame, shape, T, maps).depth, own, close, diameter, maps)
        find_outline(s, scan, rows, T, own, diameter, close, 2.5 * close)
        for i in range(len(rows)):
            met, near = s.state[i], 1 / (1 + (s.residual[i] / close) ** 2 / 4)
            found, lacking = near * ((met == STEP) + 0.5 * (met == RIM)), (met == NO_EDGE) + 0.5 * (met == MISSING)
            _mark(s, i, lens, frame, found, lacking, maps, ENDS)
        if len(picture.gradient):
            rows, width = template.contour[view, : template.contour_counts[view]], edge_width(scan, diameter, T[2, 3])
            find_contour(s, scan, picture.gradient, rows, T, own, diameter, close, width)
            for i in range(len(rows)):
                _mark(s, i, lens, frame, s.hit[i], (1 - s.hit[i]) ** 3 * (1.0 if s.a[i] != 0 else 0.5), maps, EDGES)
    return sketches


@inner
def _mark(
    s: Samples, i: int, lens: Lens, frame: Frame, found: float, lacking: float, maps: np.ndarray, first: int
) -> None:
    if s.inside[i]:
        mark(frame, (s.u[i] - lens[2]) / lens[0], (s.v[i] - lens[3]) / lens[1], found, lacking, maps, first)


@inner
def _draw_data(
    scan: Scan,
    levels: np.ndarray,
    frame: Frame,
    drawn: np.ndarray,
    own: int,
    close: float,
    diameter: float,
    maps: np.ndarray,
) -> None:
    (height, width), (fx, fy, cx, cy), (a, b) = scan.depth.shape, scan.lens, frame.way
    for v in range(HEIGHT):
        for u in range(WIDTH):
            (x, y), cell = ray_of(frame, u, v), maps[v, u]
            x, y = x * fx + cx + 0.5, y * fy + cy + 0.5
            if not (0 <= x < width and 0 <= y < height):
                continue
            line, column = cell_at(scan, x - 0.5, y - 0.5)
            z, owner, cell[IN_VIEW] = scan.depth[int(y), int(x)], scan.owners[line, column], 1
            cell[TAKEN] = owner != NOBODY and owner != own
            if z > 0:
                gap, normal = z - drawn[v, u], scan.normals[line, column]
                facing = max(cell[FACES], FACING) + (0.5 - FACING) * (1 - cell[ON_PART])
                cell[MEASURED], cell[GAP] = 1, squashed(gap * facing / close)
                cell[WIDE_GAP], long = (
                    squashed(gap / (WIDE * diameter)),
                    scan.spans[line, column] > LONG_PLANE * diameter,
                )
                cell[SCENERY] = max(1.0 * (scan.labels[line, column] != FREE), 0.5 * long)
                cell[ALONG], cell[ACROSS] = a * normal[0] + b * normal[1], a * normal[1] - b * normal[0]
            if len(levels):
                cell[GREY] = levels[int(y), int(x)]
    if len(levels):
        centre_greys(maps[:, :, GREY])
