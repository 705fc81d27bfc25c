"""A z-buffer for triangle meshes."""

import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import transform
from partpose.services.jit import inner, kernel

NEAREST_MM = 1e-3  # triangles that reach behind the lens are not drawn
SLACK_PX = 1e-7  # so that shared edges close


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

    Inverse depth is linear in the image, so each row of pixels is one span, from the tallest edge to another.
    """
    fx, fy, cx, cy = lens
    height, width = depth.shape
    us, vs, inverse = np.empty(len(vertices)), np.empty(len(vertices)), np.empty(len(vertices))
    for i in range(len(vertices)):
        inverse[i] = 1 / vertices[i, 2] if vertices[i, 2] >= NEAREST_MM else np.nan
        us[i], vs[i] = vertices[i, 0] * inverse[i] * fx + cx, vertices[i, 1] * inverse[i] * fy + cy
    for face in range(len(faces)):
        a, b, c = _downwards(vs, np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2]))
        top, bottom = max(0.0, np.ceil(vs[a])), min(height - 1.0, vs[c])
        if top > bottom:
            continue
        bu, bv, cu, cv = us[b] - us[a], vs[b] - vs[a], us[c] - us[a], vs[c] - vs[a]
        area, rise_b, rise_c = bu * cv - cu * bv, inverse[b] - inverse[a], inverse[c] - inverse[a]
        if not abs(area) > 1e-12:
            continue
        tall, upper, lower = cu / cv, bu / (bv + 1e-30), (cu - bu) / (cv - bv + 1e-30)
        along, down = (rise_b * cv - rise_c * bv) / area, (rise_c * bu - rise_b * cu) / area
        for v in range(np.uint64(top), np.uint64(bottom) + np.uint64(1)):
            y = np.int32(v) - vs[a]
            one, other = y * tall, y * upper if y < bv else bu + (y - bv) * lower
            low = max(np.ceil(us[a] + min(one, other) - SLACK_PX), 0.0)
            high = min(us[a] + max(one, other) + SLACK_PX, width - 1.0)
            if low > high:
                continue
            start = inverse[a] + y * down - us[a] * along
            for u in range(np.uint64(low), np.uint64(high) + np.uint64(1)):
                z = np.float32(1) / np.float32(start + along * np.int32(u))
                if (z > 0) & (z < depth[v, u]):
                    depth[v, u], drawn[v, u] = z, first + face


@inner
def _downwards(vs: np.ndarray, a: np.uint32, b: np.uint32, c: np.uint32) -> tuple[np.uint32, np.uint32, np.uint32]:
    """Three corners, from the top of the image to its bottom."""
    a, b = b if vs[b] < vs[a] else a, a if vs[b] < vs[a] else b
    b, c = c if vs[c] < vs[b] else b, b if vs[c] < vs[b] else c
    return b if vs[b] < vs[a] else a, a if vs[b] < vs[a] else b, c
