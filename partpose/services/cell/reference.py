"""A cell's reference scan: landmarks on what never moves, and how far a later scan says that the camera has moved.

Surfaces fix the camera along their normals, and the outlines of raised things fix it sideways. Landmarks are kept in
the base frame, so they outlast a new hand-eye calibration and serve a camera on the robot.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from partpose.services.cell.bins import FURTHEST_DEG, FURTHEST_SHARE
from partpose.services.cell.frames import Cell
from partpose.services.cell.sights import FAR, STEEPEST, Sight
from partpose.services.errors import InputError
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import angle_between, invert, pose, transform, turn

KEPT = 1500  # of each view's surface points, and of its outline points
FEWEST = 100  # landmarks in view, to judge by
PATCH_PX = 4  # a normal is taken over twice this, and the depth smoothed over as much
SHADOW_PX = 20  # how far past an outline the ground may first show
REACHES_PX = (40, 20, 10, 6, 4, 3, 2, 2)  # of each round of the fit
ALIKE = 0.85  # cosine between the normals of a pair
MATCHED = 0.5  # of the landmarks in view, that must be found again
HELD = 0.005  # of the landmarks: so many must resist a motion for it to be measured


class Landmarks(NamedTuple):
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3) of the surface, or across an outline towards the lower ground
    on_outline: np.ndarray  # (N,) bool

    def moved(self, T: np.ndarray) -> Landmarks:
        return Landmarks(transform(T, self.points), self.normals @ T[:3, :3].T, self.on_outline)

    def only(self, chosen: np.ndarray) -> Landmarks:
        return Landmarks(*(column[chosen] for column in self))


def learn(views: Sequence[Sight], cell: Cell) -> tuple[Landmarks, dict[str, Any]]:
    """The landmarks outside the cell's roi, in the base frame if there is one, and their description as JSON."""
    kept = []
    for sight in views:
        marks = _landmarks(sight)
        marks = marks.only(~_may_move(marks.points, cell.box, sight.pixel_mm))
        for group in (np.flatnonzero(marks.on_outline), np.flatnonzero(~marks.on_outline)):
            kept.append(marks.only(np.random.default_rng(0).permutation(group)[:KEPT]))
    if sum(len(marks.points) for marks in kept) < FEWEST:
        raise InputError("This scan shows too little outside the roi. It needs the table or the bin's stand in view.")
    marks = Landmarks(*map(np.concatenate, zip(*kept, strict=True)))
    rows = _rows(marks.points, marks.normals, float(np.linalg.norm(marks.points, axis=1).mean()))
    free = 6 - _held(rows, np.ones(len(rows)), marks.points).shape[1]
    note = "It fixes the camera in every direction."
    if free:
        note = (
            f"It leaves {free} of the camera's 6 directions open, as a bare table does: a tilt is noticed, but not a "
            "slide along it or a turn about its normal. Fix something with square corners in view, outside the roi."
        )
    description = {"points": len(marks.points), "frame": _frame(cell), "note": note}
    return marks if cell.T_base_camera is None else marks.moved(cell.T_base_camera), description


def check_frame(description: dict[str, Any], cell: Cell) -> None:
    if description["frame"] != _frame(cell):
        had = "had no" if description["frame"] == "camera" else "had a"
        raise InputError(
            f"The cell's reference scan was taken when the sensor {had} hand-eye. Take it again, or delete it."
        )


