"""The joint choice: of all models' candidates, the set without conflicts that explains the most."""

from collections.abc import Sequence

import numpy as np

from partpose.services.matching.hcf import highest_confidence_first
from partpose.services.matching.solids import Placed, interpenetrate


def choose_apart(gains: np.ndarray, conflicts: np.ndarray, placed: Sequence[Placed], sunk: float) -> np.ndarray:
    """`choose`, where solids also conflict if they interpenetrate by `sunk`.

    Two solids are compared only once both are chosen.
    """
    centres, radii = np.array([T[:3, 3] for _, T in placed]), np.array([solid.size[0] for solid, _ in placed])
    unchecked = np.triu(np.linalg.norm(centres[:, None] - centres, axis=2) < radii[:, None] + radii, 1)
    conflicts = conflicts.copy()
    while True:
        chosen, before = choose(gains, conflicts), conflicts.sum()
        for i, j in np.argwhere(unchecked & chosen & chosen[:, None]).tolist():
            unchecked[i, j] = False
            conflicts[i, j] = conflicts[j, i] = interpenetrate(placed[i], placed[j], sunk)
        if conflicts.sum() == before:
            return chosen


def choose(gains: np.ndarray, conflicts: np.ndarray) -> np.ndarray:
    """(N,) booleans, from each candidate's gain and the symmetric (N, N) booleans of who excludes whom.

    HCF labels the field. It changes one site at a time, so it keeps a candidate that straddles two lesser ones worth
    more together; such a candidate is then exchanged for them.
    """
    gains = np.asarray(gains, float)
    conflicts = conflicts & ~np.eye(len(gains), dtype=bool)
    chosen = _label(gains, conflicts)
    improved = True
    while improved:
        improved = False
        for kept in np.flatnonzero(chosen):
            freed = np.flatnonzero(conflicts[kept] & (conflicts[:, chosen].sum(axis=1) == 1) & (gains > 0))
            if len(freed) > 1:
                instead = freed[_label(gains[freed], conflicts[np.ix_(freed, freed)])]
                if gains[instead].sum() > gains[kept] * (1 + 1e-9):
                    chosen[kept], chosen[instead], improved = False, True, True
    return chosen


def _label(gains: np.ndarray, conflicts: np.ndarray) -> np.ndarray:
    pairs = np.ascontiguousarray(np.argwhere(np.triu(conflicts)), np.int64)
    potential = np.zeros((1, 2, 2))
    potential[0, 1, 1] = 2 * np.abs(gains).max(initial=0) + 1
    return highest_confidence_first(-gains, pairs, np.zeros(len(pairs), np.int64), potential)[0]
