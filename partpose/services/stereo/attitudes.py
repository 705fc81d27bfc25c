"""The attitudes in which a part is swept over an image."""

import numpy as np

from partpose.services.geometry.poses import frame_along, turn
from partpose.services.geometry.views import view_directions, view_pose
from partpose.services.parts import Part

VIEWS, SPINS = 300, 36
TILTS, FINE_SPINS = 24, 54  # of a part of revolution


def attitudes_of(part: Part) -> np.ndarray:
    """(N, 4, 4) every way in which the part can look, straight ahead of a camera."""
    turns, axis, spins = part.symmetry.turns[:, :3, :3], part.symmetry.axis, SPINS
    if axis is None:
        directions = view_directions(VIEWS)
    else:
        tilts, spins = (np.arange(TILTS) + 0.5) / TILTS * np.pi, FINE_SPINS
        directions = np.outer(np.cos(tilts), axis) + np.outer(np.sin(tilts), frame_along(axis)[:, 0])
    firsts = (directions @ turns @ ((0.31, 0.17, 0.93) if axis is None else axis)).round(6).argmax(axis=0) == 0
    views = np.array([view_pose(direction, 1.0) for direction in directions[firsts]])
    spun = np.array([turn(np.array([0, 0, 2 * np.pi * step / spins])) for step in range(spins)])
    return (spun @ views[:, None]).reshape(-1, 4, 4)
