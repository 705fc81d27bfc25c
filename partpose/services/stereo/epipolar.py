"""Edge stereo: a disparity for the left image's edge points, found along epipolar lines.

Only the points are rectified, never the images. No depth range is assumed: each chain takes the run of matches that
looks most alike and keeps its disparity continuous, and a second pass knows what depths the first one found.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from partpose.services.geometry.poses import invert
from partpose.services.jit import kernel
from partpose.services.stereo.edges import NX, NY, Edges, X, Y
from partpose.services.stereo.images import Image

WIDEST_ANGLE = np.radians(50)  # between the cameras' axes, or of either from square to the baseline
STEEP = 0.2  # an edge within 12 degrees of the epipolar line has no disparity to measure
STRIDE = 2  # neighbouring points say the same
CHOICES = 6  # matches kept for each point
SIDE_PX = (2.5, 6.0)  # where the brightness on each side of an edge is read
TURN_SIGMA, WIDEST_TURN = (
    0.12,
    0.5,
)  # radians between the images; a slope in depth adds about the angle between the rays
SAME_SIDE_GREYS, OTHER_SIDE_GREYS = 8.0, 24.0  # one side is the edge's own face; the other may be a background
MATCH_GAIN = 2.5  # what a perfect match is worth over none; costs are in the same unit
JUMP_COST = 6.0  # a run must hold several matches to pay for its two ends
SLOPE = 0.3  # disparity per pixel along an edge, at most: steeper edges point at the cameras
USUAL_GREYS, LOOSEST = 3.0, 2.5  # the median difference for which those hold, and how far they stretch with it
PASSES, WELL_MATCHED = 3, 0.5  # the third is only for a pair of which less than this share has been matched
CLAIMED_COST, RARE_DEPTH_COST, BACKING_GAIN = 1.0, 0.8, 0.7  # what a later pass learns from the one before
DEPTH_BINS = 256  # each half a percent of the focal length in disparity
NEAR_PX, FULL_BACKING = 32, 16


@dataclass(frozen=True, eq=False)
class Rectification:
    """A frame whose x runs along the baseline, in which depth is `focal * baseline / disparity`."""

    rotations: tuple[np.ndarray, np.ndarray]  # (3, 3) into it, from each camera
    focal: float
    baseline: float


class Rectified(NamedTuple):
    points: np.ndarray  # (N, 4) float32: x, y and the unit normal, smoothed along the chain
    sides: np.ndarray  # (N, 4) uint8: two greys on the dark side, two on the bright
    chains: np.ndarray


@dataclass(frozen=True, eq=False)
class Matches:
    left: Rectified
    disparity: np.ndarray  # (N,) float32, NaN where not measured
    share: float  # of the points that could have been matched, how many were, each by how well


def rectification(T_right_left: np.ndarray, focal: float) -> Rectification | None:
    """None if the cameras look from directions too different to match across."""
    centre, right_axis = invert(T_right_left)[:3, 3], T_right_left[2, :3]
    x = centre / np.linalg.norm(centre)
    if right_axis[2] < np.cos(WIDEST_ANGLE) or max(abs(x[2]), abs(x @ right_axis)) > np.sin(WIDEST_ANGLE):
        return None
    y = np.cross(right_axis + np.array([0, 0, 1.0]), x)
    y /= np.linalg.norm(y)
    rotation = np.array([x, y, np.cross(x, y)])
    return Rectification((rotation, rotation @ T_right_left[:3, :3].T), focal, float(np.linalg.norm(centre)))


def match_edges(images: tuple[Image, Image], frame: Rectification) -> Matches:
    """Match the left edges to the right ones."""
    left, right = (
        _rectified(
            image.edges, image.grey, np.diag([frame.focal, frame.focal, 1]) @ turn @ np.linalg.inv(image.camera.K)
        )
        for image, turn in zip(images, frame.rotations, strict=True)
    )
    nodes, starts, partners, disparities, turns = candidates(left, right, frame.focal)
    disparity = np.full(len(left.points), np.nan, np.float32)
    if not len(partners):
        return Matches(left, disparity, 0.0)
    exposure = _exposure(left.sides[::5], right.sides[::5])
    bins = np.minimum(disparities * (200 / frame.focal), DEPTH_BINS - 1).astype(np.int32)
    extra = np.zeros(len(partners), np.float32)
    tolerance = LOOSEST
    for turn in range(PASSES):
        gains = _gains(left.sides, right.sides, exposure, tolerance, nodes, starts, partners, turns) - extra
        chosen = best_runs(left, nodes, starts, disparities, gains)
        matched, taken = nodes[chosen >= 0], chosen[chosen >= 0]
        if turn == PASSES - 1 or not len(taken) or (turn and len(taken) > WELL_MATCHED * len(nodes)):
            break
        ours, theirs = left.sides[matched], right.sides[partners[taken]]
        exposure = _exposure(ours, theirs)
        tolerance = min(max(float(np.median(np.abs(ours - exposure[theirs]))) / USUAL_GREYS, 1.0), LOOSEST)
        depths = gaussian_filter1d(np.bincount(bins[taken], np.maximum(gains[taken], 0) + 1e-3, DEPTH_BINS), 2.0)
        rare = np.minimum(-0.4 * np.log(np.minimum(4 * depths / depths.max(), 1) + 1e-9), RARE_DEPTH_COST)
        backing = _backing(left.points, nodes, starts, bins, chosen)
        claimed = _claimed(len(right.points), partners, disparities, gains, taken)
        extra = (rare[bins] * (1 - backing) - BACKING_GAIN * backing + claimed).astype(np.float32)
    disparity[matched] = disparities[taken]
    return Matches(left, disparity, float((gains + extra)[taken].sum() / (MATCH_GAIN * len(nodes))))


def _exposure(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(256,) the left grey that stands at the same rank as each right one."""
    ranks = [np.cumsum(np.bincount(greys.ravel(), minlength=256) + 1e-3) for greys in (left, right)]
    return np.interp(ranks[1] / ranks[1][-1], ranks[0] / ranks[0][-1], np.arange(256)).astype(np.float32)


