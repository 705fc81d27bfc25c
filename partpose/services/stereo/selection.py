"""Which candidates stand together, and which of them have a rival."""

from collections.abc import Sequence

import numpy as np

from partpose.services.matching.choice import choose
from partpose.services.matching.sameness import distinct, same_place
from partpose.services.matching.solids import sunk_share
from partpose.services.stereo.alignment import align, support
from partpose.services.stereo.candidates import LAST_SAMPLES, LAST_WIDTHS, Candidate, refine
from partpose.services.stereo.scene import Sight

SHARED_EDGES = 0.45  # of the lesser's edge points: neighbours share a border, but not this much
SUNK = 0.06  # of either's surface
SAME_PICK = 0.04  # of the diameter: poses this close are one answer
TWINS_FITTED = 3
TWIN_REACHES = np.array([0.03, 0.015, 0.01])
CONTENDERS = 2
RIVAL_PX = 25.0
RIVAL_SHARE = 0.02


def conflicts(candidates: Sequence[Candidate]) -> np.ndarray:
    """(N, N) which pairs claim the same edges or the same space."""
    bits = np.packbits([candidate.explained for candidate in candidates], axis=1)
    bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64)
    shared = np.bitwise_count(bits[:, None] & bits).sum(axis=2)
    own = np.diag(shared)
    clash = shared > SHARED_EDGES * np.minimum(own[:, None], own)
    centres = np.array([candidate.T[:3, 3] for candidate in candidates])
    radii = np.array([candidate.model.wire.diameter for candidate in candidates]) * 0.4
    touching = np.linalg.norm(centres[:, None] - centres, axis=2) < radii[:, None] + radii
    for i, j in np.argwhere(np.triu(touching & ~clash, 1)):
        a, b = (candidates[i].model.solid, candidates[i].T), (candidates[j].model.solid, candidates[j].T)
        clash[i, j] = clash[j, i] = sunk_share(*a, *b) > SUNK or sunk_share(*b, *a) > SUNK
    return clash


def select(candidates: Sequence[Candidate]) -> list[tuple[Candidate, list[Candidate]]]:
    """The joint choice, best first, each with the candidates that it put out."""
    if not candidates:
        return []
    clash, gains = conflicts(candidates), np.array([c.gain for c in candidates])
    worth = np.maximum(gains, 0) * np.array([c.evidence.score + 0.02 for c in candidates])
    chosen, order = choose(worth, clash), np.argsort(-gains, kind="stable")
    return [(candidates[i], [candidates[j] for j in order if clash[i, j] and j != i]) for i in order if chosen[i]]


def settle(
    candidate: Candidate, losers: Sequence[Candidate], others: Sequence[Candidate], sight: Sight
) -> tuple[Candidate, list[Candidate]]:
    """Fit a chosen candidate in full among the `others`, with its near twins and best losers. The best, and its rivals."""

    def in_full(start: Candidate) -> Candidate:
        return refine(start.model, start.T, sight, start.fit.rounding, others, LAST_WIDTHS, LAST_SAMPLES)

    best = in_full(candidate)
    field = [best]
    for start in sorted([*losers, *_twins(best, others, sight)], key=lambda c: -c.gain):
        if len(field) <= CONTENDERS and start.gain > 0.75 * candidate.gain and not any(_same(start, c) for c in field):
            field.append(in_full(start))
    best = max(field, key=lambda c: c.gain)
    margin = RIVAL_PX + RIVAL_SHARE * best.evidence.found.sum()
    return best, [c for c in field if not _same(c, best) and c.gain > best.gain - margin]


def _same(a: Candidate, b: Candidate) -> bool:
    return a.model is b.model and same_place(a.model.probes, a.T, b.T, SAME_PICK * a.model.wire.diameter)


def _twins(candidate: Candidate, others: Sequence[Candidate], sight: Sight) -> list[Candidate]:
    model, own = candidate.model, candidate.T[None]
    poses = np.concatenate([own, candidate.T @ model.part.twins])
    align(model.wire, sight.eyes, poses, TWIN_REACHES, 50)
    shares = support(model.wire, sight.eyes, poses, 200, sight.unit_worth)[:, 0]
    order = np.argsort(-shares, kind="stable")
    poses = poses[order[shares[order] > 0.75 * shares[0]]]
    poses = poses[distinct(model.probes, poses, own, SAME_PICK * model.wire.diameter)]
    return [refine(model, T, sight, candidate.fit.rounding, others) for T in poses[:TWINS_FITTED]]
