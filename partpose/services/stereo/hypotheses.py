"""Poses worth fitting: from lines and circles, pair voting on 3-D edge points or whole views, and then sifted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from partpose.services.geometry.thinning import spread
from partpose.services.jit import parallel
from partpose.services.matching import voting
from partpose.services.model.sameness import distinct
from partpose.services.stereo.alignment import FIT_PX, align, support
from partpose.services.stereo.configurations import match_configurations, observed_primitives
from partpose.services.stereo.edges import SHARPNESS, STRENGTH
from partpose.services.stereo.model import VOTE_STEP, StereoModel
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.stencils import NOBODY, Cover
from partpose.services.stereo.sweep import sweep

SIZE_RATIO = 2.4  # parts within this of each other in size share their samples of the scene
MOST_SAMPLES = 2500
MOST_REFERENCES = 200
PEAKS = 3
SIZE_PX = (20.0, 2000.0)  # a part smaller than this in the image has no shape, and a larger one is not in view
# Each stage of the sifting: how many of the best poses go in, samples per image, and the reach of each round
Stages = tuple[tuple[int, int, np.ndarray], ...]
CLIQUE_STAGES = ((30, 32, np.array([0.05, 0.03, 0.02])), (10, 70, np.array([0.025, 0.015, 0.01])))
MOST_CLIQUE_POSES, GLANCE_SAMPLES, GLANCE_PX = 140, 20, 5.0  # those are near enough to rank without aligning
VOTE_STAGES = ((100, 26, np.array([0.07, 0.05, 0.03])), (18, 60, np.array([0.04, 0.025, 0.015, 0.01])))
VIEW_STAGES = ((300, 48, np.array([0.04, 0.03, 0.02])), (70, 70, np.array([0.015, 0.01])))
MOST_PEAKS = 4000  # of a sweep, for all its models
DEPTHS = 0.07, 0.5, 0.93  # quantiles: the least, the usual and the greatest
CHUNKS = 4  # several models are searched side by side; a single one has its poses shared out instead
SHARED_EFFORT = 3  # fewer models than this share the effort of so many
SAME_PLACE = 0.06  # of the diameter
LEAST_SUPPORT = 0.25


@dataclass(frozen=True, eq=False)
class Hypothesis:
    model: StereoModel
    T: np.ndarray
    share: float  # of its wireframe that lies on edges not yet explained
    merit: float


def from_configurations(
    sight: Sight, models: Sequence[StereoModel], free: np.ndarray, cover: Cover
) -> list[Hypothesis]:
    """Hypotheses from the lines and circles whose edge points are `free`."""
    observed = observed_primitives(sight.primitives, free)

    def propose(model: StereoModel) -> list[Hypothesis]:
        poses = match_configurations(observed, *model.primitives, model.wire.diameter)[: 2 * MOST_CLIQUE_POSES]
        poses = poses[distinct(model.probes, poses, poses[:0], SAME_PLACE * model.wire.diameter)][:MOST_CLIQUE_POSES]
        shares = support(model.wire, sight.eyes, poses, GLANCE_SAMPLES, cover, np.full(len(poses), NOBODY), GLANCE_PX)[
            :, 0
        ]
        return _sift(model, poses[np.argsort(-shares, kind="stable")], sight, cover, len(models), CLIQUE_STAGES)

    return [hypothesis for some in parallel(propose, models) for hypothesis in some]


def from_votes(sight: Sight, models: Sequence[StereoModel], free: np.ndarray, cover: Cover) -> list[Hypothesis]:
    """Hypotheses from the `free` edge points, the strongest and straightest first."""
    found, left = sight.primitives, sight.eyes[0]
    rank = np.minimum(left.points[:, STRENGTH] * left.points[:, SHARPNESS], 12).astype(np.int8)
    free, longest = free & np.isfinite(found.points[:, 2]), max(model.wire.diameter for model in models)
    lengths = np.linalg.norm(found.lines[:, 1] - found.lines[:, 0], axis=1)
    for (first, last), length in zip(found.line_points.tolist(), lengths.tolist(), strict=True):
        rank[first : last + 1] += min((last - first) // 6, 12)
        free[first : last + 1] &= length < 1.2 * longest
    usable = np.flatnonzero(free)[::2]
    usable = usable[np.argsort(-rank[usable], kind="stable")]
    jobs = [(model, pairs) for group in _by_size(models) for pairs in [_pairs(sight, usable, group)] for model in group]

    def propose(job: tuple[StereoModel, voting.Pairs]) -> list[Hypothesis]:
        poses, votes = voting.vote(job[0].table, job[1], PEAKS)
        order = np.argsort(-votes.ravel(), kind="stable")[: np.count_nonzero(votes)]
        return _sift(job[0], poses.reshape(-1, 4, 4)[order], sight, cover, len(models), VOTE_STAGES)

    return [hypothesis for some in parallel(propose, jobs) for hypothesis in some]


def from_views(sight: Sight, models: Sequence[StereoModel], free: np.ndarray, cover: Cover) -> list[Hypothesis]:
    """Hypotheses from whole views, about the depths of the `free` edge points. The sight's eyes are the traced ones."""
    depths = sight.depths[free & sight.primitives.measured]
    if not len(depths):
        return []
    depths, count = np.quantile(depths, DEPTHS), MOST_PEAKS // max(len(models), 2)
    found = [sweep(model, sight.eyes, cover, depths, sight.baseline, count) for model in models]
    return [h for each in zip(models, found, strict=True) for h in _sift(*each, sight, cover, len(models), VIEW_STAGES)]


