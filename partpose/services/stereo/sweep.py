"""The last source of poses: stored views of a wireframe, slid over the left image's traced edges.

A heap of shiny round parts has few edges that can be matched between the images one by one. A whole view is matched
instead: first its place in the left image, then its depth from the right one.
"""

from functools import partial

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from partpose.services.geometry.solver import rotate
from partpose.services.jit import inner, kernel, parallel
from partpose.services.stereo.alignment import FULL_STRENGTH, align
from partpose.services.stereo.edges import NX, NY, STRENGTH, X, Y
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.projection import NU, NV, PIXELS, SHARP, Eye, U, V, Wire, in_view, project
from partpose.services.stereo.stencils import NOBODY, Cover

WAYS, SAMPLES, TOP = 8, 48, 5  # directions of an edge, samples of a view, and the most that one adds: a byte in all
CELLS_ACROSS = 28  # of the part
GROUPS = 4  # of views; each has its own best view at each place
ON_THE_LEFT = np.array([0.04, 0.025]), 32  # the reach of each round, and samples
STEP_PX, DEPTH_SAMPLES = 1.5, 64
CLEAR = 3.0  # in units of the noise: gradients this strong count half


def sweep(
    model: StereoModel, eyes: tuple[Eye, Eye], cover: Cover, depths: np.ndarray, baseline: float, count: int
) -> np.ndarray:
    """(N, 4, 4) rough poses, best first. `depths` are the least, the usual and the greatest of the scene."""
    (near, usual, far), left = depths, eyes[0]
    across = model.diameter * left.lens[0] / usual
    cell = max(round(across / CELLS_ACROSS), 2)
    free = left.points[cover.claims[0, : len(left.points)] == NOBODY]
    if not len(free) or across > min(left.inside.shape):
        return np.zeros((0, 4, 4))
    margin, attitudes = int(0.75 * across / cell) + 1, model.attitudes.copy()
    attitudes[:, 2, 3] = usual
    corner = free[:, [X, Y]].min(axis=0) - margin * cell
    maps = _responses(free, corner, cell, margin)

    def peaks(group: np.ndarray) -> tuple[np.ndarray, ...]:
        best, which = _slide(model.wire, left, group, maps, cell, margin)
        v, u = np.nonzero((best == cv2.dilate(best, np.ones((3, 3), np.uint8))) & (best > 0))
        return best[v, u], np.column_stack([u, v]), group[which[v, u]]

    scores, cells, poses = map(np.concatenate, zip(*parallel(peaks, np.array_split(attitudes, GROUPS)), strict=True))
    top = np.argsort(-scores, kind="stable")[:count]
    poses, (x, y) = poses[top], (((cells[top] + 0.5) * cell + corner - left.lens[2:]) / left.lens[:2]).T
    poses[:, :3, :3] = Rotation.from_rotvec(np.column_stack([-y, x, 0 * x])).as_matrix() @ poses[:, :3, :3]
    poses[:, :2, 3] = np.column_stack([x, y]) * usual
    parallax = left.lens[0] * baseline
    steps = parallax / np.arange(parallax / far, parallax / near + STEP_PX, STEP_PX)
    scores = np.concatenate(parallel(partial(_place, model.wire, eyes, steps), np.array_split(poses, GROUPS)))
    return poses[np.argsort(-scores, kind="stable")]


def _responses(points: np.ndarray, corner: np.ndarray, cell: int, margin: int) -> np.ndarray:
    """(WAYS, h, w) uint8: how well the best edge point of each cell runs each way."""
    u, v = ((points[:, [X, Y]] - corner) / cell).astype(int).T
    maps = np.zeros((WAYS, v.max() + margin + 2, u.max() + margin + 2), np.uint8)
    angles = 2 * (np.arctan2(points[:, NY], points[:, NX]) - np.arange(WAYS)[:, None] * np.pi / WAYS)
    worths = np.rint(TOP * np.minimum(points[:, STRENGTH] / FULL_STRENGTH, 1) * np.cos(angles).clip(0)).astype(np.uint8)
    for way in range(WAYS):
        np.maximum.at(maps[way].ravel(), v * maps.shape[2] + u, worths[way])
    return maps


