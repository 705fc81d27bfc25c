"""From proposals to candidates, on all threads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from partpose.services.jit import parallel, thread_count
from partpose.services.recognise.channel import ANSWERS, Candidate, Channel, Evidence, Proposals
from partpose.services.recognise.eye import eye_for
from partpose.services.recognise.judge import judge_for

MOSTLY_SHARED = 0.3  # a pose with so much of its data claimed by others needs no closer look
SKETCHES = 4  # at a time, so that they stay in the cache


def align(
    channel: Channel, batches: Sequence[Proposals], rate: Callable[[Proposals], np.ndarray], wide: bool = False
) -> list[np.ndarray]:
    """Fit each batch roughly, in place. Returns how its poses then `rate`."""

    def work(piece: Proposals) -> list[float]:
        channel.align(piece, wide)
        return list(rate(piece).tolist())

    return [np.array(ratings) for ratings in _shared_out(work, batches)]


def turn_to_fit(channel: Channel, batches: Sequence[Proposals]) -> None:
    """Give each pose the best of its model's `declared_turns`, in place."""
    batches = [batch for batch in batches if len(batch.model.declared_turns) > 1]
    turned = [
        Proposals(
            model, (poses[:, None] @ model.declared_turns).reshape(-1, 4, 4), owns.repeat(len(model.declared_turns))
        )
        for model, poses, owns in batches
    ]
    for batch, tried, promises in zip(batches, turned, align(channel, turned, channel.promise), strict=True):
        count = len(batch.poses)
        best = promises.reshape(count, -1).argmax(axis=1)
        batch.poses[:] = tried.poses.reshape(count, -1, 4, 4)[np.arange(count), best]


def examine(channel: Channel, batches: Sequence[Proposals], source: str, finely: bool = False) -> list[list[Candidate]]:
    """Fit and judge each batch."""
    presence = judge_for(channel.kind).presence

    def work(piece: Proposals) -> list[Candidate]:
        found = channel.fit(piece, finely)
        odds = presence(np.array([evidence.cues for evidence in found]))
        looks = zip(piece.poses, found, look(channel, piece, found, odds).tolist(), odds.tolist(), strict=True)
        return [
            Candidate(piece.model, T, evidence, there, source, tuple(exactness), there - before)
            for T, evidence, (there, *exactness), before in looks
        ]

    return _shared_out(work, batches)


def look(channel: Channel, poses: Proposals, found: Sequence[Evidence], odds: np.ndarray) -> np.ndarray:
    """The eye's answers about the fitted poses that stand a chance. The rest keep the (N,) odds of their cues."""
    answers, eye = odds[:, None].repeat(len(ANSWERS), axis=1), eye_for(channel.kind)
    cues = np.array([each.cues for each in found])
    rows = np.flatnonzero(channel.worth_sketching(cues, odds) & [each.shared < MOSTLY_SHARED for each in found])
    for first in range(0, len(rows), SKETCHES):
        some = rows[first : first + SKETCHES]
        sketches = channel.sketch(poses.only(some), [found[row] for row in some])
        answers[some] = sum(eye(maps, cues[some]) * shares[:, None] for maps, shares in sketches)
    return answers


def reconsider(channel: Channel, candidate: Candidate, own: int) -> Candidate:
    """The candidate as the present claims leave it."""
    evidence = channel.measure(candidate, own)
    odds = float(judge_for(channel.kind).presence(evidence.cues))
    return replace(candidate, evidence=evidence, log_odds=odds + candidate.correction)


def merged(batches: Sequence[Proposals]) -> list[Proposals]:
    """One batch for each model that has any poses."""
    by_model: dict[object, list[Proposals]] = {}
    for batch in batches:
        if len(batch.poses):
            by_model.setdefault(batch.model, []).append(batch)
    return [
        Proposals(model, np.concatenate([b.poses for b in some]), np.concatenate([b.owns for b in some]))
        for model, some in by_model.items()
    ]


def _shared_out[R](work: Callable[[Proposals], list[R]], batches: Sequence[Proposals]) -> list[list[R]]:
    """`work`'s result for each pose of each batch. Large batches are cut up, so that no thread is left waiting."""
    most = max(sum(len(batch.poses) for batch in batches) / thread_count(), 1)
    pieces = []
    for number, (model, poses, owns) in enumerate(batches):
        count = int(np.ceil(len(poses) / most))
        cuts = [len(poses) * cut // max(count, 1) for cut in range(count + 1)]
        pieces += [(number, Proposals(model, poses[a:b], owns[a:b])) for a, b in pairwise(cuts) if a < b]
    results: list[list[R]] = [[] for _ in batches]
    for (number, _), result in zip(pieces, parallel(lambda piece: work(piece[1]), pieces), strict=True):
        results[number] += result
    return results
