"""The space that a gripper sweeps on its way in, and whether a part or a bin is in it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partpose.services.cell.fields import CylinderSolid
from partpose.services.cell.gripper import AnySolid, T_tcp_solid, convex_hull, half_sizes, tool_corners
from partpose.services.geometry.box import Box
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import invert
from partpose.services.jit import inner, kernel

GRID_CELLS = 16  # along the longest side: about as many cells as points in a cell
SKIN_POINTS = 4000  # on the faces of each swept solid: 1.2 mm apart on a finger
EDGE_POINTS = 48  # on each of its edges
PRESS_MM = 3.0  # so deep a cup or magnet may be drawn into the part that it takes
FREE = -1  # in place of a solid's index


class Buckets(NamedTuple):
    """Points sorted into the cells of a grid, so that a query skips whole cells."""

    points: np.ndarray  # (N, 3)
    starts: np.ndarray  # (C + 1,) where each occupied cell's points begin
    centres: np.ndarray  # (C, 3)
    radius: float  # from a cell's centre to its corners
    middle: np.ndarray  # (3,) of a sphere that holds them all
    reach: float  # its radius


class Sweep:
    """A gripper's solids, each drawn back along the tool's -z by the length of the approach.

    Each check takes (N, 4, 4) poses of the tool, and gives for each the index of a solid that hits, or FREE.
    """

    def __init__(self, solids: Sequence[AnySolid], length_mm: float) -> None:
        self.solids, self.length = solids, float(length_mm)
        self._T_solid_tcps = np.array([invert(T_tcp_solid(solid)) for solid in solids])
        self._halves = np.array([half_sizes(solid) for solid in solids])
        self._rounds = np.array([isinstance(solid, CylinderSolid) for solid in solids])
        self._pressing = (np.abs(self._T_solid_tcps[:, :3, 3]) <= self._halves + 0.1).all(axis=1)  # they hold the TCP

    def hits_part(
        self, buckets: Buckets, T_part_tcps: np.ndarray, graze_mm: float = 0.0, gripped: bool = False
    ) -> np.ndarray:
        """Against a part's surface, which may reach `graze_mm` into a solid. A gripped part may also be pressed on."""
        halves = self._halves - np.minimum(graze_mm, self._halves / 2)
        backs = PRESS_MM * (self._pressing & gripped)
        hits = np.full(len(T_part_tcps), FREE)
        tools = np.ascontiguousarray(T_part_tcps)
        _mark_swept(buckets, tools, self._T_solid_tcps, halves, self._rounds, backs, self.length, hits)
        return hits

    def hits_bin(self, box: Box, T_camera_tcps: np.ndarray) -> np.ndarray:
        """Against a bin's walls and floor. A convex solid reaches furthest out along its edges."""
        edges, owners = self._edges
        outside = beyond_bin(box, T_camera_tcps, edges).max(axis=2) > 0
        return np.where(outside.any(axis=1), owners[outside.argmax(axis=1)], FREE)

    @cached_property
    def reach(self) -> float:
        """From the tool centre point."""
        return float(np.linalg.norm(self._edges[0], axis=2).max())

    @cached_property
    def skin(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) tool-frame points all over the sweep, the foremost first, and (N,) the solid of each."""
        edges, owners = self._edges
        steps = np.linspace(0, 1, EDGE_POINTS)[:, None]
        points = [(edges[:, :1] + steps * (edges[:, 1:] - edges[:, :1])).reshape(-1, 3)]
        points += [hull.sample(SKIN_POINTS)[0] for hull in self._hulls]
        solids = np.append(owners.repeat(EDGE_POINTS), np.arange(len(self._hulls)).repeat(SKIN_POINTS))
        order = np.argsort(-np.concatenate(points)[:, 2])
        return np.concatenate(points)[order], solids[order]

    @cached_property
    def _hulls(self) -> list[Mesh]:
        corners = [tool_corners(solid) for solid in self.solids]
        return [convex_hull(np.vstack([points, points - (0, 0, self.length)])) for points in corners]

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """(E, 2, 3) ends, and (E,) the solid of each."""
        pairs = [np.unique(np.sort(hull.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0) for hull in self._hulls]
        edges = [hull.vertices[ends] for hull, ends in zip(self._hulls, pairs, strict=True)]
        return np.concatenate(edges), np.arange(len(edges)).repeat([len(each) for each in edges])


def beyond_bin(box: Box, T_camera_frames: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(N, E, 2) how far the ends of what lies under the rim of each of (E, 2, 3) lines are outside the walls or floor.

    The lines are given in a frame that has each of (N, 4, 4) poses in turn. One that is wholly above the rim gets -inf.
    """
    half, T = box.size_mm / 2, invert(box.T_camera_box) @ T_camera_frames
    ends = (lines.reshape(-1, 3) @ T[:, :3, :3].mT + T[:, None, :3, 3]).reshape(len(T), -1, 2, 3)
    above = ends[..., 2:] - half[2]
    share = np.maximum(above, 0) / np.maximum(above - above[:, :, ::-1], 1e-9)
    sunk = ends + share * (ends[:, :, ::-1] - ends)
    beyond = np.maximum(
        np.maximum(np.abs(sunk[..., 0]) - half[0], np.abs(sunk[..., 1]) - half[1]), -sunk[..., 2] - half[2]
    )
    return np.where((above < 0).any(axis=2), beyond, -np.inf)


