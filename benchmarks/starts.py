"""Rough poses for a localization to start from."""

import numpy as np

from partpose.services.geometry.poses import pose, turn
from partpose.services.parts import Part


def rough_start(part: Part, T_true: np.ndarray, mm: float, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """The pose, turned about the part's centre and shifted, both in random directions."""
    shift, axis = (way / np.linalg.norm(way) for way in rng.normal(size=(2, 3)))
    return pose(translation=mm * shift) @ T_true @ turn(np.radians(degrees) * axis, part.mesh.centre)
