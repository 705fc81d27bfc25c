"""Which candidates stand together, and which of them have a rival."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.poses import turn
from partpose.services.jit import parallel
from partpose.services.matching.choice import choose
from partpose.services.matching.sameness import distinct, same_place
from partpose.services.matching.solids import sunk_share
from partpose.services.results import Search
from partpose.services.stereo.alignment import align, support
from partpose.services.stereo.camera_fit import allow_for_drift
from partpose.services.stereo.candidates import Candidate, believe, refine, refine_fully
from partpose.services.stereo.hypotheses import Hypothesis
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.rivalry import lead
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import Cover

SHARED_EDGES = 0.45  # of the lesser's edge points: neighbours share a border, but not this much
SUNK = 0.06  # of either's surface
HIDES = 0.3  # a candidate with this score is taken to hide what lies behind it
HOPELESS = 0.02  # below this score not even a better twin would be listed
SAME_PICK = 0.04  # of the diameter: poses this close are one answer
NEARBY = 0.6  # of the diameter: hypotheses centred this near may explain the same edges
LATE_VERDICTS = 4  # past the deadline the best few are still judged: an unjudged pose is never returned
MOST_TWINS = 16
TWIN_REACHES = np.array([0.03, 0.015])
CHALLENGERS, CONTENDERS = 4, 2  # poses fitted against a chosen one, and those of them fitted in full
CLOSE = 0.8  # of a chosen pose's support or gain, that another needs to be looked at
TILTS = np.array([turn(0.13 * np.array(axis)) for axis in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0))])  # rims swap


class Verdict(NamedTuple):
    best: Candidate
    rivals: list[Candidate]


def decide(
    candidates: Sequence[Candidate], passed_over: Sequence[Hypothesis], sight: Sight, search: Search
) -> list[Verdict]:
    """The joint choice, and then each chosen pose against its twins and whatever else was proposed for its edges."""
    chosen, cover = allow_for_drift(choose_jointly(candidates), sight), Cover.empty(sight.eyes)
    for number, candidate in enumerate(chosen, 1):
        if candidate.score >= HIDES:
            believe(candidate, sight, cover, number)
    proposed = [(other.model, other.T) for other in (*candidates, *passed_over)]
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
    centres = np.array([candidate.T[:3, 3] for candidate in candidates])
    radii = np.array([candidate.model.solid.size[0] for candidate in candidates])
    unchecked = np.triu(np.linalg.norm(centres[:, None] - centres, axis=2) < radii[:, None] + radii, 1)
    while True:  # solids are compared only once both are chosen
        chosen, before = choose(worth, clash), clash.sum()
        for i, j in np.argwhere(unchecked & chosen & chosen[:, None]).tolist():
            a, b = (candidates[i].model.solid, candidates[i].T), (candidates[j].model.solid, candidates[j].T)
            unchecked[i, j], clash[i, j] = False, sunk_share(*a, *b) > SUNK or sunk_share(*b, *a) > SUNK
            clash[j, i] = clash[i, j]
        if clash.sum() == before:
            return [candidates[i] for i in np.argsort(-worth, kind="stable") if chosen[i]]


def settle(
    candidate: Candidate, proposed: Sequence[tuple[StereoModel, np.ndarray]], sight: Sight, cover: Cover, own: int
) -> Verdict:
    """Fit a candidate in full, with its best challengers. Those that the images cannot rule out are its rivals."""
    if candidate.score < HOPELESS:
        candidate = refine(candidate.model, candidate.T, sight, cover, own, candidate.fit)
        if candidate.score < HOPELESS:
            return Verdict(candidate, [])
    best = first = refine_fully(candidate, sight, cover, own)
    starts, field = _challengers(first, proposed, sight, cover, own), [first]
    for other in sorted((refine(*start, sight, cover, own, first.fit) for start in starts), key=lambda c: -c.gain):
        close = other.gain > first.gain - (1 - CLOSE) * first.evidence.own.found and share_edges(other, first)
        if close and len(field) <= CONTENDERS and not any(same_pick(other, known) for known in field):
            field.append(refine_fully(other, sight, cover, own))
            best = field[-1] if lead(field[-1], best) > 0 else best
    return Verdict(best, [other for other in field if not same_pick(other, best) and lead(best, other) < 1])


def same_pick(a: Candidate, b: Candidate) -> bool:
    return a.model is b.model and same_place(a.model.probes, a.T, b.T, SAME_PICK * a.model.wire.diameter)


def share_edges(a: Candidate, b: Candidate) -> bool:
    """Whether two candidates are readings of one thing."""
    shared = np.count_nonzero(a.explained & b.explained)
    return bool(shared > SHARED_EDGES * min(np.count_nonzero(a.explained), np.count_nonzero(b.explained)))


def _challengers(
    candidate: Candidate, proposed: Sequence[tuple[StereoModel, np.ndarray]], sight: Sight, cover: Cover, own: int
) -> list[tuple[StereoModel, np.ndarray]]:
    """The best supported of its near-symmetric twins, of itself tilted, and of the poses `proposed` near it."""
    T, wire, by_model = candidate.T, candidate.model.wire, defaultdict(list)
    twins, tilted = T @ candidate.model.part.twins[:MOST_TWINS], TILTS @ T
    tilted[:, :3, 3] = T[:3, 3]
    aligned = np.concatenate([twins, tilted])
    align(wire, sight.eyes, aligned, TWIN_REACHES, 40, cover, own)
    by_model[candidate.model] += [T, *twins, *aligned]
    for model, other in proposed:
        by_model[model].append(other)
    ranked, bar = [], 0.0
    for model, some in by_model.items():
        poses = np.array(some)
        shares = support(model.wire, sight.eyes, poses, 60, cover, own)[:, 0]
        bar = bar or CLOSE * shares[0]
        poses = poses[shares > CLOSE * bar]
        shares = support(model.wire, sight.eyes, poses, 300, cover, own)[:, 0]
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > bar)]
        known = T[None] if model is candidate.model else poses[:0]
        order = order[distinct(model.probes, poses[order], known, SAME_PICK * model.wire.diameter)]
        ranked += [(shares[i], model, poses[i]) for i in order]
    return [(model, T) for _, model, T in sorted(ranked, key=lambda entry: -entry[0])[:CHALLENGERS]]
