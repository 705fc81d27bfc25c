"""Which edges of a mesh are creases of the part, and which only tile a curved face."""

from dataclasses import dataclass

import numpy as np

from partpose.services.geometry.graphs import linked_groups
from partpose.services.geometry.mesh import Mesh

FLAT = np.radians(0.2)  # above the rounding of float32 files, below the step of a cylinder with 1,000 facets
FAINT = np.radians(10)  # faces that differ by less shade alike
SHARP = np.radians(31)  # a cylinder has at least 12 facets, so a larger bend is always meant
RUN_SHARE = 0.4  # a facet of a curved face bends again at its far side, by at least this share
PATCH_AREA_RATIO = 4.0  # facets of one curved face are about as large as each other


@dataclass(frozen=True, eq=False)
class Bends:
    """Edges of a mesh at which its surface turns."""

    ends: np.ndarray  # (E, 2) vertex numbers
    normals: np.ndarray  # (E, 2, 3) of the faces on both sides; opposite at the rim of an open mesh
    convex: np.ndarray  # (E,) bool
    angle: np.ndarray  # (E,) radians
    sharp: np.ndarray  # (E,) bool: a crease
    radius: np.ndarray  # (E,) mm: of the curved face, across an edge that is no crease
    patch: np.ndarray  # (E,) which curved face that is


def find_bends(mesh: Mesh) -> Bends:
    """Every bent edge, classed."""
    ends, faces = _edges(mesh)
    normals, angle, convex = _dihedrals(mesh, ends, faces)
    facet = linked_groups(len(mesh.faces), faces[angle < FLAT])
    bent = angle >= FLAT
    ends, normals, angle, convex, sides = ends[bent], normals[bent], angle[bent], convex[bent], facet[faces[bent]]
    area = np.bincount(facet, mesh.areas)
    sides = np.take_along_axis(sides, np.argsort(area[sides], axis=1, kind="stable"), axis=1)  # the smaller first

    along = mesh.vertices[ends[:, 1]] - mesh.vertices[ends[:, 0]]
    length = np.linalg.norm(along, axis=1)
    along /= np.maximum(length, 1e-300)[:, None]
    border = np.unique(sides[:, 0].astype(np.int64) * len(area) + sides[:, 1], return_inverse=True)[1]
    own = np.bincount(border, length * angle)[border]
    bending = _bending_along(along, np.where(angle < SHARP, length * angle, 0), sides, len(area))
    sharp = (angle >= SHARP) | ((angle > FAINT) & (bending - own < RUN_SHARE * own))

    radius = 2 * area[sides[:, 0]] / np.maximum(bending, 1e-300)  # a facet owns half of each bend around it
    alike = ~sharp & convex & (area[sides[:, 1]] < PATCH_AREA_RATIO * area[sides[:, 0]])
    return Bends(ends, normals, convex, angle, sharp, radius, linked_groups(len(area), sides[alike])[sides[:, 0]])


def find_sharp(mesh: Mesh) -> Bends:
    """Only the bends that are creases whatever lies around them: quick on millions of triangles."""
    ends, faces = _edges(mesh)
    light = mesh.normals.astype(np.float32)
    bent = np.einsum("ed,ed->e", light[faces[:, 0]], light[faces[:, 1]]) < np.cos(SHARP)
    bent |= faces[:, 0] == faces[:, 1]
    normals, angle, convex = _dihedrals(mesh, ends[bent], faces[bent])
    none = np.zeros(len(angle), int)
    return Bends(ends[bent], normals, convex, angle, none == 0, none.astype(float), none)


def _edges(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """(E, 2) ends, in the first face's winding, and (E, 2) faces. The rim of an open mesh has its one face twice."""
    first, second = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()
    keys = np.minimum(first, second).astype(np.int64) * len(mesh.vertices) + np.maximum(first, second)
    order = np.argsort(keys)
    keys = keys[order]
    start = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    halves = np.sort(np.column_stack([order[start], order[np.r_[start[1:], len(keys)] - 1]]).astype(np.int32), axis=1)
    halves = halves[(mesh.areas > 0)[halves // 3].all(axis=1)]
    return np.column_stack([first[halves[:, 0]], second[halves[:, 0]]]), halves // 3


def _dihedrals(mesh: Mesh, ends: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    normals = mesh.normals[faces]
    rim = faces[:, 0] == faces[:, 1]
    normals[rim, 1] *= -1
    axis = np.cross(normals[:, 0], normals[:, 1])
    angle = np.arctan2(np.linalg.norm(axis, axis=1), np.einsum("ed,ed->e", normals[:, 0], normals[:, 1]))
    along = mesh.vertices[ends[:, 1]] - mesh.vertices[ends[:, 0]]
    return normals, angle, rim | (np.einsum("ed,ed->e", axis, along) > 0)


def _bending_along(along: np.ndarray, bend: np.ndarray, sides: np.ndarray, facets: int) -> np.ndarray:
    """(E,) how much each edge's smaller facet bends, all round, about axes parallel to that edge."""
    total = np.zeros(len(along))
    for a in range(3):
        for b in range(3):
            product = along[:, a] * along[:, b]
            total += product * np.bincount(sides.ravel(), np.repeat(product * bend, 2), facets)[sides[:, 0]]
    return total
