"""A chosen pose against its challengers: near-symmetric twins, itself tilted, and other readings of its edges."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.poses import turn
from partpose.services.matching.sameness import distinct, same_place
from partpose.services.stereo.alignment import FIT_PX, align, support
from partpose.services.stereo.candidates import MEASURE, Candidate, refine, refine_fully
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.projection import ARM
from partpose.services.stereo.rivalry import lead
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import Cover

Placed = tuple[StereoModel, np.ndarray]

SHARED_EDGES = 0.45  # of the lesser's edge points: neighbours share a border, but not this much
HOPELESS = 0.02  # below this score not even a better twin would be listed
SAME_PICK = 0.04  # of the diameter: poses this close are one answer
SETTLED, MORE_FITS = 0.012, 3  # a fit that moved further than this share of the diameter is carried on
MOST_TWINS = 16
REACHES = np.array([0.03, 0.015])
# Seen square on, the near and far rims of a part can swap places under a slight tilt
TILTS = np.array(
    [turn(size * np.array([np.cos(way), np.sin(way), 0])) for size in (0.09, 0.19) for way in np.arange(8) * np.pi / 4]
)
TILT_PX = 3.0
DISPARITIES_PX = np.array([0, -2.5, 2.5])  # the two images may have settled on the two sides of a blunt edge
GLANCE_SAMPLES, LOOK_SAMPLES = 40, 160
CLOSE, ALIKE = 0.78, 0.9  # of a chosen pose's support: what a challenger needs, and a twin that needs no fitting
CHALLENGERS, CONTENDERS = 3, 2  # poses fitted against a chosen one, and those of them fitted in full
MIRROR_LEAD = 2.0  # twice what decides between poses: most scenes hold no part of the other hand
BEHIND = 0.2  # of the edges found: a first fit whose gain is this far behind is no contender


class Verdict(NamedTuple):
    best: Candidate
    rivals: list[Candidate]  # those that the images cannot rule out


def settle(candidate: Candidate, proposed: Sequence[Placed], sight: Sight, cover: Cover, own: int) -> Verdict:
    """Fit a candidate in full among the cover's other parts, and let the images decide between it and the rest."""
    if candidate.score < HOPELESS:
        candidate = refine(candidate.model, candidate.T, sight, cover, own, candidate.fit)
        if candidate.score < HOPELESS:
            return Verdict(candidate, [])
    first = refine_fully(candidate, sight, cover, own)
    for _ in range(MORE_FITS):
        if same_place(first.model.probes, first.T, candidate.T, SETTLED * first.model.wire.diameter):
            break
        candidate, first = first, refine_fully(first, sight, cover, own)
    best = first
    alike, unlike = _twins(first, sight, cover, own)
    starts, field = _challengers(first, alike, unlike, proposed, sight, cover, own), [first]
    for other in sorted((refine(*start, sight, cover, own, first.fit) for start in starts), key=lambda c: -c.gain):
        close = other.gain > first.gain - BEHIND * first.evidence.own.found and share_edges(other, first)
        if close and len(field) <= CONTENDERS and not any(same_pick(other, known) for known in field):
            field.append(refine_fully(other, sight, cover, own))
            best = field[-1] if lead(field[-1], best, sight) > 0 else best
    if best is not first:
        alike = _twins(best, sight, cover, own)[0]
    twins = [refine(best.model, T, sight, cover, own, best.fit, MEASURE) for T in alike]
    leads = [lead(twin, best, sight) for twin in twins]
    twins, leads = [twin for twin, by in zip(twins, leads, strict=True) if by > -1], [by for by in leads if by > -1]
    if leads and max(leads) > 0:
        best = twins[int(np.argmax(leads))]
        best = refine_fully(best, sight, cover, own) if max(leads) > 1 else best
    if _mirrored(best, sight, cover, own):
        return Verdict(replace(best, evidence=replace(best.evidence, mirrored=True)), [])
    return Verdict(
        best, [other for other in field + twins if not same_pick(other, best) and lead(best, other, sight) < 1]
    )


def same_pick(a: Candidate, b: Candidate) -> bool:
    return a.model is b.model and same_place(a.model.probes, a.T, b.T, SAME_PICK * a.model.wire.diameter)


def share_edges(a: Candidate, b: Candidate) -> bool:
    """Whether two candidates are readings of one thing."""
    shared = np.count_nonzero(a.explained & b.explained)
    return bool(shared > SHARED_EDGES * min(np.count_nonzero(a.explained), np.count_nonzero(b.explained)))


