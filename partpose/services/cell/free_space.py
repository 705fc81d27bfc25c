"""How far each ray of a scan is free. Space that no ray crossed is not, unless a known part or the bin accounts for it.

- A measured pixel is free up to its depth.
- A missing one counts as measured if its ray meets a known part or wall that would not return light there.
- Other gaps are bounded by the projector's rays: see `shadows`.
- Behind a known part, and in its shadow, the unknown surroundings are taken to go on as they are seen beside it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from partpose.services.cell.shadows import bound_gaps, find_projectors
from partpose.services.cell.sights import FAR, Sight
from partpose.services.cell.sweep import FREE, PRESS_MM
from partpose.services.geometry.box import Box
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import invert
from partpose.services.geometry.render import render
from partpose.services.jit import kernel

OWN_SIGMAS = 4.0  # of the scan's error: all but one in 15,000 of a part's own points lie this close to it
FREE_SIGMAS = 3.0  # so far behind a measured point a ray still counts as free, or noise alone would block the fingers
OWN_SHARE = 0.015  # of its diameter: how far a real part stands off its model and its pose
SLOPE_STEP_DEG, FACING_DEG = 15, 30
RETURNING = 0.7  # if the known parts return less than this share at some slope, gaps at that slope are no surprise
GLARE_SHARE = 0.15  # of a part's diameter: a narrower gap on a known part is a highlight
DARK_REACH = 0.2  # of a part's diameter: a dark thing is taken to go on so far in front of known surfaces
_FREE, _BEHIND, _HIDDEN = 1, 2, 4  # what a view says of a point: seen through, behind a measured thing, or unseen
SQUARE_3, SQUARE_5 = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)


class FreeSpace(NamedTuple):
    sight: Sight
    free: np.ndarray  # (H, W) float32: the depth to which each ray is free
    foreign: np.ndarray  # (H, W) bool: measured, and not on a known part
    dark: np.ndarray  # (H, W) bool: something unknown that returns no light
    known: np.ndarray  # (H, W) float32: the depth of the known parts, FAR elsewhere
    slack_mm: float  # how far the scan strays from them
    margin_mm: float  # how far past a measured point `free` reaches


def survey(sight: Sight, placed: Sequence[tuple[Mesh, np.ndarray]], diameter_mm: float, box: Box | None) -> FreeSpace:
    """Of one view, with the meshes of the known parts and their `T_camera_part`, and the bin."""
    depth, measured, T_sight_camera = sight.depth, sight.depth > 0, invert(sight.T_camera_sight)
    parts = np.minimum(render(sight.camera, [(mesh, T_sight_camera @ T) for mesh, T in placed])[0], FAR)
    # How far the scan is from the known parts shows its slow errors. Much of them may be covered, hence the quartile.
    misses = np.abs(depth - parts)[measured & (parts < FAR)]
    error_mm = max(sight.noise_mm, float(np.quantile(misses, 0.25)) / 0.319 if len(misses) else 0.0)
    slack = np.float32(max(OWN_SIGMAS * error_mm, OWN_SHARE * diameter_mm, sight.pixel_mm))
    outlines = cv2.erode(parts, SQUARE_5)  # a pose is a pixel off, and mixed pixels hang from every edge
    on_parts = measured & (depth > outlines - slack)
    foreign = measured & ~on_parts
    walls, inside = _walls(sight, box, float(slack)) if box else (np.full_like(depth, FAR), measured)

    # Gaps that are accounted for get a depth. The heap is taken to run on level up to the walls.
    at_walls = np.where(~measured & (walls < np.minimum(parts, FAR)), np.minimum(walls, _nearest(depth, inside)), 0)
    slopes = _slopes(parts, sight.pixel_mm)
    glare = _square(GLARE_SHARE * diameter_mm, sight)
    narrow = cv2.morphologyEx((~measured & (at_walls == 0)).view(np.uint8), cv2.MORPH_OPEN, glare) == 0
    expected = _drops_out(slopes, on_parts, ~foreign & (parts < FAR))
    shiny = ~measured & (parts < np.minimum(walls, FAR)) & (expected | narrow)

    # The rest are bounded by the projector. A dark patch may go on in front of a wall or a part, which then accounts
    # for less.
    projectors = find_projectors(sight, np.where(at_walls > 0, np.float32(-1), depth))
    around = _square(diameter_mm, sight)
    ground = np.where(parts < FAR, parts, np.maximum(cv2.dilate(depth * inside, around), np.float32(1)))
    accounted = np.where(shiny, parts, at_walls)
    bounds = bound_gaps(sight, _closed(depth + accounted), ground, outlines < FAR, projectors)
    dark = cv2.morphologyEx(bounds.dark.view(np.uint8), cv2.MORPH_OPEN, SQUARE_5)
    if dark.any():
        near_dark = cv2.distanceTransform(1 - dark, cv2.DIST_L2, 3) < DARK_REACH * diameter_mm / sight.pixel_mm
        accounted[near_dark & (~shiny | (slopes < FACING_DEG // SLOPE_STEP_DEG))] = 0
        bounds = bound_gaps(sight, _closed(depth + accounted), ground, outlines < FAR, projectors)

    # What the known parts hide or shade is as free as the nearest ray beside them.
    ours = on_parts | bounds.cast | (~measured & ~bounds.dark & (outlines < FAR))
    beside = _nearest(bounds.depth, ~ours & ~bounds.dark & (inside | ~measured))
    free = np.where(ours, np.maximum(bounds.depth + np.float32(PRESS_MM), beside), bounds.depth)
    margin_mm = max(FREE_SIGMAS * sight.noise_mm, error_mm)
    return FreeSpace(sight, free + np.float32(margin_mm), foreign, bounds.dark, parts, float(slack), margin_mm)


def hits_unknown(spaces: Sequence[FreeSpace], points: np.ndarray, T_camera_tcp: np.ndarray) -> tuple[int, bool]:
    """The first of a tool's (N, 3) points that is not free, or FREE; and whether something was measured there.

    A point is free if any view finds it so. Beyond all views, the scene is taken to go on as at their borders.
    """
    verdicts = np.zeros(len(points), np.uint8)
    for sight, free, foreign, *_ in spaces:
        projection = sight.camera.K @ (invert(sight.T_camera_sight) @ T_camera_tcp)[:3]
        _judge(points, projection, free, foreign, len(spaces) == 1, verdicts)
    blocked = (verdicts > 0) & (verdicts & _FREE == 0)
    first = int(np.argmax(blocked))
    return first if blocked[first] else FREE, bool(verdicts[first] & _BEHIND)


@kernel
def _judge(
    points: np.ndarray,
    P: np.ndarray,
    free: np.ndarray,
    foreign: np.ndarray,
    alone: bool,
    verdicts: np.ndarray,
) -> None:
    """Add one view's flags to those of (N, 3) points, which the (3, 4) P projects. A lone view stops at a hit."""
    height, width = free.shape
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        depth = P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3]
        if depth <= 0:
            continue
        column = (P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3]) / depth + 0.5
        row = (P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3]) / depth + 0.5
        u, v = int(min(max(column, 0), width - 1)), int(min(max(row, 0), height - 1))
        in_view = 0 <= column < width and 0 <= row < height
        if depth <= free[v, u]:
            verdicts[i] |= _FREE * in_view
            continue
        if not in_view:
            verdicts[i] |= _HIDDEN * (free[v, u] > 0)
        else:
            verdicts[i] |= _BEHIND if foreign[v, u] else _HIDDEN
        if alone and verdicts[i]:
            return


