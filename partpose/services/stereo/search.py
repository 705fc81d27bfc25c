"""The search of a scene: the likeliest hypotheses are fitted first, and what they explain leaves the search."""

import time
from collections.abc import Sequence

import numpy as np

from partpose.services.jit import parallel
from partpose.services.results import Search
from partpose.services.stereo.alignment import support
from partpose.services.stereo.candidates import refine
from partpose.services.stereo.hypotheses import Hypothesis, hypothesise
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.projection import in_view, project
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.selection import select
from partpose.services.stereo.stencils import explained_points

PASSES = 2
BATCH = 8  # fitted side by side; fixed, so that the answer does not depend on the number of threads
MOST_FITS = 48  # in one pass
SURE = 0.8  # a candidate with this score takes its edges out of the search
TAKEN_WORTH = 0.25


def search_scene(sight: Sight, models: Sequence[StereoModel], search: Search):
    worth, candidates, sure = sight.unit_worth.copy(), [], []
    timings = {"hyp": 0.0, "fit": 0.0, "n": 0}
    for _ in range(PASSES):
        t0 = time.perf_counter()
        queue = hypothesise(sight, models, worth[0, : len(sight.depths)] == 1, worth)
        t1 = time.perf_counter()
        for _ in range(MOST_FITS // BATCH):
            batch, queue = _next_batch(queue, sight, worth)
            fitted = parallel(lambda h: refine(h.model, h.T, sight, 0.0, sure), batch)
            candidates += fitted
            timings["n"] += len(fitted) / 1000
            for candidate in sorted(fitted, key=lambda c: -c.gain):
                if candidate.evidence.score >= SURE and worth[0, : len(sight.depths)][candidate.explained].mean() > 0.7:
                    sure.append(candidate)
                    for side, eye in enumerate(sight.eyes):
                        wire = candidate.model.wire
                        rows = project(wire, in_view(wire, eye, candidate.T), eye, candidate.T, candidate.fit.rounding)
                        worth[side, : len(eye.points)][explained_points(rows, eye)] = TAKEN_WORTH
        timings["hyp"] += t1 - t0
        timings["fit"] += time.perf_counter() - t1
    return select([c for c in candidates if c.gain > 0]), timings


def _next_batch(queue: list[Hypothesis], sight: Sight, worth: np.ndarray) -> tuple[list[Hypothesis], list[Hypothesis]]:
    batch = []
    for number, h in enumerate(queue):
        if len(batch) == BATCH:
            return batch, queue[number:]
        share = support(h.model.wire, sight.eyes, h.T[None], 180, worth)[0, 0]
        if share > 0.75 * h.share:
            batch.append(h)
    return batch, []
