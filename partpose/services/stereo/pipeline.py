"""Recognition and localization in a stereo pair, from end to end."""

import time
from collections import Counter
from collections.abc import Sequence

from partpose.services.jit import parallel
from partpose.services.observations import StereoPair
from partpose.services.results import Findings, Search, Start
from partpose.services.stereo.localization import locate
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.scene import look
from partpose.services.stereo.search import search_scene
from partpose.services.stereo.selection import settle
from partpose.services.stereo.verification import detection


def recognise(pair: StereoPair, models: Sequence[StereoModel], search: Search) -> Findings:
    """Which of these parts are in the pair, and where?"""
    t0 = time.perf_counter()
    sight = look(pair)
    t1 = time.perf_counter()
    chosen, timings = search_scene(sight, models, search)
    t2 = time.perf_counter()

    def finish(entry):
        candidate, losers = entry
        others = [other for other, _ in chosen if other is not candidate and other.evidence.score > 0.3]
        best, rivals = settle(candidate, losers, others, sight)
        d = detection(best, rivals, sight)
        return d

    detections = sorted(parallel(finish, chosen), key=lambda d: -d.score)
    listed, taken = [], Counter[str]()
    for found in detections:
        taken[found.model] += 1
        if found.score >= search.min_score and (search.counts is None or taken[found.model] <= search.counts[found.model]):
            listed.append(found)
    timings |= {"look": t1 - t0, "settle": time.perf_counter() - t2}
    return Findings("found" if listed else "no_match", listed, timings_ms=timings)


def localize(pair: StereoPair, models: Sequence[StereoModel], starts: Sequence[Start], search: Search) -> Findings:
    """Refine rough poses: one detection for each, in order."""
    sight, named = look(pair), {model.part.name: model for model in models}
    detections = [detection(locate(named[s.model], s.T_camera_part, sight), [], sight) for s in starts]
    return Findings("found" if any(d.score >= search.min_score for d in detections) else "no_match", detections)