def bucket(points: np.ndarray) -> Buckets:
    """Of (N, 3) float64 points."""
    across = np.ascontiguousarray(points.T)
    low, high = across.min(axis=1), across.max(axis=1)
    side = max(float((high - low).max()), 1e-6) / (GRID_CELLS - 0.5)
    cells = ((across - low[:, None]) / side).astype(np.int16)
    keys = (cells[0] * GRID_CELLS + cells[1]) * GRID_CELLS + cells[2]
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    centres, middle = np.ascontiguousarray(low + (cells[:, order[starts]].T + 0.5) * side), (low + high) / 2
    reach = float(np.sqrt(np.sum((across - middle[:, None]) ** 2, axis=0).max()))
    return Buckets(
        points.take(order, axis=0), np.append(starts, len(points)), centres, side * 3**0.5 / 2, middle, reach
    )


@kernel
def _mark_swept(
    buckets: Buckets,
    T_part_tcps: np.ndarray,
    T_solid_tcps: np.ndarray,
    halves: np.ndarray,
    rounds: np.ndarray,
    backs: np.ndarray,
    length: float,
    hits: np.ndarray,
) -> None:
    """Set each tool's entry of `hits` to the first of (S,) solids that sweeps a point. Each stops `backs` short."""
    points, starts, centres, radius, middle, reach = buckets
    T_solid_part, middles = np.empty((3, 4)), middle.reshape(1, 3)
    for tool in range(len(T_part_tcps)):
        for solid in range(len(halves)):
            for row in range(3):
                T_solid_part[row, 3] = T_solid_tcps[solid, row, 3]
                for column in range(3):
                    entry = 0.0
                    for k in range(3):
                        entry += T_solid_tcps[solid, row, k] * T_part_tcps[tool, column, k]
                    T_solid_part[row, column] = entry
                    T_solid_part[row, 3] -= entry * T_part_tcps[tool, column, 3]
            way, half, is_round = T_solid_tcps[solid, :3, 2], halves[solid], rounds[solid]
            first, last = backs[solid], max(length, backs[solid])
            if hits[tool] != FREE or not _meets(middles, 0, T_solid_part, way, half, is_round, first, last, reach):
                continue
            for cell in range(len(centres)):
                if hits[tool] == FREE and _meets(centres, cell, T_solid_part, way, half, is_round, first, last, radius):
                    for i in range(starts[cell], starts[cell + 1]):
                        if _meets(points, i, T_solid_part, way, half, is_round, first, last, 0.0):
                            hits[tool] = solid
                            break


@inner
def _meets(
    points: np.ndarray,
    i: int,
    T: np.ndarray,
    way: np.ndarray,
    half: np.ndarray,
    is_round: bool,
    first: float,
    last: float,
    grown: float,
) -> bool:
    """Seen from the solid, point i travels along `way` from `first` to `last`: clip that to the solid plus `grown`."""
    a, b, c = 0.0, 0.0, -((half[0] + grown) ** 2)  # inside the radius while a t² + 2 b t + c <= 0
    for axis in range(3):
        start = T[axis, 0] * points[i, 0] + T[axis, 1] * points[i, 1] + T[axis, 2] * points[i, 2] + T[axis, 3]
        speed, limit = way[axis], half[axis] + grown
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
