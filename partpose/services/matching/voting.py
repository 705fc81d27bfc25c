"""Pair voting: one reference sample and its neighbours vote for a point of the part and a turn about its direction.

A sample is a point with a direction. A pair's key is where the partner lies around the reference's axis (radius and
height) and which way it points there. Unlike Drost's four angles, that tells a part from its mirror image.
"""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import rotate
from partpose.services.jit import inner, kernel

SURFACE, EDGE, LINE = (
    0,
    1,
    2,
)  # a direction is a normal, a tangent with the part on a known side, or an unsigned tangent
DIRECTION_SCALE = 2.2  # components round to -2..2: cells of about 25 degrees, with the axes in their middles
DIRECTIONS = 125
TURNS = 32  # accumulator cells per reference; angles are kept eight times finer
TURN_SHIFT = 3
OWNER_BITS = 15  # so a table has at most 32,768 references
COMMONEST = 400  # a key with more entries says little and costs much


class Samples(NamedTuple):
    points: np.ndarray  # (N, 3) float32
    directions: np.ndarray  # (N, 3) float32, unit
    kinds: np.ndarray  # (N,) uint8


class Pairs(NamedTuple):
    """The partners of R references, in no part's units yet, so that all parts can share them."""

    frames: np.ndarray  # (R, 4, 4) from the samples' frame to each reference's, whose z is its direction
    starts: np.ndarray  # (R + 1,) int32 into the rest
    partners: np.ndarray  # int32
    radii: np.ndarray  # float32
    heights: np.ndarray  # float32
    codes: np.ndarray  # uint8: kind and direction
    angles: np.ndarray  # uint8: 256ths of a turn about the reference's axis


class Table(NamedTuple):
    """A part's pairs, sorted by key."""

    frames: np.ndarray  # (R, 4, 4) as in Pairs
    starts: np.ndarray  # (keys + 1,) int32 into entries
    entries: np.ndarray  # uint32: reference * 256 + angle
    sizes: np.ndarray  # (2,) float64: the step and the reach, in mm


def build_table(
    references: Samples, references_seen: np.ndarray, partners: Samples, seen: np.ndarray, step: float, reach: float
) -> Table:
    """The table of all pairs within `reach` that some view sees together. The `seen` are (samples, views) booleans."""
    pairs = find_pairs(references, partners, reach)
    together = references_seen.astype(np.float32) @ seen.astype(np.float32).T > 0
    owners = np.repeat(np.arange(len(references.points)), np.diff(pairs.starts))
    sizes = np.array([step, reach], float)
    keys = _keys(pairs, sizes)
    kept = np.flatnonzero(together[owners, pairs.partners] & (keys >= 0))
    entries = np.sort((keys[kept] << 32) | (owners[kept] << 8) | pairs.angles[kept])
    entries = entries[np.diff(entries >> TURN_SHIFT, prepend=-1) != 0]
    counts = np.bincount(entries >> 32, minlength=_key_count(sizes))
    entries = entries[counts[entries >> 32] <= COMMONEST]
    starts = np.concatenate([[0], np.cumsum(np.where(counts <= COMMONEST, counts, 0))])
    return Table(pairs.frames, starts.astype(np.int32), (entries & 0xFFFFFFFF).astype(np.uint32), sizes)


