"""The turns that leave a part as it is. `symmetry_search` finds them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from partpose.services.geometry.poses import frame_along, pose, turn

# Any rule that picks one of several equal poses has borders where it jumps. Picking the pose nearest to this skew
# rotation keeps them clear of the squared-up poses that fixtures hold parts in.
CANONICAL_ROTATION = Rotation.from_rotvec([0.32, 0.39, 0.46]).as_matrix()


@dataclass(frozen=True, eq=False)
class Symmetry:
    """A group of rotations about `pivot`, in the part's frame. The default is a part with no symmetry."""

    turns: np.ndarray = field(default_factory=lambda: np.eye(4)[None])  # (G, 4, 4), identity first
    axis: np.ndarray | None = None  # (3,) unit axis of revolution; `turns` then holds at most one flip
    pivot: np.ndarray = field(default_factory=lambda: np.zeros(3))  # the point that every turn leaves in place
    spherical: bool = False  # every rotation about the pivot

    @property
    def trivial(self) -> bool:
        """Whether every pose of the part differs from every other."""
        return len(self.turns) == 1 and self.axis is None and not self.spherical

    def shifted(self, offset: np.ndarray) -> Symmetry:
        """The symmetry of the same mesh with (3,) `offset` added to its vertices."""
        turns = pose(translation=offset) @ self.turns @ pose(translation=-offset)
        return Symmetry(turns, self.axis, self.pivot + offset, self.spherical)

    def copies(self, steps: int) -> np.ndarray:
        """(N, 4, 4) turns, identity first, with a revolution sampled in `steps`. A sphere gets as many axes too."""
        if self.spherical:
            from partpose.services.geometry.views import view_directions  # loads numba, which the API does without

            axis = np.array([0.0, 0.0, 1.0])
            tilts = np.array([np.eye(4), *(self._about_pivot(frame_along(d)) for d in view_directions(steps)[1:])])
        elif self.axis is not None:
            axis, tilts = self.axis, self.turns
        else:
            return self.turns
        spins = np.array([turn(axis * 2 * np.pi * step / steps, self.pivot) for step in range(steps)])
        return (tilts[:, None] @ spins).reshape(-1, 4, 4)

    def canonical(self, T_camera_part: np.ndarray) -> np.ndarray:
        """The one pose that stands for all that are the same placement as this."""
        return self.nearest(T_camera_part, pose(None if self.spherical else CANONICAL_ROTATION))

    def nearest(self, T_camera_part: np.ndarray, T_reference: np.ndarray) -> np.ndarray:
        """The same placement, turned as little as possible from the reference."""
        wanted = T_camera_part[:3, :3].T @ T_reference[:3, :3]
        if self.spherical:
            return T_camera_part @ self._about_pivot(wanted)
        turns = self.turns
        if self.axis is not None:
            turns = np.array([flip @ self._nearest_spin(self.axis, flip[:3, :3].T @ wanted) for flip in turns])
        return T_camera_part @ turns[np.argmax(np.einsum("gij,ij->g", turns[:, :3, :3], wanted))]

    def describe(self) -> dict[str, Any]:
        """What a user is shown: `to_json`, and a `summary` in words."""
        return {"summary": self._summary(), **self.to_json()}

    def to_json(self) -> dict[str, Any]:
        """Plain values, lengths in mm."""
        return {
            "turns": self.turns.tolist(),
            "axis": None if self.axis is None else self.axis.tolist(),
            "pivot": self.pivot.tolist(),
            "spherical": self.spherical,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Symmetry:
        """The inverse of `to_json`."""
        axis = None if stored["axis"] is None else np.array(stored["axis"], float)
        return cls(np.array(stored["turns"], float), axis, np.array(stored["pivot"], float), stored["spherical"])

    def _summary(self) -> str:
        count = len(self.turns)
        if self.spherical or self.trivial:
            return "spherical" if self.spherical else "none"
        if self.axis is not None:
            return "revolution" if count == 1 else "revolution with a flip"
        order = round(2 * np.pi / Rotation.from_matrix(self.turns[1:, :3, :3]).magnitude().min())
        names = {order: f"{order}-fold", 2 * order: f"{order}-fold with a flip"}
        return names.get(count, f"{count} turns about several axes")

    def _about_pivot(self, rotation: np.ndarray) -> np.ndarray:
        return pose(rotation, self.pivot - rotation @ self.pivot)

    def _nearest_spin(self, axis: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        skew = rotation - rotation.T
        sine = axis @ (skew[2, 1], skew[0, 2], skew[1, 0])
        return turn(axis * np.arctan2(sine, np.trace(rotation) - axis @ rotation @ axis), self.pivot)
