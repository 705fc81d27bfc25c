"""What shows of a part from each side, and how much of that a motion of the part leaves as it was."""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import transform
from partpose.services.geometry.render import render
from partpose.services.geometry.simplify import clustered
from partpose.services.geometry.symmetry_shape import Shape
from partpose.services.geometry.twins_field import Samples, coinciding, field
from partpose.services.geometry.views import view_directions, view_pose

TOLERANCE = 0.015  # of the part's size: features this close pass for each other in a fit that has not compared them
SHARP_DEG = 40.0  # chamfers make edges; the facets of curved or scanned faces do not
DENSE_SAMPLES = 20000  # of the surface: several in each cell of the field that it passes through
EDGE_SPACING = 0.004  # of the part's size
SURFACE_PROBES = 1400
EDGE_PROBES = 900
VIEWS = 162  # 16 degrees apart, beside those square to the flats
FLATS = 14  # the largest; a smaller one never fills a view alone
IMAGE_PX = 112
LIMB_COSINE = 0.3  # a curved face seen this nearly edge-on is part of the outline
MOST_FACES = 40000  # a finer mesh is simplified before it is drawn


class Looks:
    """Probes of a part's surface and edges, and their weight in each view. Views 0 to `len(flats)` face the flats."""

    def __init__(self, shape: Shape) -> None:
        self.size = shape.size
        mesh, rng = shape.mesh, np.random.default_rng(0)
        points, faces = mesh.sample(DENSE_SAMPLES)
        edge_points, tangents, sides = _edge_samples(shape, rng)
        dense = Samples(
            np.vstack([points, edge_points]),
            np.vstack([mesh.normals[faces], tangents]),
            np.arange(len(points) + len(edge_points)) >= len(points),
        )
        self.field = field(dense, shape.size)
        edges = min(EDGE_PROBES, len(edge_points) // 3)
        chosen = np.concatenate([np.arange(SURFACE_PROBES), len(points) + np.arange(edges)])
        self.probes = Samples(*(values[chosen] for values in dense))
        self.sides = np.vstack([mesh.normals[faces[:SURFACE_PROBES], None].repeat(2, axis=1), sides[:edges]])
        self.flats = _flats(points, mesh.normals[faces], shape.size)
        self.views = np.vstack([*(normal for _, normal, _ in self.flats), view_directions(VIEWS)])
        curved = np.concatenate([shape.sag[faces[:SURFACE_PROBES]] > 0, np.zeros(edges, bool)])
        drawn = clustered(mesh, shape.size / IMAGE_PX) if len(mesh.faces) > MOST_FACES else mesh
        self.weights = np.array([self._weights(drawn, view, curved) for view in self.views], np.float32)

    def seen(self, blends: np.ndarray, count: int) -> np.ndarray:
        """(K, count) probes drawn by their weights in each of (K, V) blends of views."""
        steps = (np.arange(count) + 0.5) / count
        return np.array([np.searchsorted(total, steps * total[-1]) for total in (blends @ self.weights).cumsum(axis=1)])

    def coinciding(self, motions: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """(K, N) 1 for the probes that each of (K, 4, 4) motions keeps on the part."""
        return coinciding(self.field, self.probes, np.ascontiguousarray(motions), tolerance * self.size)

    def likeness(self, motions: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """(K, V) the share of the moved part's view that lies on the part, or the reverse where that is less."""
        forward, back = (self.coinciding(m, tolerance) @ self.weights.T for m in (motions, np.linalg.inv(motions)))
        landing = cKDTree(self.views).query(self.views @ motions[:, :3, :3].transpose(0, 2, 1))[1]
        return np.minimum(forward, np.take_along_axis(back, landing, axis=1))

    def _weights(self, mesh: Mesh, view: np.ndarray, curved: np.ndarray) -> np.ndarray:
        """(N,) weights that sum to 1: half on the surface by its area in the image, half on edges and outline."""
        distance, pixel = 20 * self.size, self.size / (IMAGE_PX - 4)
        camera, T_camera_part = Camera.centred(IMAGE_PX, IMAGE_PX, distance / pixel), view_pose(view, distance)
        furthest = cv2.dilate(np.minimum(render(camera, [(mesh, T_camera_part)])[0], 2 * distance), np.ones((3, 3)))
        projected = transform(T_camera_part, self.probes.points) @ camera.K.T
        u, v = np.rint(projected[:, :2] / projected[:, 2:]).astype(int).T
        facing = np.maximum(self.sides[:, 0] @ view, self.sides[:, 1] @ view)
        visible = (projected[:, 2] < furthest[v, u] + pixel) & (facing > 0.02)
        surface = visible * facing * ~self.probes.on_edge + 1e-9
        outline = visible & (self.probes.on_edge | (curved & (facing < LIMB_COSINE)))
        weights = surface / surface.sum() + outline / max(outline.sum(), 1)
        return weights / weights.sum()


def _edge_samples(shape: Shape, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, 3) points along the sharp edges in random order, their (N, 3) tangents, and the (N, 2, 3) normals beside."""
    ends, faces, angles = shape.folds
    sharp = angles > np.radians(SHARP_DEG)
    starts, stops = (shape.mesh.vertices[ends[sharp, k]] for k in range(2))
    lengths = np.linalg.norm(stops - starts, axis=1)
    count = min(DENSE_SAMPLES, int(lengths.sum() / (EDGE_SPACING * shape.size)))
    along = (rng.permutation(count) + 0.5) / max(count, 1) * lengths.sum()
    edge = np.searchsorted(lengths.cumsum(), along)
    tangents = (stops - starts)[edge] / lengths[edge, None]
    points = stops[edge] - tangents * (lengths.cumsum()[edge] - along)[:, None]
    return points, tangents, shape.mesh.normals[faces[sharp][edge]]


def _flats(points: np.ndarray, normals: np.ndarray, size: float) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """The planes that hold most samples, largest first: the centroid, the normal and the count of each."""
    flats = []
    for _ in range(FLATS):
        tried = slice(0, 60)
        heights = normals[tried] @ points.T - np.einsum("nd,nd->n", normals[tried], points[tried])[:, None]
        inside = (normals[tried] @ normals.T > 0.99) & (np.abs(heights) < TOLERANCE * size / 3)
        best = inside[np.argmax(inside.sum(axis=1))]
        normal = normals[best].sum(axis=0)
        flats.append((points[best].mean(axis=0), normal / np.linalg.norm(normal), int(best.sum())))
        points, normals = points[~best], normals[~best]
        if not len(points):
            break
    return flats
