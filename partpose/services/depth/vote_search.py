"""The second source of poses: pair voting, on what the planar faces have left unexplained."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from partpose.services.depth.model import REACH, STEP, RangeModel
from partpose.services.depth.sampling import sample_scan
from partpose.services.depth.scan import FREE
from partpose.services.depth.surroundings import WIDEST_ROW
from partpose.services.depth.view import View
from partpose.services.geometry.poses import transform
from partpose.services.geometry.thinning import spread
from partpose.services.jit import parallel, thread_count
from partpose.services.matching.voting import SURFACE, Samples, find_pairs, vote
from partpose.services.recognise.channel import NOBODY, Candidate, Progress, Proposals

SIZE_CLASS = 1.6  # parts within this ratio of size share their samples
WIDEST_SPACING = 0.45  # of the diameter, between references: coarse first, as most parts fall to their first vote
CLOSEST_SPACING = 0.07  # a part that is nine tenths hidden still gets one
CLOSE_SPACING = 0.17  # from here on, only the models that have turned up vote, and only beside their finds
BESIDE = 0.8  # diameters
SPACING_RATIO = 0.55
TRIES = 3
LONG_PLANE = 0.7  # diameters
EVERY_MODEL = 3  # after the first references, models that have not turned up vote only in every third wave
SETTLED = 4  # sure parts, from which that holds for the first references too
NOISIEST = 0.022  # of the diameter: beyond the depth where the noise is this large, any lump fits a part
WAVE = 64  # references
MOST_REFERENCES = 3000
PEAKS_PER_REFERENCE = 32
PEAKS_PER_MODEL = 4, 11
LEAST_PROSPECT = -4.0  # log odds
POSES_PER_REFERENCE = 4


def size_classes(models: Sequence[RangeModel]) -> Iterator[list[RangeModel]]:
    """Groups of like size, the largest parts first."""
    left = sorted(models, key=lambda model: -model.diameter)
    while left:
        group = [model for model in left if model.diameter * SIZE_CLASS > left[0].diameter]
        left = left[len(group) :]
        yield group


class Ballot:
    """The samples of a view on which one class of sizes votes, and which of them were references so far."""

    def __init__(self, view: View, T_scan_channel: np.ndarray, group: list[RangeModel]) -> None:
        scan, largest = view.scan, group[0].diameter
        fitting = scan.spans < WIDEST_ROW * 2 * largest
        furthest = scan.noise[1] * math.sqrt(max(NOISIEST * largest / scan.noise[0], 1.5))
        wanted = (scan.labels == FREE) & (scan.owners == NOBODY) & fitting & (scan.cells < furthest)
        self.view, self.T_scan_channel, self.group = view, T_scan_channel, group
        self.samples, self.cells = sample_scan(scan, wanted, STEP * group[-1].diameter)
        long = scan.spans.ravel()[self.cells] > LONG_PLANE * group[-1].diameter
        self.homes, self.used = np.where(long, view.planes.ravel()[self.cells], -1), np.zeros(len(self.cells), bool)
        self.wave_count = self.passes = 0

    def waves(self, spacing: float, progress: Progress) -> Iterator[list[Proposals]]:
        """Vote from new references `spacing` apart, passing over what has been explained meanwhile."""
        waiting, close = self._references(spacing), spacing < CLOSE_SPACING * self.group[0].diameter
        close &= not progress.counted  # a count that is not met says that there is more to find
        if close:
            waiting = waiting[self._near(self.samples.points[waiting], progress.plausible)]
        while self.used.sum() < MOST_REFERENCES:
            free, models = self._free(), [model for model in progress.wanted() if model in self.group]
            self.wave_count += 1
            settled = (self.passes and progress.likely) or len(progress.sure) >= SETTLED
            if close or (settled and self.wave_count % EVERY_MODEL and not progress.counted):
                models = [model for model in models if model in progress.likely]
            waiting = waiting[free[waiting] & ~self.used[waiting]]
            if not len(waiting) or (close and not models):
                break
            wave = waiting if len(waiting) <= WAVE else waiting[: 2 * WAVE : 2]
            self.used[wave] = True
            if not models:
                continue
            yield cast_votes(
                self.view,
                models,
                _rows(self.samples, wave),
                _rows(self.samples, np.flatnonzero(free)),
                np.zeros_like(wave),
                LEAST_PROSPECT - progress.leniency(),
            )

        self.passes += 1

    def _near(self, points: np.ndarray, found: Sequence[Candidate]) -> np.ndarray:
        """Which points lie beside a plausible part of this class."""
        centres = [c.T[:3, 3] for c in found if c.model in self.group]
        if not centres or not len(points):
            return np.zeros(len(points), bool)
        tree = cKDTree(transform(self.T_scan_channel, np.array(centres)))
        return np.isfinite(tree.query(points, distance_upper_bound=BESIDE * self.group[0].diameter)[0])

    def _free(self) -> np.ndarray:
        return self.view.scan.owners.ravel()[self.cells] == NOBODY

    def _references(self, spacing: float) -> np.ndarray:
        """Those nearest to the sensor first. A long plane gets a few, and more for as long as it yields parts."""
        samples, used, homes, free = self.samples, self.used, self.homes, self._free()
        size, voted = homes.max(initial=0) + 2, used & (homes >= 0)
        vain, fruitful = (np.bincount(homes[voted & (free == which)], minlength=size) for which in (True, False))
        open_ = np.flatnonzero((samples.kinds == SURFACE) & free & (used | (vain < TRIES * (1 + 3 * fruitful))[homes]))
        open_ = open_[np.argsort(~used[open_], kind="stable")]
        chosen = open_[spread(samples.points[open_], samples.directions[open_], spacing)]
        return chosen[np.argsort(samples.points[chosen, 2], kind="stable")]


def vote_on_the_rest(
    view: View, T_scan_channel: np.ndarray, progress: Progress, stats: dict[str, int | float]
) -> Iterator[list[Proposals]]:
    """Vote from ever closer references, for every class of sizes in turn."""
    groups = size_classes([model for model in progress.wanted() if model in view.models])
    ballots = parallel(partial(Ballot, view, T_scan_channel), groups)
    spacing = WIDEST_SPACING
    while spacing > CLOSEST_SPACING:
        for ballot in ballots:
            yield from ballot.waves(spacing * math.sqrt(ballot.group[0].diameter * ballot.group[-1].diameter), progress)
        spacing *= SPACING_RATIO
    stats["references"] = stats.get("references", 0) + sum(int(ballot.used.sum()) for ballot in ballots)


def vote_instead(view: View, believed: Mapping[int, Candidate]) -> list[Proposals]:
    """Let every model of a like size vote on each believed part, in case another explains its data as well."""
    waves = parallel(partial(_vote_on_believed, view, believed), size_classes(view.models))
    return [batch for wave in waves for batch in wave]


def _vote_on_believed(view: View, believed: Mapping[int, Candidate], group: list[RangeModel]) -> list[Proposals]:
    scan, low, high = view.scan, group[-1].diameter / SIZE_CLASS, group[0].diameter * SIZE_CLASS
    numbers = [number for number, c in believed.items() if low < c.model.diameter < high and c.log_odds > 0]
    if not numbers:
        return []
    samples, cells = sample_scan(scan, scan.owners != NOBODY, STEP * group[-1].diameter)
    owners, references = np.where(samples.kinds == SURFACE, scan.owners.ravel()[cells], NOBODY).astype(np.int64), []
    for number in numbers:
        if len(mine := np.flatnonzero(owners == number)):
            points = samples.points[mine[: len(mine) // 2 + 1]]  # those on smooth surfaces come first
            references.append(mine[np.argmin(np.sum((points - samples.points[mine].mean(axis=0)) ** 2, axis=1))])
    if not references:
        return []
    return cast_votes(view, group, _rows(samples, np.array(references)), samples, owners[references], LEAST_PROSPECT)


def cast_votes(
    view: View, models: Sequence[RangeModel], references: Samples, partners: Samples, owns: np.ndarray, least: float
) -> list[Proposals]:
    """A few poses for each reference, over all the models. A glance ranks the peaks far better than their votes do."""
    peaks = int(np.clip(PEAKS_PER_REFERENCE // len(models), *PEAKS_PER_MODEL))
    reach = REACH * max(model.diameter for model in models)

    def count(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs, own = find_pairs(_rows(references, chunk), partners, reach), owns[chunk].repeat(peaks)
        poses = [vote(model.table, pairs, peaks)[0] for model in models]
        prospects = [
            view.prospect(Proposals(model, voted.reshape(-1, 4, 4), own), rough=True)
            for model, voted in zip(models, poses, strict=True)
        ]
        return np.stack(poses, axis=1), np.reshape(prospects, (len(models), -1, peaks)).swapaxes(0, 1)

    chunks = np.array_split(np.arange(len(owns)), thread_count())
    poses, prospects = map(np.concatenate, zip(*parallel(count, chunks), strict=True))
    prospects[poses[..., 3, 3] == 0] = -np.inf
    ranks = np.argsort(np.argsort(-prospects.reshape(len(owns), -1), axis=1, kind="stable"), axis=1)
    kept = (prospects > least) & (ranks.reshape(prospects.shape) < POSES_PER_REFERENCE)
    return [
        Proposals(models[m], poses[:, m][kept[:, m]], owns[np.nonzero(kept[:, m])[0]])
        for m in np.flatnonzero(kept.any(axis=(0, 2))).tolist()
    ]


def _rows(samples: Samples, rows: np.ndarray) -> Samples:
    return Samples(*(column.take(rows, axis=0) for column in samples))
