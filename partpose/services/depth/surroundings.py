"""What is around the parts: planes too large to belong to one, and the region of interest."""

from typing import NamedTuple

import cv2
import numpy as np

from partpose.services.depth.noise import noise_at
from partpose.services.depth.regions import Regions
from partpose.services.depth.sampling import SHADOW_CELLS
from partpose.services.depth.scan import BACKGROUND, FREE, OUTSIDE, Scan, cell_point
from partpose.services.geometry.box import Box
from partpose.services.geometry.camera import Lens
from partpose.services.geometry.poses import invert
from partpose.services.geometry.solver import dot, rotate
from partpose.services.jit import kernel, leaf

OVERSIZE = 1.15  # diameters: no face of a part is longer
MOST_WALLS = 8
SEEN_PAST = 0.1  # a plane is no wall if the sensor saw past it in this share of its outline: a bin's rim, say
WIDEST_ROW = 6.0  # diameters: a plane up to this long may be the top of parts that touch, if it is raised
RAISED_LEVEL = 0.25  # the share of its border along which it must drop away, if it is level with the largest plane
RAISED_TILTED = 0.65  # and if not: a bin's wall drops away along its top
NARROW = 0.15  # of the diameter: a strip that is narrower on average is a rim, and so is a frame
BOX_SLACK = 0.02  # of a bin's longest side: how well anyone knows where it stands, and how straight its walls are


class Walls(NamedTuple):
    """Planes that nothing can pass through."""

    planes: np.ndarray  # (K, 4) the normal towards the camera, and the offset
    extents: np.ndarray  # (h, w) uint8: bit k is set within the convex outline of wall k


def survey(scan: Scan, regions: Regions, largest_mm: float, roi: Box | None) -> Walls:
    """Find the walls, and label the scan's cells that are background or outside the region of interest."""
    patches = regions.patches
    large = np.flatnonzero(patches.sizes[:, 3] > OVERSIZE * largest_mm)
    large = large[np.argsort(-regions.cells[large], kind="stable")]
    large = large[~_may_be_parts(scan, regions, large, largest_mm)]
    background = np.zeros(len(regions.cells) + 2, np.uint8)
    background[large] = BACKGROUND
    np.take(background, regions.owners, out=scan.labels)
    fx, fy, cx, cy = scan.cell_lens
    walls: list[np.ndarray] = []
    extents, inside = np.zeros_like(scan.labels), np.zeros_like(scan.labels)
    for region in large[: 2 * MOST_WALLS]:
        rim, normal = patches.rims[region], patches.axes[region, 2]
        plane = np.append(normal, normal @ patches.centres[region])
        inside[:] = 0
        cv2.fillConvexPoly(inside, np.rint(rim[:, :2] / rim[:, 2:] * (fx, fy) + (cx, cy)).astype(np.int32), [1])
        if len(walls) < MOST_WALLS and _seen_past(scan, plane, inside) < SEEN_PAST:
            _absorb(scan, plane, inside)
            extents |= inside << len(walls)
            walls.append(plane)
    if roi is not None:
        slack = min(BOX_SLACK * roi.size_mm.max(), roi.wall_mm)
        _crop(scan, invert(roi.T_camera_box), roi.size_mm / 2, slack, largest_mm)
    return Walls(np.reshape(walls, (-1, 4)), extents)


def _may_be_parts(scan: Scan, regions: Regions, large: np.ndarray, largest_mm: float) -> np.ndarray:
    """Which of the oversized regions, largest first, stand above their surroundings as a row of parts would."""
    sizes, normals = regions.patches.sizes[large], regions.patches.axes[large, 2]
    compact = (sizes[:, 3] < WIDEST_ROW * largest_mm) & (
        sizes[:, 0] ** 2 > NARROW * sizes[:, 3] * np.minimum(sizes[:, 3], largest_mm)
    )
    compact &= sizes[:, 0] ** 2 > 4 * sizes[:, 1] * sizes[:, 2]  # a filled rectangle has 12 times
    if not compact.any():
        return compact
    planes = np.zeros((len(regions.cells) + 2, 4))
    planes[large[compact]] = np.column_stack([normals, np.sum(normals * regions.patches.centres[large], axis=1)])[
        compact
    ]
    drops = _drop_shares(scan, regions.owners, planes)[large]
    return compact & (drops > np.where(normals @ normals[0] > 0.95, RAISED_LEVEL, RAISED_TILTED))


