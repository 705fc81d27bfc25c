"""The candidates of one search. Data that a sure one explains leaves the search."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from partpose.services.geometry.box import Box
from partpose.services.jit import kernel
from partpose.services.model.known import SAME_PLACE
from partpose.services.model.sameness import distinct
from partpose.services.recognise.alternatives import restarts_of
from partpose.services.recognise.channel import NOBODY, Candidate, Channel, Proposals
from partpose.services.recognise.choice import SHARED
from partpose.services.recognise.fit import align, examine, merged, reconsider
from partpose.services.results import Search

SURE = 2.0  # log odds
LIKELY = -1.0
PLAUSIBLE = -4.0  # log odds from which a restart may lead to the part
WORTH_A_LOOK, WORTH_A_RESTART = -3.0, -5.0  # prospects
LENIENCY, FREE_LOOKS = 3.0, 16  # so that a sparse scene of unusual parts is searched well
LOOKS = 3  # at one place, in one wave
PLACE = 0.25  # of the diameter: poses whose centres lie nearer are looked at in turn, as one may explain the other away
CLOSE_BEHIND = 2.0  # the best prospect at a place


class Pool:
    def __init__(self, channel: Channel, search: Search, roi: Box | None) -> None:
        self.channel, self.search, self.roi = channel, search, roi
        self.candidates: list[Candidate] = []
        self.sure: list[Candidate] = []
        self.plausible: list[Candidate] = []
        self.counted = search.counts is not None
        self.likely: set[Any] = set()
        channel.stats |= {"aligned": 0, "verifications": 0}
        self._tried: dict[Any, np.ndarray] = {}
        self._restarted: list[Candidate] = []

    def wanted(self) -> list[Any]:
        counts, found = self.search.counts, Counter(candidate.model for candidate in self.sure)
        return [model for model in self.channel.models if counts is None or found[model] < counts[model.name]]

    def leniency(self) -> float:
        return LENIENCY * (self.channel.stats["verifications"] < FREE_LOOKS)

    def weigh(self, source: str, proposals: Sequence[Proposals]) -> None:
        """Examine the most promising proposals, and then the restarts of those that turn out plausible but not sure."""
        found = self._look(source, merged(proposals))
        doubtful = [c for c in found if PLAUSIBLE < c.log_odds < SURE]
        doubtful = [reconsider(self.channel, c, NOBODY) for c in doubtful]
        restarts = []
        for candidate in sorted(doubtful, key=lambda c: -c.log_odds):
            if candidate.log_odds > PLAUSIBLE and not any(_outdone(candidate, other) for other in self._restarted):
                self._restarted.append(candidate)
                restarts.append(Proposals.of(candidate.model, restarts_of(candidate.model, candidate.T)))
        likely = [batch.only(self.channel.prospect(batch, rough=True) > WORTH_A_RESTART) for batch in merged(restarts)]
        self._look(source, likely)

    def claim_again(self) -> None:
        """Go on from where the search stood, after others have used the channel's claims."""
        self.channel.release()
        for number, candidate in enumerate(self.sure, 1):
            self.channel.claim(candidate, number)

    def _look(self, source: str, batches: list[Proposals]) -> list[Candidate]:
        self.channel.stats["aligned"] += sum(len(batch.poses) for batch in batches)
        prospects, found = align(self.channel, batches, self.channel.prospect), []
        for _ in range(LOOKS):
            kept = [self._untried(batch, each) for batch, each in zip(batches, prospects, strict=True)]
            prospects = [each[rows] for each, rows in zip(prospects, kept, strict=True) if len(rows)]
            batches = [batch.only(rows) for batch, rows in zip(batches, kept, strict=True) if len(rows)]
            if not batches:
                break
            turns, sure = _turns(batches, prospects), len(self.sure)
            found += self._examine(source, [b.only(turn == NOW) for b, turn in zip(batches, turns, strict=True)])
            batches = [batch.only(turn == LATER) for batch, turn in zip(batches, turns, strict=True)]
            prospects = [each[turn == LATER] for each, turn in zip(prospects, turns, strict=True)]
            if len(self.sure) > sure:
                prospects = [self.channel.prospect(batch) for batch in batches]
        return found

    def _untried(self, batch: Proposals, prospects: np.ndarray) -> np.ndarray:
        """The rows worth a look, best first, at which no pose was examined before."""
        rows = np.argsort(-prospects, kind="stable")[: np.count_nonzero(prospects > WORTH_A_LOOK - self.leniency())]
        tried = self._tried.setdefault(batch.model, batch.poses[:0])
        return rows[distinct(batch.model.probes, batch.poses[rows], tried, SAME_PLACE * batch.model.diameter)]

    def _examine(self, source: str, batches: list[Proposals]) -> list[Candidate]:
        for model, poses, _ in batches:
            self._tried[model] = np.concatenate([self._tried[model], poses])
        found = [candidate for some in examine(self.channel, batches, source) for candidate in some]
        self.channel.stats["verifications"] += len(found)
        found = [c for c in found if self.roi is None or self.roi.holds(c.T[None, :3, 3])[0]]
        self.candidates += found
        self.plausible += [c for c in found if c.log_odds > PLAUSIBLE]
        self.likely |= {c.model for c in found if c.log_odds > LIKELY}
        before = len(self.sure)
        for candidate in sorted((c for c in found if c.log_odds >= SURE), key=lambda c: -c.log_odds):
            if len(self.sure) > before:
                candidate = reconsider(self.channel, candidate, NOBODY)
            if candidate.log_odds >= SURE and candidate.evidence.shared < SHARED:
                self.sure.append(candidate)
                self.channel.claim(candidate, len(self.sure))
        return found


def _outdone(candidate: Candidate, other: Candidate) -> bool:
    """Whether the restarts of `other` have covered this candidate's."""
    if other.model is not candidate.model or other.log_odds < candidate.log_odds - 1:
        return False
    shift = candidate.T[:3, 3] - other.T[:3, 3]
    return bool(shift @ shift < (PLACE * candidate.model.diameter) ** 2)


NOW, LATER, NEVER = range(3)


def _turns(batches: list[Proposals], prospects: list[np.ndarray]) -> list[np.ndarray]:
    """When to examine each pose."""
    sizes = [len(batch.poses) for batch in batches]
    centres = np.concatenate([batch.poses[:, :3, 3] for batch in batches])
    reaches, joined = np.repeat([PLACE * batch.model.diameter for batch in batches], sizes), np.concatenate(prospects)
    turns = _best_at_each_place(centres, reaches, joined, np.argsort(-joined, kind="stable"))
    return np.split(turns, np.cumsum(sizes)[:-1])


@kernel
def _best_at_each_place(
    centres: np.ndarray, reaches: np.ndarray, prospects: np.ndarray, order: np.ndarray
) -> np.ndarray:
    turns, best, count = np.full(len(order), NOW), np.empty(len(order), np.int64), 0
    for i in order:
        for j in best[:count]:
            x, y, z = centres[i, 0] - centres[j, 0], centres[i, 1] - centres[j, 1], centres[i, 2] - centres[j, 2]
            if x * x + y * y + z * z < reaches[i] * reaches[j]:
                turns[i] = LATER if prospects[i] > prospects[j] - CLOSE_BEHIND else NEVER
                break
        if turns[i] == NOW:
            best[count], count = i, count + 1
    return turns
