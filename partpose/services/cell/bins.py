"""Finds a bin near where it was taught, by its rim and the tops of its walls.

Seen from above, each side is a straight line where the height drops: towards the inside, and a wall's width further
out towards the outside. The lines are voted for in a height map, and then fitted to the points at the rim's level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from partpose.services.cell.sights import FAR, Sight
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import angle_between, invert, pose, transform, turn

FURTHEST_SHARE, FURTHEST_DEG = 0.12, 12.0  # from its taught place, of its longer side: a margin over the promised 10
SEARCHED = 1.25  # times that, so that a bin just beyond is known to be so
SIZE_SLACK = 0.08  # of a side: by how much the taught size may be off
MAP_CELLS = 160  # along the longer side
DROP_CELLS = 3  # a rim's edge falls by more than 45 degrees over this width
SEGMENTS = 24  # along a side
SEEN_SHARE = 0.5  # of a side's length: it is found
SEEN_THROUGH = 0.2  # of the taught rim in view: the bin is not there
OUTWARD = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])  # each side's direction
ALONG = OUTWARD @ [[0, 1], [-1, 0]]


@dataclass(frozen=True, eq=False)
class FoundBin:
    box: Box
    shift_mm: float  # from where it was taught
    turn_deg: float
    fill_mm: float  # the mean height of its contents


class _Outline(NamedTuple):
    """A rectangle in the plane."""

    T_taught_rim: np.ndarray
    half: np.ndarray  # (2,)


def find_bin(taught: Box, sights: Sequence[Sight]) -> FoundBin | None:
    """None unless enough of its rim shows, near enough to its taught place."""
    if not sights:
        return None
    half, longest = taught.size_mm[:2] / 2, taught.size_mm[:2].max()
    reach = np.minimum(FURTHEST_SHARE * longest, 0.6 * half)  # less than the way to the next of a row of narrow bins
    band = min(FURTHEST_SHARE * longest * SEARCHED, 0.75 * taught.size_mm[2])
    extent = half + taught.wall_mm + reach * SEARCHED + half[::-1] * np.sin(np.radians(FURTHEST_DEG))
    T_camera_taught = taught.T_camera_box @ pose(translation=(0, 0, taught.size_mm[2] / 2))
    low, high = np.append(-extent, -FAR), np.append(extent, 2 * band)
    points = np.concatenate([sight.within(T_camera_taught, low, high, sight.depth > 0) for sight in sights])
    cell = max((longest + 2 * taught.wall_mm) / MAP_CELLS, 1.5 * min(sight.pixel_mm for sight in sights))
    tolerance = max(cell, 3 * max(sight.noise_mm for sight in sights))

    drops = _drops(_height_map(points, extent, cell), extent, cell, band)
    outline = _level(_vote(drops, half, taught.wall_mm, reach * SEARCHED, cell), drops, taught.wall_mm, cell)
    if outline is None:
        return None
    *normal, offset = invert(outline.T_taught_rim)[2]
    near_rim = points.compress(np.abs(points @ np.float32(normal) + offset) < tolerance, axis=0)
    outline, sides = _fit(outline, near_rim, half, taught.wall_mm, cell)
    in_view = _rim_in_view(T_camera_taught @ outline.T_taught_rim, outline.half, taught.wall_mm, sights)
    fixed = sides[::2].any() and sides[1::2].any()
    turn_deg = np.degrees(angle_between(outline.T_taught_rim, np.eye(4)))
    too_far = turn_deg > FURTHEST_DEG or (np.abs(outline.T_taught_rim[:2, 3]) > reach).any()
    if not fixed or sides.sum() < min(3, in_view) or too_far:
        return None

    # A bin that is smaller than it was taught is taken as measured, since the gripper must stay inside it.
    half = np.where(outline.half < half - cell, outline.half, half)
    depth, fill_mm = _floor(transform(invert(outline.T_taught_rim), points[::3]), half, taught, outline, cell)
    T_camera_box = T_camera_taught @ outline.T_taught_rim @ pose(translation=(0, 0, -depth / 2))
    shift_mm = float(np.linalg.norm(T_camera_box[:3, 3] - taught.T_camera_box[:3, 3]))
    return FoundBin(Box(T_camera_box, np.array([*2 * half, depth]), taught.wall_mm), shift_mm, float(turn_deg), fill_mm)


def is_vacated(taught: Box, sights: Sequence[Sight]) -> bool:
    """Whether the sensor saw through the place of the taught rim, as it does not if that is dark or out of view."""
    T_camera_rim = taught.T_camera_box @ pose(translation=(0, 0, taught.size_mm[2] / 2))
    rim = transform(T_camera_rim, _rim(taught.size_mm[:2] / 2, taught.wall_mm)).reshape(-1, 3)
    own, measured = np.concatenate([sight.pixels(rim) for sight in sights], axis=1)
    through = measured > own + taught.size_mm[2] / 4
    return bool(through.sum() > SEEN_THROUGH * np.isfinite(measured).sum())


def _rim(half: np.ndarray, wall_mm: float) -> np.ndarray:
    """(4, SEGMENTS, 3) points along the middle of each wall's top."""
    across, along = np.abs(OUTWARD) @ half + wall_mm / 2, np.abs(ALONG) @ half
    steps = np.linspace(-1, 1, SEGMENTS)[:, None]
    flat = (OUTWARD * across[:, None])[:, None] + steps * (ALONG * along[:, None])[:, None]
    return np.pad(flat, ((0, 0), (0, 0), (0, 1)))


