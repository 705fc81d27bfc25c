"""Lays a part onto itself: grids that name the nearest sample of surface or edge, and a robust fit on them."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from partpose.services.jit import kernel

CELLS = 56  # across the part's size
MARGIN_CELLS = 4
IN_CLASS = 0.4  # a direction joins each grid whose axis it leans towards by this cosine, so that classes overlap
ALIKE = 0.8  # cosine between normals, or between edges, that can be the same feature
SPREAD_CELLS = 2.0  # how far to the side the sample that a grid names may lie and still be under the point
DAMPING = 1e-3  # holds still the directions that the samples leave free
HOPELESS = 0.35  # a fit that pairs fewer of its probes is given up


class Samples(NamedTuple):
    """Points of the surface, each with its normal, and of sharp edges, each with its tangent."""

    points: np.ndarray  # (N, 3)
    directions: np.ndarray  # (N, 3)
    on_edge: np.ndarray  # (N,) bool


class Field(NamedTuple):
    """One grid for each of six ways that a surface can face and three that an edge can run, so thin walls work."""

    samples: Samples
    nearest: np.ndarray  # (9, X, Y, Z) int32 sample, -1 if the class has none
    corner: np.ndarray  # (3,)
    cell: float


def field(samples: Samples, size: float) -> Field:
    """The field of dense samples of a part of this size."""
    cell = size / CELLS
    corner = samples.points.min(axis=0) - MARGIN_CELLS * cell
    cells = ((samples.points - corner) / cell).astype(int)
    nearest = np.full((9, *(cells.max(axis=0) + MARGIN_CELLS + 1)), -1, np.int32)
    leaning = np.hstack([samples.directions, -samples.directions, np.abs(samples.directions)])
    members = (leaning > IN_CLASS) & (samples.on_edge[:, None] == (np.arange(9) >= 6))
    for grid, member in zip(nearest, members.T, strict=True):
        if member.any():
            grid[tuple(cells[member].T)] = np.flatnonzero(member)
            grid[:] = grid[tuple(distance_transform_edt(grid < 0, return_distances=False, return_indices=True))]
    return Field(samples, nearest, corner, cell)


@kernel
def coinciding(part: Field, probes: Samples, motions: np.ndarray, tolerance: float) -> np.ndarray:
    """(K, N) float32: 1 where the (K, 4, 4) motion takes the probe onto a like feature of the part."""
    found = np.zeros((len(motions), len(probes.points)), np.float32)
    everyone, pairs = np.arange(len(probes.points)), np.empty((len(probes.points), 8))
    for k in range(len(motions)):
        for pair in range(_pair(part, probes, everyone, motions[k], tolerance, pairs)):
            found[k, int(pairs[pair, 7])] = 1
    return found


@kernel
def align(part: Field, probes: Samples, seen: np.ndarray, motions: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Fit (K, 4, 4) motions in place, each on the probes that its row of (K, N) `seen` lists.

    There is one Gauss-Newton round for each of the shrinking `reaches`. Returns the (K,) share paired in the last.
    """
    shares, pairs = np.zeros(len(motions)), np.empty((seen.shape[1], 8))
    system, row, size = np.empty((6, 7)), np.empty(7), part.cell * CELLS
    for k in range(len(motions)):
        for reach in reaches:
            count = _pair(part, probes, seen[k], motions[k], reach, pairs)
            shares[k] = count / seen.shape[1]
            if shares[k] < HOPELESS:
                break
            system[:] = 0
            for pair in range(count):
                x, y, z = pairs[pair, 0] / size, pairs[pair, 1] / size, pairs[pair, 2] / size
                a, b, c, gap = pairs[pair, 3], pairs[pair, 4], pairs[pair, 5], pairs[pair, 6]
                row[0], row[1], row[2], row[3], row[4], row[5] = y * c - z * b, z * a - x * c, x * b - y * a, a, b, c
                row[6], weight = gap, (1 - (gap / reach) ** 2) ** 2
                for i in range(6):
                    for j in range(7):
                        system[i, j] += weight * row[i] * row[j]
            _step(system, DAMPING * count, size, motions[k])
    return shares


@kernel
def _pair(part: Field, probes: Samples, chosen: np.ndarray, T: np.ndarray, reach: float, pairs: np.ndarray) -> int:
    """Pair the chosen probes, moved by T, with the part, and count those within `reach`.

    Each fills a row of `pairs`: where it is, the unit direction and the distance to the part, and its number last.
    """
    nearest, corner, count = part.nearest, part.corner, 0
    points, directions = part.samples.points, part.samples.directions
    for probe in chosen:
        on_edge = probes.on_edge[probe]
        x, y, z = _turned(T, probes.points[probe, 0], probes.points[probe, 1], probes.points[probe, 2])
        x, y, z = x + T[0, 3], y + T[1, 3], z + T[2, 3]
        a, b, c = _turned(T, probes.directions[probe, 0], probes.directions[probe, 1], probes.directions[probe, 2])
        axis, leaning = (0, a) if abs(a) >= max(abs(b), abs(c)) else (1, b) if abs(b) >= abs(c) else (2, c)
        sample = nearest[
            axis + (6 if on_edge else 3 if leaning < 0 else 0),
            max(0, min(int((x - corner[0]) / part.cell), nearest.shape[1] - 1)),
            max(0, min(int((y - corner[1]) / part.cell), nearest.shape[2] - 1)),
            max(0, min(int((z - corner[2]) / part.cell), nearest.shape[3] - 1)),
        ]
        if sample < 0:
            continue
        p, q, r = directions[sample, 0], directions[sample, 1], directions[sample, 2]
        dx, dy, dz = points[sample, 0] - x, points[sample, 1] - y, points[sample, 2] - z
        alike, gap = a * p + b * q + c * r, dx * p + dy * q + dz * r
        if dx * dx + dy * dy + dz * dz > reach**2 + (SPREAD_CELLS * part.cell) ** 2:
            continue
        if on_edge:
            dx, dy, dz = dx - gap * p, dy - gap * q, dz - gap * r
            alike, gap = abs(alike), np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-30
            p, q, r = dx / gap, dy / gap, dz / gap
        if alike > ALIKE and abs(gap) < reach:
            pairs[count, 0], pairs[count, 1], pairs[count, 2] = x, y, z
            pairs[count, 3], pairs[count, 4], pairs[count, 5], pairs[count, 6], pairs[count, 7] = p, q, r, gap, probe
            count += 1
    return count


@kernel
def _turned(T: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z,
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z,
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z,
    )


@kernel
def _step(system: np.ndarray, damping: float, size: float, T: np.ndarray) -> None:
    """Solve the (6, 7) normal equations, whose turn is in radians times `size`, and move T by the result."""
    for i in range(6):
        system[i, i] += damping
    for i in range(6):
        for other in range(6):
            factor = 0.0 if other == i else system[other, i] / system[i, i]
            for j in range(7):
                system[other, j] -= factor * system[i, j]
    for axis in range(3):
        angle = system[axis, 6] / system[axis, axis] / size
        cosine, sine, i, j = np.cos(angle), np.sin(angle), (axis + 1) % 3, (axis + 2) % 3
        for k in range(4):
            T[i, k], T[j, k] = cosine * T[i, k] - sine * T[j, k], sine * T[i, k] + cosine * T[j, k]
    for axis in range(3):
        T[axis, 3] += system[axis + 3, 6] / system[axis + 3, axis + 3]
