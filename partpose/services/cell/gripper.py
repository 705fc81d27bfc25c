"""The space that a gripper sweeps on its way in, and whether points or a bin are in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from partpose.services.cell.fields import BoxSolid, CylinderSolid
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.jit import kernel

PRISM_SIDES = 16  # against a bin a cylinder is the prism around it, 2% wider
GRID_CELLS = 32  # along the longest side: about as many cells as points in a cell, for a thinned scan

# For each axis of a solid: its row of `T_solid_camera`, the tool's +z along it, and the solid's half size.
Axes = tuple[tuple[float, ...], ...]


class Buckets(NamedTuple):
    """Points sorted into the cells of a grid, so that a query skips whole cells."""

    points: np.ndarray  # (N, 3)
    starts: np.ndarray  # (C + 1,) where each occupied cell's points begin
    centres: np.ndarray  # (C, 3)
    radius: float  # from a cell's centre to its corners
    spacing: float  # between neighbouring points of a typical surface


class Sweep:
    """A gripper's solids, each drawn back along the tool's -z by the length of the approach."""

    def __init__(self, solids: Sequence[BoxSolid | CylinderSolid], length_mm: float) -> None:
        turns = Rotation.from_euler("xyz", [solid.turn_deg for solid in solids], degrees=True).as_matrix()
        placed = [pose(turn, solid.centre_mm) for turn, solid in zip(turns, solids, strict=True)]
        self._T_solid_tcps = np.array([invert(T_tcp_solid) for T_tcp_solid in placed])
        self._halves = np.array([_half_sizes(solid) for solid in solids])
        self._rounds = [isinstance(solid, CylinderSolid) for solid in solids]
        self._length = float(length_mm)
        corners = [transform(T_tcp_solid, _corners(s)) for T_tcp_solid, s in zip(placed, solids, strict=True)]
        self._hulls = [np.vstack([points, points - (0, 0, length_mm)]) for points in corners]
        self.reach = max(float(np.linalg.norm(hull, axis=1).max()) for hull in self._hulls)

    def touched(self, buckets: Buckets, T_camera_tcp: np.ndarray) -> np.ndarray:
        """(N, 3) camera-frame points that the gripper passes through."""
        hit = np.zeros(len(buckets.points), bool)
        for T_solid_tcp, half, is_round in zip(self._T_solid_tcps, self._halves, self._rounds, strict=True):
            T_solid_camera = T_solid_tcp @ invert(T_camera_tcp)
            axes = tuple(map(tuple, np.column_stack([T_solid_camera[:3], T_solid_tcp[:3, 2], half]).tolist()))
            _mark_swept(buckets, axes, is_round, self._length, hit)
        return buckets.points[np.flatnonzero(hit)]

    def hits_bin(self, box: Box, T_camera_tcp: np.ndarray) -> bool:
        """Whether any of the sweep is below the bin's rim and outside its walls or floor."""
        half = box.size_mm / 2
        T_box_tcp = invert(box.T_camera_box) @ T_camera_tcp
        for hull in self._hulls:
            corners = transform(T_box_tcp, hull)
            sunk = corners[:, 2] < half[2]
            below, above = corners[sunk, None], corners[None, ~sunk]
            share = (half[2] - below[..., 2:]) / (above[..., 2:] - below[..., 2:])
            at_rim = below + share * (above - below)  # with `below`, these span all of the convex hull under the rim
            if any((np.abs(points[..., :2]) > half[:2]).any() for points in (below, at_rim)):
                return True
            if (below[..., 2] < -half[2]).any():
                return True
        return False


def _half_sizes(solid: BoxSolid | CylinderSolid) -> np.ndarray:
    if isinstance(solid, BoxSolid):
        return np.array(solid.size_mm) / 2
    return np.array([solid.radius_mm, solid.radius_mm, solid.length_mm / 2])


def _corners(solid: BoxSolid | CylinderSolid) -> np.ndarray:
    """(N, 3) corners of the prism that holds the solid, in its own frame."""
    sides = 4 if isinstance(solid, BoxSolid) else PRISM_SIDES
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / sides)
    return np.array([(x, y, z) for x, y in ring for z in (-1, 1)]) * _half_sizes(solid)


def bucket(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> Buckets:
    """Sort those of (N, 3) points that lie between two corners."""
    side = float(np.max(high - low)) / GRID_CELLS
    ordered, ends = _sort_into_cells(np.ascontiguousarray(points, np.float64), low, side)
    counts = np.diff(ends, prepend=0)
    occupied = np.flatnonzero(counts)
    centres = low + (np.column_stack(np.unravel_index(occupied, (GRID_CELLS,) * 3)) + 0.5) * side
    spacing = side * np.sqrt(len(ordered) / max(1, int(counts @ counts)))  # by how many others share a point's cell
    return Buckets(ordered, np.append(0, ends[occupied]), np.ascontiguousarray(centres), side * 3**0.5 / 2, spacing)


@kernel
def _sort_into_cells(points: np.ndarray, low: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the points inside the grid, by cell, and where each cell's points end."""
    cells, cursors = np.empty(len(points), np.int64), np.zeros(GRID_CELLS**3, np.int64)
    for i in range(len(points)):
        x, y, z = (points[i, 0] - low[0]) / side, (points[i, 1] - low[1]) / side, (points[i, 2] - low[2]) / side
        cells[i] = -1
        if min(x, y, z) >= 0 and max(x, y, z) < GRID_CELLS:
            cells[i] = (int(x) * GRID_CELLS + int(y)) * GRID_CELLS + int(z)
            cursors[cells[i]] += 1
    total = 0
    for cell in range(len(cursors)):
        cursors[cell], total = total, total + cursors[cell]
    ordered = np.empty((total, 3))
    for i in range(len(points)):
        if cells[i] >= 0:
            for axis in range(3):
                ordered[cursors[cells[i]], axis] = points[i, axis]
            cursors[cells[i]] += 1
    return ordered, cursors


@kernel
def _mark_swept(buckets: Buckets, axes: Axes, is_round: bool, length: float, hit: np.ndarray) -> None:
    """Set `hit` for the points that one solid sweeps."""
    points, starts, centres, radius, _ = buckets
    for cell in range(len(centres)):
        if _meets(centres[cell, 0], centres[cell, 1], centres[cell, 2], axes, is_round, length, radius):
            for i in range(starts[cell], starts[cell + 1]):
                hit[i] |= _meets(points[i, 0], points[i, 1], points[i, 2], axes, is_round, length, 0.0)


@kernel
def _meets(x: float, y: float, z: float, axes: Axes, is_round: bool, length: float, grown: float) -> bool:
    """Seen from the solid, a point travels along the tool's +z: clip that segment to the solid plus `grown`."""
    first, last = 0.0, length
    a, b, c = 0.0, 0.0, -((axes[0][5] + grown) ** 2)  # inside the radius while a t² + 2 b t + c <= 0
    for axis in range(3):
        per_x, per_y, per_z, offset, speed, half = axes[axis]
        start, limit = per_x * x + per_y * y + per_z * z + offset, half + grown
        if abs(speed) > 1e-9:
            first, last = max(first, -start / speed - limit / abs(speed)), min(last, limit / abs(speed) - start / speed)
        elif abs(start) > limit:
            return False
        if axis < 2:
            a, b, c = a + speed * speed, b + start * speed, c + start * start
    if first > last:
        return False
    if not is_round:
        return True
    nearest = min(last, max(first, -b / a)) if a > 1e-12 else first
    return (a * nearest + 2 * b) * nearest + c <= 0
