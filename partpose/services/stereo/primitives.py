"""From disparities to 3-D edge points with tangents, and to 3-D lines and circles.

Disparity is linear in x and y over any plane, so every stretch of a chain is given the plane that fits it.
That smooths its depth, and bridges the places where it runs along the epipolar lines.
"""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import Vector, cross, dot
from partpose.services.jit import kernel
from partpose.services.stereo.edges import NX, NY, X, Y
from partpose.services.stereo.epipolar import SLOPE, Matches, Rectification, Rectified

STRAIGHT_PX = 0.8  # a line's points stay this near its chord
SHORTEST_LINE = 16  # points
LINE_BEND = 0.09  # radians between the normals of a line's two halves; more is a stretch of a curve
WINDOW, BLOCK = 14, 4  # a curve's plane is fitted this far to each side of every block of points
LEAST_WEIGHT = 1.5  # of matches, each counting by how squarely it crosses the epipolar line
RIDGE = 12.0  # pulls a slope that the matches leave free to zero; in weight times pixels squared
CORNER_PX = 5  # edges that meet at a corner end about this far apart
CORNER_COSINE = 0.75  # between normals four points apart
CIRCLE_TURN = 2.2  # radians: a shorter arc does not fix a circle
CIRCLE_PX = 0.4  # root mean square miss


class Primitives(NamedTuple):
    """In the left camera's frame, in mm."""

    points: np.ndarray  # (N, 3) float32 for each left edge point; NaN where its depth is unknown
    tangents: np.ndarray  # (N, 3) float32
    measured: np.ndarray  # (N,) booleans: the depth is the edge's own, not borrowed from those beside it
    lines: np.ndarray  # (L, 2, 3) ends
    line_points: np.ndarray  # (L, 2) the edge points there
    circles: np.ndarray  # (C, 8): centre, normal, radius, and an edge point on it


NOTHING = np.zeros((0, 2, 3)), np.zeros((0, 2), np.int64), np.zeros((0, 8))  # no lines and no circles


def find_primitives(matches: Matches, frame: Rectification) -> Primitives:
    planes, ends = _planes(matches.left, matches.disparity)
    measured = np.isfinite(planes[:, 0])
    _borrow(matches.left.points, matches.disparity, ends, planes)
    circles = _circles(matches.left, matches.disparity, planes, frame.focal, frame.baseline)
    points, tangents = _lifted(matches.left.points, planes, frame.focal, frame.baseline, frame.rotations[0])
    circles[:, :3], circles[:, 3:6] = circles[:, :3] @ frame.rotations[0], circles[:, 3:6] @ frame.rotations[0]
    lines = points[ends].astype(float)
    placed = np.isfinite(lines).all(axis=(1, 2))
    return Primitives(points, tangents, measured, lines[placed], ends[placed], circles)


@kernel
def fit_plane(points: np.ndarray, disparity: np.ndarray, first: int, last: int, middle: int) -> tuple[Vector, float]:
    """Disparity as a x + b y + c over points[first:last], robustly, and the weight of the matches that agree.

    It starts from the match nearest to `middle`. The weight is 0 unless `middle` lies among the matches.
    """
    nearest = -1
    for i in range(first, last):
        if np.isfinite(disparity[i]) and (nearest < 0 or abs(i - middle) < abs(nearest - middle)):
            nearest = i
    if nearest < 0:
        return (0.0, 0.0, 0.0), 0.0
    x0, y0, a, b, c = np.float64(points[nearest, X]), np.float64(points[nearest, Y]), 0.0, 0.0, disparity[nearest] * 1.0
    total, low, high = 0.0, last, first
    for gate in (3.0 + 0.08 * (last - first), 1.5, 0.6):
        total = sx = sy = sd = xx = xy = yy = xd = yd = 0.0
        low, high = last, first
        for i in range(first, last):
            x, y, d, steep = points[i, X] - x0, points[i, Y] - y0, disparity[i], abs(points[i, NX])
            miss = (d - a * x - b * y - c) * steep / gate
            if abs(miss) < 1:
                w = (steep * (1 - miss * miss)) ** 2
                total, sx, sy, sd, low, high = total + w, sx + w * x, sy + w * y, sd + w * d, min(low, i), i
                xx, xy, yy, xd, yd = xx + w * x * x, xy + w * x * y, yy + w * y * y, xd + w * x * d, yd + w * y * d
        if total <= 0:
            return (0.0, 0.0, 0.0), 0.0
        xx, xy, yy = xx - sx * sx / total + RIDGE, xy - sx * sy / total, yy - sy * sy / total + RIDGE
        xd, yd = xd - sx * sd / total, yd - sy * sd / total
        a, b = (yy * xd - xy * yd) / (xx * yy - xy * xy), (xx * yd - xy * xd) / (xx * yy - xy * xy)
        c = (sd - a * sx - b * sy) / total
    return (a, b, c - a * x0 - b * y0), total if low - BLOCK <= middle <= high + BLOCK else 0.0


