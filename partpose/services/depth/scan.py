"""A range scan as the engine reads it: the depth image, and a coarser grid of points with normals."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from partpose.services.depth.gridding import as_depth_image
from partpose.services.depth.noise import measure_noise, noise_at
from partpose.services.geometry.camera import Camera, Lens
from partpose.services.jit import inner, kernel, leaf, parallel, thread_count
from partpose.services.observations import Cloud, DepthImage, RangeData

CELLS_ACROSS = 58  # the grid's cells across the smallest part
USUAL_CELLS = 250_000  # rather than exceed this, a small part gets fewer
FEWEST_CELLS_ACROSS = 30
MOST_CELLS = 1_400_000
WINDOW_NOISES = 4.0  # half a normal's window, in standard deviations: keeps its error to a few degrees
WIDEST_WINDOW = 4
BEND = 0.06  # of half a window: how far a surface may curve within it and still be smooth
FREE, BACKGROUND, OUTSIDE = range(3)  # what a cell is to the search
SHAPE_TOLERANCE = 0.005  # of the diameter: how far a made part may differ from its model
NOISE_TOLERANCE = 3.0  # standard deviations
PIXEL_TOLERANCE = 1.5  # what blur does to a curved surface, in pixel widths


class Scan(NamedTuple):
    depth: np.ndarray  # (H, W) float32, 0 where nothing was measured
    lens: Lens
    noise: tuple[float, float]  # the standard deviation, and the scan's typical depth at which it holds
    stride: int  # pixels along the side of a cell
    window: int  # cells from the middle of a normal's window to its side
    cell_lens: Lens
    cells: np.ndarray  # (h, w) float32 depth, with specks filled
    normals: np.ndarray  # (h, w, 3) float32 towards the camera; zero where there is none
    smooth: np.ndarray  # (h, w) booleans: no edge crosses the cell's own window
    labels: np.ndarray  # (h, w) uint8, FREE and the like
    spans: np.ndarray  # (h, w) float32 mm: the length of the plane that each cell lies in
    owners: np.ndarray  # (h, w) int16: the number of the believed part that a cell shows, or NOBODY
    front: np.ndarray  # (h, w) float32: that part's depth

    @property
    def cell_mm(self) -> float:
        return self.noise[1] / self.cell_lens[0]

    @property
    def cell_camera(self) -> Camera:
        fx, fy, cx, cy = self.cell_lens
        return Camera(self.cells.shape[1], self.cells.shape[0], np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))


def scan_points(data: RangeData) -> np.ndarray:
    """(N, 3) the measured points, in the data's own frame."""
    if isinstance(data, Cloud):
        return data.points
    image, _ = as_depth_image(data)
    return image.camera.unproject(image.depth).reshape(-1, 3).compress(image.depth.ravel() > 0, axis=0)