def compare(reference: Landmarks, views: Sequence[Sight], cell: Cell) -> tuple[dict[str, Any], str | None]:
    """The worst view's shift as JSON, and why no pick may be made, if so."""
    expected = reference if cell.T_base_camera is None else reference.moved(invert(cell.T_base_camera))
    targets = expected.points.mean(axis=0)[None] if cell.box is None else _corners(cell.box)
    reports = [report for sight in views if (report := _shift(expected, sight, targets))]
    if not reports:
        return {"shift_mm": None, "turn_deg": None, "matched": 0.0}, (
            "Too little of the cell's reference scan shows to tell whether the camera has moved. Clear the view, or "
            "take the reference scan again from here."
        )
    worst = max(reports, key=lambda report: (report["matched"] < MATCHED, report["shift_mm"]))
    cure = "Calibrate hand-eye again. If the surroundings were changed on purpose, take the reference scan again."
    if worst["matched"] < MATCHED:
        return worst, f"Only {worst['matched']:.0%} of the cell's reference scan is where it was. {cure}"
    if worst["shift_mm"] > cell.fields.max_shift_mm:
        return worst, (
            f"Against the cell's reference scan the camera has turned by {worst['turn_deg']:.2f} degrees, and picks "
            f"would be {worst['shift_mm']:.1f} mm off: max_shift_mm is {cell.fields.max_shift_mm:g}. {cure}"
        )
    return worst, None


def _shift(expected: Landmarks, sight: Sight, targets: np.ndarray) -> dict[str, float] | None:
    """Fit the camera's motion. It turns about the camera, and what the landmarks leave open stays at zero."""
    expected = expected.only(sight.pixels(expected.points)[1] > 0)
    if np.sum(~expected.on_outline) < FEWEST:
        return None
    eye = pose(translation=-sight.T_camera_sight[:3, 3])
    expected, seen, targets = expected.moved(eye), _landmarks(sight).moved(eye), transform(eye, targets)
    distance = float(np.linalg.norm(expected.points, axis=1).mean())
    # A fourth coordinate keeps outlines and surfaces apart.
    tree, motion = cKDTree(np.column_stack([seen.points, seen.on_outline * 1e6])), np.eye(4)
    if not len(seen.points):
        return None
    for reach in np.array(REACHES_PX) * max(sight.pixel_mm, sight.noise_mm):
        marks = expected.moved(motion)
        spots = np.column_stack([marks.points, marks.on_outline * 1e6])
        gaps, nearest = tree.query(spots, distance_upper_bound=reach + 2 * PATCH_PX * sight.pixel_mm)
        pairs = seen.only(np.where(np.isfinite(gaps), nearest, 0))
        misses = np.einsum("nd,nd->n", pairs.points - marks.points, marks.normals)
        paired = np.isfinite(gaps) & (np.einsum("nd,nd->n", pairs.normals, marks.normals) > ALIKE)
        weights = paired * np.maximum(0, 1 - (misses / reach) ** 2)
        rows = _rows(marks.points, marks.normals, distance)
        held = _held(rows, weights, marks.points)
        step = held @ np.linalg.lstsq(rows @ held * weights[:, None], misses * weights)[0]
        motion = pose(translation=step[:3]) @ turn(step[3:] / distance) @ motion
    # A landmark that something stands in front of is neither found nor missed.
    own, measured = sight.pixels(transform(invert(eye) @ motion, expected.points))
    judged = ~expected.on_outline & ((weights > 0) | (measured > own))
    if judged.sum() < FEWEST:
        return None
    return {
        "shift_mm": float(np.linalg.norm(transform(motion, targets) - targets, axis=1).max()),
        "turn_deg": float(np.degrees(angle_between(motion, np.eye(4)))),
        "matched": float(min(np.mean(weights[judged] > 0), 2 * np.mean(weights[~expected.on_outline] > 0))),
    }


def _rows(points: np.ndarray, normals: np.ndarray, distance: float) -> np.ndarray:
    """(N, 6) how far each point moves along its normal for a shift, and for a turn in radians times `distance`."""
    return np.hstack([normals, np.cross(points, normals) / distance])


