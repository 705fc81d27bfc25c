"""The sketch of a pose in a pair: the left image, and the right one as it would look from there if the part is here."""

import numpy as np

from partpose.services.jit import inner, kernel
from partpose.services.model.drawing import Shape
from partpose.services.model.framing import (
    HEIGHT,
    MAPS,
    WIDTH,
    Frame,
    draw_part,
    frame_round,
    mark,
    place_of,
    ray_of,
    squashed,
)
from partpose.services.recognise.channel import NOBODY
from partpose.services.stereo.edges import STRENGTH, X, Y
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.placement import DEPTH_TOLERANCE_PX, Placement
from partpose.services.stereo.projection import ARM, PIXELS, Eye
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import CELL_PX, Cover

IN_VIEW, TAKEN, _, GREY, RIGHT_GREY, UNLIKE, STRAY, PLACED, GAP, EDGES, _, _, _ = range(3, MAPS)
SIGNED = (), (), (GREY, RIGHT_GREY)  # the maps that turn their sign upside down, back to front, and in a negative
LEAST_MARGIN_PX = 6.0
FLAT_GREYS = 5.0  # a patch that varies less shows only noise
CLEAR_STRENGTH = 8.0  # in units of the noise


def sketch(placement: Placement, sight: Sight, cover: Cover, own: int) -> np.ndarray:
    """(HEIGHT, WIDTH, MAPS)."""
    model, T, left = placement.model, placement.T, sight.eyes[0]
    points, maps = model.solid.skin @ T[:3, :3].T + T[:3, 3], np.zeros((HEIGHT, WIDTH, MAPS), np.float32)
    xs, ys = np.ascontiguousarray(points.T[:2] / np.maximum(points[:, 2], 1e-3))
    frame = frame_round(xs, ys, LEAST_MARGIN_PX / left.lens[0])
    drawn = draw_part(frame, Shape.of(model.shell, model.diameter), T, maps).depth
    _draw_images(frame, drawn, sight.eyes, sight.greys, cover, own, maps)
    tolerance = DEPTH_TOLERANCE_PX * T[2, 3] ** 2 / (left.lens[0] * sight.baseline) + 0.01 * model.diameter
    _draw_edge_points(frame, drawn, left, sight.depths, placement.explained, tolerance, maps)
    _draw_fit(frame, placement.fit, T, maps)
    return maps


@kernel
def _draw_images(
    frame: Frame,
    drawn: np.ndarray,
    eyes: tuple[Eye, Eye],
    greys: tuple[np.ndarray, np.ndarray],
    cover: Cover,
    own: int,
    maps: np.ndarray,
) -> None:
    """Each image's greys are scaled to their own spread, so that the cameras' exposures may differ."""
    for side in range(2):
        eye, seen, total, squares = eyes[side], 1e-9, 0.0, 0.0
        for v in range(HEIGHT):
            for u in range(WIDTH):
                (x, y), cell = ray_of(frame, u, v), maps[v, u]
                column, line = _pixel(eye, x * drawn[v, u], y * drawn[v, u], drawn[v, u])
                if line >= 0:
                    grey, owner = (
                        greys[side][line, column] + 1.0,
                        cover.owners[side, line // CELL_PX, column // CELL_PX],
                    )
                    cell[IN_VIEW] += 0.5
                    cell[TAKEN + side], cell[GREY + side] = owner != NOBODY and owner != own, grey
                    seen, total, squares = seen + 1, total + grey, squares + grey * grey
        spread = np.sqrt(max(squares / seen - (total / seen) ** 2, 0.0)) + FLAT_GREYS
        for cell in maps.reshape(-1, MAPS):
            cell[GREY + side] = squashed((cell[GREY + side] - total / seen) / spread) * (cell[GREY + side] > 0)
            cell[UNLIKE] = squashed(5 * abs(cell[GREY] - cell[RIGHT_GREY])) * (cell[IN_VIEW] == 1)


@inner
def _pixel(eye: Eye, x: float, y: float, z: float) -> tuple[int, int]:
    """The column and line at which a point of the left camera's frame shows; -1 where it does not."""
    T, (fx, fy, cx, cy), (height, width) = eye.T_eye_left, eye.lens, eye.inside.shape
    depth = max(T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3], 1e-3)
    u = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / depth * fx + cx + 0.5
    v = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / depth * fy + cy + 0.5
    return (int(u), int(v)) if 0 <= u < width and 0 <= v < height and eye.inside[int(v), int(u)] else (-1, -1)


@kernel
def _draw_edge_points(
    frame: Frame,
    drawn: np.ndarray,
    left: Eye,
    depths: np.ndarray,
    explained: np.ndarray,
    tolerance: float,
    maps: np.ndarray,
) -> None:
    """The left image's edges that are not the part's, and how far from the part those lie that have a depth."""
    points, (fx, fy, cx, cy) = left.points, left.lens
    for i in range(len(points)):
        u, v = place_of(frame, (points[i, X] - cx) / fx, (points[i, Y] - cy) / fy)
        if -0.5 <= u < WIDTH - 0.5 and -0.5 <= v < HEIGHT - 0.5:
            cell = maps[int(v + 0.5), int(u + 0.5)]
            cell[STRAY] = max(cell[STRAY], squashed(points[i, STRENGTH] / CLEAR_STRENGTH) * (not explained[i]))
            if not np.isnan(depths[i]):
                cell[PLACED], cell[GAP] = 1, squashed((depths[i] - drawn[int(v + 0.5), int(u + 0.5)]) / (2 * tolerance))


@kernel
def _draw_fit(frame: Frame, fit: Fit, T: np.ndarray, maps: np.ndarray) -> None:
    """Where each image showed the part's edges, and where it did not."""
    for n, row in enumerate(fit.rows):
        if row[PIXELS] > 0:
            z, shown = max(row[ARM + 2] + T[2, 3], 1e-3), 1 - fit.costs[n] / TRUNCATION
            found = shown * squashed(fit.strengths[n] / CLEAR_STRENGTH) if shown > 0 else 0.0
            x, y = (row[ARM] + T[0, 3]) / z, (row[ARM + 1] + T[1, 3]) / z
            mark(frame, x, y, found, (1 - shown) ** 2, maps, EDGES + 2 * (n >= fit.split))
