"""What the searches for symmetries and twins need to know of a mesh, whatever its tessellation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partpose.services.geometry.graphs import linked_groups
from partpose.services.geometry.mesh import Mesh

FLAT_DEG = 0.2  # neighbouring triangles this nearly in one plane are one flat patch: float32 files bend them less
CURVED_DEG = 26.0  # gentler folds are facets of a curved face: a circle of 14 sides is round, one of 12 a polygon


@dataclass(frozen=True, eq=False)
class Shape:
    """A mesh that is centred on its origin."""

    mesh: Mesh

    @classmethod
    def of(cls, mesh: Mesh) -> Shape:
        return cls(Mesh(mesh.vertices - mesh.centre, mesh.faces))

    @cached_property
    def size(self) -> float:
        """The diameter of the ball about the centre that holds the part."""
        return float(2 * np.linalg.norm(self.mesh.vertices, axis=1)[self.mesh.faces].max())

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The surface's (3,) second moments, ascending, and a (3, 3) rotation whose columns are their axes."""
        corners = [self.mesh.vertices[self.mesh.faces[:, k]] for k in range(3)]
        values, axes = np.linalg.eigh(sum((p.T * self.mesh.areas) @ p for p in [*corners, np.sum(corners, axis=0)]))
        return values, axes * np.sign(np.linalg.det(axes))

    @cached_property
    def folds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each edge that two faces share: its (E, 2) vertices, its (E, 2) faces, and (E,) the radians between them."""
        faces = self.mesh.faces.astype(np.int64)
        starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
        keys = np.minimum(starts, ends) * len(self.mesh.vertices) + np.maximum(starts, ends)
        order = np.argsort(keys)
        shared = np.flatnonzero(np.diff(keys[order]) == 0)
        sides = np.column_stack([order[shared], order[shared + 1]])
        sides = sides[(self.mesh.areas[sides // 3] > 0).all(axis=1)]
        pairs = sides // 3
        cosines = np.einsum("ed,ed->e", self.mesh.normals[pairs[:, 0]], self.mesh.normals[pairs[:, 1]])
        return np.column_stack([starts[sides[:, 0]], ends[sides[:, 0]]]), pairs, np.arccos(cosines.clip(-1, 1))

    @cached_property
    def is_scanned(self) -> bool:
        """Whether it has many faces and next to no two in one plane. Those of a designed part come in flat pairs."""
        angles = self.folds[2]
        return len(angles) > 3000 and bool(np.mean(angles < np.radians(FLAT_DEG / 10)) < 0.05)

    @cached_property
    def patches(self) -> np.ndarray:
        """(F,) the number of the flat patch that each face belongs to."""
        _, pairs, angles = self.folds
        return linked_groups(len(self.mesh.faces), pairs[angles < np.radians(FLAT_DEG)])

    @cached_property
    def sag(self) -> np.ndarray:
        """(F,) how far each face may lie from the curved surface that it is a facet of; zero on true flats.

        A chord of width w that turns by the angle a at each end sags by w * a / 8.
        """
        ends, pairs, angles = self.folds
        gentle = (angles >= np.radians(FLAT_DEG)) & (angles < np.radians(CURVED_DEG))
        patches = np.sort(self.patches[pairs[gentle]], axis=1).astype(np.int64)
        lengths = np.linalg.norm(np.diff(self.mesh.vertices[ends[gentle]], axis=1)[:, 0], axis=1)
        areas = np.bincount(self.patches, self.mesh.areas)
        _, border = np.unique(patches[:, 0] * len(areas) + patches[:, 1], return_inverse=True)
        widths = areas[patches].min(axis=1) / np.bincount(border, lengths)[border]
        sag = np.zeros(len(areas))
        np.maximum.at(sag, patches.ravel(), np.repeat(widths * angles[gentle] / 8, 2))
        return sag[self.patches]