def _held(rows: np.ndarray, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(6, K) the motions to fit: those square to all that the landmarks do not resist.

    Whether they resist one is judged about their own middle, where turns and shifts are not alike.
    """
    middle, distance = points.mean(axis=0), np.linalg.norm(points, axis=1).mean()
    spread = np.linalg.norm(points - middle, axis=1).mean()
    about_middle = np.eye(6)
    about_middle[:3, 3:], about_middle[3:, 3:] = np.cross(middle, np.eye(3)).T / spread, np.eye(3) * distance / spread
    weighted = rows @ about_middle * weights[:, None]
    strengths, motions = np.linalg.eigh(weighted.T @ weighted)
    unheld = about_middle @ motions[:, strengths <= HELD * np.sum(weights**2)]
    return np.linalg.svd(unheld)[0][:, unheld.shape[1] :] if unheld.size else np.eye(6)


def _landmarks(sight: Sight) -> Landmarks:
    """Smooth patches of surface, and the upper sides of steps, in the camera's frame."""
    depth, window = sight.depth, np.ones((2 * PATCH_PX + 1,) * 2, np.uint8)
    cliff = np.float32(STEEPEST * sight.pixel_mm + 6 * sight.noise_mm)
    measured = (depth > 0).astype(np.float32)
    share = cv2.blur(measured, window.shape)
    smooth = cv2.blur(sight.points * measured[..., None], window.shape) / np.maximum(share, 1e-3)[..., None]
    nearest = cv2.erode(np.where(depth > 0, depth, FAR), window)
    even = ((share > 0.7) & (cv2.dilate(depth, window) - nearest < 2 * cliff)).view(np.uint8)
    whole = cv2.erode(even, window, borderValue=0)[::PATCH_PX, ::PATCH_PX]
    v, u = (axis * PATCH_PX for axis in np.nonzero(whole))
    normals = np.cross(
        smooth[v + PATCH_PX, u] - smooth[v - PATCH_PX, u], smooth[v, u + PATCH_PX] - smooth[v, u - PATCH_PX]
    )

    # Gaps take the farthest depth near them, so that a shadow counts as the ground that it falls on.
    closed = np.where(depth > 0, depth, cv2.medianBlur(depth, 5))
    filled = np.where(closed > 0, closed, cv2.dilate(closed, np.ones((2 * SHADOW_PX + 1,) * 2, np.uint8)))
    row, column = np.nonzero(
        (depth > 0) & (cv2.dilate(filled, np.ones((3, 3), np.uint8)) > depth + cliff) & (depth < nearest + cliff)
    )
    blurred = cv2.GaussianBlur(np.minimum(filled - cv2.erode(filled, window), cliff), (0, 0), 1.5)
    down = np.column_stack([cv2.Sobel(blurred, cv2.CV_32F, *order)[row, column] for order in ((1, 0), (0, 1))])
    rays = transform(invert(sight.T_camera_sight), sight.points[row, column])
    across = (
        np.column_stack([down, -np.einsum("nd,nd->n", down, rays[:, :2]) / rays[:, 2]]) @ sight.T_camera_sight[:3, :3].T
    )

    directions = np.vstack([normals, across])
    lengths = np.linalg.norm(directions, axis=1)
    points, on_outline = np.vstack([smooth[v, u], sight.points[row, column]]), np.arange(len(lengths)) >= len(v)
    return Landmarks(points.astype(float), directions / np.maximum(lengths, 1e-9)[:, None], on_outline).only(
        lengths > 0
    )


def _may_move(points: np.ndarray, box: Box | None, pixel_mm: float) -> np.ndarray:
    """(N,) whether each is in the roi or above it, or for a bin wherever that may be put down."""
    if box is None:
        return np.zeros(len(points), bool)
    half, local = box.size_mm / 2, transform(invert(box.T_camera_box), points)
    play = FURTHEST_SHARE * 2 * half[:2].max() + half[1::-1] * np.sin(np.radians(FURTHEST_DEG)) if box.wall_mm else 0
    over_floor = local[:, 2] > -half[2] + STEEPEST * pixel_mm
    inside = (np.abs(local[:, :2]) < half[:2] + box.wall_mm).all(axis=1) & (
        local[:, 2] > -half[2] - STEEPEST * pixel_mm
    )
    return inside | ((np.abs(local[:, :2]) < half[:2] + box.wall_mm + play).all(axis=1) & over_floor)


def _corners(box: Box) -> np.ndarray:
    return transform(box.T_camera_box, (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * box.size_mm)


def _frame(cell: Cell) -> str:
    return "camera" if cell.T_base_camera is None else "base"