@kernel
def _rectified(edges: Edges, grey: np.ndarray, H: np.ndarray) -> Rectified:
    """Edge points through the homography `H`, with the greys beside them."""
    source, (height, width) = edges.points, grey.shape
    points, sides = np.empty((len(source), 4), np.float32), np.empty((len(source), 4), np.uint8)
    for chain in range(len(edges.chains) - 1):
        first, last = edges.chains[chain], edges.chains[chain + 1]
        for i in range(first, last):
            x, y, nx, ny = source[i, X], source[i, Y], 0.0, 0.0
            for j in range(max(i - 2, first), min(i + 3, last)):
                nx, ny = nx + source[j, NX], ny + source[j, NY]
            for k in range(4):
                reach = SIDE_PX[k % 2] * (1 if k >= 2 else -1)
                row, column = int(y + reach * source[i, NY] + 0.5), int(x + reach * source[i, NX] + 0.5)
                sides[i, k] = grey[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]
            w = max(H[2, 0] * x + H[2, 1] * y + H[2, 2], 0.1)
            u, v = (H[0, 0] * x + H[0, 1] * y + H[0, 2]) / w, (H[1, 0] * x + H[1, 1] * y + H[1, 2]) / w
            du = (H[0, 1] - u * H[2, 1]) * nx - (H[0, 0] - u * H[2, 0]) * ny
            dv = (H[1, 1] - v * H[2, 1]) * nx - (H[1, 0] - v * H[2, 0]) * ny
            length = np.sqrt(du * du + dv * dv) + 1e-9
            points[i, X], points[i, Y], points[i, NX], points[i, NY] = u, v, dv / length, -du / length
    return Rectified(points, sides, edges.chains)