def _rim_in_view(T_camera_rim: np.ndarray, half: np.ndarray, wall_mm: float, sights: Sequence[Sight]) -> int:
    """How many sides lie mostly within some view."""
    rim = transform(T_camera_rim, _rim(half, wall_mm)).reshape(-1, 3)
    framed = np.any([np.isfinite(sight.pixels(rim)[1]) for sight in sights], axis=0)
    return int(np.sum(framed.reshape(4, -1).mean(axis=1) > SEEN_SHARE))


def _height_map(points: np.ndarray, extent: np.ndarray, cell: float) -> np.ndarray:
    """(X, Y) the highest point in each cell, or -FAR. Single gaps are closed."""
    heights = np.full(np.ceil(2 * extent / cell).astype(int) + 1, -FAR, np.float32)
    x, y = ((points[:, :2] + extent) / cell).astype(int).T
    np.maximum.at(heights.ravel(), x * heights.shape[1] + y, points[:, 2].astype(np.float32))
    return np.where(heights == -FAR, cv2.morphologyEx(heights, cv2.MORPH_CLOSE, np.ones((3, 3))), heights)


def _drops(heights: np.ndarray, extent: np.ndarray, cell: float, band: float) -> list[np.ndarray]:
    """For each of the four directions, the (N, 3) places near the rim's height where the surface ends that way."""
    found = []
    for direction in OUTWARD.astype(int):
        beyond = np.roll(heights, -DROP_CELLS * direction, axis=(0, 1))
        falls = (np.abs(heights) < band) & (beyond < heights - DROP_CELLS * cell)
        cells = np.argwhere(falls & ~np.roll(falls, DROP_CELLS * direction, axis=(0, 1)))
        found.append(np.column_stack([(cells + 0.5) * cell - extent + direction * cell * 1.5, heights[*cells.T]]))
    return found


