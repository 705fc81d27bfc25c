"""From a verdict to a detection: its score, how exact it is, and why it is not accepted."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from partpose.services.geometry.poses import orthonormal
from partpose.services.geometry.solver import covariance, isotropic
from partpose.services.model.sameness import same_place, spin_axes
from partpose.services.recognise import loupe
from partpose.services.recognise.channel import Account, Channel
from partpose.services.recognise.judge import judge_for
from partpose.services.recognise.rivals import DECISIVE, Verdict, size_of
from partpose.services.results import ACCEPT_SCORE, LIST_SCORE, Detection, Rival, Search

TOLERANCE = 0.05  # of the diameter, unless the search says
LOOKALIKE = 3.0  # the log odds against a mirrored or scaled copy, before the data is seen
LOOKALIKE_THERE = 1.0  # and those that it needs by itself; its size may be off too
MARGIN = 1.2  # times the error that 19 in 20 poses stay within: so much must fit into the tolerance
DEVIATIONS = 4.7  # that error, in standard deviations of each of a pose's six numbers
SIZE_UNSEEN = "Too little of it shows to tell it from a copy of another size."


def verdict_cues(verdict: Verdict) -> np.ndarray:
    """The channel's cues, and last whether it has rivals: the data behind a pose without any is worth more."""
    return np.append(verdict.inspection.cues, bool(verdict.rivals))


def error_cues(verdict: Verdict) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of the judge's `error`, and the covariance that independent residuals would give."""
    best, model = verdict.best, verdict.best.model
    formal, loosest = covariance(best.evidence.system, model.diameter / 2, spin_axes(model.part, best.T))
    return np.append(verdict.inspection.cues, 20 * loosest / model.diameter), formal


def report(channel: Channel, verdict: Verdict, search: Search) -> Detection:
    best, model, judge = verdict.best, verdict.best.model, judge_for(channel.kind)
    tolerance, T = search.tolerance_mm or TOLERANCE * model.diameter, orthonormal(best.T)
    score, (cues, formal) = judge.score(verdict_cues(verdict)), error_cues(verdict)
    error = max(float(np.exp(judge.error(cues))) * verdict.inspection.narrowing, cues[-1] / 10) * model.diameter
    error = max(error, verdict.inspection.free_mm)
    spread = formal + isotropic(error / DEVIATIONS, model.diameter / 2, spin_axes(model.part, T))
    account = channel.account(best, verdict.inspection)
    score = min(score, account.most_score)
    rivals = [
        Rival(rival.model.name, orthonormal(rival.T), min(score, float(2 * score * expit(-lead))))
        for rival, lead in verdict.rivals
        if not (rival.model is model and same_place(model.probes, rival.T, T, tolerance / 2))
    ]
    found = Detection(model.name, T, score, spread, account.visible_fraction, account.evidence, rivals)
    found.cover = account.cover
    found.evidence |= {"source": best.source, "error_mm": round(error, 3)}
    found.unconstrained = MARGIN * error > tolerance or account.doubt is not None
    lookalike, lead = next(iter(verdict.lookalikes), (best, np.inf))
    if lead < -LOOKALIKE and lookalike.log_odds > LOOKALIKE_THERE:
        found.size = size_of(lookalike)
        found.score *= float(expit(lead + LOOKALIKE))
    if found.accepted and (
        doubt := _doubt_size(channel, verdict) or loupe.doubt(model, channel.lookouts(best), tolerance)
    ):
        found.unconstrained, account = True, account._replace(doubt=doubt)
    found.reason = None if found.accepted else _reason(found, account, MARGIN * error, tolerance)
    return found


def doubt_calibration(judged: Sequence[Detection]) -> list[str]:
    """If half of the likely parts look too small, or too large, none is accepted. Returns the hint that says so."""
    likely = [found for found in judged if found.score >= LIST_SCORE or 0 < found.size != 1]
    for off in ([found for found in likely if 0 < found.size < 1], [found for found in likely if found.size > 1]):
        if off and 2 * len(off) >= len(likely):
            for found in likely:
                found.size, found.reason = off[0].size, off_size(off[0].size)
            return [off_size(off[0].size)]
    return []


def off_size(size: float) -> str:
    return (
        f"A {'smaller' if size < 1 else 'larger'} copy of the part fits better. Either this is another part, or size "
        "and depth disagree: check the calibration's focal length and baseline, and the depth scale."
    )


def _doubt_size(channel: Channel, verdict: Verdict) -> str | None:
    """Why a scaled copy keeps a pose from being accepted, though it is not clearly the better.

    It must be ruled out as a rival is. But data that erodes outlines often suits a smaller copy as well, so there the
    copy must lead, and be the likelier by itself.
    """
    for copy, lead in verdict.lookalikes:
        if size_of(copy) > 0 > lead and lead + verdict.best.log_odds - copy.log_odds < -LOOKALIKE:
            return off_size(size_of(copy))
        if size_of(copy) > 0 and lead + LOOKALIKE < DECISIVE and not channel.erodes:
            return SIZE_UNSEEN
    return None


def _reason(found: Detection, account: Account, error_mm: float, tolerance_mm: float) -> str:
    if found.size < 0:
        return "Its mirror image fits better: this is a part of the other hand."
    if found.size != 1:
        return off_size(found.size)
    if found.score < ACCEPT_SCORE:
        return account.fault
    if found.rivals:
        return "Another model or pose explains the data about as well: see the rivals."
    return (
        account.doubt
        or f"The data fixes the pose only to {error_mm:.2g} mm, and the tolerance is {tolerance_mm:.2g} mm."
    )


def to_data_frame(channel: Channel, found: Detection) -> Detection:
    for placed in found.placements:
        placed.T_camera_part = channel.T_data_channel @ placed.T_camera_part
    axes = np.kron(np.eye(2), channel.T_data_channel[:3, :3])
    found.covariance = axes @ found.covariance @ axes.T
    return found