@kernel
def candidates(
    left: Rectified, right: Rectified, focal: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The left points worth matching, and for each every right edge on its row that runs the same way.

    Returns those points, where each one's matches start, and per match: right point, disparity, cost of the turn.
    """
    a, b = left.points, right.points
    top = np.floor(b[:, Y].min()) - 2 if len(b) else 0.0
    rows = int(b[:, Y].max() - top) + 3 if len(b) else 1
    heads, following = np.full(2 * rows, -1, np.int32), np.empty(len(b), np.int32)
    for j in range(len(b)):
        if abs(b[j, NX]) > STEEP / 2:
            bucket = 2 * int(b[j, Y] - top) + (b[j, NX] > 0)
            following[j], heads[bucket] = heads[bucket], j
    nodes = np.array([i for i in range(0, len(a), STRIDE) if abs(a[i, NX]) > STEEP], np.int64)
    starts, room, count = np.zeros(len(nodes) + 1, np.int64), 48 * len(nodes), 0
    partners, disparities, turns = np.empty(room, np.int32), np.empty(room, np.float32), np.empty(room, np.float32)
    gaps = np.empty(room, np.float32)
    for node, i in enumerate(nodes):
        row = int(np.floor(a[i, Y] - top - 0.5))
        for near in range(max(row, 0), min(row + 2, rows)):
            j = heads[2 * near + (a[i, NX] > 0)]
            while j >= 0 and count < room:
                turn = 2 - 2 * (a[i, NX] * b[j, NX] + a[i, NY] * b[j, NY])
                gap = a[i, Y] - b[j, Y]
                if turn < WIDEST_TURN**2 and abs(gap) < 0.75:
                    disparity = a[i, X] - b[j, X] + gap * b[j, NY] / b[j, NX]
                    at = starts[node]
                    while at < count and abs(disparities[at] - disparity) > 1.5:
                        at += 1
                    if disparity > 0 and (at == count or abs(gap) < gaps[at]):
                        partners[at], disparities[at], gaps[at] = j, disparity, abs(gap)
                        turns[at] = turn / (2 * (TURN_SIGMA**2 + (disparity / focal) ** 2))
                        count = max(count, at + 1)
                j = following[j]
        starts[node + 1] = count
    return nodes, starts, partners[:count], disparities[:count], turns[:count]


@kernel
def _gains(
    left: np.ndarray,
    right: np.ndarray,
    exposure: np.ndarray,
    tolerance: float,
    nodes: np.ndarray,
    starts: np.ndarray,
    partners: np.ndarray,
    turns: np.ndarray,
) -> np.ndarray:
    gains = np.empty(len(partners), np.float32)
    for node, i in enumerate(nodes):
        for at in range(starts[node], starts[node + 1]):
            j = partners[at]
            dark = (abs(left[i, 0] - exposure[right[j, 0]]) + abs(left[i, 1] - exposure[right[j, 1]])) / 2
            bright = (abs(left[i, 2] - exposure[right[j, 2]]) + abs(left[i, 3] - exposure[right[j, 3]])) / 2
            dark, bright = dark / tolerance, bright / tolerance
            unlike = min(dark, bright) / SAME_SIDE_GREYS + min(max(dark, bright) / OTHER_SIDE_GREYS, 1.2)
            gains[at] = MATCH_GAIN - turns[at] - min(unlike, MATCH_GAIN + 0.5)
    return gains


@kernel
def _backing(
    points: np.ndarray, nodes: np.ndarray, starts: np.ndarray, bins: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """From 0 to 1 for each match: how many points near it in the image were matched at about its disparity."""
    votes, backing = np.zeros((32, 32, DEPTH_BINS + 2), np.uint8), np.empty(len(bins))
    for node, i in enumerate(nodes):
        if chosen[node] >= 0:
            column, row = int(np.floor(points[i, X] / NEAR_PX)), int(np.floor(points[i, Y] / NEAR_PX))
            for k in range(27):
                cell = (row + k // 9 - 1) & 31, (column + k // 3 % 3 - 1) & 31, bins[chosen[node]] + k % 3
                votes[cell] = min(votes[cell] + 1, FULL_BACKING)
    for node, i in enumerate(nodes):
        column, row = int(np.floor(points[i, X] / NEAR_PX)), int(np.floor(points[i, Y] / NEAR_PX))
        for at in range(starts[node], starts[node + 1]):
            backing[at] = votes[row & 31, column & 31, bins[at] + 1] / FULL_BACKING
    return backing


@kernel
def _claimed(
    count: int, partners: np.ndarray, disparities: np.ndarray, gains: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """The cost of each match whose right point, or the next, went to a better match at another disparity."""
    owner, costs = np.full(count + 1, -1, np.int64), np.zeros(len(partners))
    for at in taken:
        for j in range(partners[at], partners[at] + 2):
            if owner[j] < 0 or gains[at] > gains[owner[j]]:
                owner[j] = at
    for at in range(len(partners)):
        other = owner[partners[at]]
        if other >= 0 and gains[other] > gains[at] and abs(disparities[other] - disparities[at]) > 3:
            costs[at] = CLAIMED_COST
    return costs


@kernel
def best_runs(
    left: Rectified, nodes: np.ndarray, starts: np.ndarray, disparities: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """For each node its match or -1, by dynamic programming along each chain. State 0 of a node is no match."""
    options = np.full((len(nodes), CHOICES + 1), -1, np.int64)
    back = np.zeros((len(nodes), CHOICES + 1), np.int8)
    before, now = np.zeros(CHOICES + 1), np.zeros(CHOICES + 1)
    chain, known = 0, 1
    for node, i in enumerate(nodes):
        count = 1
        for at in range(starts[node], starts[node + 1]):
            if gains[at] > -1 and (count <= CHOICES or gains[at] > gains[options[node, CHOICES]]):
                slot = min(count, CHOICES)
                while slot > 1 and gains[options[node, slot - 1]] < gains[at]:
                    options[node, slot], slot = options[node, slot - 1], slot - 1
                options[node, slot], count = at, min(count + 1, CHOICES + 1)
        joined = node > 0 and i < left.chains[chain + 1]
        while i >= left.chains[chain + 1]:
            chain += 1
        allowed = SLOPE * (i - nodes[node - 1]) + 0.4 / abs(left.points[i, NX])
        for state in range(count):
            now[state] = -np.inf
            for old in range(known):
                cost = JUMP_COST / 2 * (int(state > 0) + int(old > 0))
                if joined and state and old:
                    step = abs(disparities[options[node, state]] - disparities[options[node - 1, old]]) / allowed
                    cost = min(cost, step * step)
                if before[old] - cost > now[state]:
                    now[state], back[node, state] = before[old] - cost, old
            if state:
                now[state] += gains[options[node, state]]
        before, now, known = now, before, count
    chosen, state = np.empty(len(nodes), np.int64), int(np.argmax(before[:known]))
    for node in range(len(nodes) - 1, -1, -1):
        chosen[node], state = options[node, state], int(back[node, state])
    return chosen
