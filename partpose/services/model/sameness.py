"""When two poses of a centred part are one placement, given its symmetry."""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.poses import transform
from partpose.services.geometry.solver import rotate
from partpose.services.jit import kernel, leaf
from partpose.services.parts import Part


class Probes(NamedTuple):
    """A few far-flung points that stand for the part, under each of its symmetries."""

    points: np.ndarray  # (G, P, 3)


def make_probes(part: Part) -> Probes:
    symmetry, extremes = part.symmetry, part.extremes
    if symmetry.spherical:
        points = symmetry.pivot[None]
    elif symmetry.axis is not None:
        points = symmetry.pivot + np.outer([-0.5, 0.5], symmetry.axis) * part.diameter
    else:
        chosen = [int(np.argmax(np.linalg.norm(extremes, axis=1)))]
        while len(chosen) < 6:
            chosen.append(int(np.argmax(np.linalg.norm(extremes[:, None] - extremes[chosen], axis=2).min(axis=1))))
        points = extremes[chosen]
    return Probes(np.ascontiguousarray([transform(turn, points) for turn in symmetry.turns], float))


def spin_axes(part: Part, T_camera_part: np.ndarray) -> np.ndarray:
    """(K, 3) camera-frame axes about which the part may turn freely and stay the same."""
    if part.symmetry.spherical:
        return np.eye(3)
    return np.zeros((0, 3)) if part.symmetry.axis is None else (T_camera_part[:3, :3] @ part.symmetry.axis)[None]


@leaf
def same_place(probes: Probes, A: np.ndarray, B: np.ndarray, limit: float) -> bool:
    """Whether some symmetry brings every probe under pose A within `limit` mm of itself under pose B."""
    x, y, z = A[0, 3] - B[0, 3], A[1, 3] - B[1, 3], A[2, 3] - B[2, 3]
    for turn in range(len(probes.points)):
        for probe in range(probes.points.shape[1]):
            a, b = rotate(A, probes.points[0], probe), rotate(B, probes.points[turn], probe)
            if (a[0] - b[0] + x) ** 2 + (a[1] - b[1] + y) ** 2 + (a[2] - b[2] + z) ** 2 > limit * limit:
                break
        else:
            return True
    return False


@kernel
def distinct(probes: Probes, poses: np.ndarray, known: np.ndarray, limit: float) -> np.ndarray:
    """(N,) booleans: which (N, 4, 4) poses are at no place of the (K, 4, 4) known ones, nor of an earlier one kept."""
    kept = np.ones(len(poses), np.bool_)
    for i in range(len(poses)):
        for j in range(len(known) + i):
            if j < len(known):
                repeated = same_place(probes, poses[i], known[j], limit)
            else:
                repeated = kept[j - len(known)] and same_place(probes, poses[i], poses[j - len(known)], limit)
            if repeated:
                kept[i] = False
                break
    return kept
