"""The search of a scene: the likeliest hypotheses are fitted first, and what they explain leaves the search."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from partpose.services.jit import parallel
from partpose.services.matching.sameness import same_place
from partpose.services.results import Search
from partpose.services.stereo.alignment import FIT_PX, support
from partpose.services.stereo.candidates import Candidate, believe, refine
from partpose.services.stereo.hypotheses import Hypothesis, from_configurations, from_votes
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.region import within
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import NOBODY, Cover
from partpose.services.stopwatch import Stopwatch

Source = Callable[[Sight, Sequence[StereoModel], np.ndarray, Cover], list[Hypothesis]]

MOST_VOTES = 2
BATCH = 6  # fitted side by side; fixed, so that the answer does not depend on the number of threads
MOST_BATCHES = 12  # from one source
PATIENCE = 2  # batches in a row with nothing sure, after which a source is left
SURE = 0.8  # a candidate with this score takes its edges out of the search
OWN_EDGES = 0.7  # if this share of them is still free
STILL_SUPPORTED = 0.75  # a hypothesis is dropped once others have claimed more of its support than this leaves
SAME_FIT = 0.025  # of the diameter


class Pool:
    """The candidates of one job."""

    def __init__(
        self, sight: Sight, models: Sequence[StereoModel], search: Search, watch: Stopwatch | None = None
    ) -> None:
        self.watch = watch or Stopwatch()
        self.sight, self.models, self.search = sight, models, search
        self.cover = Cover.empty(sight.eyes)
        self.candidates: list[Candidate] = []
        self.sure: list[Candidate] = []
        self.passed_over: list[Hypothesis] = []  # their edges went to another first
        self.stats = Counter[str]()
        self._tried: list[Hypothesis] = []
        self._in_region = within(search.roi, sight.primitives.points)

    def fill(self) -> None:
        """Lines and circles explain what they can, and voting works on the rest for as long as it finds more."""
        self._draw_on(from_configurations)
        self.watch.lap("lines_and_circles")
        for _ in range(MOST_VOTES):
            if not self._draw_on(from_votes):
                break
        self.watch.lap("voting")

    def _draw_on(self, source: Source) -> bool:
        """Fit the best of what a source proposes from the edges still free. Says whether anything sure came of it."""
        models, before = self._wanted(), len(self.sure)
        if not models or self.search.expired():
            return False
        free = self._in_region & (self.cover.claims[0, : len(self._in_region)] == NOBODY)
        queue = sorted(source(self.sight, models, free, self.cover), key=lambda h: h.merit)
        self.stats["hypotheses"] += len(queue)
        idle = 0
        for _ in range(MOST_BATCHES):
            if not queue or idle == PATIENCE or self.search.expired():
                break
            idle = 0 if self._fit(self._next_batch(queue)) else idle + 1
        self.passed_over += queue
        return len(self.sure) > before

    def _wanted(self) -> list[StereoModel]:
        counts, found = self.search.counts, Counter(c.model for c in self.sure)
        return [model for model in self.models if counts is None or found[model] < counts[model.part.name]]

    def _next_batch(self, queue: list[Hypothesis]) -> list[Hypothesis]:
        """Hypotheses from the end of the queue, no two of them in one place: the second may not be needed."""
        batch: list[Hypothesis] = []
        waiting = []
        while queue and len(batch) < BATCH:
            h = queue.pop()
            wire, limit = h.model.wire, SAME_FIT * h.model.wire.diameter
            if any(math.dist(h.centre, other.centre) < 0.3 * wire.diameter for other in batch):
                waiting.append(h)
            elif (
                support(wire, self.sight.eyes, h.T[None], 70, self.cover, NOBODY, FIT_PX)[0, 0]
                < STILL_SUPPORTED * h.share
            ):
                self.passed_over.append(h)
            elif not any(
                old.model is h.model
                and math.dist(h.centre, old.centre) < limit
                and same_place(h.model.probes, h.T, old.T, limit)
                for old in self._tried
            ):
                batch.append(h)
        queue += waiting[::-1]
        self._tried += batch
        return batch

    def _fit(self, batch: list[Hypothesis]) -> bool:
        fitted, before = parallel(lambda h: refine(h.model, h.T, self.sight, self.cover), batch), len(self.sure)
        self.stats["verifications"] += len(fitted)
        for candidate in sorted(fitted, key=lambda c: -c.gain):
            if not within(self.search.roi, candidate.T[None, :3, 3])[0] or not candidate.explained.any():
                continue
            self.candidates.append(candidate)
            claims = self.cover.claims[0, np.flatnonzero(candidate.explained)]
            if candidate.score >= SURE and np.mean(claims == NOBODY) > OWN_EDGES:
                self.sure.append(candidate)
                believe(candidate, self.sight, self.cover, len(self.sure))
        return len(self.sure) > before
