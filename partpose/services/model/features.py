"""A part's holes, pockets and bosses: where a look-alike would differ, and often all that tells its twins from it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from partpose.services.geometry.graphs import linked_groups
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import transform
from partpose.services.model.drawing import Shape
from partpose.services.model.known import DECLARED_SPINS, off_the_surface
from partpose.services.parts import Part

# The columns of a rim. RAISED is 1 for a boss, and UNIT is the length by which heights around it are measured.
CENTRE, NORMAL, RADIUS, RAISED, UNIT, COLUMNS = slice(0, 3), slice(3, 6), 6, 7, 8, 9
CREASES_DEG = 25.0, 1.0  # that end a face; by the second, a flat one also ends where a fillet begins
LEVEL = 0.75  # how well the face round a rim must keep to one direction: a bore's own wall does not
SIZES = 0.015, 0.22  # of the diameter: the least and the largest radius
MOST_RIMS, MOST_FEATURES = 200, 16
SHEET = 2.0  # thicknesses, as the largest unit: under a sheet's hole, the table may lie no deeper than one
SAME = 0.25  # of the radius
SLIGHT = 0.1  # of the surface: a twin that moves more shows from any side
ELSEWHERE = 0.005  # and so may one that moves this much besides its features


class Features(NamedTuple):
    shape: Shape  # the mesh that has them
    rims: np.ndarray  # (F, COLUMNS)
    twins: np.ndarray  # (K, 4, 4) those that differ from the part in small features alone
    deciding: np.ndarray  # (K, F) booleans: the features that each of them moves


def find_features(part: Part, mesh: Mesh) -> Features:
    """Of a light copy of the part's mesh. One that a declared symmetry moves may lie anywhere, and is left out."""
    rims = find_rims(mesh, part.diameter)
    backs = np.where(rims[:, NORMAL] @ rims[:, NORMAL].T < -0.9, cdist(rims[:, CENTRE], rims[:, CENTRE]), np.inf)
    rims[:, UNIT] = np.minimum(rims[:, UNIT], SHEET * backs.min(axis=1, initial=np.inf))
    rims = rims[~_moved(rims, part.symmetry.copies(DECLARED_SPINS)).any(axis=0)]
    deciding = _moved(rims, part.twins)
    if deciding.any():
        points = mesh.sample(1000, seed=1)[0]
        offs = off_the_surface(mesh, points, part.twins, part.diameter)
        for twin, moved, off in zip(part.twins, deciding, offs, strict=True):
            elsewhere = off & ~_in_line(rims[moved], points) & ~_in_line(rims[moved], transform(twin, points))
            moved &= off.mean() < SLIGHT and elsewhere.mean() < ELSEWHERE
    kept = np.argsort(~deciding.any(axis=0), kind="stable")[:MOST_FEATURES]
    close = deciding[:, kept].any(axis=1)
    return Features(Shape.of(mesh, part.diameter), rims[kept], part.twins[close], deciding[close][:, kept])


def find_rims(mesh: Mesh, diameter: float) -> np.ndarray:
    """(F, COLUMNS) the loops at which a face is pierced, widest first. Of those round one spot, only the widest."""
    rims = np.concatenate([_inner_loops(mesh, degrees) for degrees in CREASES_DEG])
    rims = rims[(rims[:, RADIUS] > SIZES[0] * diameter) & (rims[:, RADIUS] < SIZES[1] * diameter)]
    rims = rims[np.argsort(-rims[:, RADIUS].round(3), kind="stable")[:MOST_RIMS]]
    inside = (cdist(rims[:, CENTRE], rims[:, CENTRE]) < rims[:, RADIUS]) & (rims[:, NORMAL] @ rims[:, NORMAL].T > 0.5)
    return rims[~np.tril(inside, -1).any(axis=1)]


def _inner_loops(mesh: Mesh, crease_deg: float) -> np.ndarray:
    """A face's outer border runs anticlockwise about its normal, and an inner one the other way."""
    ends, faces = (column[(mesh.edges[1] >= 0).all(axis=1)] for column in mesh.edges)
    smooth = np.einsum("ed,ed->e", *mesh.normals[faces.T]) > np.cos(np.radians(crease_deg))
    regions = linked_groups(len(mesh.faces), faces[smooth])
    border = regions[faces[:, 0]] != regions[faces[:, 1]]
    if not border.any():
        return np.zeros((0, COLUMNS))
    ends = np.concatenate([ends[border], ends[border, ::-1]])
    faces, walls = faces[border].T.ravel(), faces[border, ::-1].T.ravel()
    corners, links = np.unique(regions[faces, None] * len(mesh.vertices) + ends, return_inverse=True)
    loops, (a, b) = linked_groups(len(corners), links)[links[:, 0]], mesh.vertices[ends.T]
    lengths = np.linalg.norm(b - a, axis=1)[:, None] + 1e-12
    sums = np.zeros((loops.max() + 1, 10))
    np.add.at(sums, loops, np.hstack([(a + b) / 2 * lengths, mesh.normals[faces] * lengths, np.cross(a, b), lengths]))
    centres, normals, radii = sums[:, :3] / sums[:, 9:], sums[:, 3:6] / sums[:, 9:], np.zeros(len(sums))
    np.maximum.at(radii, loops, np.linalg.norm(a - centres[loops], axis=1))
    outward = np.bincount(loops, np.einsum("ed,ed->e", mesh.normals[walls], a - centres[loops]) * lengths[:, 0])
    level = np.linalg.norm(normals, axis=1)
    inner = (level > LEVEL) & (np.einsum("ld,ld->l", normals, sums[:, 6:9]) < 0)
    return np.column_stack([centres, normals / np.maximum(level, LEVEL)[:, None], radii, outward > 0, radii])[inner]


def _moved(rims: np.ndarray, motions: np.ndarray) -> np.ndarray:
    """(K, F) booleans: the motion takes the rim to where the part has none like it."""
    moved, near = np.zeros((len(motions), len(rims)), bool), SAME * rims[:, RADIUS]
    alike = (np.abs(rims[:, None, RADIUS] - rims[:, RADIUS]) < near) & (rims[:, None, RAISED] == rims[:, RAISED])
    for T, row in zip(motions, moved, strict=True):
        there = cdist(transform(T, rims[:, CENTRE]), rims[:, CENTRE]) < 2 * near
        row[:] = ~(alike & there & (rims[:, NORMAL] @ T[:3, :3].T @ rims[:, NORMAL].T > 0.9)).any(axis=1)
    return moved


def _in_line(rims: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N,) booleans: the point lies in, above or below one of the rims."""
    aside = np.linalg.norm(np.cross(points[:, None] - rims[:, CENTRE], rims[:, NORMAL]), axis=2)
    return (aside < (1 + SAME) * rims[:, RADIUS]).any(axis=1)
