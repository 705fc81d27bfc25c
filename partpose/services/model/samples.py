"""A template's samples under one pose, as columns.

The columns are fields of one record, so the compiler knows that they do not overlap. A loop that only does arithmetic
on them, in float32 and without branches, then runs on vector registers. Reading from images has loops of its own.
"""

import threading
from typing import Any

import numpy as np

from partpose.services.geometry.camera import Lens
from partpose.services.geometry.solver import handedness
from partpose.services.jit import inner
from partpose.services.model.template import SURFACE_PER_VIEW, UNIT, Template

F = np.float32
TAPS = 13  # the most pixels read across an edge
SECTORS = 8  # of outward directions: a part that has slid has no edge at one of its ends
_REAL = (
    *("x", "y", "z"),  # the arm from the part's centre
    *("nx", "ny", "nz"),  # unit: the way in which the sample's residual grows
    *("a", "b", "c"),  # an edge's last three numbers
    *("depth", "u", "v"),
    *("du", "dv", "pixel"),  # an edge's outward direction in the image, and the mm along its normal for each pixel
    *("facing", "measured", "slope", "span", "start"),
    *("hit", "residual", "weight"),
)
COLUMNS = np.dtype(
    [(name, F, (SURFACE_PER_VIEW,)) for name in _REAL]
    + [(name, np.int32, (SURFACE_PER_VIEW,)) for name in ("inside", "index", "step", "cell", "state", "fetched")]
    + [(name, F, (TAPS, 240)) for name in ("taps", "sideways")]
    + [("terms", F, (7, SURFACE_PER_VIEW))]
)
Samples = Any  # one record of COLUMNS
_local = threading.local()


def columns() -> np.ndarray:
    """This thread's own record to work in, as an array of one: a bare record is slow to hand to a kernel."""
    if not hasattr(_local, "scratch"):
        _local.scratch = np.zeros(1, COLUMNS)
    return _local.scratch


@inner
def place_surface(s: Samples, template: Template, points: np.ndarray, T: np.ndarray, lens: Lens) -> int:
    """Fill the arms, normals, places and `facing` of the numbered surface points. Returns how many there are."""
    count = 0
    for point in points:
        if point < 0:
            break
        at = np.uint16(point)
        s.x[count], s.y[count], s.z[count] = template.points[at, 0], template.points[at, 1], template.points[at, 2]
        s.nx[count], s.ny[count], s.nz[count] = (
            template.normals[at, 0],
            template.normals[at, 1],
            template.normals[at, 2],
        )
        count += 1
    turn(s.nx, s.ny, s.nz, count, T, 1.0)
    _project(s, count, T, 1.0, lens)
    tx, ty = F(T[0, 3]), F(T[1, 3])
    for i in range(count):
        s.facing[i] = -(s.nx[i] * (s.x[i] + tx) + s.ny[i] * (s.y[i] + ty)) / s.depth[i] - s.nz[i]
    return count


@inner
def place_edges(s: Samples, rows: np.ndarray, T: np.ndarray, diameter: float, lens: Lens) -> None:
    """Fill the arms, places and directions of a template's (N, 3, 3) edge rows. Normals point out of the part."""
    for i in range(len(rows)):
        s.x[i], s.y[i], s.z[i] = rows[i, 0, 0], rows[i, 0, 1], rows[i, 0, 2]
        s.nx[i], s.ny[i], s.nz[i] = rows[i, 1, 0], rows[i, 1, 1], rows[i, 1, 2]
        s.a[i], s.b[i], s.c[i] = rows[i, 2, 0], rows[i, 2, 1], rows[i, 2, 2]
    turn(s.nx, s.ny, s.nz, len(rows), T, handedness(T) / UNIT)
    _project(s, len(rows), T, diameter / UNIT, lens)
    tx, ty, focal = F(T[0, 3]), F(T[1, 3]), F(lens[0])
    for i in range(len(rows)):
        x, y = (s.x[i] + tx) / s.depth[i], (s.y[i] + ty) / s.depth[i]
        nx, ny, nz = s.ny[i] - s.nz[i] * y, s.nz[i] * x - s.nx[i], s.nx[i] * y - s.ny[i] * x
        flat = np.sqrt(nx * nx + ny * ny + F(1e-12))
        scale = F(1) / np.sqrt(flat * flat + nz * nz)
        s.nx[i], s.ny[i], s.nz[i] = nx * scale, ny * scale, nz * scale
        s.du[i], s.dv[i], s.pixel[i] = nx / flat, ny / flat, s.depth[i] / focal * flat * scale