def typical_depth(depth: np.ndarray) -> float:
    """The median of the measured depths; 0 if there are none."""
    step = max(1, min(depth.shape) // 48)
    for values in (depth[::step, ::step], depth):
        values = values[values > 0]
        if len(values) >= 50:
            break
    return float(np.median(values)) if len(values) else 0.0


def make_scan(image: DepthImage, smallest_mm: float, noise_mm: float | None = None, threaded: bool = True) -> Scan:
    """Grid an undistorted image that holds some depth, finely enough for parts down to `smallest_mm` across."""
    depth, (fx, fy, cx, cy) = image.depth, image.camera.lens
    distance = typical_depth(depth)
    noise = noise_mm or measure_noise(depth, fx, distance), distance
    across = smallest_mm * fx / distance
    thrifty = min(math.ceil(math.sqrt(depth.size / USUAL_CELLS)), int(across / FEWEST_CELLS_ACROSS))
    stride = max(round(across / CELLS_ACROSS), thrifty, math.ceil(math.sqrt(depth.size / MOST_CELLS)))
    stride = min(stride, *depth.shape)
    window = min(max(math.ceil(WINDOW_NOISES * noise[0] / (stride * distance / fx)), 1), WIDEST_WINDOW)
    middle = (stride - 1) / 2
    cell_lens = fx / stride, fy / stride, (cx - middle) / stride, (cy - middle) / stride
    shape = depth.shape[0] // stride, depth.shape[1] // stride
    cells, planes = np.zeros(shape, np.float32), np.empty((4, *shape), np.float32)
    normals, smooth, labels = np.zeros((*shape, 3), np.float32), np.zeros(shape, bool), np.zeros(shape, np.uint8)
    spans, owners, front = np.zeros(shape, np.float32), np.zeros(shape, np.int16), np.zeros(shape, np.float32)
    scan = Scan(
        depth, (fx, fy, cx, cy), noise, stride, window, cell_lens, cells, normals, smooth, labels, spans, owners, front
    )
    cuts = np.linspace(0, shape[0], (thread_count() if threaded else 1) + 1).astype(int).tolist()
    bands = list(pairwise(cuts))
    parallel(lambda band: _reduce(scan, *band), bands)
    _fill_specks(cells, fx / stride)
    parallel(lambda band: _fit_planes(scan, planes, *band), bands)
    parallel(lambda band: _choose_normals(scan, planes, *band), bands)
    return scan


@leaf
def tolerance(scan: Scan, diameter: float, z: float) -> float:
    """How far from the model a point may lie and still match it: Wheeler and Ikeuchi's sigma of verification."""
    noise, pixel = NOISE_TOLERANCE * noise_at(scan.noise, z), PIXEL_TOLERANCE * max(z, 1e-3) / scan.lens[0]
    return math.sqrt(noise**2 + (SHAPE_TOLERANCE * diameter) ** 2 + pixel**2)


@inner
def cell_at(scan: Scan, u: float, v: float) -> tuple[int, int]:
    """The line and column of the cell that holds a pixel of the image."""
    height, width = scan.labels.shape
    per_cell = 1 / scan.stride
    return min(int((v + 0.5) * per_cell), height - 1), min(int((u + 0.5) * per_cell), width - 1)


@inner
def cell_point(lens: Lens, u: float, v: float, z: float) -> tuple[float, float, float]:
    return (u - lens[2]) / lens[0] * z, (v - lens[3]) / lens[1] * z, np.float64(z)


@kernel
def _reduce(scan: Scan, top: int, bottom: int) -> None:
    """A cell's depth is the mean of up to 3x3 of its pixels, or its middle one's where they straddle a step."""
    depth, cells, stride = scan.depth, scan.cells, scan.stride
    taps = stride if stride <= 3 else 3 - (stride + 1) % 2
    gap = 1 if stride <= 3 else stride // 3 if taps == 3 else (stride // 2 - 1) | 1
    first, width = (stride - 1 - gap * (taps - 1)) // 2, cells.shape[1]
    total, count = np.empty(width, np.float32), np.empty(width, np.float32)
    low, high, row = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    steepest = np.float32(6 * stride / scan.lens[0])
    for v in range(top, bottom):
        total[:], count[:], low[:], high[:] = 0, 0, 1e30, 0
        for tap in range(taps * taps):
            source = depth[v * stride + first + tap // taps * gap, first + tap % taps * gap :]
            for u in range(width):
                row[u] = source[np.uint64(u * stride)]
            for u in range(width):
                z = row[u]
                total[u] += z
                count[u] += np.float32(z > 0)
                low[u], high[u] = z if (z > 0) & (z < low[u]) else low[u], z if z > high[u] else high[u]
        for u in range(width):
            mean = total[u] / count[u] if 3 * count[u] >= taps * taps else np.float32(0)
            cells[v, u] = low[u] if (high[u] - low[u] > steepest * mean) & (mean > 0) else mean


@kernel
def _fill_specks(cells: np.ndarray, focal: float) -> None:
    """Close gaps of one or two cells that lie in line with the two cells on either side."""
    for across in range(2):
        dv, du = across, 1 - across
        for v in range(2 * dv, cells.shape[0] - 3 * dv):
            for u in range(2 * du, cells.shape[1] - 3 * du):
                if cells[v, u] > 0 or cells[v - dv, u - du] == 0:
                    continue
                far = 1 if cells[v + dv, u + du] > 0 else 2
                before, after = cells[v - dv, u - du], cells[v + far * dv, u + far * du]
                slope = (after - before) / (far + 1)
                entry, leave = (
                    before - cells[v - 2 * dv, u - 2 * du],
                    cells[v + (far + 1) * dv, u + (far + 1) * du] - after,
                )
                if max(abs(entry - slope), abs(leave - slope)) < 0.35 * before / focal:
                    for k in range(far):
                        cells[v + k * dv, u + k * du] = before + (k + 1) * slope


@kernel
def _fit_planes(scan: Scan, planes: np.ndarray, top: int, bottom: int) -> None:
    """Fill (4, h, w) with each window's plane, as depth and its slopes along u and v, and its roughness.

    Roughness is the squared residual across the plane over what noise and bending allow: below 1 is smooth.
    """
    cells, r, (height, width) = scan.cells, scan.window, scan.cells.shape
    inner = max(width - 2 * r, 0)
    sums = np.empty((4, inner), np.float32)
    taps = np.float32((2 * r + 1) ** 2)
    moment, focal = np.float32(taps * r * (r + 1) / 3), np.float32(scan.cell_lens[0])
    deviation, distance, bend = np.float32(1.4 * scan.noise[0]), np.float32(scan.noise[1]), np.float32(BEND * r)
    for v in range(top, bottom):
        planes[3, v] = np.inf
        if v < r or v >= height - r:
            continue
        sums[:] = 0
        middle, total, along_u, along_v, squares = cells[v, r:], sums[0], sums[1], sums[2], sums[3]
        for dv in range(-r, r + 1):
            for du in range(-r, r + 1):
                row, a, b = cells[v + dv, r + du :], np.float32(du), np.float32(dv)
                for u in range(inner):
                    rise = row[u] - middle[u]
                    total[u] += rise
                    along_u[u] += a * rise
                    along_v[u] += b * rise
                    squares[u] += rise * rise
        level, slope_u, slope_v, rough = planes[0, v, r:], planes[1, v, r:], planes[2, v, r:], planes[3, v, r:]
        for u in range(inner):
            z, mean, a, b = middle[u], total[u] / taps, along_u[u] / moment, along_v[u] / moment
            size, growth = z / focal, (z / distance) ** 2
            growth = (
                np.float32(0.5) if growth < np.float32(0.5) else growth if growth < np.float32(9) else np.float32(9)
            )
            residual = (squares[u] - mean * total[u] - a * along_u[u] - b * along_v[u]) / (taps - np.float32(3))
            tilt = np.float32(1) + (a * a + b * b) / (size * size)
            roughness = residual / tilt / (deviation * growth + bend * size) ** 2
            level[u], slope_u[u], slope_v[u] = z + mean, a, b
            rough[u] = roughness if (z > 0) & (tilt < np.float32(36)) else np.float32(np.inf)


@kernel
def _choose_normals(scan: Scan, planes: np.ndarray, top: int, bottom: int) -> None:
    """Give each cell its window's normal or, beside an edge, that of the smoothest window whose side it lies on."""
    cells, normals, smooth, r = scan.cells, scan.normals, scan.smooth, scan.window
    (fx, fy, cx, cy), (height, width) = scan.cell_lens, cells.shape
    for v in range(top, bottom):
        for u in range(width):
            z, at_u, at_v, best = cells[v, u], u, v, planes[3, v, u]
            smooth[v, u] = best < 1
            if not best < 1 and z > 0:
                best, limit = np.float32(1), 3 * noise_at(scan.noise, z) + 2 * BEND * r * z / fx
                for y in range(v - r, v + r + 1, r):
                    for x in range(u - r, u + r + 1, r):
                        if 0 <= x < width and 0 <= y < height and planes[3, y, x] < best:
                            a, b = planes[1, y, x], planes[2, y, x]
                            miss = planes[0, y, x] + a * (u - x) + b * (v - y) - z
                            if miss**2 < limit**2 * (1 + (a * a + b * b) * (fx / z) ** 2):
                                at_u, at_v, best = x, y, planes[3, y, x]
            if best < 1:
                a, b = planes[1, at_v, at_u], planes[2, at_v, at_u]
                nx, ny = np.float32(a * fx), np.float32(b * fy)
                nz = np.float32(-planes[0, at_v, at_u] - a * (at_u - cx) - b * (at_v - cy))
                scale = np.float32(1) / np.sqrt(nx * nx + ny * ny + nz * nz)
                normals[v, u, 0], normals[v, u, 1], normals[v, u, 2] = nx * scale, ny * scale, nz * scale


@kernel
def fill_normals(scan: Scan) -> None:
    """Give each free cell without a normal that of the plane through its neighbours, leaving out gaps and steps.

    Shiny and thin parts return little but such cells.
    """
    cells, normals, r = scan.cells, scan.normals, max(scan.window, 1 + (scan.stride == 1))
    (fx, fy, cx, cy), (height, width) = scan.cell_lens, cells.shape
    for v in range(r, height - r):
        for u in range(r, width - r):
            z = cells[v, u]
            if z == 0 or normals[v, u, 2] != 0 or scan.labels[v, u] != FREE:
                continue
            step, slope = 3 * noise_at(scan.noise, z), 2.5 * z / fx
            n = su = sv = sz = suu = suv = svv = suz = svz = 0.0
            for dv in range(-r, r + 1):
                for du in range(-r, r + 1):
                    rise = cells[v + dv, u + du] - z
                    if abs(rise) < step + slope * max(abs(du), abs(dv)):
                        n, su, sv, sz = n + 1, su + du, sv + dv, sz + rise
                        suu, suv, svv = suu + du * du, suv + du * dv, svv + dv * dv
                        suz, svz = suz + du * rise, svz + dv * rise
            suu, suv, svv = suu - su * su / n, suv - su * sv / n, svv - sv * sv / n
            suz, svz, spread = suz - su * sz / n, svz - sv * sz / n, suu * svv - suv * suv
            if 2.5 * n > (2 * r + 1) ** 2 and spread > 0.1:
                a, b = (suz * svv - svz * suv) / spread, (svz * suu - suz * suv) / spread
                normal = a * fx, b * fy, -z - a * (u - cx) - b * (v - cy)
                for k in range(3):
                    normals[v, u, k] = normal[k] / math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2)