@kernel
def find_pairs(references: Samples, partners: Samples, reach: float) -> Pairs:
    """Pair each reference with every partner within `reach`."""
    count = len(references.points)
    frames, starts = np.zeros((count, 4, 4)), np.zeros(count + 1, np.int32)
    near = np.empty(count * len(partners.points) + 1, np.int32)
    xs, ys, zs = partners.points[:, 0].copy(), partners.points[:, 1].copy(), partners.points[:, 2].copy()
    within, total = np.zeros(len(xs) // 8 * 8 + 8, np.uint8), 0
    eights = within.view(np.uint64)  # in a full bin nearly all are out of reach, and are passed over eight at a time
    for r in range(count):
        x, y, z = references.points[r, 0], references.points[r, 1], references.points[r, 2]
        for p in range(len(xs)):
            within[p] = (xs[p] - x) ** 2 + (ys[p] - y) ** 2 + (zs[p] - z) ** 2 < np.float32(reach * reach)
        for eight in range(len(eights)):
            if eights[eight]:
                for p in range(8 * eight, 8 * eight + 8):
                    near[total] = p
                    total += within[p]
        starts[r + 1] = total
    radii, heights = np.empty(total, np.float32), np.empty(total, np.float32)
    codes, angles = np.empty(total, np.uint8), np.empty(total, np.uint8)
    for r in range(count):
        frame = frames[r]
        _reference_frame(references, r, frame)
        for i in range(starts[r], starts[r + 1]):
            x, y, z = rotate(frame, partners.points, near[i])
            x, y, z = x + frame[0, 3], y + frame[1, 3], z + frame[2, 3]
            a, b, c = rotate(frame, partners.directions, near[i])
            radius = math.sqrt(x * x + y * y) + 1e-9
            code = 25 * _level((a * x + b * y) / radius) + 5 * _level((b * x - a * y) / radius) + _level(c)
            kind = partners.kinds[near[i]]
            if kind == LINE:
                code = min(code, DIRECTIONS - 1 - code)
            radii[i], heights[i], codes[i] = radius, z, code + DIRECTIONS * (kind != SURFACE)
            angles[i] = _angle(x, y)
    return Pairs(frames, starts, near[:total].copy(), radii, heights, codes, angles)


@kernel
def vote(table: Table, pairs: Pairs, peaks: int) -> tuple[np.ndarray, np.ndarray]:
    """For each reference its best poses, (R, peaks, 4, 4) `T_camera_part`, and their (R, peaks) votes; 0 is no pose.

    A key and angle votes once per reference, and weighs the more the fewer entries it has.
    """
    count = len(pairs.frames)
    poses, votes = np.zeros((count, peaks, 4, 4)), np.zeros((count, peaks))
    keys = _keys(pairs, table.sizes)
    cells = np.zeros(len(table.frames) * TURNS, np.uint16)
    voted = np.zeros(1 << 13, np.int64)  # a small direct-mapped set: a rare repeat costs one more vote
    anchors, starts, entries = np.zeros((len(table.frames), 3)), table.starts, table.entries
    for owner in range(len(anchors)):
        for k in range(9):
            anchors[owner, k % 3] -= table.frames[owner, k // 3, k % 3] * table.frames[owner, k // 3, 3]
    for r in range(count):
        cells[:] = 0
        for i in range(pairs.starts[r], pairs.starts[r + 1]):
            if keys[i] < 0:
                continue
            first, last = starts[keys[i]], starts[keys[i] + 1]
            mark = (r + 1 << 40) | (keys[i] * TURNS + (pairs.angles[i] >> TURN_SHIFT))
            slot = (mark * 2654435761 >> 15) & (len(voted) - 1)
            if first == last or voted[slot] == mark:
                continue
            voted[slot] = mark
            weight, angle = np.uint16(2 + 40 / math.sqrt(last - first + 15)), np.uint32(pairs.angles[i])
            for e in range(np.uint64(first), np.uint64(last)):
                entry = entries[e]
                cell = (entry & np.uint32(0xFFFFFF00)) | ((entry - angle) & np.uint32(255))
                cells[np.uint64(cell) >> np.uint64(TURN_SHIFT)] += weight
        _read_peaks(table, anchors, cells, pairs.frames[r], poses[r], votes[r])
    return poses, votes


@kernel
def _read_peaks(
    table: Table, anchors: np.ndarray, cells: np.ndarray, frame: np.ndarray, poses: np.ndarray, votes: np.ndarray
) -> None:
    """The strongest cells as poses, but for those that repeat a stronger one's turn at a reference next to it."""
    frames, owners, near = table.frames, np.empty(len(votes), np.int64), (2 * table.sizes[0]) ** 2
    best = np.empty(len(frames), np.int32)  # votes and reference in one number, as an integer maximum vectorises
    for owner in range(len(best)):
        best[owner] = _strongest(cells, owner)
    found = 0
    for _ in range(3 * len(votes)):
        top = np.int32(0)
        for owner in range(len(best)):
            top = max(top, best[owner])
        if top >> OWNER_BITS == 0 or found == len(votes):
            return
        owner, at = int(top & ((1 << OWNER_BITS) - 1)), 0
        first = owner * TURNS
        while cells[first + at] != top >> OWNER_BITS:
            at += 1
        before, peak, after = cells[first + (at - 1) % TURNS], cells[first + at], cells[first + (at + 1) % TURNS]
        for offset in range(-2, 3):
            cells[first + (at + offset) % TURNS] = 0
        best[owner] = _strongest(cells, owner)
        for earlier in range(found):
            gap, agreement = 0.0, 0.0
            for k in range(3):
                gap += (anchors[owner, k] - anchors[owners[earlier], k]) ** 2
                agreement += frames[owner, 2, k] * frames[owners[earlier], 2, k]
            if (
                gap < near
                and agreement > 0.9
                and (_turn_index(frame, frames[owner], poses[earlier]) - at + 2) % TURNS <= 4
            ):
                break
        else:
            turn = (at + 0.44 + (float(after) - float(before)) / (before + peak + after)) * 2 * math.pi / TURNS
            _compose(frame, turn, frames[owner], poses[found])
            votes[found], owners[found] = peak + (before + after) / 2, owner
            found += 1


@inner
def _strongest(cells: np.ndarray, owner: int) -> np.int32:
    most = cells[np.uint64(owner * TURNS)]
    for turn in range(TURNS):
        most = max(most, cells[np.uint64(owner * TURNS + turn)])
    return np.int32(most) << OWNER_BITS | owner


@inner
def _turn_index(scene: np.ndarray, part: np.ndarray, T_camera_part: np.ndarray) -> int:
    """The accumulator cell in which a reference of the part holds this pose's rotation."""
    x, y, z = rotate(T_camera_part, part, 0)
    cosine, sine = (
        scene[0, 0] * x + scene[0, 1] * y + scene[0, 2] * z,
        scene[1, 0] * x + scene[1, 1] * y + scene[1, 2] * z,
    )
    return _angle(cosine, -sine) >> TURN_SHIFT


@inner
def _compose(scene: np.ndarray, turn: float, part: np.ndarray, T_camera_part: np.ndarray) -> None:
    """inverse(scene) @ Rz(-turn) @ part."""
    cosine, sine = math.cos(turn), math.sin(turn)
    for column in range(4):
        x, y = cosine * part[0, column] + sine * part[1, column], cosine * part[1, column] - sine * part[0, column]
        z = part[2, column]
        if column == 3:
            x, y, z = x - scene[0, 3], y - scene[1, 3], z - scene[2, 3]
        for row in range(3):
            T_camera_part[row, column] = scene[0, row] * x + scene[1, row] * y + scene[2, row] * z
    T_camera_part[3, 3] = 1


@kernel
def _reference_frame(samples: Samples, index: int, frame: np.ndarray) -> None:
    """A frame at the sample with z along its direction (Duff et al.'s branchless basis)."""
    x, y, z = np.float64(samples.directions[index, 0]), samples.directions[index, 1], samples.directions[index, 2]
    sign = 1.0 if z >= 0 else -1.0
    k = -1 / (sign + z)
    frame[0, 0], frame[0, 1], frame[0, 2] = 1 + sign * x * x * k, sign * x * y * k, -sign * x
    frame[1, 0], frame[1, 1], frame[1, 2] = x * y * k, sign + y * y * k, -y
    frame[2, 0], frame[2, 1], frame[2, 2] = x, y, z
    a, b, c = rotate(frame, samples.points, index)
    frame[0, 3], frame[1, 3], frame[2, 3], frame[3, 3] = -a, -b, -c, 1


@inner
def _level(component: float) -> int:
    return int(component * DIRECTION_SCALE + 2.5)


@inner
def _angle(x: float, y: float) -> int:
    """atan2 in 256ths of a turn, by a polynomial that is good to a fifth of one."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-12)
    angle = ratio * (32 + 11.12 * (1 - ratio))
    angle = 64 - angle if abs(y) > abs(x) else angle
    angle = 128 - angle if x < 0 else angle
    return int((256 - angle if y < 0 else angle) + 0.5) & 255


@kernel
def _key_count(sizes: np.ndarray) -> int:
    rings = int(sizes[1] / sizes[0]) + 1
    return 2 * DIRECTIONS * rings * (2 * rings + 1)


@kernel
def _keys(pairs: Pairs, sizes: np.ndarray) -> np.ndarray:
    """Each pair's key in one part's units; -1 where it is out of reach, or too near the axis to have an angle."""
    step, reach = np.float32(sizes[0]), np.float32(sizes[1])
    rings = int(sizes[1] / sizes[0]) + 1
    keys = np.empty(len(pairs.radii), np.int64)
    for i in range(len(keys)):
        radius, height = pairs.radii[i], pairs.heights[i]
        key = (pairs.codes[i] * (2 * rings + 1) + int(height / step + rings + 0.5)) * rings + int(radius / step)
        keys[i] = key if (radius >= step) & (radius * radius + height * height < 0.998 * reach * reach) else -1
    return keys