@inner
def turn(xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, count: int, T: np.ndarray, scale: float) -> None:
    """Rotate and scale three columns in place."""
    xx, xy, xz = F(T[0, 0] * scale), F(T[0, 1] * scale), F(T[0, 2] * scale)
    yx, yy, yz = F(T[1, 0] * scale), F(T[1, 1] * scale), F(T[1, 2] * scale)
    zx, zy, zz = F(T[2, 0] * scale), F(T[2, 1] * scale), F(T[2, 2] * scale)
    for i in range(count):
        x, y, z = xs[i], ys[i], zs[i]
        xs[i], ys[i], zs[i] = xx * x + xy * y + xz * z, yx * x + yy * y + yz * z, zx * x + zy * y + zz * z


@inner
def _project(s: Samples, count: int, T: np.ndarray, scale: float, lens: Lens) -> None:
    turn(s.x, s.y, s.z, count, T, scale)
    tx, ty, tz, fx, fy, cx, cy = F(T[0, 3]), F(T[1, 3]), F(T[2, 3]), F(lens[0]), F(lens[1]), F(lens[2]), F(lens[3])
    for i in range(count):
        s.depth[i] = larger(s.z[i] + tz, F(1e-6))
        s.u[i], s.v[i] = (s.x[i] + tx) / s.depth[i] * fx + cx, (s.y[i] + ty) / s.depth[i] * fy + cy


@inner
def locate(s: Samples, count: int, pixels: tuple[int, int], cells: tuple[int, int], stride: int, margin: float) -> None:
    """Fill `inside`, and the flat `index` and `cell` of each place. Those within `margin` of the border become 0, 0."""
    low, right, bottom, per_cell = F(margin), F(pixels[1] - 1 - margin), F(pixels[0] - 1 - margin), F(1 / stride)
    width, across, last_column, last_line = np.int32(pixels[1]), np.int32(cells[1]), F(cells[1] - 1), F(cells[0] - 1)
    for i in range(count):
        inside = (s.u[i] > low) & (s.u[i] < right) & (s.v[i] > low) & (s.v[i] < bottom)
        s.inside[i], s.u[i], s.v[i] = inside, s.u[i] if inside else F(0), s.v[i] if inside else F(0)
        u, v = s.u[i] + F(0.5), s.v[i] + F(0.5)
        s.index[i] = np.int32(v) * width + np.int32(u)
        s.cell[i] = np.int32(smaller(v * per_cell, last_line)) * across + np.int32(smaller(u * per_cell, last_column))


@inner
def add_rows(s: Samples, count: int, system: np.ndarray) -> None:
    """Add each sample's `residual`, by its `weight`, to (6, 7) normal equations."""
    terms = s.terms
    for i in range(count):
        root = np.sqrt(s.weight[i])
        used = root > 0
        nx, ny, nz = s.nx[i] * root, s.ny[i] * root, s.nz[i] * root
        terms[0, i], terms[1, i], terms[2, i] = nx if used else F(0), ny if used else F(0), nz if used else F(0)
        terms[3, i] = s.y[i] * terms[2, i] - s.z[i] * terms[1, i]
        terms[4, i] = s.z[i] * terms[0, i] - s.x[i] * terms[2, i]
        terms[5, i] = s.x[i] * terms[1, i] - s.y[i] * terms[0, i]
        terms[6, i] = s.residual[i] * root if used else F(0)
    for j in range(6):
        a = b = c = d = e = f = g = F(0)
        for i in range(count):
            term = terms[j, i]
            a, b, c = a + term * terms[0, i], b + term * terms[1, i], c + term * terms[2, i]
            d, e, f = d + term * terms[3, i], e + term * terms[4, i], f + term * terms[5, i]
            g += term * terms[6, i]
        for k, total in enumerate((a, b, c, d, e, f, g)):
            system[j, k] += total


@inner
def sector(s: Samples, i: int) -> int:
    """Which of SECTORS an edge sample faces."""
    a, b = 0.924 * s.du[i] + 0.383 * s.dv[i], 0.924 * s.dv[i] - 0.383 * s.du[i]
    return int(4 * (a > 0) + 2 * (b > 0) + (abs(a) > abs(b)))


@inner
def larger(a: np.float32, b: np.float32) -> np.float32:
    """Unlike `max`, it does not look out for NaN, and so is one instruction."""
    return a if a > b else b


@inner
def smaller(a: np.float32, b: np.float32) -> np.float32:
    return a if a < b else b
