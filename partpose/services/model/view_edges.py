"""The edges that one view of a mesh shows: to a range sensor, and to a camera.

An edge sample is a (3, 3) row in the part's frame: a point, a tangent, and three numbers that depend on its kind. The
tangent's cross product with the view ray points out of the part.
"""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.camera import Lens
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.solver import Vector, cross, dot, rotate, row
from partpose.services.jit import kernel

WELL_FACING = 0.36  # 69 degrees: steeper faces are often in shadow, so a scan's outline is drawn where they begin
SMALLEST_DROP = 0.006  # of the diameter: a lower step is no outline
CREASE = math.cos(math.radians(32))  # between two faces: a gentler bend stands for a curved surface
SLIVER = 0.1  # a face that is turned further away than this cosine has one edge in a picture, not two
MOST_ROWS = 1500
RISE_PX = 5
SILHOUETTE, RISE = 0, 1  # in the last three numbers of a contour's row


class Facets(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    planes: np.ndarray  # (F, 4) each face's normal and offset
    ends: np.ndarray  # (E, 2) as in Mesh.edges
    sides: np.ndarray
    creased: np.ndarray  # (E,) booleans
    diameter: float

    @classmethod
    def of(cls, mesh: Mesh, diameter: float) -> Facets:
        (ends, sides), normals = mesh.edges, mesh.normals
        planes = np.column_stack([normals, np.sum(normals * mesh.vertices[mesh.faces[:, 0]], axis=1)])
        creased = (np.sum(normals[sides[:, 0]] * normals[sides[:, 1]], axis=1) < CREASE) | (sides[:, 1] < 0)
        return cls(mesh.vertices, planes, ends, sides, creased, diameter)


class Rendering(NamedTuple):
    """From a camera that looks at the part's origin."""

    T_camera_part: np.ndarray
    lens: Lens
    depth: np.ndarray  # (H, W) float32, infinite off the part
    faces: np.ndarray  # (H, W) int32, -1 there


@kernel
def outline_rows(facets: Facets, view: Rendering) -> np.ndarray:
    """(N, 3, 3) where a well-facing triangle meets one that is not, with a drop beyond.

    The last three numbers are the normal inside, where the surface is flat up to the edge, and otherwise zero.
    """
    facing, planes, diameter = _facing(facets, view), facets.planes, facets.diameter
    well = facing > WELL_FACING
    rows, _ = _walk(facets, view, well[facets.sides[:, 0]] != well[facets.sides[:, 1]], facing)
    kept = np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        u, v, z, du, dv = _place(rows[i], view)
        inside, inner = (
            view.faces[int(v - 2.2 * dv), int(u - 2.2 * du)],
            view.depth[int(v - 2.2 * dv), int(u - 2.2 * du)],
        )
        if inside < 0 or abs(inner - z) > 0.07 * diameter:
            continue
        beyond, height = view.depth[int(v + 3 * dv), int(u + 3 * du)], dot(row(planes, inside), row(rows[i], 0))
        if well[inside] and abs(height - planes[inside, 3]) < 0.004 * diameter:
            rows[i, 2, 0], rows[i, 2, 1], rows[i, 2, 2] = row(planes, inside)
            kept[i] = beyond > z + (z - inner) * 3 / 2.2 + SMALLEST_DROP * diameter / facing[inside]
        else:
            kept[i] = beyond > z + 4 * SMALLEST_DROP * diameter
    return rows[kept]


@kernel
def contour_rows(facets: Facets, view: Rendering) -> np.ndarray:
    """(N, 3, 3) on silhouettes and creases.

    The last three numbers are 1 for a SILHOUETTE, and the RISE in diameters of the part's own surface beside the point.
    """
    facing, sides, depth = _facing(facets, view), facets.sides, view.depth
    first, second = facing[sides[:, 0]], facing[sides[:, 1]]
    silhouette = (first > 0) != (second > 0)
    rows, edges = _walk(facets, view, silhouette | (facets.creased & (np.minimum(first, second) > SLIVER)), facing)
    kept, pixel = np.zeros(len(rows), np.bool_), view.T_camera_part[2, 3] / view.lens[0]
    for i in range(len(rows)):
        edge = edges[i]
        if not facets.creased[edge]:  # on a curved face the facets' edges zigzag about the limb
            a, b = row(facets.planes, sides[edge, 0]), row(facets.planes, sides[edge, 1])
            along = cross(row(view.T_camera_part, 2), (a[0] + b[0], a[1] + b[1], a[2] + b[2]))
            for k in range(3):
                rows[i, 1, k] = along[k] / math.sqrt(dot(along, along) + 1e-12)
        u, v, z, du, dv = _place(rows[i], view)
        if silhouette[edge]:
            kept[i] = depth[int(v + 1.2 * dv), int(u + 1.2 * du)] > z + pixel and du * du + dv * dv > 0
        else:
            near = depth[int(v - 0.5) : int(v + 1.5), int(u - 0.5) : int(u + 1.5)]
            kept[i] = near.max() > z - 1.5 * pixel and du * du + dv * dv > 0
        around = depth[int(v) - RISE_PX : int(v) + RISE_PX + 1, int(u) - RISE_PX : int(u) + RISE_PX + 1]
        rows[i, 2, SILHOUETTE], rows[i, 2, RISE] = silhouette[edge], max(z - around.min(), 0) / facets.diameter
    return rows[kept]


@kernel
def _facing(facets: Facets, view: Rendering) -> np.ndarray:
    """For each face about the cosine of its angle to the camera; and last, -1 for what lies beside an open edge."""
    planes, (x, y, z), distance = facets.planes, row(view.T_camera_part, 2), view.T_camera_part[2, 3]
    facing = np.full(len(planes) + 1, -1.0)
    for face in range(len(planes)):
        facing[face] = -dot(row(planes, face), (x, y, z)) - planes[face, 3] / distance
    return facing


@kernel
def _walk(facets: Facets, view: Rendering, wanted: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced rows along the wanted edges, with the better facing side inside, and the edge of each."""
    edges, length = np.flatnonzero(wanted), 0.0
    for edge in edges:
        step = _span(facets, facets.ends[edge, 0], facets.ends[edge, 1])
        length += math.sqrt(dot(step, step))
    spacing = max(length / (MOST_ROWS - 1), view.T_camera_part[2, 3] / view.lens[0])
    rows, owners, count, ahead = np.zeros((MOST_ROWS, 3, 3)), np.empty(MOST_ROWS, np.int64), 0, 0.0
    for edge in edges:
        backwards = int(facing[facets.sides[edge, 0]] < facing[facets.sides[edge, 1]])
        start = facets.ends[edge, 1 - backwards]
        step = _span(facets, start, facets.ends[edge, backwards])
        size = math.sqrt(dot(step, step))
        while ahead < size and count < MOST_ROWS:
            for k in range(3):
                rows[count, 0, k], rows[count, 1, k] = (
                    facets.vertices[start, k] + step[k] * ahead / size,
                    step[k] / size,
                )
            owners[count], count, ahead = edge, count + 1, ahead + spacing
        ahead -= size
    return rows[:count], owners[:count]


@kernel
def _span(facets: Facets, start: int, end: int) -> Vector:
    a, b = row(facets.vertices, start), row(facets.vertices, end)
    return b[0] - a[0], b[1] - a[1], b[2] - a[2]


@kernel
def _place(sample: np.ndarray, view: Rendering) -> tuple[float, float, float, float, float]:
    """A row's pixel plus a half, its depth, and the outward direction: zero where the edge runs towards the camera."""
    T, (fx, fy, cx, cy) = view.T_camera_part, view.lens
    x, y, z = rotate(T, sample, 0)
    z += T[2, 3]
    du, dv, _ = cross(rotate(T, sample, 1), (x / z, y / z, 1.0))
    scale = 1 / math.hypot(du, dv) if math.hypot(du, dv) > 0.4 else 0.0
    return x / z * fx + cx + 0.5, y / z * fy + cy + 0.5, z, du * scale, dv * scale