def _walls(sight: Sight, box: Box, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) the depth of the bin's inner walls and rim, FAR elsewhere; and the pixels that were measured inside."""
    half, signs = box.size_mm / 2, np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    rings = (half[:2], -half[2]), (half[:2], half[2]), (half[:2] + box.wall_mm, half[2])
    vertices = np.array([(*corner * size, z) for size, z in rings for corner in signs])
    quads = np.array(
        [(r + k, r + (k + 1) % 4, r + 4 + (k + 1) % 4, r + 4 + k) for r in (0, 4) for k in range(4)], np.int32
    )
    mesh = Mesh(vertices, np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]))
    walls = np.minimum(render(sight.camera, [(mesh, invert(sight.T_camera_sight) @ box.T_camera_box)])[0], FAR)
    x, y = cv2.split(cv2.transform(sight.points, invert(box.T_camera_box)[:2].astype(np.float32)))
    inside = (sight.depth > 0) & (np.abs(x) < half[0] - 2 * slack) & (np.abs(y) < half[1] - 2 * slack)
    return walls, cv2.morphologyEx(inside.view(np.uint8), cv2.MORPH_OPEN, SQUARE_3) > 0  # a shiny wall's specks go


def _slopes(depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """(H, W) uint8: how steep a drawn surface is, in steps of SLOPE_STEP_DEG. Its outline is the steepest."""
    rise = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return (np.arctan(rise / np.float32(2 * pixel_mm)) * np.float32(179.9 / np.pi / SLOPE_STEP_DEG)).astype(np.uint8)


def _drops_out(slopes: np.ndarray, returned: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """(H, W) where the slope is one at which this sensor often gets nothing from these parts."""
    count = 90 // SLOPE_STEP_DEG
    rates = np.bincount(slopes[returned & exposed], minlength=count) / np.maximum(
        np.bincount(slopes[exposed], minlength=count), 1
    )
    rates[-1] = 0
    return (rates < RETURNING)[slopes]


def _square(side_mm: float, sight: Sight) -> np.ndarray:
    return np.ones((min(int(side_mm / sight.pixel_mm), *sight.depth.shape) | 1,) * 2, np.uint8)


def _closed(depth: np.ndarray) -> np.ndarray:
    """Gaps under three pixels wide take the nearest depth beside them."""
    missing = (depth == 0).view(np.uint8)
    thin = missing > cv2.morphologyEx(missing, cv2.MORPH_OPEN, SQUARE_3)
    nearest = cv2.erode(np.where(missing, FAR, depth), SQUARE_3)
    return np.where(thin & (nearest < FAR), nearest, depth)


def _nearest(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """(H, W) the value at the nearest of the source pixels; FAR if there are none."""
    if not sources.any():
        return np.full_like(values, FAR)
    others = (~sources).view(np.uint8)
    labels = cv2.distanceTransformWithLabels(others, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return values[sources][labels - 1]
