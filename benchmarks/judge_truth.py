"""How a pose stands to a frame's true parts, as the judge's examples are labelled."""

from functools import cache
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.bop import Frame
from benchmarks.offline import Trained
from partpose.services.geometry.poses import invert, transform
from partpose.services.parts import Part
from partpose.services.recognise.channel import Candidate
from partpose.services.recognise.rivals import is_real

RIGHT, WRONG = 0.08, 0.14  # diameters: a pose between the two is no example of presence
SAME_SURFACE = 0.85  # a wrong pose that lays this share of its surface on a true part's is left to the rivals


class Truth:
    def __init__(self, trained: Trained, frame: Frame, T_data_channel: np.ndarray) -> None:
        self.trained, self.frame, self.T_data_channel = trained, frame, T_data_channel
        self.known = [instance for instance in frame.instances if instance.part in trained.models]
        self.middles = np.reshape([trained.centred(i.part, i.poses[0])[:3, 3] for i in self.known], (-1, 3))

    def error(self, candidate: Candidate, exactly: bool = False) -> float:
        """In diameters. Unless `exactly`, turns that the frame cannot tell apart count as true."""
        return self.error_at(candidate.model, candidate.T, exactly) if is_real(candidate.T) else np.inf

    def presence(self, model: Any, T: np.ndarray) -> bool | None:
        error = self.error_at(model, T)
        if (
            error > WRONG
            and not self.unlabelled(model, T)
            and not (self._on_a_part(model, T) or self.on_a_stranger(model, T))
        ):
            return False
        return True if error < RIGHT else None

    def unlabelled(self, model: Any, T: np.ndarray) -> bool:
        return self.frame.is_unlabelled(self.trained.dataset.parts[int(model.name)].middle(self._as_filed(model, T)))

    def on_a_stranger(self, model: Any, T: np.ndarray) -> bool:
        """What tells a look-alike from the part may be hidden, so only a pose that has no rivals is blamed for it."""
        gaps = np.linalg.norm(self.frame.strangers - self._as_filed(model, T)[:3, 3], axis=1)
        return bool((gaps < 0.3 * model.diameter).any())

    def _as_filed(self, model: Any, T: np.ndarray) -> np.ndarray:
        return self.T_data_channel @ T @ invert(self.trained.models[int(model.name)].part.T_part_centred)

    def _near(self, model: Any, T: np.ndarray) -> list:
        gaps = np.linalg.norm(self.middles - (self.T_data_channel @ T)[:3, 3], axis=1)
        return [self.known[index] for index in np.flatnonzero(gaps < 0.3 * model.diameter)]

    def error_at(self, model: Any, T: np.ndarray, exactly: bool = False) -> float:
        part = self.trained.dataset.parts[int(model.name)]
        poses = [
            true
            for i in self._near(model, T)
            if i.part == int(model.name)
            for true in i.poses[: 1 if exactly else None]
        ]
        return min((part.mssd(self._as_filed(model, T), true) for true in poses), default=np.inf) / part.diameter

    def _on_a_part(self, model: Any, T: np.ndarray) -> bool:
        for instance in self._near(model, T):
            points = transform(invert(instance.poses[0]) @ self.T_data_channel @ T, model.solid.skin[:60])
            gaps = _surface(self.trained.models[instance.part].part).query(
                points, distance_upper_bound=0.02 * model.diameter
            )[0]
            if np.mean(np.isfinite(gaps)) > SAME_SURFACE:
                return True
        return False


@cache
def _surface(part: Part) -> cKDTree:
    return cKDTree(part.mesh.sample(20_000)[0])
