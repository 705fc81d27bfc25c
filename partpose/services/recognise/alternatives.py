"""Where else to look, given a pose that fits: the same part moved, and a similar part in its place."""

from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from partpose.services.geometry.poses import invert, pose
from partpose.services.geometry.solver import covariance, cross, move, rotate
from partpose.services.jit import kernel
from partpose.services.model.known import SAME_PLACE, Known
from partpose.services.model.sameness import distinct, spin_axes

LOOSE = 0.07  # of the diameter: a little more than the usual tolerance
MOSTLY_A_TURN = 0.8
SIDESTEP = 0.3  # of the part's width
SIMILAR = 0.25  # of the longest side: how far the boxes of two parts of one family may differ
HALF_TURNS = [pose(np.diag(signs)) for signs in ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))]
_siblings: WeakKeyDictionary[Known, WeakKeyDictionary[Known, np.ndarray]] = WeakKeyDictionary()


def restarts_of(model: Known, T: np.ndarray) -> np.ndarray:
    """(K, 4, 4) the model's own restarts, and a step to each side: a shiny rod returns a strip off its middle."""
    poses, (T_part_box, sides) = np.concatenate([T @ model.restarts, (T, T)]), model.box
    (a, b, c), (x, y, z) = T[:3, :3] @ T_part_box[:3, 2], T[:3, 3]
    aside = np.array([b * z - c * y, c * x - a * z, a * y - b * x])
    aside *= SIDESTEP * sides[1] / (np.sqrt(aside @ aside) + 1e-9)
    poses[-2, :3, 3] += aside
    poses[-1, :3, 3] -= aside
    return poses


def loosest_turns(model: Known, T: np.ndarray, system: np.ndarray) -> list[np.ndarray]:
    """The pose moved either way along what its fit holds least, if that is a turn, such as a tee's about its run.

    The fit's covariance does not show that such a turn is free, as the facets of a round face seem to hold it.
    """
    if len(spin_axes(model.part, T)):
        return []
    scale = np.array([1, 1, 1, *[model.diameter / 2] * 3])
    spread = covariance(system, model.diameter / 2, np.zeros((0, 3)))[0]
    way = np.linalg.eigh(spread * scale[:, None] * scale)[1][:, -1]
    poses = _stepped(T, way / scale, model.solid.skin, LOOSE * model.diameter)
    return list(poses) if way[3:] @ way[3:] >= MOSTLY_A_TURN else []


@kernel
def _stepped(T: np.ndarray, step: np.ndarray, skin: np.ndarray, reach: float) -> np.ndarray:
    """(2, 4, 4) the pose moved either way along a step, until the fastest of its (N, 3) points has gone `reach` mm."""
    fastest, poses = 0.0, np.empty((2, 4, 4))
    for i in range(len(skin)):
        x, y, z = cross((step[3], step[4], step[5]), rotate(T, skin, i))
        fastest = max(fastest, (x + step[0]) ** 2 + (y + step[1]) ** 2 + (z + step[2]) ** 2)
    for k in range(2):
        x, y, z, a, b, c = step * ((1 - 2 * k) * reach / np.sqrt(fastest))
        poses[k] = T
        move(poses[k], (x, y, z), (a, b, c))
    return poses


def siblings_of(model: Known, other: Known) -> np.ndarray:
    """(K, 4, 4) `T_model_other` that lay a part of about the same size on this one, box on box, flush at either end."""
    known = _siblings.setdefault(model, WeakKeyDictionary())
    if other not in known:
        (T_model_box, sides), (T_other_box, other_sides) = model.box, other.box
        motions = np.zeros((0, 4, 4))
        if other is not model and np.abs(sides - other_sides).max() < SIMILAR * sides.max():
            ends = [pose(translation=(0, 0, way * (sides[2] - other_sides[2]) / 2)) for way in (1, -1)]
            motions = np.array(
                [T_model_box @ end @ half @ invert(T_other_box) for end, half in product(ends, HALF_TURNS)]
            )
            motions = motions[distinct(other.probes, motions, motions[:0], SAME_PLACE * other.diameter)]
        known[other] = motions
    return known[other]
