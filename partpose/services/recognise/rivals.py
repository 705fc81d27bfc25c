"""Is a believed pose the only explanation of its data?

Its alternatives are one list: twins, slides, tilts and turns, other models, and parts that are not in the database but
would pass for it. Each is fitted, and compared with it only where the two differ.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from partpose.services.jit import parallel
from partpose.services.model.known import OTHER_SIZES, SAME_PLACE
from partpose.services.model.sameness import distinct, same_place
from partpose.services.recognise.alternatives import restarts_of, siblings_of
from partpose.services.recognise.channel import Candidate, Channel, Inspection, Proposals
from partpose.services.recognise.choice import collides
from partpose.services.recognise.fit import align, examine, merged, turn_to_fit
from partpose.services.recognise.judge import judge_for

DECISIVE = 4.0  # log odds: a smaller lead leaves a rival
UPSET = 0.5  # by which a rival must lead to take the pose's place
MOST_UPSETS = 3
ROUGHLY_AS_GOOD, AS_GOOD = 0.55, 0.7  # of the pose's own promise: what an alternative needs before and after aligning
MOST_ALTERNATIVES = 64  # for a likely pose; a guess gets a few
OF_A_GUESS = 4
OUT_OF_REACH = 7.0  # log odds of presence: an unlikely alternative this far behind needs no closer look


class Verdict(NamedTuple):
    best: Candidate
    inspection: Inspection
    rivals: list[tuple[Candidate, float]]  # those that the data cannot rule out, with the lead over each
    lookalikes: list[tuple[Candidate, float]]  # its mirrored and scaled copies likewise, the most threatening first


def settle(
    channel: Channel,
    believed: Sequence[Candidate],
    losers: Mapping[int, Sequence[Candidate]],
    other_models: bool = True,
) -> list[Verdict]:
    """A verdict on the data of each believed part, whose claims the channel holds. Its best may be another pose."""
    holders = {
        number: replace(c, T=T)
        for number, (c, T) in enumerate(zip(believed, channel.recalibrate(believed), strict=True), 1)
    }
    verdicts: dict[int, Verdict] = {}
    contested = {number: list(losers.get(number, ())) for number in holders}
    for upsets in range(MOST_UPSETS + 1):
        holders |= _polished(channel, {number: holders[number] for number in contested})
        open_ = {number: holders[number] for number in contested}
        proposed = channel.propose_instead(open_) if other_models and not upsets else []
        if other_models:
            proposed += [
                Proposals.of(model, holder.T @ motions, number)
                for number, holder in open_.items()
                for model in channel.models
                if len(motions := siblings_of(holder.model, model))
            ]
        fields = _alternatives(channel, open_, contested, proposed)
        compared = parallel(partial(_compare, channel, holders, fields), open_)
        verdicts |= dict(zip(open_, compared, strict=True))
        upset = [number for number in open_ if verdicts[number].rivals and verdicts[number].rivals[0][1] < -UPSET]
        if not upset or upsets == MOST_UPSETS:
            break
        contested = {number: [holders[number], *(c for c, _ in verdicts[number].rivals[1:])] for number in upset}
        holders |= {number: verdicts[number].rivals[0][0] for number in upset}
        channel.release()
        for number, holder in holders.items():
            channel.claim(holder, number)
    return [verdicts[number] for number in holders]


def fitting_sizes(channel: Channel, candidates: Sequence[Candidate]) -> list[float]:
    """Where nothing was found: the size of a copy that is clearly there in place of one of the best guesses, if any."""
    best = sorted(candidates, key=lambda c: -c.log_odds)[:OF_A_GUESS]
    batches = merged([Proposals.of(c.model, c.T @ c.model.lookalikes[: len(OTHER_SIZES)]) for c in best])
    align(channel, batches, channel.promise)
    there = [c for found in examine(channel, batches, "") for c in found if c.log_odds > DECISIVE / 2]
    return [size_of(c) for c in sorted(there, key=lambda c: -c.log_odds)[:1]]


def _polished(channel: Channel, holders: dict[int, Candidate]) -> dict[int, Candidate]:
    batches = merged([Proposals.of(c.model, c.T[None], number) for number, c in holders.items()])
    turn_to_fit(channel, batches)
    return {
        number: replace(candidate, source=holders[number].source)
        for batch, found in zip(batches, examine(channel, batches, "", finely=True), strict=True)
        for number, candidate in zip(batch.owns.tolist(), found, strict=True)
    }


def _alternatives(
    channel: Channel, holders: dict[int, Candidate], known: dict[int, list[Candidate]], proposed: list[Proposals]
) -> dict[int, list[Candidate]]:
    """For each holder the fitted alternatives that a quick look does not refute."""
    rough_bars, bars = np.zeros((2, max(holders, default=0) + 1))
    for batch in merged([Proposals.of(c.model, c.T[None], number) for number, c in holders.items()]):
        rough_bars[batch.owns] = ROUGHLY_AS_GOOD * channel.promise(batch, rough=True)
        bars[batch.owns] = channel.promise(batch)
    restarts = [Proposals.of(c.model, restarts_of(c.model, c.T), number) for number, c in holders.items()]
    restarts += [Proposals.of(c.model, c.T[None], number) for number, some in known.items() for c in some]
    restarts += [Proposals.of(c.model, c.T @ c.model.lookalikes, n) for n, c in holders.items() if c.log_odds > -1]
    batches = merged(restarts + proposed)
    batches = parallel(lambda b: b.only(channel.promise(b, rough=True) > rough_bars[b.owns]), batches)
    kept = []
    for batch, promises in zip(batches, align(channel, batches, channel.promise), strict=True):
        real = is_real(batch.poses)
        rows = np.flatnonzero(promises > np.where(real, AS_GOOD, 1.0) * bars[batch.owns])
        rows = rows[np.argsort(-promises[rows], kind="stable")]
        for number in np.unique(batch.owns[rows]).tolist():
            holder, mine = holders[number], rows[batch.owns[rows] == number]
            poses, limit = batch.poses[mine[real[mine]]], SAME_PLACE * batch.model.diameter
            poses = poses[distinct(batch.model.probes, poses, holder.T[None][: holder.model is batch.model], limit)]
            poses = poses[: MOST_ALTERNATIVES if holder.log_odds > 0 else OF_A_GUESS]
            kept.append(Proposals.of(batch.model, np.concatenate([poses, batch.poses[mine[~real[mine]]]]), number))
    fields: dict[int, list[Candidate]] = defaultdict(list)
    batches = merged(kept)
    turn_to_fit(channel, batches)
    for batch, found in zip(batches, examine(channel, batches, ""), strict=True):
        for number, candidate in zip(batch.owns.tolist(), found, strict=True):
            fields[number].append(replace(candidate, source=holders[number].source))
    return fields


def _compare(channel: Channel, holders: dict[int, Candidate], fields: dict[int, list[Candidate]], own: int) -> Verdict:
    holder, field = holders[own], fields[own]
    neighbours = [other for number, other in holders.items() if number != own and other.log_odds > DECISIVE]
    others: list[Candidate] = []
    for other in sorted(field, key=lambda c: -c.log_odds):
        if other.log_odds > min(holder.log_odds - OUT_OF_REACH, 0) and not (
            is_real(other.T) and any(same_pick(other, known) for known in (holder, *others))
        ):
            others.append(other)
    inspection = channel.inspect(holder, others, own)
    ranked = sorted(
        zip(others, judge_for(channel.kind).leads(inspection.leads).tolist(), strict=True), key=lambda r: r[1]
    )
    rivals = [(c, lead) for c, lead in ranked if lead < DECISIVE and is_real(c.T) and not collides(c, neighbours)]
    return Verdict(holder, inspection, rivals, [entry for entry in ranked if not is_real(entry[0].T)])


def same_pick(a: Candidate, b: Candidate) -> bool:
    return a.model is b.model and same_place(a.model.probes, a.T, b.T, SAME_PLACE * a.model.diameter)


def size_of(candidate: Candidate) -> float:
    """Against its model's; negative for a mirror image."""
    return float(np.cbrt(np.linalg.det(candidate.T[:3, :3])))


def is_real(poses: np.ndarray) -> np.ndarray:
    """Whether each pose is rigid, rather than that of a mirrored or scaled look-alike."""
    return np.abs(np.linalg.det(poses[..., :3, :3]) - 1) < 0.05
