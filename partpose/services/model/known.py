"""A trained part, as the recogniser knows it. Each sensor's model adds what its own channel needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose, transform, turn
from partpose.services.model.sameness import Probes, distinct, make_probes
from partpose.services.model.solids import Solid
from partpose.services.parts import Part

SAME_PLACE = 0.04  # of the diameter: poses closer than this are one
SLIDES = 0.07, 0.16, 0.3  # of the diameter, along the part's longest axis
TILT = 0.25  # radians
SPINS = 8
DECLARED_SPINS, MOST_TURNS = 7, 14
MOVED = 0.015  # of the diameter
OTHER_SIZES = 0.95, 1.05


@dataclass(frozen=True, eq=False)
class Known:
    part: Part  # centred
    solid: Solid
    mirrors: np.ndarray  # (K, 4, 4) reflections under which it looks much the same

    @property
    def name(self) -> str:
        return self.part.name

    @cached_property
    def diameter(self) -> float:
        return self.part.diameter

    @cached_property
    def probes(self) -> Probes:
        return make_probes(self.part)

    @cached_property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """`T_part_box` and the (3,) sides of the box round it along its principal axes, the longest last."""
        mesh = self.part.mesh
        corners, middles = mesh.vertices[mesh.faces], mesh.vertices[mesh.faces].sum(axis=1)
        moments = np.einsum("f,fci,fcj->ij", mesh.areas, corners, corners) + (mesh.areas * middles.T) @ middles
        axes = np.linalg.eigh(moments)[1]
        axes[:, 0] *= np.linalg.det(axes)
        along = self.part.extremes @ axes
        return pose(axes, axes @ (along.max(axis=0) + along.min(axis=0)) / 2), np.ptp(along, axis=0)

    @cached_property
    def restarts(self) -> np.ndarray:
        """(K, 4, 4) the ways in which a fit tends to go wrong: its twins, then slid, flipped, tilted and spun."""
        (T_part_box, lengths), axes = self.box, self.box[0][:3, :3]
        axis = axes[:, 2 if lengths[2] * lengths[0] > lengths[1] ** 2 else 0]  # of a rod, or of a disc
        flips = [turn(np.pi * each, T_part_box[:3, 3]) for each in axes.T]
        slides = [pose(translation=way * step * self.diameter * axes[:, 2]) for step in SLIDES for way in (1, -1)]
        motions = [*flips, *slides, *(slide @ flips[0] for slide in slides)]
        motions += [turn(way * TILT * each) for each in axes.T for way in (1, -1)]
        motions += [turn(2 * np.pi * step / SPINS * axis) for step in range(1, SPINS)]
        twins, others = np.concatenate([np.eye(4)[None], self.part.twins]), np.array(motions)
        return np.concatenate([twins[1:], others[distinct(self.probes, others, twins, SAME_PLACE * self.diameter)]])

    @cached_property
    def declared_turns(self) -> np.ndarray:
        """(K, 4, 4) the identity, and turns that count as the same pose though they move its surface: a bolt's head."""
        turns = self.part.symmetry.copies(DECLARED_SPINS)[:MOST_TURNS]
        moved = off_the_surface(self.part.mesh, self.solid.skin, turns[1:], self.diameter).any(axis=1)
        return turns[np.append(True, moved)]

    @cached_property
    def lookalikes(self) -> np.ndarray:
        """(K, 4, 4) maps to parts that would pass for this one: a smaller and a larger copy, then mirror images."""
        return np.array([*(pose(size * np.eye(3)) for size in OTHER_SIZES), *self.mirrors])


def off_the_surface(mesh: Mesh, points: np.ndarray, motions: np.ndarray, diameter: float) -> np.ndarray:
    """(K, N) booleans: which of a mesh's (N, 3) points each of the (K, 4, 4) motions takes off it."""
    surface, moved = cKDTree(mesh.sample(20_000)[0]), [transform(each, points) for each in motions]
    return np.isinf(surface.query(np.reshape(moved, (-1, len(points), 3)), distance_upper_bound=MOVED * diameter)[0])
