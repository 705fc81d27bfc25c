"""A known part: its shape and what follows from the shape alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose
from partpose.services.geometry.symmetry import Symmetry
from partpose.services.geometry.views import view_directions

EXTREME_DIRECTIONS = 642  # 8 degrees apart, so the diameter is at most 0.3% short


@dataclass(frozen=True, eq=False)
class Part:
    """Everything is in the frame of `mesh`: the uploaded file's own, or the centred one that the engines use."""

    name: str
    mesh: Mesh
    symmetry: Symmetry
    twins: np.ndarray  # (K, 4, 4) near-symmetries: `T_camera_part @ twin` looks much the same from some side

    @cached_property
    def extremes(self) -> np.ndarray:
        """(N, 3) vertices that stand out furthest in some direction: a light convex hull."""
        vertices = self.mesh.vertices
        across = np.ascontiguousarray((vertices - vertices[0]).T, np.float32)
        directions = view_directions(EXTREME_DIRECTIONS).astype(np.float32)
        return vertices[np.unique([np.argmax(direction @ across) for direction in directions])]

    @cached_property
    def diameter(self) -> float:
        return float(pdist(self.extremes).max())

    @cached_property
    def T_part_centred(self) -> np.ndarray:
        return pose(translation=self.mesh.centre)

    @cached_property
    def centred(self) -> Part:
        """This part with its origin moved to its centre."""
        centre = self.mesh.centre
        twins = pose(translation=-centre) @ self.twins @ self.T_part_centred
        return Part(
            self.name, Mesh(self.mesh.vertices - centre, self.mesh.faces), self.symmetry.shifted(-centre), twins
        )
