"""The joint choice: of all models' candidates, the set without conflicts that explains the most."""

import numpy as np

from partpose.services.matching.hcf import highest_confidence_first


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
