"""A part's shape in the forms that collision checks use, made once for as long as the part is loaded."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from partpose.services.cell.sweep import Buckets, bucket
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.simplify import lighter
from partpose.services.parts import Part

SURFACE_POINTS = 20_000  # about 1% of a part's diameter apart
TRIANGLES = 5_000
GRAZE_SHARE, MOST_GRAZE_MM = 0.01, 1.0  # of the diameter: what meshing and the user's own clearance amount to


class Shape(NamedTuple):
    mesh: Mesh  # light enough to draw a bin full of
    points: np.ndarray  # (N, 3) on the surface, in random order
    normals: np.ndarray  # (N, 3)
    buckets: Buckets  # those points and the outermost corners
    graze_mm: float  # how far the part may reach into its own gripper


_shapes: WeakKeyDictionary[Part, Shape] = WeakKeyDictionary()


def shape(part: Part) -> Shape:
    if part not in _shapes:
        points, faces = part.mesh.sample(SURFACE_POINTS)
        buckets, graze_mm = bucket(np.vstack([points, part.extremes])), min(GRAZE_SHARE * part.diameter, MOST_GRAZE_MM)
        _shapes[part] = Shape(lighter(part.mesh, TRIANGLES), points, part.mesh.normals[faces], buckets, graze_mm)
    return _shapes[part]