def _sift(
    model: StereoModel, poses: np.ndarray, sight: Sight, cover: Cover, models: int, stages: Stages
) -> list[Hypothesis]:
    """Align (N, 4, 4) poses in stages, keeping fewer each time."""
    limit, none, effort = SAME_PLACE * model.wire.diameter, poses[:0], max(1.0, SHARED_EFFORT / models)
    for most, count, reaches in stages:
        poses = poses[: int(2 * most * effort)]
        poses = poses[distinct(model.probes, poses, none, limit)][: int(most * effort)]
        work = partial(_aligned_support, model, sight, cover, reaches, count)
        supports = parallel(work, np.array_split(poses, CHUNKS)) if models == 1 else [work(poses)]
        shares, lengths = np.concatenate(supports).T
        merits = shares**2 * np.sqrt(lengths)
        order = np.argsort(-merits, kind="stable")
        poses, shares, merits = poses[order], shares[order], merits[order]
    kept = distinct(model.probes, poses, none, limit) & (shares >= LEAST_SUPPORT)
    return [Hypothesis(model, *row) for row in zip(poses[kept], shares[kept], merits[kept], strict=True)]


def _aligned_support(
    model: StereoModel, sight: Sight, cover: Cover, reaches: np.ndarray, count: int, poses: np.ndarray
) -> np.ndarray:
    owns = np.full(len(poses), NOBODY)
    align(model.wire, sight.eyes, poses, reaches, count, cover, owns)
    return support(model.wire, sight.eyes, poses, 2 * count, cover, owns, FIT_PX)


def _by_size(models: Sequence[StereoModel]) -> list[list[StereoModel]]:
    groups: list[list[StereoModel]] = []
    for model in sorted(models, key=lambda m: m.wire.diameter):
        if not groups or model.wire.diameter > SIZE_RATIO * groups[-1][0].wire.diameter:
            groups.append([])
        groups[-1].append(model)
    return groups


def _pairs(sight: Sight, usable: np.ndarray, group: list[StereoModel]) -> voting.Pairs:
    smallest, largest, focal = group[0].wire.diameter, group[-1].wire.diameter, sight.eyes[0].lens[0]
    depths = sight.primitives.points[usable, 2]
    usable = usable[(depths * SIZE_PX[0] < largest * focal) & (depths * SIZE_PX[1] > smallest * focal)]
    points, tangents = sight.primitives.points[usable], sight.primitives.tangents[usable]
    tangents[0.8 * tangents[:, 0] + 0.6 * tangents[:, 1] < 0] *= -1  # so that both sides of a thin line are one sample
    spacing = VOTE_STEP * np.sqrt(smallest * largest)
    kept = spread(points, tangents, spacing, 0.8)[:MOST_SAMPLES]
    samples = voting.Samples(points[kept], tangents[kept], np.full(len(kept), voting.LINE, np.uint8))
    spacing *= 2
    while (
        len(kept := spread(samples.points, samples.directions, spacing, 0.5)) > MOST_REFERENCES
        and spacing < smallest / 2
    ):
        spacing *= 1.25
    references = voting.Samples(*(column[kept[: 3 * MOST_REFERENCES]] for column in samples))
    return voting.find_pairs(references, samples, float(group[-1].table.sizes[1]))