def _vote(drops: list[np.ndarray], half: np.ndarray, wall_mm: float, reach: np.ndarray, cell: float) -> _Outline:
    """The turn, and for it the two pairs of opposite lines, on which most drops lie."""
    step = min(np.radians(1), 2 * cell / half.max())
    steps = int(np.radians(FURTHEST_DEG * SEARCHED) / step)
    angles = step * np.arange(-steps, steps + 1)
    scores, centres, sizes = np.zeros(len(angles)), np.zeros((len(angles), 3)), np.zeros((len(angles), 2))
    for axis in range(2):
        count = int(reach[axis] / cell) + 2
        offsets = np.arange(-count, count + 1) * cell
        plus, minus = (_line_shares(drops, angles, side, half, wall_mm, offsets) for side in (axis, axis + 2))
        shift, growth = (offsets[:, None] - offsets).ravel() / 2, (offsets[:, None] + offsets).ravel() / 2
        # Of equal votes, the taught size wins, and then the taught place.
        penalty = (growth / (SIZE_SLACK * half[axis] + cell)) ** 2 / 2 + 0.05 * (shift / reach[axis]) ** 2
        votes = (plus[:, :, None] + minus[:, None]).reshape(len(angles), -1) - penalty
        pairs = votes.argmax(axis=1)
        scores += votes.max(axis=1)
        centres[:, axis], sizes[:, axis] = shift[pairs], half[axis] + growth[pairs]
    best = np.argmax(scores)
    return _Outline(turn(np.array([0, 0, angles[best]])) @ pose(translation=centres[best]), sizes[best])


def _line_shares(
    drops: list[np.ndarray], angles: np.ndarray, side: int, half: np.ndarray, wall_mm: float, offsets: np.ndarray
) -> np.ndarray:
    """(angles, outward offsets) the share of a side's length that drops inwards, and half that outwards."""
    cell, length = offsets[1] - offsets[0], half[1 - side % 2]
    turns = np.column_stack([np.cos(angles), np.sin(angles)])
    outward, along = turns @ [OUTWARD[side], ALONG[side]], turns @ [ALONG[side], -OUTWARD[side]]
    counts = np.zeros((len(angles), len(offsets)))
    for places, start, weight in ((drops[(side + 2) % 4], 0.0, 1.0), (drops[side], wall_mm, 0.5)):
        bins = np.rint((outward @ places[:, :2].T - half[side % 2] - start - offsets[0]) / cell).astype(int)
        counted = (np.abs(along @ places[:, :2].T) < length) & (bins >= 0) & (bins < len(offsets))
        bins += len(offsets) * np.arange(len(angles))[:, None]
        counts += weight * np.bincount(bins[counted], minlength=counts.size).reshape(counts.shape)
    padded = np.pad(counts, ((0, 0), (1, 1)))
    return (counts + 0.9 * (padded[:, :-2] + padded[:, 2:])) * cell / (2 * length * DROP_CELLS)


def _level(outline: _Outline, drops: list[np.ndarray], wall_mm: float, cell: float) -> _Outline | None:
    """Lift and tilt the outline into the plane of the drops along it. A side may be lower, or have parts on it."""
    places = transform(invert(outline.T_taught_rim), np.concatenate(drops))
    outside = (np.abs(places[:, :2]) - outline.half).max(axis=1)
    places = places[(outside > -2 * cell) & (outside < wall_mm + 2 * cell)]
    if len(places) < SEGMENTS:
        return None
    rows, heights = np.column_stack([places[:, :2], np.ones(len(places))]), places[:, 2]
    trios = np.random.default_rng(0).integers(len(places), size=(64, 3))
    planes = (np.linalg.pinv(rows[trios]) @ heights[trios, None])[..., 0]
    misses = np.abs(planes @ rows.T - heights)
    inliers = misses[np.argmin(np.minimum(misses, cell).sum(axis=1))] < cell
    per_x, per_y, height = np.linalg.lstsq(rows[inliers], heights[inliers])[0]
    lifted = pose(translation=(0, 0, height)) @ turn(np.arctan([per_y, -per_x, 0]))
    return outline._replace(T_taught_rim=outline.T_taught_rim @ lifted)


