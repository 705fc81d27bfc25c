"""A placed part's depth over its own patch of an image: what it hides, and what would have to hide it."""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.render import rasterise
from partpose.services.geometry.solver import rotate
from partpose.services.jit import kernel
from partpose.services.recognise.channel import NOBODY
from partpose.services.stereo.edges import NX, NY, X, Y
from partpose.services.stereo.projection import DEPTH, NU, NV, PIXELS, Eye, U, V, Wire, compose, in_view, project

CELL_PX = 2
BESIDE_PX = 4.0  # a blunt edge shows as a pair of edges, or a highlight, this near the crease
EXPLAINING_SAMPLES = 700
AROUND_PX = 20
BESIDE_COSINE = 0.75
ON_SURFACE, IN_FRONT, BEHIND, UNPLACED, OUTSIDE = range(5)
HIDING = 0.02  # of a part's diameter: how far in front another must be to hide it


class Stencil(NamedTuple):
    depth: np.ndarray  # float32 cells, infinite off the part
    left: int  # the first cell's place in the image, in cells
    top: int


class Cover(NamedTuple):
    """The parts believed so far, numbered from 1, in both images."""

    depths: np.ndarray  # (2, H, W) float32 cells, valid where owned
    owners: np.ndarray  # (2, H, W) int16
    claims: np.ndarray  # (2, points) int16: whose edge each edge point is

    @classmethod
    def empty(cls, eyes: tuple[Eye, Eye]) -> Cover:
        shape = 2, *(max(eye.inside.shape[axis] for eye in eyes) // CELL_PX + 1 for axis in range(2))
        claims = np.zeros((2, max(len(eye.points) for eye in eyes)), np.int16)
        return cls(np.empty(shape, np.float32), np.zeros(shape, np.int16), claims)


@kernel
def claim_covered(eyes: tuple[Eye, Eye], cover: Cover) -> None:
    """Give each edge point to the part within whose outline it lies."""
    for side in range(2):
        points = eyes[side].points
        for i in range(len(points)):
            cover.claims[side, i] = cover.owners[side, int(points[i, Y] / CELL_PX), int(points[i, X] / CELL_PX)]


@kernel
def draw(vertices: np.ndarray, faces: np.ndarray, eye: Eye, T_left_part: np.ndarray) -> Stencil:
    T, (fx, fy, cx, cy) = compose(eye.T_eye_left, T_left_part), eye.lens
    fx, fy, cx, cy = fx / CELL_PX, fy / CELL_PX, cx / CELL_PX, cy / CELL_PX
    height, width = eye.inside.shape[0] // CELL_PX, eye.inside.shape[1] // CELL_PX
    placed, left, top, right, bottom = np.empty((len(vertices), 3)), width * 1.0, height * 1.0, 0.0, 0.0
    for i in range(len(vertices)):
        x, y, z = rotate(T, vertices, i)
        placed[i, 0], placed[i, 1], placed[i, 2] = x + T[0, 3], y + T[1, 3], z + T[2, 3]
        near = 1 / max(placed[i, 2], 1e-6)
        u, v = placed[i, 0] * near * fx + cx, placed[i, 1] * near * fy + cy
        left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
    column, row = int(max(left, 0.0)), int(max(top, 0.0))
    shape = max(int(min(bottom, height)) + 2 - row, 1), max(int(min(right, width)) + 2 - column, 1)
    depth = np.full(shape, np.inf, np.float32)
    rasterise(placed, faces, (fx, fy, cx - column, cy - row), int(np.int64(0)), depth, np.empty(shape, np.int32))
    return Stencil(depth, column, row)


@kernel
def _depths_around(depth: np.ndarray, column: int, row: int) -> tuple[float, float]:
    """The least and the greatest depth in a cell and its four neighbours."""
    if not (0 < column < depth.shape[1] - 1 and 0 < row < depth.shape[0] - 1):
        return np.inf, np.inf
    a, b, c, d = depth[row - 1, column], depth[row + 1, column], depth[row, column - 1], depth[row, column + 1]
    return min(a, b, c, d, depth[row, column]), max(a, b, c, d, depth[row, column])


@kernel
def surrounded(stencil: Stencil, u: float, v: float) -> bool:
    """Whether a pixel has the part on all sides."""
    column, row = int(u / CELL_PX + 0.5) - stencil.left, int(v / CELL_PX + 0.5) - stencil.top
    return _depths_around(stencil.depth, column, row)[1] < np.inf


@kernel
def paint(cover: Cover, side: int, stencil: Stencil, owner: int) -> None:
    """Put a stencil on one image's cover, grown by a cell so that its own outline is not taken for another's."""
    depth, owners, own = cover.depths[side], cover.owners[side], stencil.depth
    for row in range(min(own.shape[0], depth.shape[0] - stencil.top)):
        for column in range(min(own.shape[1], depth.shape[1] - stencil.left)):
            nearest, v, u = (
                min(_depths_around(own, column, row)[0], own[row, column]),
                row + stencil.top,
                column + stencil.left,
            )
            if nearest < np.inf and (owners[v, u] == NOBODY or nearest < depth[v, u]):
                depth[v, u], owners[v, u] = nearest, owner


@kernel
def hide_rows(rows: np.ndarray, cover: Cover, side: int, own: int, diameter: float) -> None:
    """Blank the rows that lie behind a part other than `own`."""
    depth, owners = cover.depths, cover.owners
    for n in range(len(rows)):
        if rows[n, PIXELS] > 0:
            v, u = int(rows[n, V] / CELL_PX + 0.5), int(rows[n, U] / CELL_PX + 0.5)
            if owners[side, v, u] not in (NOBODY, own) and depth[side, v, u] < rows[n, DEPTH] - HIDING * diameter:
                rows[n, PIXELS] = 0


@kernel
def explained_points(
    wire: Wire, eye: Eye, T_left_part: np.ndarray, rounding: float, cover: Cover, side: int, own: int
) -> np.ndarray:
    """Booleans for the image's edge points: which run beside an edge of the part that no other hides."""
    seen = in_view(wire, eye, T_left_part)
    rows = project(wire, seen[:EXPLAINING_SAMPLES], eye, T_left_part, rounding)
    hide_rows(rows, cover, side, own, wire.diameter)
    points, index, (height, width) = eye.points, eye.numbers, eye.numbers.shape
    explained = np.zeros(len(points), np.bool_)
    for n in range(len(rows)):
        if rows[n, PIXELS] == 0:
            continue
        nu, nv, along = rows[n, NU], rows[n, NV], int(rows[n, PIXELS] * 0.7 * len(seen) / len(rows)) + 1
        reach, level = int(BESIDE_PX / max(abs(nu), abs(nv))), abs(nu) > abs(nv)
        for k in range(-reach, reach + 1):
            column, row = int(rows[n, U] + 0.5) + k * level, int(rows[n, V] + 0.5) + k * (not level)
            j = int(index[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]) - 1
            if j >= 0 and abs(points[j, NX] * nu + points[j, NY] * nv) > BESIDE_COSINE:
                for i in range(max(j - along, 0), min(j + along + 1, len(points))):
                    if abs(points[i, X] - points[j, X]) + abs(points[i, Y] - points[j, Y]) < 2 * along:
                        explained[i] = True
    return explained


@kernel
def places(
    points: np.ndarray, depths: np.ndarray, stencil: Stencil, tolerance: float, cover: Cover, own: int
) -> np.ndarray:
    """(N,) where each left edge point lies against the part's surface; OUTSIDE unless well within what shows of it."""
    found, depth = np.full(len(points), OUTSIDE, np.uint8), stencil.depth
    owners, covering = cover.owners[0], cover.depths[0]
    for i in range(len(points)):
        column, row = int(points[i, X] / CELL_PX + 0.5) - stencil.left, int(points[i, Y] / CELL_PX + 0.5) - stencil.top
        if 0 < column < depth.shape[1] and 0 < row < depth.shape[0]:
            nearest, farthest = _depths_around(depth, column, row)
            v, u = row + stencil.top, column + stencil.left
            if farthest < np.inf and (owners[v, u] in (NOBODY, own) or covering[v, u] > farthest):
                place = IN_FRONT if depths[i] < nearest - tolerance else ON_SURFACE
                found[i] = UNPLACED if np.isnan(depths[i]) else BEHIND if depths[i] > farthest + tolerance else place
    return found


@kernel
def clutter(points: np.ndarray, explained: np.ndarray, stencil: Stencil) -> float:
    """Edge points per pixel, other than the part's own, in and around its patch of the image."""
    half_height, half_width = stencil.depth.shape[0] * CELL_PX / 2, stencil.depth.shape[1] * CELL_PX / 2
    u, v, count = stencil.left * CELL_PX + half_width, stencil.top * CELL_PX + half_height, 0
    half_height, half_width = half_height + AROUND_PX, half_width + AROUND_PX
    for i in range(0, len(points), 4):
        count += (abs(points[i, X] - u) < half_width) & (abs(points[i, Y] - v) < half_height) & ~explained[i]
    return count / (half_width * half_height)
