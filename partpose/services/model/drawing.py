"""A part drawn into a window of an image."""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.camera import Lens
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import rasterise
from partpose.services.geometry.solver import dot, rotate
from partpose.services.jit import kernel


class Shape(NamedTuple):
    """A light mesh, as kernels take it."""

    vertices: np.ndarray
    triangles: np.ndarray
    normals: np.ndarray
    diameter: float

    @classmethod
    def of(cls, mesh: Mesh, diameter: float) -> Shape:
        return cls(mesh.vertices, mesh.faces, mesh.normals, diameter)


class Drawing(NamedTuple):
    left: int
    top: int
    depth: np.ndarray  # (h, w) float32, infinite off the part
    facing: np.ndarray  # (h, w) float32: the cosine between its normal and the way to the camera; 0 off the part


@kernel
def window(shape: Shape, T: np.ndarray, lens: Lens, height: int, width: int, margin: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels that a part covers in an image. It holds at least one."""
    vertices, left, top, right, bottom = shape.vertices, np.inf, np.inf, -np.inf, -np.inf
    for i in range(len(vertices)):
        x, y, z = rotate(T, vertices, i)
        inverse = 1 / max(z + T[2, 3], 1e-3)
        x, y = (x + T[0, 3]) * inverse, (y + T[1, 3]) * inverse
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    u = int(min(max(left * lens[0] + lens[2] - margin, 0.0), width - 1.0))
    v = int(min(max(top * lens[1] + lens[3] - margin, 0.0), height - 1.0))
    right = min(max(right * lens[0] + lens[2] + margin + 2, u + 1.0), width)
    return u, v, int(right), int(min(max(bottom * lens[1] + lens[3] + margin + 2, v + 1.0), height))


@kernel
def draw(shape: Shape, T: np.ndarray, lens: Lens, bounds: tuple[int, int, int, int]) -> Drawing:
    """Only the triangles that face the camera."""
    left, top, right, bottom = bounds
    vertices, triangles, count = shape.vertices, shape.triangles, 0
    placed, front, cosines = np.empty_like(vertices), np.empty_like(triangles), np.zeros(len(triangles) + 1, np.float32)
    for i in range(len(placed)):
        x, y, z = rotate(T, vertices, i)
        placed[i, 0], placed[i, 1], placed[i, 2] = x + T[0, 3], y + T[1, 3], z + T[2, 3]
    for i in range(len(triangles)):
        a = triangles[i, 0]
        front[count, 0], front[count, 1], front[count, 2] = a, triangles[i, 1], triangles[i, 2]
        cosines[count + 1] = (
            -dot(rotate(T, shape.normals, i), (placed[a, 0], placed[a, 1], placed[a, 2])) / placed[a, 2]
        )
        count += cosines[count + 1] > 0
    size = bottom - top, right - left
    depth, drawn, facing = np.full(size, np.inf, np.float32), np.zeros(size, np.int32), np.empty(size, np.float32)
    rasterise(placed, front[:count], (lens[0], lens[1], lens[2] - left, lens[3] - top), int(np.int64(1)), depth, drawn)
    for v in range(size[0]):
        for u in range(size[1]):
            facing[v, u] = cosines[np.uint32(drawn[v, u])]
    return Drawing(left, top, depth, facing)
