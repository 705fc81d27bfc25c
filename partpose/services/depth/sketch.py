"""A pose and the data around it as a small stack of maps, for the judge to look at.

The maps are turned and stretched to the part's outline, so that a pin and a plate both fill them, and their lengths are
relative, so that they say nothing of which part or sensor it is.
"""

import math

import numpy as np

from partpose.services.depth.drawing import Drawing, Shape, draw
from partpose.services.depth.outline import MISSING, NO_EDGE, RIM, STEP, find_outline
from partpose.services.depth.scan import FREE, Scan, cell_at, tolerance
from partpose.services.depth.surface import LONG_PLANE
from partpose.services.geometry.camera import Lens
from partpose.services.geometry.views import nearest_view
from partpose.services.image.contour import edge_width, find_contour
from partpose.services.image.picture import Picture
from partpose.services.jit import inner, kernel
from partpose.services.model.samples import F, Samples, place_edges
from partpose.services.model.template import FACING, Template, stoutness
from partpose.services.recognise.channel import NOBODY

HEIGHT, WIDTH, MAPS = 32, 48, 16  # the part's longer axis lies along the width
ON_PART, FACES, RELIEF, MEASURED, IN_VIEW, GAP, WIDE_GAP, TAKEN, SCENERY, ALONG, ACROSS, GREY = range(12)
EDGE_FOUND, EDGE_MISSING, ENDS, GOES_ON = range(12, MAPS)
MARGINS = 0.16, 0.27  # of the outline's length and of its width, on either side
LEAST_MARGIN = 3.0  # tolerances
WIDE = 0.08  # of the diameter: the unit of the wide gap
GREY_UNIT = 80  # levels of the picture's logarithm


@kernel
def sketch(
    s: Samples, scan: Scan, picture: Picture, template: Template, shape: Shape, poses: np.ndarray, owns: np.ndarray
) -> np.ndarray:
    """(N, HEIGHT, WIDTH, MAPS) values from -1 to 1, for (N, 4, 4) poses."""
    maps, diameter = np.zeros((len(poses), HEIGHT, WIDTH, MAPS), F), template.size[0]
    for index in range(len(poses)):
        T, own = poses[index], owns[index]
        view, close = nearest_view(template.lookup, T), tolerance(scan, stoutness(template), T[2, 3])
        rows = template.outline[view, : template.outline_counts[view]]
        place_edges(s, rows, T, diameter, scan.lens)
        way, lens = _framing(s, len(rows), scan.lens, LEAST_MARGIN * close / max(T[2, 3], 1e-3))
        turned = T.copy()
        turned[0], turned[1] = way[0] * T[0] + way[1] * T[1], way[0] * T[1] - way[1] * T[0]
        drawing = draw(shape, turned, lens, (0, 0, WIDTH, HEIGHT))
        _draw_part(drawing, T[2, 3], diameter, maps[index])
        _draw_data(scan, picture.levels, drawing, way, lens, own, close, diameter, maps[index])
        find_outline(s, scan, rows, T, own, diameter, close, 2.5 * close)
        for i in range(len(rows)):
            met, near = s.state[i], 1 / (1 + (s.residual[i] / close) ** 2 / 4)
            found, lacking = near * ((met == STEP) + 0.5 * (met == RIM)), (met == NO_EDGE) + 0.5 * (met == MISSING)
            _mark(s, i, scan.lens, way, lens, found, lacking, maps[index, :, :, ENDS:])
        if len(picture.gradient):
            rows, width = template.contour[view, : template.contour_counts[view]], edge_width(scan, diameter, T[2, 3])
            find_contour(s, scan, picture.gradient, rows, T, own, diameter, close, width)
            for i in range(len(rows)):
                lacking = (1 - s.hit[i]) ** 3 * (1.0 if s.a[i] != 0 else 0.5)
                _mark(s, i, scan.lens, way, lens, s.hit[i], lacking, maps[index, :, :, EDGE_FOUND:])
    return maps


@inner
def _framing(s: Samples, count: int, lens: Lens, least_margin: float) -> tuple[tuple[float, float], Lens]:
    """The direction of the placed outline's longer axis, and the lens that frames it once that lies level."""
    xx = xy = yy = mean_x = mean_y = 0.0
    for i in range(count):
        x, y = (s.u[i] - lens[2]) / lens[0], (s.v[i] - lens[3]) / lens[1]
        mean_x, mean_y, xx, xy, yy = mean_x + x, mean_y + y, xx + x * x, xy + x * y, yy + y * y
    angle = 0.5 * math.atan2(2 * (count * xy - mean_x * mean_y), count * (xx - yy) - mean_x**2 + mean_y**2)
    way = math.cos(angle), math.sin(angle)
    left, top, right, bottom = 1e3, 1e3, -1e3, -1e3
    for i in range(count):
        x, y = _turned(s, i, lens, way)
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    length, width = max(right - left, 0.0), max(bottom - top, 0.0)
    fx = WIDTH / (length + 2 * max(MARGINS[0] * length, least_margin))
    fy = HEIGHT / (width + 2 * max(MARGINS[1] * width, least_margin))
    return way, (fx, fy, (WIDTH - 1 - fx * (left + right)) / 2, (HEIGHT - 1 - fy * (top + bottom)) / 2)


