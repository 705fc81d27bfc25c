"""Poses worth fitting: from pair voting on 3-D edge points, sifted by a quick alignment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partpose.services.geometry.thinning import spread
from partpose.services.jit import parallel
from partpose.services.matching import voting
from partpose.services.matching.sameness import distinct
from partpose.services.stereo.alignment import align, support
from partpose.services.stereo.edges import STRENGTH
from partpose.services.stereo.model import VOTE_STEP, StereoModel
from partpose.services.stereo.scene import Sight

SIZE_RATIO = 2.4  # parts within this of each other in size share their samples of the scene
MOST_SAMPLES = 2500
MOST_REFERENCES = 250
PEAKS = 3
SIZE_PX = (20.0, 2000.0)  # a part smaller than this in the image has no shape, and a larger one is not in view
# Each stage: how many of the best poses go in, samples per image, and the reach of each round
STAGES = ((240, 40, np.array([0.07, 0.05, 0.03])), (50, 90, np.array([0.04, 0.025, 0.015, 0.01])))
SAME_PLACE = 0.06  # of the diameter
LEAST_SUPPORT = 0.25


@dataclass(frozen=True, eq=False)
class Hypothesis:
    model: StereoModel
    T: np.ndarray
    share: float  # of its wireframe that lies on edges not yet explained
    merit: float


def hypothesise(sight: Sight, models: Sequence[StereoModel], free: np.ndarray, worth: np.ndarray) -> list[Hypothesis]:
    """Hypotheses from the `free` edge points of the left image, best first."""
    usable = np.flatnonzero(free & np.isfinite(sight.depths))[::2]
    usable = usable[np.argsort(-np.minimum(sight.eyes[0].points[usable, STRENGTH] / sight.eyes[0].noise, 12).astype(int), kind="stable")]
    jobs = []
    for group in _by_size(models):
        pairs = _pairs(sight, usable, group)
        jobs += [(model, pairs) for model in group]

    def propose(job: tuple[StereoModel, voting.Pairs]) -> tuple[StereoModel, np.ndarray]:
        poses, votes = voting.vote(job[0].table, job[1], PEAKS)
        order = np.argsort(-votes.ravel(), kind="stable")[: np.count_nonzero(votes)]
        return job[0], poses.reshape(-1, 4, 4)[order]

    found = parallel(lambda job: sift(*propose(job), sight, worth, max(1.0, 3 / len(models))), jobs)
    return sorted((h for some in found for h in some), key=lambda h: -h.merit)


def sift(model: StereoModel, poses: np.ndarray, sight: Sight, worth: np.ndarray, effort: float) -> list[Hypothesis]:
    """Align (N, 4, 4) poses in stages, keeping fewer each time."""
    limit, none = SAME_PLACE * model.wire.diameter, np.zeros((0, 4, 4))
    for most, count, reaches in STAGES:
        poses = poses[: int(2 * most * effort)]
        poses = poses[distinct(model.probes, poses, none, limit)][: int(most * effort)]
        align(model.wire, sight.eyes, poses, reaches, count)
        shares, lengths = support(model.wire, sight.eyes, poses, 2 * count, worth).T
        merits = shares**2 * np.sqrt(lengths)
        order = np.argsort(-merits, kind="stable")
        poses, shares, merits = poses[order], shares[order], merits[order]
    kept = distinct(model.probes, poses, none, limit) & (shares >= LEAST_SUPPORT)
    return [Hypothesis(model, *row) for row in zip(poses[kept], shares[kept], merits[kept], strict=True)]


def _by_size(models: Sequence[StereoModel]) -> list[list[StereoModel]]:
    groups: list[list[StereoModel]] = []
    for model in sorted(models, key=lambda m: m.wire.diameter):
        if not groups or model.wire.diameter > SIZE_RATIO * groups[-1][0].wire.diameter:
            groups.append([])
        groups[-1].append(model)
    return groups


def _pairs(sight: Sight, usable: np.ndarray, group: list[StereoModel]) -> voting.Pairs:
    smallest, largest, focal = group[0].wire.diameter, group[-1].wire.diameter, sight.eyes[0].lens[0]
    depths = sight.depths[usable]
    usable = usable[(depths * SIZE_PX[0] < largest * focal) & (depths * SIZE_PX[1] > smallest * focal)]
    points, tangents = sight.primitives.points[usable], sight.primitives.tangents[usable]
    tangents *= np.where(tangents @ np.float32([0.8, 0.6, 0]) < 0, -1, 1)[:, None]
    spacing = VOTE_STEP * np.sqrt(smallest * largest)
    kept = spread(points, tangents, spacing, 0.8)[:MOST_SAMPLES]
    samples = voting.Samples(points[kept], tangents[kept], np.full(len(kept), voting.LINE, np.uint8))
    spacing *= 2
    while len(kept := spread(samples.points, samples.directions, spacing, 0.5)) > MOST_REFERENCES and spacing < largest:
        spacing *= 1.2
    references = voting.Samples(*(column[kept[: 2 * MOST_REFERENCES]] for column in samples))
    return voting.find_pairs(references, samples, float(group[-1].table.sizes[1]))
