"""Recognition and localization in a stereo pair, from end to end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.calibrations import to_native
from partpose.services.jit import parallel
from partpose.services.observations import StereoPair
from partpose.services.results import LIST_SCORE, Detection, Findings, Outcome, Search, Start
from partpose.services.stereo import diagnosis
from partpose.services.stereo.camera_fit import refine_rig
from partpose.services.stereo.candidates import Candidate
from partpose.services.stereo.challenge import Verdict
from partpose.services.stereo.localization import localize_all, locate, vacancy
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.scene import Sight, look
from partpose.services.stereo.search import Pool
from partpose.services.stereo.selection import decide
from partpose.services.stereo.verification import detection
from partpose.services.stopwatch import Stopwatch

MOST_REJECTED = 3
CALIBRATING_SCORE = 0.2  # a rig that is off lowers every score, so parts this likely may correct it


def recognise(pair: StereoPair, models: Sequence[StereoModel], search: Search) -> Findings:
    """Which of these parts are in the pair, and where?"""

    def find(sight: Sight) -> list[Candidate]:
        return [verdict.best for verdict in _search(Pool(sight, models, search))]

    watch = Stopwatch()
    pair, sight = _prepare(pair, search, find)
    watch.lap("edges")
    pool = Pool(sight, models, search, watch)
    verdicts = _search(pool)
    watch.lap("decide")
    if not search.expired():
        diagnosis.check_pair(pair, sight, [verdict.best for verdict in verdicts], find)
    listed, short, taken = [], [], Counter[str]()
    for verdict in sorted(verdicts, key=lambda v: -v.best.score):
        name = verdict.best.model.part.name
        taken[name] += 1
        if verdict.best.score < search.min_score:
            short.append(verdict)
        elif search.counts is None or taken[name] <= search.counts[name]:
            listed.append(verdict)
    detections, rejected = (
        [detection(*verdict, sight) for verdict in some] for some in (listed, short[:MOST_REJECTED])
    )
    findings = _conclude(pair, sight, search, detections, watch)
    findings.rejected, findings.stats = rejected, findings.stats | pool.stats
    return findings


def localize(pair: StereoPair, models: Sequence[StereoModel], starts: Sequence[Start], search: Search) -> Findings:
    """Refine rough poses: one detection for each, in order."""
    watch, named = Stopwatch(), {model.part.name: model for model in models}
    placed = [(named[start.model], start.T_camera_part) for start in starts]

    def find(sight: Sight) -> list[Candidate]:
        return parallel(lambda start: locate(*start, sight), placed)

    pair, sight = _prepare(pair, search, find)
    watch.lap("edges")
    verdicts, detections = localize_all(placed, sight, search), []
    if not search.expired():
        diagnosis.check_pair(pair, sight, [verdict.best for verdict in verdicts if verdict], find)
    for (model, T), verdict in zip(placed, verdicts, strict=True):
        if verdict is None:
            unknown, reason = np.diag([model.wire.diameter**2 / 4] * 3 + [1.0] * 3), "The deadline passed first."
            detections.append(Detection(model.part.name, T, 0.0, unknown, 0.0, reason=reason))
        else:
            detections.append(detection(*verdict, sight))
            detections[-1].vacancy = vacancy(model, T, verdict.best, sight)
    watch.lap("localize")
    findings = _conclude(pair, sight, search, detections, watch)
    findings.stats["verifications"] = len(starts)
    return findings


def _search(pool: Pool) -> list[Verdict]:
    if pool.sight.matches is None:
        raise InputError(
            "These cameras look from directions too different to match edges across, so parts cannot be "
            "recognised. Send rough poses to /v1/localizations, or mount the cameras side by side."
        )
    pool.fill()
    return decide(pool.candidates, pool.passed_over, pool.sight, pool.search)


def _prepare(pair: StereoPair, search: Search, find: diagnosis.Finder) -> tuple[StereoPair, Sight]:
    """Analyse the pair; if the cameras are to be refined, again once the parts that `find` gives have done that."""
    diagnosis.check_images(pair)
    sight = look(pair)
    if not search.refine_camera or search.expired():
        return pair, sight
    for _ in range(2):  # a tilt, then a roll
        if (T := diagnosis.likeliest_rig(sight)) is sight.T_right_left:
            break
        sight = look(pair := replace(pair, rig=replace(pair.rig, T_right_left=T)))
    parts = [candidate for candidate in find(sight) if candidate.score >= CALIBRATING_SCORE]
    pair = replace(pair, rig=refine_rig(pair.rig, sight, parts))
    return pair, look(pair)


def _conclude(
    pair: StereoPair, sight: Sight, search: Search, detections: list[Detection], watch: Stopwatch
) -> Findings:
    timed_out, sure = search.expired(), any(found.score >= LIST_SCORE for found in detections)
    points, found = len(sight.eyes[0].points), sight.primitives
    outcome: Outcome = "timed_out" if timed_out else "found" if sure else "no_match" if points else "no_data"
    stats: dict[str, int | float] = {
        "points": points,
        "matched_points": int(np.count_nonzero(found.measured)),
        "lines": len(found.lines),
        "circles": len(found.circles),
    }
    watch.lap("report")
    camera = to_native(pair.rig) if search.refine_camera else None
    return Findings(outcome, detections, [], stats, watch.timings_ms, camera)