def _fit(
    outline: _Outline, near_rim: np.ndarray, half: np.ndarray, wall_mm: float, cell: float
) -> tuple[_Outline, np.ndarray]:
    """The outline that fits the edges of the points at the rim's level, and (4,) which of its sides were found."""
    flat = transform(invert(outline.T_taught_rim), near_rim)[:, :2]
    rows, gaps, owners = [], [], []
    for side in range(4):
        along, gap = _edge(
            flat @ OUTWARD[side] - outline.half[side % 2], flat @ ALONG[side], side, outline, wall_mm, cell
        )
        rows += [[*OUTWARD[side], -place / half.max(), side % 2 == 0, side % 2 == 1] for place in along]
        gaps += gap.tolist()
        owners += [side] * len(gap)
    # Where the opposite side is missing, the size is the taught one.
    system = np.array([*rows, *np.eye(5) * 0.1])
    wanted = np.array([*gaps, 0, 0, 0, *(half - outline.half) * 0.1])
    weights, sides = np.ones(len(wanted)), np.array(owners, int)
    for step in range(10):
        solved = np.linalg.lstsq(system * weights[:, None], wanted * weights)[0]
        misses = (system @ solved - wanted)[: len(gaps)]
        found = np.bincount(sides[np.abs(misses) < cell], minlength=4) >= SEEN_SHARE * SEGMENTS
        weights[: len(gaps)] = (found[sides] | (step < 7)) / (1 + (2 * misses / cell) ** 2)
    moved = pose(translation=(*solved[:2], 0)) @ turn(np.array([0, 0, solved[2] / half.max()]))
    return _Outline(outline.T_taught_rim @ moved, outline.half + solved[3:]), found


def _edge(
    across: np.ndarray, along: np.ndarray, side: int, outline: _Outline, wall_mm: float, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """Places along one side, and how far outward its inner edge lies at each. In a brimful bin the outer edge tells."""
    length, window = outline.half[1 - side % 2], (DROP_CELLS + 2) * cell
    near = (np.abs(along) < length) & (across > -window) & (across < wall_mm + window)
    segments = ((along[near] / length + 1) / 2 * SEGMENTS).astype(int).clip(0, SEGMENTS - 1)
    inner, outer = np.full(SEGMENTS, np.inf), np.full(SEGMENTS, -np.inf)
    np.minimum.at(inner, segments, across[near])
    np.maximum.at(outer, segments, across[near] - wall_mm)
    clear_inside, clear_outside = np.abs(inner) < DROP_CELLS * cell, np.abs(outer) < DROP_CELLS * cell
    use_inner = clear_inside.mean() >= SEEN_SHARE or clear_inside.sum() >= clear_outside.sum()
    gaps, clear = (inner, clear_inside) if use_inner else (outer, clear_outside)
    return ((np.arange(SEGMENTS) + 0.5) / SEGMENTS * 2 - 1)[clear] * length, gaps[clear]


def _floor(points: np.ndarray, half: np.ndarray, taught: Box, outline: _Outline, cell: float) -> tuple[float, float]:
    """The bin's depth, and the mean height of its contents, from points in the rim's frame.

    A rim at another height means that the bin was lifted, or that its height was taught wrong. What is seen inside
    decides between the floors that these imply, so that no part is left under the floor.
    """
    middle = 0.8 * half  # clear of tapered walls
    heights = _height_map(
        points.compress((np.abs(points[:, 0]) < middle[0]) & (np.abs(points[:, 1]) < middle[1]), axis=0), middle, cell
    )
    heights = heights[heights > -FAR]
    shallow, deep = sorted([taught.size_mm[2], taught.size_mm[2] + outline.T_taught_rim[2, 3]])
    if deep - shallow < cell:
        shallow = deep = taught.size_mm[2]
    if not len(heights):
        return float(deep), 0.0
    lowest = -float(np.quantile(heights, 0.1))
    depth = float(np.clip(lowest, shallow, deep) if lowest > shallow - cell else taught.size_mm[2])
    return depth, max(0.0, float(heights.mean()) + depth)
