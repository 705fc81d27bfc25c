"""Recognition and localization over any channel: propose, fit, judge, choose jointly, compare with rivals, report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from partpose.services.geometry.poses import invert
from partpose.services.jit import parallel
from partpose.services.model.known import Known
from partpose.services.recognise import localization
from partpose.services.recognise.channel import Candidate, Channel, Proposals
from partpose.services.recognise.choice import choose
from partpose.services.recognise.fit import reconsider
from partpose.services.recognise.pool import Pool
from partpose.services.recognise.report import doubt_calibration, off_size, report, to_data_frame
from partpose.services.recognise.rivals import Verdict, fitting_sizes, settle
from partpose.services.results import LIST_SCORE, Detection, Findings, Outcome, Search, Start
from partpose.services.stopwatch import Stopwatch

MOST_REJECTED = 3
FIRST_TRY = 3  # sure parts, which are offered to a search that may stop early; then so many times more
WORTH_SETTLING = -3.0  # log odds from which a closer look, or a rival, may yet show a part


def explore(channel: Channel, search: Search, watch: Stopwatch) -> Iterator[Pool]:
    """The pool before the search, and after each wave of proposals."""
    roi = search.roi and replace(search.roi, T_camera_box=invert(channel.T_data_channel) @ search.roi.T_camera_box)
    yield (pool := Pool(channel, search, roi))
    for source, proposals in channel.propose(pool):
        if search.expired():
            break
        pool.weigh(source, proposals)
        watch.lap(source)
        yield pool


def recognise(channel: Channel, search: Search, watch: Stopwatch) -> Findings:
    first = FIRST_TRY
    for pool in explore(channel, search, watch):
        if search.enough and len(pool.sure) >= first:
            findings = _conclude(channel, pool.candidates, search, watch, most=first)
            if search.enough(findings):
                return findings
            first *= FIRST_TRY if any(found.accepted for found in findings.detections) else FIRST_TRY**2
            pool.claim_again()
    return _conclude(channel, pool.candidates, search, watch)


def _conclude(
    channel: Channel, candidates: list[Candidate], search: Search, watch: Stopwatch, most: int | None = None
) -> Findings:
    """From all the candidates that stand together, or from the `most` likely of them."""
    timed_out = search.expired()  # what was found is still compared with its rivals, as no pose is safe without that
    least = logit(search.min_score) if search.counts else max(logit(search.min_score), 2 * WORTH_SETTLING)
    believed, losers = choose(channel, candidates, min(least, WORTH_SETTLING), search.counts)
    channel.release(range(len(believed[:most]) + 1, len(believed) + 1))
    verdicts = settle(channel, believed[:most], losers)
    watch.lap("rivals")
    judged = [to_data_frame(channel, found) for found in _standing_together(channel, verdicts, search)]
    hints = doubt_calibration(judged)
    if not hints and all(found.score < LIST_SCORE for found in judged):
        hints = [off_size(size) for size in fitting_sizes(channel, candidates)]
    detections, rejected = _listed(sorted(judged, key=lambda found: -found.score), search)
    outcome = "timed_out" if timed_out else _outcome(channel, detections, rejected)
    if outcome == "no_match" and not judged:
        guesses = sorted(candidates, key=lambda c: -c.log_odds)[: 4 * MOST_REJECTED]
        verdicts = settle(channel, choose(channel, guesses, -np.inf)[0][:MOST_REJECTED], {}, other_models=False)
        reported = (to_data_frame(channel, report(channel, verdict, search)) for verdict in verdicts)
        rejected = [found for found in reported if found.score < search.min_score]
    watch.lap("report")
    return Findings(outcome, detections, rejected, channel.stats, watch.timings_ms, hints=hints, complete=not most)


def localize(
    channel: Channel, starts: Sequence[Start], models: Sequence[Known], search: Search, watch: Stopwatch
) -> Findings:
    """One detection for each start and its model, in order."""
    if search.expired():
        return unlooked("timed_out", starts, models, "The deadline passed before this pose was looked at.")
    T_channel_data = invert(channel.T_data_channel)
    placed = [Proposals.of(m, T_channel_data @ s.T_camera_part[None]) for s, m in zip(starts, models, strict=True)]
    detections = []
    for start, verdict in zip(placed, localization.localize(channel, placed), strict=True):
        found = report(channel, verdict, search)
        if verdict.rivals and verdict.rivals[0][1] == -np.inf:  # the part is here, but not this way round
            found.score = 0.0
        found.vacancy = channel.vacancy(verdict.best, start.poses[0])
        detections.append(to_data_frame(channel, found))
    outcome = "timed_out" if search.expired() else _outcome(channel, detections, [])
    watch.lap("localize")
    return Findings(outcome, detections, [], channel.stats | {"verifications": len(starts)}, watch.timings_ms)


def unlooked(outcome: Outcome, starts: Sequence[Start], models: Sequence[Known], reason: str) -> Findings:
    """The starts as they came, where they cannot be refined."""
    detections = [
        Detection(
            start.model, start.T_camera_part, 0.0, np.diag([model.diameter**2 / 4] * 3 + [1.0] * 3), 0.0, reason=reason
        )
        for start, model in zip(starts, models, strict=True)
    ]
    return Findings(outcome, detections)


def _standing_together(channel: Channel, verdicts: list[Verdict], search: Search) -> list[Detection]:
    """The verdicts' detections. A part that is not likely loses its claim, and so neither hides nor excuses another."""
    judged, released = parallel(lambda verdict: report(channel, verdict, search), verdicts), set[int]()
    while unlikely := {number for number, found in enumerate(judged, 1) if found.score < LIST_SCORE} - released:
        channel.release(list(unlikely))
        released |= unlikely
        for number, verdict in enumerate(verdicts, 1):
            now = verdict.best if number in released else reconsider(channel, verdict.best, number)
            if abs(now.log_odds - verdict.best.log_odds) > 1:
                verdicts[number - 1] = verdict._replace(best=now, inspection=channel.inspect(now, [], number))
                judged[number - 1] = report(channel, verdicts[number - 1], search)
    return judged


def _listed(judged: list[Detection], search: Search) -> tuple[list[Detection], list[Detection]]:
    detections, taken = [], Counter[str]()
    for found in judged:
        taken[found.model] += 1
        if found.score >= search.min_score and (
            search.counts is None or taken[found.model] <= search.counts[found.model]
        ):
            detections.append(found)
    return detections, [found for found in judged if found.score < search.min_score][:MOST_REJECTED]


def _outcome(channel: Channel, detections: list[Detection], rejected: list[Detection]) -> Outcome:
    if any(found.score >= LIST_SCORE for found in detections):
        return "found"
    outcome = channel.outcome_without_parts()
    return "no_match" if outcome == "empty" and rejected else outcome
