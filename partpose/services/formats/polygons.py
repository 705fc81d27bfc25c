"""Faces of any number of corners, cut into triangles."""

from typing import NamedTuple

import mapbox_earcut
import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits
from partpose.services.formats.files import cut_short
from partpose.services.geometry.poses import frame_along


class Polygons(NamedTuple):
    sizes: np.ndarray  # (P,) corners of each
    corners: np.ndarray  # (sizes.sum(),) vertex numbers from 0, one polygon after the other
    open_ended: bool = False  # the text ended without a line break, so the last number may lack digits


def triangulate(vertices: np.ndarray, polygons: Polygons, filename: str) -> np.ndarray:
    """(F, 3) faces, wound as their polygons are. Points and lines among them are left out."""
    sizes, corners = polygons.sizes, polygons.corners.astype(np.int64)
    limits.check_mesh(filename, int(np.maximum(sizes - 2, 0).sum()), len(vertices))
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise InputError(f"A face of {filename!r} uses a vertex that the file lacks. It is damaged: export it again.")
    starts = np.cumsum(sizes) - sizes
    groups = {size: corners[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes[sizes > 2])}
    faces = np.concatenate([np.zeros((0, 3), np.int64), *(_cut(vertices, rings) for rings in groups.values())])
    if polygons.open_ended and len(sizes) > 1 and sizes[-1] > 2:
        _check_last_corner(polygons, len(vertices), filename)
    return faces


def _cut(vertices: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """Triangles of (P, n) polygons. A fan would cover the notch of a concave one, so those are clipped ear by ear."""
    if rings.shape[1] == 3:
        return rings
    fans = np.stack(np.broadcast_arrays(rings[:, :1], rings[:, 1:-1], rings[:, 2:]), axis=-1)
    spokes = vertices[rings[:, 1:]].astype(float) - vertices[rings[:, :1]]
    blades = np.cross(spokes[:, :-1], spokes[:, 1:])
    normals = blades.sum(axis=1)
    folded = (np.einsum("pbd,pd->pb", blades, normals) < 0).any(axis=1)
    ears = [_ears(vertices, ring, normal) for ring, normal in zip(rings[folded], normals[folded], strict=True)]
    return np.concatenate([fans[~folded].reshape(-1, 3), *ears])


def _ears(vertices: np.ndarray, ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    flat = (vertices[ring].astype(float) - vertices[ring[0]]) @ frame_along(normal)[:, :2]
    faces = ring[mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3)]
    a, b, c = vertices[faces].transpose(1, 0, 2)
    return faces if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else faces[:, ::-1]


def _check_last_corner(polygons: Polygons, vertex_count: int, filename: str) -> None:
    """A vertex number that has lost digits names a stranger: one that shares no other face with its neighbours."""
    sizes, corners = polygons.sizes, polygons.corners
    *neighbours, last = corners[-sizes[-1] :]
    owners, others = np.repeat(np.arange(len(sizes) - 1), sizes[:-1]), corners[: -sizes[-1]]
    beside = others[np.isin(owners, owners[others == last])]
    if last * 10 < vertex_count and (last in neighbours or (len(beside) and not np.isin(neighbours, beside).any())):
        raise cut_short(filename, "its last vertex number lacks digits")
