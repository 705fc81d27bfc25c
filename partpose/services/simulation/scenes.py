"""Parts on a table or in a bin, and the truth about them. The world has z up and its table at z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from partpose.services.geometry.box import Box
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import frame_along, invert, pose, transform, turn
from partpose.services.geometry.render import render
from partpose.services.simulation.solids import block, to_mesh

TABLE_MM = 8000.0  # fills the view of a camera set up for parts of half a metre
TABLE_TILES = 32  # along each side; the renderer drops a whole triangle that reaches behind the camera
WALL_MM = 4.0
GAP_MM = 2.0  # between parts on a table
TRIES_PER_SIZE = 60  # spots tried for a part before the area that parts may lie in grows


@dataclass(frozen=True, eq=False)
class Item:
    """One part in a scene."""

    name: str
    mesh: Mesh
    T_world_part: np.ndarray


@dataclass(frozen=True, eq=False)
class Truth:
    """Where an item is, and how much of its image nothing hides and the frame holds."""

    name: str
    T_camera_part: np.ndarray
    visible_fraction: float


@dataclass(frozen=True, eq=False)
class Scene:
    """Items on the table. A bin stands around the origin, and the table is its floor."""

    items: tuple[Item, ...] = ()
    bin_mm: tuple[float, float, float] | None = None  # inside its walls

    @cached_property
    def fixtures(self) -> list[Mesh]:
        """The table, then the bin's walls if there are any, in the world's frame."""
        if self.bin_mm is None:
            return [_table()]
        x, y, z = self.bin_mm
        outside = block((x + 2 * WALL_MM, y + 2 * WALL_MM, z), (-x / 2 - WALL_MM, -y / 2 - WALL_MM, 0))
        return [_table(), to_mesh(outside - block((x, y, z + 2), (-x / 2, -y / 2, -1)))]

    def placed(self, T_camera_world: np.ndarray) -> list[tuple[Mesh, np.ndarray]]:
        """Every mesh with its `T_camera_mesh`: the items, then the fixtures."""
        items = [(item.mesh, T_camera_world @ item.T_world_part) for item in self.items]
        return items + [(mesh, T_camera_world) for mesh in self.fixtures]

    def bin_box(self, T_camera_world: np.ndarray) -> Box:
        """The bin as a region of interest."""
        if self.bin_mm is None:
            raise ValueError("This scene has no bin.")
        return Box(T_camera_world @ pose(translation=(0, 0, self.bin_mm[2] / 2)), np.array(self.bin_mm), WALL_MM)

    def truth(self, camera: Camera, T_camera_world: np.ndarray) -> list[Truth]:
        """One entry for each item, in order."""
        placed = self.placed(T_camera_world)
        ends = np.cumsum([len(mesh.faces) for mesh, _ in placed])
        faces = render(camera, placed)[1]
        seen = np.bincount(np.searchsorted(ends, faces[faces >= 0], side="right"), minlength=len(placed))
        return [
            Truth(item.name, T_camera_part, min(1.0, float(pixels) / max(1, _image_area(camera, mesh, T_camera_part))))
            for item, (mesh, T_camera_part), pixels in zip(self.items, placed, seen, strict=False)
        ]


def overhead(distance_mm: float = 650.0, tilt_deg: float = 12.0, seed: int = 0) -> np.ndarray:
    """`T_camera_world` of a camera that looks down at the origin, leaning in a direction that the seed picks."""
    heading = np.random.default_rng(seed).uniform(0, 2 * np.pi)
    lean = turn(np.radians(tilt_deg) * np.array([np.cos(heading), np.sin(heading), 0]))
    return invert(lean @ pose(np.diag([1.0, -1.0, -1.0]), (0, 0, distance_mm)))


def resting_pose(mesh: Mesh, rng: np.random.Generator) -> np.ndarray:
    """`T_world_part` of the part dropped on the table, with its centre of mass above the origin.

    It tips onto the face of its convex hull that is plumb below its centre of mass, until that is the face it lies on.
    """
    centre, normals, heights = _hull(mesh)
    down, face = rng.normal(size=3), -1
    for _ in range(len(normals)):
        below = int(np.argmax(normals @ down / heights))
        if below == face:
            break
        face, down = below, normals[below]
    rotation = turn(np.array([0, 0, rng.uniform(0, 2 * np.pi)]))[:3, :3] @ frame_along(-down).T
    return pose(rotation, (0, 0, heights[face]) - rotation @ centre)


def on_table(parts: Sequence[tuple[str, Mesh]], seed: int = 0, area_mm: tuple[float, float] = (340.0, 240.0)) -> Scene:
    """Named parts at rest, apart from each other, with their centres in an area that grows if they do not fit."""
    rng = np.random.default_rng(seed)
    items: list[Item] = []
    outlines: list[np.ndarray] = []
    reach = np.array(area_mm) / 2
    for name, mesh in parts:
        T_world_part = resting_pose(mesh, rng)
        shadow = transform(T_world_part, mesh.vertices)[:, :2]
        outline = shadow[ConvexHull(shadow).vertices]
        while (spot := _free_spot(outline, outlines, rng.uniform(-reach, reach, (TRIES_PER_SIZE, 2)))) is None:
            reach = reach * 1.1 + 1
        outlines.append(outline + spot)
        items.append(Item(name, mesh, pose(translation=(*spot, 0)) @ T_world_part))
    return Scene(tuple(items))


def _free_spot(outline: np.ndarray, others: list[np.ndarray], spots: np.ndarray) -> np.ndarray | None:
    """The first of (N, 2) spots where a line parts the convex outline from each of the others."""
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    across = np.array([np.cos(angles), np.sin(angles)])
    starts = (outline @ across).min(axis=0) + spots @ across
    free = np.ones(len(spots), bool)
    for other in others:
        free &= (starts > (other @ across).max(axis=0) + GAP_MM).any(axis=1)
    return spots[np.argmax(free)] if free.any() else None


@lru_cache(maxsize=64)
def _hull(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre of mass, and the hull's (N, 3) outward normals and (N,) distances from that centre."""
    corners = mesh.vertices[mesh.faces] - mesh.centre
    volumes = np.linalg.det(corners)
    centre = mesh.centre + volumes @ corners.sum(axis=1) / (4 * volumes.sum())
    planes = ConvexHull(mesh.vertices - centre).equations
    return centre, planes[:, :3], -planes[:, 3]


def _image_area(camera: Camera, mesh: Mesh, T_camera_part: np.ndarray) -> int:
    """The pixels that the mesh would cover alone, in a frame that holds all of it."""
    projected = transform(T_camera_part, mesh.vertices) @ camera.K.T
    pixels = projected[:, :2] / projected[:, 2:]
    corner = np.floor(pixels.min(axis=0))
    width, height = np.ceil(pixels.max(axis=0) - corner).astype(int) + 1
    K = camera.K.astype(float)
    K[:2, 2] -= corner
    return int(np.count_nonzero(render(Camera(width, height, K), [(mesh, T_camera_part)])[1] >= 0))


@cache
def _table() -> Mesh:
    side = TABLE_TILES + 1
    steps = np.linspace(-1, 1, side)
    x, y = np.meshgrid(*[steps * np.abs(steps) * TABLE_MM / 2] * 2)
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corners + np.array([0, 1, side + 1]), corners + np.array([0, side + 1, side])])
    return Mesh(np.column_stack([x.ravel(), y.ravel(), np.zeros(side * side)]), faces.astype(np.int32))
