"""A pose against every pixel under it: where it misfits by itself, and where it differs from a rival."""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.depth.scan import BACKGROUND, Scan, cell_at, tolerance
from partpose.services.geometry.camera import Lens
from partpose.services.jit import inner, kernel
from partpose.services.model.drawing import Drawing, Shape, draw, window
from partpose.services.model.samples import F, larger
from partpose.services.model.template import FACING
from partpose.services.recognise.channel import NOBODY

PIXELS_ACROSS = 170  # finer scans are thinned to about this across the part
MARGIN = 0.12  # of the diameter, around the part: enough of a larger rival to judge it by
NEAR_MISS = 6.0  # tolerances
ONE_PATCH = 0.12  # of the closeup's side
MOST_PIECES = 1000
OFF = 0.7  # tolerances: four neighbouring pixels that far off are no chance
NO_SIDE = 255  # a pixel without data, which goes along with its neighbours
CLEAR, UNMEASURED, HIDDEN, GRAZED, MATCHED, THROUGH = range(6)
"""A pixel under a drawn part: not on it; no data; data well in front; data just in front; on it; behind it."""


class Closeup(NamedTuple):
    """A piece of the scan at about full resolution, and how one pose fares there."""

    measured: np.ndarray  # (h, w) float32
    taken: np.ndarray  # (h, w) booleans: the data is background, or another part's
    lens: Lens
    close: float
    slip: int  # pixels by which an edge may be off
    area: float  # of a pixel, in tolerances squared
    drawing: Drawing
    states: np.ndarray  # (h, w) uint8