@inner
def _turned(s: Samples, i: int, lens: Lens, way: tuple[float, float]) -> tuple[float, float]:
    x, y = (s.u[i] - lens[2]) / lens[0], (s.v[i] - lens[3]) / lens[1]
    return way[0] * x + way[1] * y, way[0] * y - way[1] * x


@inner
def _mark(
    s: Samples, i: int, image: Lens, way: tuple[float, float], lens: Lens, found: float, lacking: float, two: np.ndarray
) -> None:
    """Enter what an edge sample met into the first two of these maps."""
    x, y = _turned(s, i, image, way)
    u, v = x * lens[0] + lens[2] + 0.5, y * lens[1] + lens[3] + 0.5
    if s.inside[i] and 0 <= u < WIDTH and 0 <= v < HEIGHT:
        cell = two[int(v), int(u)]
        cell[0], cell[1] = max(cell[0], found), max(cell[1], lacking)


@kernel
def _draw_part(drawing: Drawing, z: float, diameter: float, maps: np.ndarray) -> None:
    """Also gives the drawing's empty pixels the depth of the nearest drawn one."""
    depth, steps = drawing.depth, np.full((HEIGHT + 2, WIDTH + 2), 99, np.uint8)
    for v in range(HEIGHT):
        for u in range(WIDTH):
            if depth[v, u] < np.inf:
                maps[v, u, ON_PART], maps[v, u, FACES], steps[v + 1, u + 1] = 1, min(drawing.facing[v, u], F(1)), 0
                maps[v, u, RELIEF] = _squashed((depth[v, u] - F(z)) * F(4 / diameter))
            else:
                depth[v, u] = z
    for way in (1, -1):
        for v in range(0 if way > 0 else HEIGHT - 1, HEIGHT if way > 0 else -1, way):
            for u in range(0 if way > 0 else WIDTH - 1, WIDTH if way > 0 else -1, way):
                for y, x in ((v - way, u), (v, u - way)):
                    if steps[y + 1, x + 1] + 1 < steps[v + 1, u + 1]:
                        steps[v + 1, u + 1], depth[v, u] = steps[y + 1, x + 1] + 1, depth[y, x]


@kernel
def _draw_data(
    scan: Scan,
    levels: np.ndarray,
    drawing: Drawing,
    way: tuple[float, float],
    lens: Lens,
    own: int,
    close: float,
    diameter: float,
    maps: np.ndarray,
) -> None:
    (height, width), (fx, fy, cx, cy), grey, lit = scan.depth.shape, scan.lens, 0.0, 1e-9
    for v in range(HEIGHT):
        for u in range(WIDTH):
            a, b, cell = (u - lens[2]) / lens[0], (v - lens[3]) / lens[1], maps[v, u]
            x, y = (way[0] * a - way[1] * b) * fx + cx + 0.5, (way[1] * a + way[0] * b) * fy + cy + 0.5
            if not (0 <= x < width and 0 <= y < height):
                continue
            line, column = cell_at(scan, x - 0.5, y - 0.5)
            z, owner, cell[IN_VIEW] = scan.depth[int(y), int(x)], scan.owners[line, column], 1
            cell[TAKEN] = owner != NOBODY and owner != own
            if z > 0:
                gap, normal = z - drawing.depth[v, u], scan.normals[line, column]
                cell[MEASURED], cell[WIDE_GAP] = 1, _squashed(gap * F(1 / (WIDE * diameter)))
                facing = max(cell[FACES], F(FACING)) + F(0.5 - FACING) * (F(1) - cell[ON_PART])
                cell[GAP] = _squashed(gap * facing * F(1 / close))
                long = scan.spans[line, column] > LONG_PLANE * diameter
                cell[SCENERY] = max(1.0 * (scan.labels[line, column] != FREE), 0.5 * long)
                cell[ALONG] = way[0] * normal[0] + way[1] * normal[1]
                cell[ACROSS] = way[0] * normal[1] - way[1] * normal[0]
            if len(levels):
                cell[GREY] = levels[int(y), int(x)]
                grey, lit = grey + cell[GREY], lit + (cell[GREY] > 0)
    for v in range(HEIGHT * (lit > 1)):
        for u in range(WIDTH):
            if maps[v, u, GREY] > 0:
                maps[v, u, GREY] = _squashed((maps[v, u, GREY] - F(grey / lit)) * F(2 / GREY_UNIT))


@inner
def _squashed(value: np.float32) -> np.float32:
    return value / (F(1) + abs(value))
