"""A structured-light range sensor, with the faults that such sensors have."""

from dataclasses import dataclass, field

import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.jit import kernel

JUMP_PIXELS = 6.0  # a step in depth of this many pixel widths is steeper than any measurable slope
BLOTCH_RADII_PX = (1.5, 5.0)  # glints and stains: from a few pixels to a small feature
BLOTCH_SHARE = 0.7  # of the drop-outs; the rest are single pixels


@dataclass(frozen=True, eq=False)
class RangeSensor:
    """The defaults are an industrial scanner about 650 mm from its parts. The camera's distortion is ignored."""

    camera: Camera = field(default_factory=lambda: Camera.centred(1024, 768, 1350.0))
    noise_mm: float = 0.12  # standard deviation on a surface that faces the camera; it grows as 1 / cos on slopes
    baseline_mm: float = 100.0  # the projector stands this far along the camera's x; 0 casts no shadows
    grazing_deg: float = 78.0  # surfaces turned further than this from the camera return nothing
    dropout: float = 0.01  # the share of the remaining pixels that is lost, in blotches and singly
    mixed: float = 0.3  # the share of pixels beside a step in depth that land between its two sides


def scan(sensor: RangeSensor, placed: list[tuple[Mesh, np.ndarray]], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Measure meshes, each with its `T_camera_mesh`.

    Returns (H, W) float32 depth, 0 where nothing was measured, and the (H, W) int32 faces that `render` gives:
    what lies at each pixel, whether or not it was measured.
    """
    rng, lens = np.random.default_rng(seed), sensor.camera.lens
    exact, faces = render(sensor.camera, placed)
    facing = np.zeros_like(exact)
    first = 0
    for mesh, T_camera_mesh in placed:
        _incidence(faces, first, mesh.normals, np.array(T_camera_mesh[:3, :3], float), lens, facing)
        first += len(mesh.faces)
    facing[facing < np.cos(np.radians(sensor.grazing_deg))] = 0
    if sensor.baseline_mm:
        _shadow(exact, lens[0] * sensor.baseline_mm, facing)
    _blot(_blotches(rng, exact.shape, sensor.dropout * BLOTCH_SHARE), facing)
    lit = np.count_nonzero(facing)
    normal, uniform = rng.standard_normal(lit, np.float32), rng.random(lit, np.float32)
    faults = float(sensor.noise_mm), sensor.dropout * (1 - BLOTCH_SHARE), float(sensor.mixed)
    return _measure(exact, facing, normal, uniform, faults, JUMP_PIXELS / lens[0]), faces


def _blotches(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> np.ndarray:
    """(N, 3) row, column and radius of discs that together cover about `share` of the image."""
    small, large = BLOTCH_RADII_PX
    mean_area = np.pi * (small**2 + small * large + large**2) / 3
    count = rng.poisson(share * shape[0] * shape[1] / mean_area)
    return rng.uniform((0, 0, small), (*shape, large), (count, 3))


@kernel
def _incidence(
    faces: np.ndarray,
    first: int,
    normals: np.ndarray,
    rotation: np.ndarray,
    lens: tuple[float, float, float, float],
    facing: np.ndarray,
) -> None:
    """Write the cosine between ray and normal into `facing`, where `faces` shows the mesh that starts at `first`."""
    fx, fy, cx, cy = lens
    for v in range(faces.shape[0]):
        y = (v - cy) / fy
        for u in range(faces.shape[1]):
            face = faces[v, u] - first
            if 0 <= face < len(normals):
                x, along = (u - cx) / fx, 0.0
                for k in range(3):
                    along += normals[face, k] * (rotation[0, k] * x + rotation[1, k] * y + rotation[2, k])
                facing[v, u] = abs(along) / np.sqrt(x * x + y * y + 1)


@kernel
def _shadow(depth: np.ndarray, focal_baseline: float, facing: np.ndarray) -> None:
    """Zero `facing` where the projector's light does not reach.

    A row is one plane through camera and projector. Walking it away from the projector, a lit pixel falls in a
    projector column beyond all before it.
    """
    height, width = depth.shape
    side = 1 if focal_baseline > 0 else -1
    for v in range(height):
        horizon = np.inf
        for step in range(width):
            u = width - 1 - step if side > 0 else step
            if depth[v, u] < np.inf:
                column = side * (u - focal_baseline / depth[v, u])
                if column < horizon:
                    horizon = column
                else:
                    facing[v, u] = 0


@kernel
def _blot(discs: np.ndarray, facing: np.ndarray) -> None:
    """Zero `facing` inside (N, 3) discs: row, column, radius."""
    height, width = facing.shape
    for disc in range(len(discs)):
        row, column, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2]
        for v in range(max(0, int(row - radius)), min(height, int(row + radius) + 1)):
            for u in range(max(0, int(column - radius)), min(width, int(column + radius) + 1)):
                if (v - row) ** 2 + (u - column) ** 2 <= radius**2:
                    facing[v, u] = 0


@kernel
def _measure(
    exact: np.ndarray,
    facing: np.ndarray,
    normal: np.ndarray,
    uniform: np.ndarray,
    faults: tuple[float, float, float],
    jump_per_mm: float,
) -> np.ndarray:
    """(H, W) noisy depth where `facing` is not zero. Each such pixel uses one `normal` and one `uniform` number."""
    noise_mm, lost, mixed = faults
    height, width = exact.shape
    depth = np.zeros((height, width), np.float32)
    drawn = -1
    for v in range(height):
        for u in range(width):
            if facing[v, u] == 0:
                continue
            drawn += 1
            if uniform[drawn] < lost:
                continue
            z, chance, step = exact[v, u], 1 - uniform[drawn], 0.0
            if chance < mixed:
                for beside in (
                    exact[v, max(u - 1, 0)],
                    exact[v, min(u + 1, width - 1)],
                    exact[max(v - 1, 0), u],
                    exact[min(v + 1, height - 1), u],
                ):
                    if max(abs(step), jump_per_mm * z) < abs(beside - z) < np.inf:
                        step = (beside - z) * chance / mixed / 2
            depth[v, u] = z + step + normal[drawn] * noise_mm / facing[v, u]
    return depth
