"""Which candidates stand together, and which of them have a rival."""

from collections.abc import Sequence

import numpy as np

from partpose.services.jit import parallel
from partpose.services.matching.choice import choose_apart
from partpose.services.results import Search
from partpose.services.stereo.candidates import Candidate, believe
from partpose.services.stereo.challenge import SHARED_EDGES, Verdict, settle
from partpose.services.stereo.drift import allow_for_drift
from partpose.services.stereo.hypotheses import Hypothesis
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import Cover

SUNK = 0.06  # of either's surface
HIDES = 0.3  # a candidate with this score is taken to hide what lies behind it
NEARBY = 0.6  # of the diameter: hypotheses centred this near may explain the same edges
LATE_VERDICTS = 4  # past the deadline the best few are still judged: an unjudged pose is never returned


def decide(
    candidates: Sequence[Candidate], passed_over: Sequence[Hypothesis], sight: Sight, search: Search
) -> list[Verdict]:
    """The joint choice, and then each chosen pose against its twins and whatever else was proposed for its edges."""
    chosen, cover = allow_for_drift(choose_jointly(candidates), sight), Cover.empty(sight.eyes)
    for number, candidate in enumerate(chosen, 1):
        if candidate.score >= HIDES:
            believe(candidate, sight, cover, number)
    proposed = [(c.model, c.T) for c in candidates] + [(h.model, h.T) for h in passed_over]
    centres = np.array([T[:3, 3] for _, T in proposed])

    def judge(number: int) -> Verdict | None:
        if search.expired() and number > LATE_VERDICTS:
            return None
        candidate = chosen[number - 1]
        near = np.linalg.norm(centres - candidate.T[:3, 3], axis=1) < NEARBY * candidate.model.wire.diameter
        return settle(candidate, [proposed[i] for i in np.flatnonzero(near)], sight, cover, number)

    verdicts = [verdict for verdict in parallel(judge, range(1, len(chosen) + 1)) if verdict]
    standing = choose_jointly([verdict.best for verdict in verdicts])
    return [verdict for verdict in verdicts if verdict.best in standing]


def choose_jointly(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that explain the most without claiming the same edges or the same space, best first."""
    if not candidates:
        return []
    bits = np.packbits([candidate.explained for candidate in candidates], axis=1)
    bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64)
    shared = np.bitwise_count(bits[:, None] & bits).sum(axis=2)
    clash = shared > SHARED_EDGES * np.minimum(np.diag(shared)[:, None], np.diag(shared))
    worth = np.array([max(c.gain, 0.1 * c.evidence.own.found) * (c.score + 1e-3) for c in candidates])
    chosen = choose_apart(worth, clash, [(c.model.solid, c.T) for c in candidates], SUNK)
    return [candidates[i] for i in np.argsort(-worth, kind="stable") if chosen[i]]