@kernel
def look_closely(scan: Scan, shape: Shape, T: np.ndarray, own: int) -> Closeup:
    pixel, close = max(T[2, 3], 1e-3) / scan.lens[0], tolerance(scan, shape.diameter, T[2, 3])
    skip = max(1, min(round(shape.diameter / pixel / PIXELS_ACROSS), int(close / pixel)), int(close / pixel / 2))
    height, width = max(scan.depth.shape[0] // skip, 1), max(scan.depth.shape[1] // skip, 1)
    fx, fy, cx, cy = scan.lens[0] / skip, scan.lens[1] / skip, scan.lens[2] / skip, scan.lens[3] / skip
    margin = int(min(MARGIN * shape.diameter / pixel / skip, width))
    left, top, right, bottom = window(shape, T, (fx, fy, cx, cy), height, width, margin)
    size = bottom - top, right - left
    measured, taken, states = np.empty(size, np.float32), np.empty(size, np.bool_), np.empty(size, np.uint8)
    lens = fx, fy, cx - left, cy - top
    drawing = draw(shape, T, lens, (0, 0, size[1], size[0]))
    columns = np.array([cell_at(scan, (x + left) * skip, 0)[1] for x in range(size[1])], np.uint32)
    for y in range(size[0]):
        line = cell_at(scan, 0, (y + top) * skip)[0]
        depths, labels, owners = scan.depth[(y + top) * skip, left * skip :], scan.labels[line], scan.owners[line]
        for x in range(size[1]):
            measured[y, x], owner = depths[np.uint64(x * skip)], owners[columns[x]]
            taken[y, x] = (labels[columns[x]] == BACKGROUND) | ((owner != NOBODY) & (owner != own))
        for x in range(size[1]):
            states[y, x] = _state(drawing.depth[y, x], drawing.facing[y, x], measured[y, x], F(close))
    slip = max(1, min(round(0.7 * close / (pixel * skip)), 4))
    return Closeup(measured, taken, lens, close, slip, (pixel * skip / close) ** 2, drawing, states)


@inner
def _state(drawn: F, facing: F, measured: F, close: F) -> np.uint8:
    """Without branches, so that a row is done on vector registers."""
    gap = (measured - drawn) * larger(facing, F(FACING))
    state = HIDDEN + np.int32(gap > F(-NEAR_MISS) * close) + np.int32(gap > -close) + np.int32(gap > close)
    return np.uint8((state if measured != 0 else UNMEASURED) * (drawn < F(np.inf)))


@kernel
def take_sides(closeup: Closeup, rival: Shape, T: np.ndarray) -> np.ndarray:
    """(2, 4) areas, in tolerances squared, that speak for the pose and then for its rival.

    They are where only the other is seen through, and where it alone explains the data; and both again without the
    slivers that any small misfit makes along edges.
    """
    (height, width), close, slip = closeup.measured.shape, F(closeup.close), closeup.slip
    other = draw(rival, T, closeup.lens, (0, 0, width, height))
    measured, held, theirs, facing = (
        closeup.measured.flat,
        closeup.drawing.depth.flat,
        other.depth.flat,
        other.facing.flat,
    )
    states, taken, sides = closeup.states.flat, closeup.taken.flat, np.empty(height * width, np.uint8)
    for i in range(len(sides)):
        z, first, free = measured[i], states[i], not taken[i]
        second = _state(theirs[i], facing[i], z, close)
        apart = (abs(theirs[i] - held[i]) > close) & (abs(abs(theirs[i] - z) - abs(held[i] - z)) > F(0.7) * close)
        ours = 1 if second == THROUGH else 2 * ((first == MATCHED) & free)
        both = ours + (4 if first == THROUGH else 8 * ((second == MATCHED) & free))
        sides[i] = both * (apart & (first != second)) if z != 0 else NO_SIDE
    areas = np.zeros((2, 4))
    for y in range(height - slip):
        line, below = sides[y * width : (y + 1) * width], sides[(y + slip) * width :]
        for x in range(width - slip):
            if 0 < line[x] < NO_SIDE:
                wide = line[x] & line[x + slip] & below[x] & below[x + slip]
                for bit in range(4):
                    areas[bit >> 1, bit & 1] += line[x] >> bit & 1
                    areas[bit >> 1, 2 + (bit & 1)] += wide >> bit & 1
    return areas * closeup.area


@kernel
def verification(closeup: Closeup) -> tuple[float, float, float]:
    """Wheeler and Ikeuchi's alpha and beta (section 4.2), and the matched area in tolerances squared.

    Alpha is the share of the part's pixels with data that match, and beta that share of their neighbouring pairs.
    """
    states, points, matched, pairs, matched_pairs = closeup.states, 0, 0, 0, 0
    for y in range(states.shape[0] - 1):
        for x in range(states.shape[1] - 1):
            here, right, below = states[y, x], states[y, x + 1], states[y + 1, x]
            points, matched = points + (here > UNMEASURED), matched + (here == MATCHED)
            pairs += (here > UNMEASURED) * (int(right > UNMEASURED) + int(below > UNMEASURED))
            matched_pairs += (here == MATCHED) * (int(right == MATCHED) + int(below == MATCHED))
    return matched / max(points, 1), matched_pairs / max(pairs, 1), matched * closeup.area


@kernel
def misfits(closeup: Closeup) -> np.ndarray:
    """(3, 3) `_patches` of the pixels where the part is missing, where the data is raised, and where it overhangs.

    A sensor's faults are scattered. A hole that is too wide, or a boss that is missing, is one patch.
    """
    (height, width), drawing, close = closeup.states.shape, closeup.drawing, closeup.close
    gaps, found, off = (
        np.zeros((3, height + 2, width + 2), np.float32),
        np.zeros((3, 3)),
        np.empty((height, width), np.float32),
    )
    for y in range(height):
        for x in range(width):
            gap = (closeup.measured[y, x] - drawing.depth[y, x]) * max(drawing.facing[y, x], np.float32(FACING))
            counts = closeup.states[y, x] >= GRAZED and not (gap < 0 and closeup.taken[y, x])
            off[y, x] = gap if counts else np.nan if closeup.states[y, x] == UNMEASURED else 0
    for y in range(height - 1):
        for x in range(width - 1):
            if abs(off[y, x]) > OFF * close:
                alike, others = 0, 0
                for corner in (off[y, x + 1], off[y + 1, x], off[y + 1, x + 1]):
                    same = corner * np.sign(off[y, x]) > OFF * close
                    alike, others = alike + same, others + (not same and not np.isnan(corner))
                if alike and not others:  # neither noise nor a sliver
                    gaps[int(off[y, x] < 0), y + 1, x + 1] = abs(off[y, x])
    _mark_overhangs(closeup, gaps[2])
    for kind in range(3):
        found[kind, 0], found[kind, 1], found[kind, 2] = _patches(gaps[kind], closeup.close, closeup.area)
    return found


@kernel
def _mark_overhangs(closeup: Closeup, gaps: np.ndarray) -> None:
    """Where a matched face goes on in its own plane past its edge: a wider boss, or a hole that is not there.

    The far rim of a fine hole makes slivers too, so the drop must go on for another pixel.
    """
    states, measured, drawn, close = closeup.states, closeup.measured, closeup.drawing.depth, closeup.close
    reach, (height, width) = 2, states.shape
    step, brinks = F(0.7 * close), np.zeros(width, np.bool_)
    for y in range(reach + 1, height - reach - 1):
        above, left, here, right, below = drawn[y - 1, 1:], drawn[y], drawn[y, 1:], drawn[y, 2:], drawn[y + 1, 1:]
        for x in range(width - 2):
            brinks[x + 1] = larger(larger(above[x], below[x]), larger(left[x], right[x])) - here[x] > step
        for x in range(reach + 1, width - reach - 1):
            if not brinks[x] or states[y, x] != MATCHED or closeup.drawing.facing[y, x] < 0.5:
                continue
            for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                if drawn[y + dy, x + dx] - drawn[y, x] > step:
                    v, u = y + reach * dy, x + reach * dx
                    onward = drawn[y, x] + reach * (drawn[y, x] - drawn[y - dy, x - dx])
                    drop = min(drawn[v, u] - onward, drawn[v + dy, u + dx] - onward, 8 * close)
                    if (
                        abs(measured[v, u] - onward) < 0.7 * close
                        and drop > 1.5 * close
                        and not _beside_another(closeup, v, u, dy, dx)
                    ):
                        gaps[v + 1, u + 1] = drop


@inner
def _beside_another(closeup: Closeup, v: int, u: int, dv: int, du: int) -> bool:
    """Claims are made on a coarser grid, so a flush neighbour's may begin a few pixels further on."""
    (height, width), taken = closeup.taken.shape, False
    for k in (0, 2, 4):
        y, x = min(max(v + k * dv, 0), height - 1), min(max(u + k * du, 0), width - 1)
        taken |= closeup.taken[y, x] and abs(closeup.measured[y, x] - closeup.measured[v, u]) < 2 * closeup.close
    return taken


@kernel
def _patches(gaps: np.ndarray, close: float, area: float) -> tuple[float, float, float]:
    """Of the pixels with a gap, inside a blank frame: the largest patch's area, how far off it is, and the rest.

    Shadows cut a ring into pieces, so those near the largest count with it.
    """
    queue, pieces, count = np.empty((gaps.size, 2), np.int32), np.zeros((MOST_PIECES, 4)), 0
    for v in range(1, gaps.shape[0] - 1):
        for u in range(1, gaps.shape[1] - 1):
            if gaps[v, u] == 0 or count == MOST_PIECES:
                continue
            queue[0, 0], queue[0, 1], off, gaps[v, u], head, tail = v, u, math.log(gaps[v, u] / close), 0, 0, 1
            while head < tail:
                y, x, head = queue[head, 0], queue[head, 1], head + 1
                for near in range(9):
                    line, column = y + near // 3 - 1, x + near % 3 - 1
                    if gaps[line, column] > 0:
                        queue[tail, 0], queue[tail, 1], tail = line, column, tail + 1
                        off, gaps[line, column] = off + math.log(gaps[line, column] / close), 0
            pieces[count, 0], pieces[count, 1] = queue[:tail, 0].mean(), queue[:tail, 1].mean()
            pieces[count, 2], pieces[count, 3], count = tail, off / (tail + 4), count + 1
    sizes = pieces[: count + (count == 0), 2]
    v, u, _, depth = pieces[np.argmax(sizes)]
    largest, reach = 0.0, ONE_PATCH * max(gaps.shape)
    for piece in pieces[:count]:
        largest += piece[2] * (math.hypot(piece[0] - v, piece[1] - u) < reach)
    return largest * area, max(depth, 0.0), (sizes.sum() - largest) * area
