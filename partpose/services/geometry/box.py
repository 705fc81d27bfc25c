"""A region of interest: a box in space, or an open bin."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Box:
    """Centred on its own frame. A bin opens towards +z, and `size_mm` is measured inside its walls and floor."""

    T_camera_box: np.ndarray  # (4, 4)
    size_mm: np.ndarray  # (3,)
    wall_mm: float = 0.0  # above zero it is a bin
