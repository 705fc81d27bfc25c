"""Parts with their symmetries and twins. The samples are studied once, for range and stereo tests alike."""

from functools import cache

import numpy as np

from partpose.services.geometry.poses import transform
from partpose.services.simulation.samples import sample
from partpose.worker.lessons import study


@cache
def sample_part(name):
    return study(name, sample(name))


def error_mm(part, T_found, T_true):
    """The furthest that a point of the part is from its true place, under the best symmetry."""
    T_found = part.symmetry.nearest(T_found, T_true)
    return np.linalg.norm(transform(T_found, part.extremes) - transform(T_true, part.extremes), axis=1).max()
