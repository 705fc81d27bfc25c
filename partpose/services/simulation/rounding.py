"""Parts as they are made: with rounded edges that their CAD models lack."""

import numpy as np
from manifold3d import Manifold, Mesh64

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.solids import to_mesh

BALL_SEGMENTS = 12  # three facets across a square edge


def rounded(mesh: Mesh, radius_mm: float) -> Mesh:
    """The closed mesh with its outer edges rounded: all that a ball of this radius reaches from inside.

    Walls thinner than the ball vanish. Meant for polyhedra: the time grows quickly with the number of faces.
    """
    solid = Manifold(Mesh64(np.array(mesh.vertices, float), np.array(mesh.faces, np.uint64)))
    ball = Manifold.sphere(radius_mm, BALL_SEGMENTS)
    return to_mesh(solid.minkowski_difference(ball).minkowski_sum(ball).simplify(radius_mm / 200))