@kernel
def _drop_shares(scan: Scan, index: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """For each region with a plane: the share of its border beyond which the data lies behind that plane."""
    (height, width), cells, lens = index.shape, scan.cells, scan.cell_lens
    drops, ends = np.zeros(len(planes)), np.full(len(planes), 1e-9)
    for v in range(height):
        for u in range(v & 1, width, 2):
            region = index[v, u]
            for side in range(4 * (planes[region, 3] != 0)):
                du, dv = (side == 0) - (side == 1), (side == 2) - (side == 3)
                for k in range(1, SHADOW_CELLS):
                    x, y = u + k * du, v + k * dv
                    if not (0 <= x < width and 0 <= y < height):
                        ends[region] += 1
                        break
                    if index[y, x] == region:
                        break
                    rise = (
                        dot(
                            (planes[region, 0], planes[region, 1], planes[region, 2]),
                            cell_point(lens, x, y, cells[y, x]),
                        )
                        - planes[region, 3]
                    )
                    if cells[y, x] > 0 and abs(rise) > 5 * noise_at(scan.noise, cells[y, x]):
                        drops[region], ends[region] = drops[region] + (rise < 0), ends[region] + 1
                        break
    return drops / ends


@kernel
def _seen_past(scan: Scan, plane: np.ndarray, inside: np.ndarray) -> float:
    """The share of the cells `inside` whose data lies well behind the plane."""
    cells, normal, count, behind = scan.cells, (plane[0], plane[1], plane[2]), 1, 0
    for v in range(0, cells.shape[0], 3):
        for u in range(0, cells.shape[1], 3):
            if inside[v, u] and cells[v, u] > 0:
                height = dot(normal, cell_point(scan.cell_lens, u, v, cells[v, u])) - plane[3]
                count, behind = count + 1, behind + (height < -9 * noise_at(scan.noise, cells[v, u]))
    return behind / count


@kernel
def _absorb(scan: Scan, plane: np.ndarray, inside: np.ndarray) -> None:
    """Label the cells `inside` that lie in a wall's plane: its ragged borders, and the bits of it between parts."""
    cells, normals, labels, normal = scan.cells, scan.normals, scan.labels, (plane[0], plane[1], plane[2])
    for v in range(cells.shape[0]):
        for u in range(cells.shape[1]):
            if labels[v, u] == FREE and inside[v, u] and cells[v, u] > 0:
                height = dot(normal, cell_point(scan.cell_lens, u, v, cells[v, u])) - plane[3]
                slope = dot(normal, (normals[v, u, 0], normals[v, u, 1], normals[v, u, 2]))
                if abs(height) < 3 * noise_at(scan.noise, cells[v, u]) and (slope > 0.8 or slope == 0):
                    labels[v, u] = BACKGROUND


@kernel
def _crop(scan: Scan, T_box_camera: np.ndarray, half: np.ndarray, slack: float, headroom: float) -> None:
    """Label what is outside the box. With `slack` it is a bin: its walls and floor are background, and its top open."""
    T, cells, normals, labels = T_box_camera, scan.cells, scan.normals, scan.labels
    for v in range(cells.shape[0]):
        for u in range(cells.shape[1]):
            if cells[v, u] == 0 or labels[v, u] != FREE:
                continue
            point, normal = (
                cell_point(scan.cell_lens, u, v, cells[v, u]),
                (normals[v, u, 0], normals[v, u, 1], normals[v, u, 2]),
            )
            noise = 3 * noise_at(scan.noise, cells[v, u])
            above = dot((T[2, 0], T[2, 1], T[2, 2]), point) + T[2, 3] - half[2]
            for k in range(3):
                axis = T[k, 0], T[k, 1], T[k, 2]
                at = dot(axis, point) + T[k, 3]
                beyond = abs(at) - half[k]
                if slack == 0 or above > slack + noise:
                    if beyond > (headroom if slack else 0):
                        labels[v, u] = OUTSIDE
                elif k < 2 or at < 0:
                    upright = k < 2 and (abs(dot(axis, normal)) > 0.95 or normal[2] == 0)
                    if beyond > -noise - slack * upright:
                        labels[v, u] = BACKGROUND


@leaf
def sunk_depth(around: Walls, lens: Lens, skin: np.ndarray, T: np.ndarray) -> float:
    """How far in mm a part with (N, 3) surface points reaches through a wall. One wholly behind it is only hidden."""
    walls, extents = around.planes, around.extents
    deepest = 0.0
    for k in range(len(walls)):
        before, behind = 0.0, 0.0
        for i in range(len(skin)):
            x, y, z = rotate(T, skin, i)
            x, y, z = x + T[0, 3], y + T[1, 3], z + T[2, 3]
            height = walls[k, 0] * x + walls[k, 1] * y + walls[k, 2] * z - walls[k, 3]
            before = max(before, height)
            if -height > behind and z > 0:
                u, v = x / z * lens[0] + lens[2] + 0.5, y / z * lens[1] + lens[3] + 0.5
                if 0 <= u < extents.shape[1] and 0 <= v < extents.shape[0] and extents[int(v), int(u)] >> k & 1:
                    behind = -height
        deepest = max(deepest, min(before, behind))
    return deepest