def _twins(candidate: Candidate, sight: Sight, cover: Cover, own: int) -> tuple[np.ndarray, np.ndarray]:
    """The poses of its twins: those that lie on the same edges as they are, and the rest."""
    poses = candidate.T @ np.concatenate([np.eye(4)[None], candidate.model.part.twins[:MOST_TWINS]])
    shares = support(candidate.model.wire, sight.eyes, poses, 2 * GLANCE_SAMPLES, cover, own, FIT_PX)[:, 0]
    alike = shares[1:] > ALIKE * shares[0]
    return poses[1:][alike], poses[1:][~alike]


def _mirrored(candidate: Candidate, sight: Sight, cover: Cover, own: int) -> bool:
    """Whether the images show the part's other hand: a reflected pose fits clearly better."""
    if not len(candidate.model.mirrors):
        return False
    poses = candidate.T @ np.concatenate([np.eye(4)[None], candidate.model.mirrors])
    shares = support(candidate.model.wire, sight.eyes, poses, LOOK_SAMPLES, cover, own, FIT_PX)[:, 0]
    others = (refine(candidate.model, T, sight, cover, own, candidate.fit, MEASURE) for T in poses[shares > shares[0]])
    return any(lead(other, candidate, sight) > MIRROR_LEAD for other in others)


def _tilted(candidate: Candidate, sight: Sight, cover: Cover, own: int) -> np.ndarray:
    """The pose tilted about the edges that it rests on, if some tilt lies on as many."""
    weights, poses = candidate.fit.weights, np.concatenate([np.eye(4)[None], TILTS])
    pivot = candidate.T[:3, 3] + weights @ candidate.fit.rows[:, ARM : ARM + 3] / max(weights.sum(), 1e-9)
    poses[:, :3, 3] = pivot - poses[:, :3, :3] @ pivot
    poses = poses @ candidate.T
    shares, lengths = support(candidate.model.wire, sight.eyes, poses, GLANCE_SAMPLES, cover, own, TILT_PX).T
    best = 1 + np.argsort(-(shares * lengths)[1:], kind="stable")[:1]
    return poses[best[shares[best] > CLOSE * shares[0]]]


def _deeper(candidate: Candidate, sight: Sight, cover: Cover, own: int) -> np.ndarray:
    """The pose nearer and further along the line of sight, where that lies on about as many edges."""
    poses = np.array([candidate.T] * len(DISPARITIES_PX))
    poses[:, :3, 3] *= 1 + DISPARITIES_PX[:, None] * candidate.T[2, 3] / (sight.eyes[0].lens[0] * sight.baseline)
    shares = support(candidate.model.wire, sight.eyes, poses, 2 * GLANCE_SAMPLES, cover, own, FIT_PX)[:, 0]
    return poses[1:][shares[1:] > ALIKE * shares[0]]


def _challengers(
    candidate: Candidate,
    alike: np.ndarray,
    unlike: np.ndarray,
    proposed: Sequence[Placed],
    sight: Sight,
    cover: Cover,
    own: int,
) -> list[Placed]:
    """The best supported poses that are neither the candidate's nor one of its `alike` twins."""
    T = candidate.T
    by_model: dict[StereoModel, list[np.ndarray]] = defaultdict(list)
    align(candidate.model.wire, sight.eyes, unlike, REACHES, GLANCE_SAMPLES, cover, own)
    by_model[candidate.model] += [
        *unlike,
        *_tilted(candidate, sight, cover, own),
        *_deeper(candidate, sight, cover, own),
    ]
    for model, other in proposed:
        by_model[model].append(other)
    bar = CLOSE * support(candidate.model.wire, sight.eyes, T[None], LOOK_SAMPLES, cover, own, FIT_PX)[0, 0]
    ranked = []
    for model, some in by_model.items():
        poses, limit = np.reshape(some, (-1, 4, 4)), SAME_PICK * model.wire.diameter
        known = np.concatenate([T[None], alike]) if model is candidate.model else poses[:0]
        shares = support(model.wire, sight.eyes, poses, GLANCE_SAMPLES, cover, own, FIT_PX)[:, 0]
        poses = poses[np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0.9 * bar)]]
        poses = poses[distinct(model.probes, poses, known, limit)][: 3 * CHALLENGERS]
        shares = support(model.wire, sight.eyes, poses, LOOK_SAMPLES, cover, own, FIT_PX)[:, 0]
        ranked += [(share, model, pose) for share, pose in zip(shares, poses, strict=True) if share > bar]
    return [(model, pose) for _, model, pose in sorted(ranked, key=lambda entry: -entry[0])[:CHALLENGERS]]