@kernel
def _slide(
    wire: Wire, eye: Eye, poses: np.ndarray, maps: np.ndarray, cell: int, margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """(h, w) the best score at each cell, and which of the poses has it. The maps are summed as one long line."""
    (_, height, width), flat = maps.shape, maps.ravel()
    first, size = margin * (width + 1), height * width - 2 * margin * (width + 1)
    scores, numbers = np.zeros(height * width, np.int16), np.zeros(height * width, np.int16)
    best, which, sums = scores[first:], numbers[first:], np.empty(size, np.uint8)
    for index in range(len(poses)):
        rows, count = project(wire, in_view(wire, eye, poses[index])[:SAMPLES], eye, poses[index], SHARP), 0
        sums[:] = 0
        for n in range(len(rows)):
            du, dv = round((rows[n, U] - eye.lens[2]) / cell), round((rows[n, V] - eye.lens[3]) / cell)
            if rows[n, PIXELS] > 0 and max(abs(du), abs(dv)) <= margin:
                way = round(np.arctan2(rows[n, NV], rows[n, NU]) * WAYS / np.pi) % WAYS
                source = flat[(way * height + dv) * width + du + first :]
                for k in range(size):
                    sums[k] += source[k]
                count += 1
        weight, number = np.int16(100 * SAMPLES / (count + 4)), np.int16(index)
        for k in range(size):
            score = np.int16(np.int16(sums[k]) * weight)
            which[k] = number if score > best[k] else which[k]
            best[k] = score if score > best[k] else best[k]
    return scores.reshape(height, width), numbers.reshape(height, width)


def _place(wire: Wire, eyes: tuple[Eye, Eye], depths: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Align in the left image alone, which leaves the depth open, and then `_deepen`."""
    usual, unhidden = poses[:, 2:3, 3].copy(), Cover.empty((eyes[0], eyes[0]))
    align(wire, (eyes[0], eyes[0]), poses, *ON_THE_LEFT, unhidden, np.full(len(poses), NOBODY))
    poses[:, :3, 3] *= usual / poses[:, 2:3, 3]
    return _deepen(wire, eyes, poses, depths)


@kernel
def _deepen(wire: Wire, eyes: tuple[Eye, Eye], poses: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Move each pose along its ray to where its edges look most alike in both images, and say how alike."""
    scores, E, (fx, fy, _, _) = np.zeros(len(poses)), eyes[1].T_eye_left, eyes[1].lens
    for p in range(len(poses)):
        T, seen = poses[p], in_view(wire, eyes[0], poses[p])[:DEPTH_SAMPLES]
        left, right = project(wire, seen, eyes[0], T, SHARP), project(wire, seen, eyes[1], T, SHARP)
        (x, y, z), best = rotate(E, T[:3, 3:].T.copy(), 0), 1.0
        for depth in depths:
            k, total = depth / T[2, 3], 0.0
            du = fx * ((k * x + E[0, 3]) / (k * z + E[2, 3]) - (x + E[0, 3]) / (z + E[2, 3]))
            dv = fy * ((k * y + E[1, 3]) / (k * z + E[2, 3]) - (y + E[1, 3]) / (z + E[2, 3]))
            for n in range(len(seen)):
                if left[n, PIXELS] > 0:
                    total += _alike(eyes, left[n, U], left[n, V], right[n, U] + du, right[n, V] + dv)
            if total > scores[p]:
                scores[p], best = total, k
        T[:3, 3] *= best
    return scores


@inner
def _alike(eyes: tuple[Eye, Eye], u: float, v: float, x: float, y: float) -> float:
    """-1 to 1, for the gradient at (u, v) on the left and that at (x, y) on the right."""
    height, width = eyes[1].inside.shape
    if not (0 <= x < width - 1 and 0 <= y < height - 1):
        return 0.0
    g, h = eyes[0].gradient[int(v + 0.5), int(u + 0.5)], eyes[1].gradient[int(y + 0.5), int(x + 0.5)]
    a, b, c, d = g[0] * 1.0, g[1] * 1.0, h[0] * 1.0, h[1] * 1.0
    return 2 * (a * c + b * d) / (a * a + b * b + c * c + d * d + 2 * (CLEAR * eyes[0].noise) ** 2)
