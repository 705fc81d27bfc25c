"""The candidates of one search. Data that a sure one explains leaves the search."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partpose.services.jit import parallel, thread_count
from partpose.services.matching.sameness import distinct
from partpose.services.ranging.candidate import Candidate, examine
from partpose.services.ranging.model import RangeModel
from partpose.services.ranging.planar import Matches
from partpose.services.ranging.refinement import CLOSE, ROUGH, glance, promise, refine
from partpose.services.ranging.regions import Patches
from partpose.services.ranging.scan import EXPLAINED, FREE, Scan
from partpose.services.ranging.setting import Setting
from partpose.services.results import ACCEPT_SCORE, Search

SAME_PLACE = 0.04  # of the diameter: poses closer than this are one, and a robot could use either
GLANCE = 96, 48, 0.004  # surface points, outline points, and the slack after rough refinement, in diameters
WORTH_A_LOOK = 0.06  # the promise of a part that is nine tenths hidden
CLOSE_BEHIND = 0.85  # of the best promise at a seed: such a pose may be the better one, or a rival
NOISE_PROMISE = 14.0  # times the noise in diameters: about what a lump of clutter gets
PLAUSIBLE = 0.2
OUTDONE = 0.75  # of the promise of the last plausible candidate that fills a count
LOOKS_PER_SEED = 3
NO_POSES = np.zeros((0, 4, 4))
FUNNEL = "regions", "possible_matches", "hypotheses", "matches_on", "cliques", "verifications", "references", "refined"
SHARED = 0.25  # of the smaller one's data: two parts cannot both explain so much of it


class Proposals(NamedTuple):
    """Rough poses of one model, each from a place in the scan."""

    model: RangeModel
    poses: np.ndarray  # (N, 4, 4)
    seeds: np.ndarray  # (N,) flat cell indices


class Pool:
    def __init__(self, setting: Setting, search: Search) -> None:
        self.setting, self.search = setting, search
        self.scan = setting.scan._replace(labels=setting.scan.labels.copy())  # the one that shows what is explained
        self.stats: dict[str, int | float] = dict.fromkeys(FUNNEL, 0)
        self.candidates: list[Candidate] = []
        self.sure: list[Candidate] = []
        self.labels = self.scan.labels.ravel()
        self.flat: tuple[Patches, np.ndarray, list[Matches]] | None = None  # regions, a cell of each, and their matches
        self.spoken_for = np.zeros(
            len(self.labels), bool
        )  # cells of plausible candidates: not worth the closest references
        self._promises: dict[str, list[float]] = {}  # of those candidates
        self._tried: dict[str, np.ndarray] = {}

    def wanted(self) -> list[RangeModel]:
        """The models of which more may be found."""
        counts, found = self.search.counts, Counter(candidate.model.name for candidate in self.sure)
        return [model for model in self.setting.models if counts is None or found[model.name] < counts[model.name]]

    def short(self, model: RangeModel) -> bool:
        """Whether a model lacks even plausible candidates for its count."""
        return self.search.counts is None or len(self._promises.get(model.name, [])) < self.search.counts[model.name]

    def weigh(self, proposals: Sequence[Proposals], source: str, to_beat: dict[int, float] | None = None) -> None:
        """Refine all proposals roughly, then examine the most promising at each seed.

        With `to_beat` they compete for data that is explained already, with this promise at each seed.
        """
        scan = self.scan if to_beat is None else self.setting.scan
        proposals = [batch for batch in proposals if len(batch.poses)]
        if not proposals:
            return
        cuts = thread_count() if len(proposals) < 2 * thread_count() else 1
        pieces = [(batch.model, poses) for batch in proposals for poses in np.array_split(batch.poses, cuts)]
        promises = np.concatenate(parallel(lambda piece: _rough(scan, *piece), pieces))
        poses, seeds = np.concatenate([b.poses for b in proposals]), np.concatenate([b.seeds for b in proposals])
        models = [batch.model for batch in proposals for _ in batch.poses]
        self.stats["refined"] += len(poses)
        order = np.argsort(-promises, kind="stable")
        queues: dict[int, list[int]] = {}
        bests, bars = dict(to_beat or {}), {batch.model: self._bar(batch.model) for batch in proposals}
        for index in order[promises[order] > 0].tolist():
            if promises[index] > bars[models[index]] and promises[index] > CLOSE_BEHIND * bests.setdefault(
                seeds[index], promises[index]
            ):
                queues.setdefault(seeds[index], []).append(index)
        for _ in range(LOOKS_PER_SEED):
            turn = []
            for seed, queue in queues.items():
                while queue and (self.labels[seed] == FREE or to_beat):
                    index = queue.pop(0)
                    if self._is_new(models[index], poses[index]):
                        turn.append(index)
                        break
            looked = parallel(lambda index: self._close(scan, models[index], poses[index]), turn)
            for candidate in sorted(looked, key=lambda c: -c.gain):
                candidate.source = source
                self.add(candidate)

    def add(self, candidate: Candidate) -> None:
        if not self.setting.surroundings.holds(candidate.T_camera_part[:3, 3]) or not len(candidate.tally.matched):
            return
        self.candidates.append(candidate)
        cells = candidate.tally.explained
        if candidate.score >= PLAUSIBLE and np.mean(self.spoken_for[candidate.tally.matched]) < SHARED:
            self.spoken_for[cells] = True
            self._promises.setdefault(candidate.model.name, []).append(candidate.promise)
        if candidate.score >= ACCEPT_SCORE and np.mean(self.labels[candidate.tally.matched] == EXPLAINED) < SHARED:
            self.sure.append(candidate)
            self.labels[cells[self.labels[cells] == FREE]] = EXPLAINED

    def _bar(self, model: RangeModel) -> float:
        """The promise below which a pose is not examined. Noise lends promise to anything, and a count may be met."""
        bar = max(WORTH_A_LOOK, NOISE_PROMISE * self.scan.noise[0] / model.diameter)
        count, held = (self.search.counts or {}).get(model.name, 0), self._promises.get(model.name, [])
        return max(bar, OUTDONE * sorted(held)[-count]) if 0 < count <= len(held) else bar

    def untried(self, model: RangeModel, poses: np.ndarray, within: float = SAME_PLACE) -> np.ndarray:
        """Which of (N, 4, 4) poses lie apart, by so many diameters, from all that were examined and from each other."""
        return distinct(model.probes, poses, self._tried.get(model.name, NO_POSES), within * model.diameter)

    def _is_new(self, model: RangeModel, T_camera_part: np.ndarray) -> bool:
        """Whether no pose was examined at this place before. From now on one was."""
        new = bool(self.untried(model, T_camera_part[None])[0])
        if new:
            self._tried[model.name] = np.concatenate([self._tried.get(model.name, NO_POSES), T_camera_part[None]])
        return new

    def _close(self, scan: Scan, model: RangeModel, T_camera_part: np.ndarray) -> Candidate:
        refine(scan, model.template, T_camera_part[None], CLOSE)
        return examine(self.setting.scan, self.setting.surroundings, model, T_camera_part)


def _rough(scan: Scan, model: RangeModel, poses: np.ndarray) -> np.ndarray:
    refine(scan, model.template, poses, ROUGH)
    return promise(glance(scan, model.template, poses, *GLANCE))
