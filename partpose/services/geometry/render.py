"""A z-buffer for triangle meshes."""

import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import transform
from partpose.services.jit import inner, kernel

NEAREST_MM = 1e-3  # triangles that reach behind the lens are not drawn


def render(camera: Camera, placed: list[tuple[Mesh, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Draw meshes, each with its `T_camera_mesh`, ignoring the lens's distortion.

    Returns (H, W) float32 depth, infinite where nothing is, and (H, W) int32 faces, -1 there.
    Faces are numbered on through the meshes, in the order given.
    """
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    faces = np.full(depth.shape, -1, np.int32)
    first = 0
    for mesh, T_camera_mesh in placed:
        rasterise(transform(T_camera_mesh, mesh.vertices), mesh.faces, camera.lens, first, depth, faces)
        first += len(mesh.faces)
    return depth, faces


@kernel
def rasterise(
    vertices: np.ndarray,
    faces: np.ndarray,
    lens: tuple[float, float, float, float],
    first: int,
    depth: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Draw both sides of (F, 3) faces over (V, 3) camera-frame vertices into `depth`, and their numbers into `drawn`.

    Barycentric weights and inverse depth are linear along a row of pixels, so each row is one span.
    """
    fx, fy, cx, cy = lens
    height, width = depth.shape
    inverse = 1 / vertices[:, 2]
    us, vs = vertices[:, 0] * inverse * fx + cx, vertices[:, 1] * inverse * fy + cy
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        top, bottom = max(0.0, np.ceil(min(vs[a], vs[b], vs[c]))), min(height - 1.0, max(vs[a], vs[b], vs[c]))
        left, right = max(0.0, np.ceil(min(us[a], us[b], us[c]))), min(width - 1.0, max(us[a], us[b], us[c]))
        area = (us[b] - us[a]) * (vs[c] - vs[a]) - (us[c] - us[a]) * (vs[b] - vs[a])
        if (
            (top > bottom)
            | (left > right)
            | (abs(area) < 1e-12)
            | (min(vertices[a, 2], vertices[b, 2], vertices[c, 2]) < NEAREST_MM)
        ):
            continue
        b_slope, c_slope = (vs[c] - vs[a]) / area, (vs[a] - vs[b]) / area
        for v in range(int(top), int(bottom) + 1):
            b_start = (-us[a] * (vs[c] - vs[a]) - (v - vs[a]) * (us[c] - us[a])) / area
            c_start = (us[a] * (vs[b] - vs[a]) + (v - vs[a]) * (us[b] - us[a])) / area
            low, high = _clip(left, right, b_start, b_slope)
            low, high = _clip(low, high, c_start, c_slope)
            low, high = _clip(low, high, 1 - b_start - c_start, -b_slope - c_slope)
            if low > high:
                continue
            start = inverse[a] + b_start * (inverse[b] - inverse[a]) + c_start * (inverse[c] - inverse[a])
            slope = b_slope * (inverse[b] - inverse[a]) + c_slope * (inverse[c] - inverse[a])
            for u in range(np.uint64(np.ceil(low)), np.uint64(high) + np.uint64(1)):
                z = np.float32(1) / np.float32(start + slope * np.int32(u))
                if (z > 0) & (z < depth[v, u]):
                    depth[v, u], drawn[v, u] = z, first + face


@inner
def _clip(low: float, high: float, start: float, slope: float) -> tuple[float, float]:
    """The stretch of [low, high] where start + slope * u is not negative, with slack so that shared edges close."""
    start += 1e-9
    if slope > 0:
        return max(low, -start / slope), high
    if slope < 0:
        return low, min(high, -start / slope)
    return (low, high) if start >= 0 else (1.0, 0.0)
