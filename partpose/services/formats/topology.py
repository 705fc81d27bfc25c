"""Which corners are one vertex, and which faces are neighbours, for millions of triangles."""

import numpy as np

from partpose.services.jit import kernel

OPEN = -1  # an edge with one face
BRANCHED = -2  # an edge with three or more, where bodies touch


def label_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct rows of (N, K) int64 in the order they first appear: (N,) labels, and each label's row."""
    slots = np.full(1 << (2 * len(rows)).bit_length(), -1, np.int32)
    labels, firsts = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    count = _label_rows(np.ascontiguousarray(rows).view(np.uint64), slots, labels, firsts)
    return labels, firsts[:count]


@kernel
def _label_rows(rows: np.ndarray, slots: np.ndarray, labels: np.ndarray, firsts: np.ndarray) -> int:
    """A hash table with linear probing, several times quicker than sorting the rows."""
    count, last = 0, len(slots) - 1
    for row in range(len(rows)):
        mixed = np.uint64(0)
        for value in rows[row]:
            mixed = (mixed ^ value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        slot = np.int64(mixed >> np.uint64(16)) & last
        while slots[slot] >= 0:
            equal = True
            for column in range(rows.shape[1]):
                equal &= rows[slots[slot], column] == rows[row, column]
            if equal:
                break
            slot = (slot + 1) & last
        if slots[slot] < 0:
            slots[slot], labels[row], firsts[count] = row, count, row
            count += 1
        else:
            labels[row] = labels[slots[slot]]
    return count


def edge_partners(faces: np.ndarray) -> np.ndarray:
    """(3F,) for side 3f + i, from corner i of face f to the next: the other side on its edge, OPEN or BRANCHED."""
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
    edges, firsts = label_rows(keys[:, None])
    uses = np.bincount(edges)[edges]
    partners = np.where(uses == 1, OPEN, BRANCHED).astype(np.int32)
    seconds = np.flatnonzero((uses == 2) & (firsts[edges] != np.arange(len(edges))))
    partners[seconds] = firsts[edges[seconds]]
    partners[partners[seconds]] = seconds
    return partners


def patches(faces: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(F,) the connected patch of each face, and whether the face is wound against that patch's first."""
    patch, against = np.full(len(faces), -1, np.int32), np.zeros(len(faces), np.bool_)
    _flood(np.ascontiguousarray(faces, np.int32).ravel(), partners, patch, against, np.empty(len(faces), np.int32))
    return patch, against


@kernel
def _flood(starts: np.ndarray, partners: np.ndarray, patch: np.ndarray, against: np.ndarray, queue: np.ndarray) -> None:
    """Neighbours that are wound alike run along their edge in opposite directions."""
    count = 0
    for seed in range(len(patch)):
        if patch[seed] >= 0:
            continue
        patch[seed], queue[0], head, tail = count, seed, 0, 1
        while head < tail:
            face = queue[head]
            head += 1
            for side in range(3 * face, 3 * face + 3):
                other = partners[side]
                if other >= 0 and patch[other // 3] < 0:
                    patch[other // 3], queue[tail] = count, other // 3
                    against[other // 3] = against[face] != (starts[side] == starts[other])
                    tail += 1
        count += 1
