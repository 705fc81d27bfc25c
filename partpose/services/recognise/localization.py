"""Refining rough poses, each without leaving its neighbourhood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partpose.services.geometry.poses import angle_between, pose, turn
from partpose.services.model.known import SAME_PLACE, Known
from partpose.services.model.sameness import distinct
from partpose.services.recognise.channel import NOBODY, Candidate, Channel, Proposals
from partpose.services.recognise.choice import SHARED
from partpose.services.recognise.fit import align, examine, reconsider
from partpose.services.recognise.pool import PLAUSIBLE
from partpose.services.recognise.rivals import Verdict, same_pick, settle

NEAR_SHIFT = 0.3  # of the diameter
NEAR_TURN = np.radians(30)
NUDGE = 0.07  # of the diameter, or about twice as many radians: edges pull only from nearby, so fits start all round
FITS = 4  # of the restarts


def locate(channel: Channel, start: Proposals) -> Candidate:
    """The best fit near one pose, or that pose itself if every fit wanders off."""
    model, T = start.model, start.poses[0]
    steps = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) * NUDGE
    restarts = [pose(translation=step * model.diameter) @ T for step in steps]
    restarts += [turn(2 * step, T[:3, 3]) @ T for step in steps]
    found = _fits_near(channel, Proposals.of(model, T[None]), T, wide=False)
    found += _fits_near(channel, Proposals.of(model, np.array(restarts)), T, wide=True)
    if found:
        return max(found, key=lambda candidate: candidate.log_odds)
    wandered = examine(channel, [Proposals.of(model, T[None])], "start")[0][0]
    return reconsider(channel, replace(wandered, T=T.copy(), correction=min(wandered.correction, 0)), NOBODY)


def localize(channel: Channel, starts: Sequence[Proposals]) -> list[Verdict]:
    """A verdict for each start, among the others. Where a twin fits better, that is its rival."""
    found = [locate(channel, start) for start in starts]
    believed: list[Candidate] = []
    numbers = {}
    for candidate in sorted(found, key=lambda c: -c.log_odds):
        if candidate.log_odds > PLAUSIBLE and channel.measure(candidate, NOBODY).shared < SHARED:
            numbers[candidate] = len(believed)
            believed.append(candidate)
            channel.claim(candidate, len(believed))
    verdicts = settle(channel, believed, {}, other_models=False)
    settled = {candidate: verdicts[number] for candidate, number in numbers.items()}
    for candidate in found:
        if candidate not in settled:  # it is not there, or another start has found the same data
            channel.release()
            channel.claim(candidate, 1)
            plausible = candidate.log_odds > PLAUSIBLE
            settled[candidate] = settle(channel, [candidate], {}, False)[0] if plausible else _alone(channel, candidate)
    return [_kept_near(channel, settled[c], c, start.poses[0]) for c, start in zip(found, starts, strict=True)]


def _alone(channel: Channel, candidate: Candidate) -> Verdict:
    return Verdict(candidate, channel.inspect(candidate, [], 1), [], [])


def _kept_near(channel: Channel, verdict: Verdict, first: Candidate, T_start: np.ndarray) -> Verdict:
    if _is_near(verdict.best.model, verdict.best.T, T_start) or same_pick(verdict.best, first):
        return verdict
    channel.release()
    leads = [lead for rival, lead in verdict.rivals if same_pick(rival, first)]
    return _alone(channel, first)._replace(rivals=[(verdict.best, -min(leads, default=np.inf))])


def _fits_near(channel: Channel, batch: Proposals, T_start: np.ndarray, wide: bool) -> list[Candidate]:
    model, (promises,) = batch.model, align(channel, [batch], channel.promise, wide)
    poses = batch.poses[np.argsort(-promises, kind="stable")]
    poses = poses[[_is_near(model, T, T_start) for T in poses]]
    poses = poses[distinct(model.probes, poses, poses[:0], SAME_PLACE / 2 * model.diameter)][:FITS]
    return [c for c in examine(channel, [Proposals.of(model, poses)], "start")[0] if _is_near(model, c.T, T_start)]


def _is_near(model: Known, T: np.ndarray, T_start: np.ndarray) -> bool:
    T = model.part.symmetry.nearest(T, T_start)
    shift = np.linalg.norm(T[:3, 3] - T_start[:3, 3])
    return bool(shift < NEAR_SHIFT * model.diameter and angle_between(T, T_start) < NEAR_TURN)
