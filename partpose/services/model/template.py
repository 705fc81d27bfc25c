"""The 3-D template: for each stored viewpoint, the part's visible surface and edges, best spread first."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from partpose.services.geometry.camera import Camera, Lens
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.geometry.solver import dot, rotate
from partpose.services.geometry.thinning import furthest_first
from partpose.services.geometry.views import view_directions, view_lookup, view_pose
from partpose.services.jit import inner, kernel, parallel
from partpose.services.model.view_edges import Facets, Rendering, contour_rows, outline_rows

VIEWS = 642
VIEW_DISTANCE = 6.0  # diameters
VIEW_PIXELS = 200, 800  # across the diameter: more for a slender part
WIDTH_PIXELS = 16  # across its width
PERFORATION = np.ones((3, 3), np.uint8)  # smaller holes are no outline: all alike, they would hold a fit one hole off
SURFACE_POINTS = 4000
SURFACE_PER_VIEW = 640
OUTLINE_PER_VIEW = 160
CONTOUR_PER_VIEW = 224
FACING = 0.22  # cosine of the steepest slope that a range sensor measures: 77 degrees
NORMAL_WEIGHT = 0.06  # diameters per radian, when spreading points: small faces and short edges fix a pose
UNIT = 16384  # edge rows are int16: this stands for the diameter, or for a unit vector's length


class Template(NamedTuple):
    points: np.ndarray  # (SURFACE_POINTS, 3) float32
    normals: np.ndarray  # (SURFACE_POINTS, 3) float32
    visible: np.ndarray  # (VIEWS, SURFACE_PER_VIEW) int16 indices, padded with -1
    outline: np.ndarray  # (VIEWS, OUTLINE_PER_VIEW, 3, 3) int16: see `outline_rows`
    outline_counts: np.ndarray  # (VIEWS,) int64
    contour: np.ndarray  # (VIEWS, CONTOUR_PER_VIEW, 3, 3) int16: see `contour_rows`
    contour_counts: np.ndarray
    areas: np.ndarray  # (VIEWS,) of the part's image, in diameters squared
    lookup: np.ndarray  # for `nearest_view`
    size: np.ndarray  # (2,) the diameter, and the largest of the areas


@inner
def girth(template: Template) -> float:
    """The part's mean width in its largest view. A wider search would take the floor beside a rod for the rod."""
    return float(template.size[0] * template.size[1])


@inner
def stoutness(template: Template) -> float:
    """The size that tolerances grow with: the diameter, or for a rod twenty of its widths."""
    return float(min(template.size[0], 20 * girth(template)))


def make_template(mesh: Mesh, light: Mesh, diameter: float) -> tuple[Template, np.ndarray]:
    """From a centred mesh and its light copy. Also returns (SURFACE_POINTS, VIEWS) booleans: who sees which point."""
    points, faces = mesh.sample(6 * SURFACE_POINTS)
    exposed = ~_in_narrow_gaps(mesh, points, mesh.normals[faces], len(PERFORATION) * diameter / VIEW_PIXELS[0])
    points, faces = points[exposed], faces[exposed]
    order = _best_spread(points, mesh.normals[faces], diameter, SURFACE_POINTS)
    points, normals = points[order].astype(np.float32), mesh.normals[faces[order]].astype(np.float32)
    width = np.ptp(points @ np.linalg.eigh(np.cov(points.T))[1][:, 1])
    pixels = float(np.clip(WIDTH_PIXELS * diameter / width, *VIEW_PIXELS))
    side = int(2.1 * np.linalg.norm(light.vertices, axis=1).max() / diameter * pixels) + 16
    camera, facets = Camera.centred(side, side, pixels * VIEW_DISTANCE), Facets.of(light, diameter)
    visible, seen = np.full((VIEWS, SURFACE_PER_VIEW), -1, np.int16), np.zeros((VIEWS, len(points)), bool)
    outline, contour = (np.zeros((VIEWS, count, 3, 3), np.int16) for count in (OUTLINE_PER_VIEW, CONTOUR_PER_VIEW))
    counts, areas = np.zeros((2, VIEWS), np.int64), np.zeros(VIEWS)

    def look(view: int) -> None:
        T = view_pose(view_directions(VIEWS)[view], VIEW_DISTANCE * diameter)
        rendering = Rendering(T, camera.lens, *render(camera, [(light, T)]))
        _mark_visible(points, normals, T, camera.lens, rendering.depth, seen[view])
        shown = np.flatnonzero(seen[view])[:SURFACE_PER_VIEW]
        visible[view, : len(shown)], areas[view] = shown, np.count_nonzero(rendering.faces >= 0) / pixels**2
        closed = rendering._replace(depth=cv2.morphologyEx(rendering.depth, cv2.MORPH_OPEN, PERFORATION))
        found = outline_rows(facets, closed), contour_rows(facets, rendering)
        for kind, (table, rows) in enumerate(zip((outline, contour), found, strict=True)):
            rows = rows[_best_spread(rows[:, 0], rows[:, 1], diameter, table.shape[1])]
            table[view, : len(rows)], counts[kind, view] = np.rint(rows * UNIT / [[diameter], [1], [1]]), len(rows)

    parallel(look, range(VIEWS))
    edges, size = (outline, counts[0].copy(), contour, counts[1].copy()), np.array([diameter, areas.max()])
    return Template(points, normals, visible, *edges, areas, view_lookup(VIEWS), size), seen.T


def _in_narrow_gaps(mesh: Mesh, points: np.ndarray, normals: np.ndarray, gap: float) -> np.ndarray:
    """Which points have a surface that faces them within `gap`. A sensor smooths over such holes and slots."""
    places = np.concatenate([points, mesh.vertices[mesh.faces].mean(axis=1)])
    surface = cKDTree(np.hstack([places, gap * np.concatenate([normals, mesh.normals])]), balanced_tree=False)
    opposite = np.hstack([points + normals * gap / 2, -gap * normals])
    return np.isfinite(surface.query(opposite, distance_upper_bound=gap / 2)[0])


def _best_spread(points: np.ndarray, directions: np.ndarray, diameter: float, count: int) -> np.ndarray:
    features = np.hstack([points, directions * NORMAL_WEIGHT * diameter])
    return furthest_first(np.ascontiguousarray(features.T, np.float32), count)


@kernel
def _mark_visible(
    points: np.ndarray, normals: np.ndarray, T: np.ndarray, lens: Lens, depth: np.ndarray, seen: np.ndarray
) -> None:
    for i in range(len(points)):
        x, y, z = rotate(T, points, i)
        z += T[2, 3]
        facing = -dot(rotate(T, normals, i), (x, y, z)) / z
        drawn = depth[int(y / z * lens[1] + lens[3] + 0.5), int(x / z * lens[0] + lens[2] + 0.5)]
        seen[i] = facing > FACING and drawn > z - 1.2 * z / lens[0] / facing
