"""A quick first fit of many candidates: a few key samples, pulled to the nearest edge that runs their way."""

import numpy as np

from partpose.services.geometry.solver import add_row, lorentzian_weight, take_step
from partpose.services.jit import kernel
from partpose.services.stereo.edges import NX, NY, STRENGTH, THRESHOLD, X, Y
from partpose.services.stereo.projection import NU, NV, PIXELS, SHARP, Eye, U, V, Wire, arm_and_push, in_view, project
from partpose.services.stereo.stencils import NOBODY, Cover, hide_rows

PULL_COSINE = 0.9  # an edge pulls a sample if they run within 25 degrees
FIT_COSINE = 0.96  # and supports it within 16
FIT_PX = 2.0  # the most that a lateral shift will make up
LEAST_REACH_PX = 3.0
PAD_PX = 60.0  # a sliver of a part finds edges anywhere
FULL_STRENGTH = THRESHOLD  # only a traced edge can be fainter, and counts for less
CLAIMED_WORTH = 0.25  # parts that touch share an edge


@kernel
def nearest_edges(rows: np.ndarray, eye: Eye, reach: float, cosine: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row the nearest like edge point across it, or -1, and how far along its normal that lies."""
    index, points, (height, width) = eye.numbers.ravel(), eye.points, eye.numbers.shape
    found, offsets = np.full(len(rows), -1, np.int32), np.zeros(len(rows), np.float32)
    for n in range(len(rows)):
        if rows[n, PIXELS] == 0:
            continue
        u, v, nu, nv = rows[n, U], rows[n, V], rows[n, NU], rows[n, NV]
        column, row = int(u + 0.5), int(v + 0.5)
        step, room = (1, min(column, width - 1 - column)) if abs(nu) > abs(nv) else (width, min(row, height - 1 - row))
        pixel = row * width + column
        for k in range(min(int(reach / max(abs(nu), abs(nv)) + 0.5), room) + 1):
            ahead, behind = index[np.uint64(pixel + k * step)], index[np.uint64(pixel - k * step)]
            if ahead | behind:
                for number in (ahead, behind):
                    j = np.int64(number) - 1
                    if j >= 0 and abs(points[j, NX] * nu + points[j, NY] * nv) > cosine:
                        offset = (points[j, X] - u) * nu + (points[j, Y] - v) * nv
                        if found[n] < 0 or abs(offset) < abs(offsets[n]):
                            found[n], offsets[n] = j, offset
                if found[n] >= 0:
                    break
    return found, offsets


@kernel
def align(
    wire: Wire,
    eyes: tuple[Eye, Eye],
    poses: np.ndarray,
    reaches: np.ndarray,
    count: int,
    cover: Cover,
    owns: np.ndarray,
) -> None:
    """Move (N, 4, 4) poses in place: a round on `count` samples per image for each reach, a share of its size."""
    system = np.zeros((6, 7))
    for p, own in enumerate(owns):
        T = poses[p]
        for share in reaches:
            reach = max(share * min(wire.diameter / max(T[2, 3], 1e-6), 1.0) * eyes[0].lens[0], LEAST_REACH_PX)
            system[:] = 0
            for side, eye in enumerate(eyes):
                rows = project(wire, in_view(wire, eye, T)[:count], eye, T, SHARP)
                hide_rows(rows, cover, side, own, wire.diameter)
                found, offsets = nearest_edges(rows, eye, reach, PULL_COSINE)
                for n in range(len(rows)):
                    if found[n] >= 0:
                        arm, push = arm_and_push(rows, n)
                        worth = min(eye.points[found[n], STRENGTH] / FULL_STRENGTH, 1) ** 2
                        weight = worth * lorentzian_weight(offsets[n] * 1.0, reach / 4)
                        add_row(system, arm, push, -np.float64(offsets[n]), weight)
            take_step(system, T, wire.diameter / 2)


@kernel
def support(
    wire: Wire, eyes: tuple[Eye, Eye], poses: np.ndarray, count: int, cover: Cover, owns: np.ndarray, reach: float
) -> np.ndarray:
    """(N, 2) for each pose: the share of its wireframe that lies on edges, and its length in pixels in both images.

    What parts other than each pose's own hide is left out, and the edge points that they claim count for little.
    """
    supports, claims = np.zeros((len(poses), 2)), cover.claims
    for p, own in enumerate(owns):
        on, total = 0.0, 0.0
        for side, eye in enumerate(eyes):
            seen = in_view(wire, eye, poses[p])
            rows = project(wire, seen[:count], eye, poses[p], SHARP)
            hide_rows(rows, cover, side, own, wire.diameter)
            found, offsets = nearest_edges(rows, eye, reach, FIT_COSINE)
            for n in range(len(rows)):
                pixels = rows[n, PIXELS] * len(seen) / len(rows)
                total += pixels
                if found[n] >= 0:
                    worth = 1.0 if claims[side, found[n]] in (NOBODY, own) else CLAIMED_WORTH
                    worth *= min(eye.points[found[n], STRENGTH] / FULL_STRENGTH, 1)
                    on += pixels * worth * max(1 - 0.7 * (offsets[n] / reach) ** 2, 0.0)
        supports[p, 0], supports[p, 1] = on / (total + PAD_PX), total
    return supports