@kernel
def _straight_end(points: np.ndarray, first: int, last: int) -> int:
    """One past the end of the straight stretch that starts at `first`: the chord is cut back to its worst point."""
    end = last - 1
    while end > first + 2:
        dx, dy = points[end, X] - points[first, X], points[end, Y] - points[first, Y]
        length, worst, where = np.sqrt(dx * dx + dy * dy), 0.0, (first + end) // 2
        for i in range(first + 1, end):
            miss = abs((points[i, X] - points[first, X]) * dy - (points[i, Y] - points[first, Y]) * dx)
            if miss > worst:
                worst, where = miss, i
        if worst <= STRAIGHT_PX * length and length > 0.5 * (end - first):
            break
        end = where
    return end + 1


@kernel
def _planes(left: Rectified, disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) each point's plane or NaN, and (L, 2) the end points of lines, whose normals are made one."""
    points, planes = left.points, np.full((len(disparity), 3), np.nan)
    ends, lines = np.empty((len(disparity) // (SHORTEST_LINE - 1) + 1, 2), np.int64), 0
    for chain in range(len(left.chains) - 1):
        start, stop = int(left.chains[chain]), int(left.chains[chain + 1])
        first = start
        while first < stop - 1:
            last = _straight_end(points, first, min(stop, first + 400))
            if last - first >= SHORTEST_LINE and _unbent(points, first, last):
                middle, steep = (first + last) // 2, abs(points[(first + last) // 2, NX])
                plane, weight = fit_plane(points, disparity, first + 1, last - 1, middle)
                if weight < LEAST_WEIGHT and steep < 0.4:
                    plane, weight = fit_plane(points, disparity, max(first - 12, start), min(last + 12, stop), middle)
                dx, dy = points[last - 2, X] - points[first + 1, X], points[last - 2, Y] - points[first + 1, Y]
                for i in range(first, last):
                    if weight >= LEAST_WEIGHT:
                        planes[i, 0], planes[i, 1], planes[i, 2] = plane
                    if first + 1 < i < last - 2:
                        points[i, NX], points[i, NY] = dy / np.hypot(dx, dy), -dx / np.hypot(dx, dy)
                ends[lines, 0], ends[lines, 1], lines = first + 1, last - 2, lines + 1
            first = last - 1
        for first in range(start, stop, BLOCK):
            last = min(first + BLOCK, stop)
            if np.isnan(planes[first, 0]) or np.isnan(planes[last - 1, 0]):
                plane, weight = fit_plane(
                    points, disparity, max(first - WINDOW, start), min(last + WINDOW, stop), first + 1
                )
                for i in range(first, last):
                    if weight >= LEAST_WEIGHT and np.isnan(planes[i, 0]):
                        planes[i, 0], planes[i, 1], planes[i, 2] = plane
    return planes, ends[:lines]


@kernel
def _borrow(points: np.ndarray, disparity: np.ndarray, ends: np.ndarray, planes: np.ndarray) -> None:
    """Give a line with no depth of its own, such as one along the baseline, that of the nearest things at its ends."""
    nearest = np.zeros((256, 256), np.float32)
    for i in range(len(points)):
        if disparity[i] > 0:
            cell = int(np.floor(points[i, Y] / CORNER_PX)) & 255, int(np.floor(points[i, X] / CORNER_PX)) & 255
            nearest[cell] = max(nearest[cell], disparity[i])
    at = np.zeros(2)
    for first, last in ends:
        if np.isfinite(planes[(first + last) // 2, 0]) or last - first < 2 * SHORTEST_LINE:
            continue
        for end, i in enumerate((first, last)):
            row, column, at[end] = int(np.floor(points[i, Y] / CORNER_PX)), int(np.floor(points[i, X] / CORNER_PX)), 0
            for k in range(9):
                at[end] = max(at[end], nearest[(row + k // 3 - 1) & 255, (column + k % 3 - 1) & 255])
        dx, dy = points[last, X] - points[first, X], points[last, Y] - points[first, Y]
        if at[0] > 0 and at[1] > 0 and abs(at[1] - at[0]) < SLOPE * np.hypot(dx, dy):
            a, b = (at[1] - at[0]) * dx / (dx * dx + dy * dy), (at[1] - at[0]) * dy / (dx * dx + dy * dy)
            for i in range(first, last + 1):
                planes[i, 0], planes[i, 1], planes[i, 2] = a, b, at[0] - a * points[first, X] - b * points[first, Y]


@kernel
def _unbent(points: np.ndarray, first: int, last: int) -> bool:
    middle, ax, ay, bx, by = (first + last) // 2, 0.0, 0.0, 0.0, 0.0
    for i in range(3, middle - first):
        ax, ay = ax + points[first + i, NX], ay + points[first + i, NY]
        bx, by = bx + points[last - 1 - i, NX], by + points[last - 1 - i, NY]
    return bool(abs(ax * by - ay * bx) < LINE_BEND * (ax * bx + ay * by))


@kernel
def _point(points: np.ndarray, i: int, plane: Vector, focal: float, baseline: float) -> Vector:
    scale = baseline / max(plane[0] * points[i, X] + plane[1] * points[i, Y] + plane[2], 1e-3)
    return points[i, X] * scale, points[i, Y] * scale, focal * scale


@kernel
def _circles(left: Rectified, disparity: np.ndarray, planes: np.ndarray, focal: float, baseline: float) -> np.ndarray:
    """(C, 8) circles through the smooth stretches that turn far enough. Their points take the circle's plane."""
    points, circles, count = left.points, np.empty((len(disparity) // SHORTEST_LINE + 1, 8)), 0
    for chain in range(len(left.chains) - 1):
        first, stop, turned = int(left.chains[chain]), int(left.chains[chain + 1]), 0.0
        for i in range(first + 1, stop):
            back = max(i - 4, first)
            corner = points[i, NX] * points[back, NX] + points[i, NY] * points[back, NY] < CORNER_COSINE
            turned += points[i - 1, NX] * points[i, NY] - points[i - 1, NY] * points[i, NX]
            if corner or i == stop - 1:
                if abs(turned) > CIRCLE_TURN and i - first > SHORTEST_LINE + 4:
                    plane, weight = fit_plane(points, disparity, first + 1, i - 2, (first + i) // 2)
                    if weight > 2 * LEAST_WEIGHT and _circle(
                        points[first + 1 : i - 2], plane, focal, baseline, circles[count]
                    ):
                        circles[count, 7], count = (first + i) // 2, count + 1
                        for j in range(first, i):
                            planes[j, 0], planes[j, 1], planes[j, 2] = plane
                first, turned = i, 0.0
    return circles[:count]


@kernel
def _circle(points: np.ndarray, plane: Vector, focal: float, baseline: float, circle: np.ndarray) -> bool:
    """Fit a circle within the plane, by linear least squares, and say whether the points lie on it."""
    normal = unit((plane[0] * focal, plane[1] * focal, plane[2]))
    across = unit(cross(normal, (0.0, 1.0, 1e-3)))
    up, flat = cross(normal, across), np.empty((len(points), 2))
    for i in range(len(points)):
        point = _point(points, i, plane, focal, baseline)
        flat[i, 0], flat[i, 1] = dot(point, across), dot(point, up)
    x0, y0 = flat[:, 0].mean(), flat[:, 1].mean()
    xx = xy = yy = xr = yr = 0.0
    for i in range(len(flat)):
        x, y = flat[i, 0] - x0, flat[i, 1] - y0
        xx, xy, yy, xr, yr = xx + x * x, xy + x * y, yy + y * y, xr + x * (x * x + y * y), yr + y * (x * x + y * y)
    x, y = (yy * xr - xy * yr) / (2 * (xx * yy - xy * xy)), (xx * yr - xy * xr) / (2 * (xx * yy - xy * xy))
    radius, miss = np.sqrt(x * x + y * y + (xx + yy) / len(flat)), 0.0
    for i in range(len(flat)):
        miss += (np.hypot(flat[i, 0] - x0 - x, flat[i, 1] - y0 - y) - radius) ** 2
    for k in range(3):
        circle[k] = (x0 + x) * across[k] + (y0 + y) * up[k] + dot(point, normal) * normal[k]
        circle[3 + k], circle[6] = normal[k], radius
    return bool(np.sqrt(miss / len(flat)) < CIRCLE_PX * point[2] / focal)


@kernel
def unit(v: Vector) -> Vector:
    scale = 1 / np.sqrt(dot(v, v) + 1e-300)
    return v[0] * scale, v[1] * scale, v[2] * scale


@kernel
def _lifted(
    points: np.ndarray, planes: np.ndarray, focal: float, baseline: float, R: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points and tangents in space, turned back by `R` into the left camera's frame."""
    places, tangents = np.full((len(points), 3), np.nan, np.float32), np.zeros((len(points), 3), np.float32)
    for i in range(len(points)):
        a, b, c = planes[i, 0], planes[i, 1], planes[i, 2]
        if a * points[i, X] + b * points[i, Y] + c > 0:
            p = _point(points, i, (a, b, c), focal, baseline)
            nx, ny = np.float64(points[i, NX]), np.float64(points[i, NY])
            sight = (nx * focal, ny * focal, -nx * points[i, X] - ny * points[i, Y])
            t = unit(cross(sight, (a * focal, b * focal, c)))
            for k in range(3):
                places[i, k], tangents[i, k] = dot(p, (R[0, k], R[1, k], R[2, k])), dot(t, (R[0, k], R[1, k], R[2, k]))
    return places, tangents
