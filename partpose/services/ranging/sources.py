"""Where poses come from: planar faces explain what they can, and voting works on what is left."""

from collections.abc import Iterator, Sequence

import numpy as np

from partpose.services.geometry.thinning import spread
from partpose.services.jit import parallel, thread_count
from partpose.services.matching.sameness import distinct
from partpose.services.matching.voting import SURFACE, Samples, find_pairs, vote
from partpose.services.ranging.model import REACH, STEP, RangeModel
from partpose.services.ranging.planar import MOST_REGIONS, hypothesise
from partpose.services.ranging.pool import SAME_PLACE, Pool, Proposals
from partpose.services.ranging.refinement import glance, promise
from partpose.services.ranging.regions import Patches
from partpose.services.ranging.sampling import sample_scan
from partpose.services.ranging.scan import FREE
from partpose.services.ranging.surroundings import WIDEST_ROW

CLIQUE_POINTS = 32
CLIQUE_SLACK = 0.02  # of the diameter: how far off a pose from planes may be
CLIQUE_PROMISE = 0.4  # cliques are for parts in fair view; voting finds the rest
CLIQUE_WAVES = 3
SIZE_CLASS = 2.4  # parts within this ratio of size share their samples
REFERENCE_SPACINGS = (
    0.45,
    0.25,
    0.14,
)  # of the smallest diameter: coarse first, as most parts fall to their first vote
WAVE = 16  # references
MOST_REFERENCES = 640
POSES_PER_REFERENCE = 12
MOST_PEAKS = 5


def match_faces(pool: Pool) -> None:
    """Try the cliques of the MRF. Each region backs one at a time, and none once a part explains it."""
    regions, models, stats = pool.setting.regions, pool.setting.models, pool.stats
    free = np.flatnonzero(pool.labels[regions.seeds] == FREE)
    free = free[np.argsort(-regions.patches.sizes[free, 0], kind="stable")][:MOST_REGIONS]
    stats["regions"], seeds = len(free), regions.seeds[free]
    queue = []
    for model, poses, members in hypothesise(Patches(*(field[free] for field in regions.patches)), models, stats):
        promises = promise(glance(pool.scan, model.template, poses, CLIQUE_POINTS, CLIQUE_SLACK))
        order = np.argsort(-promises.round(1), kind="stable")  # the energy's order stands among equals
        order = order[promises[order] > CLIQUE_PROMISE]
        order = order[distinct(model.probes, poses[order], np.zeros((0, 4, 4)), 2 * SAME_PLACE * model.diameter)]
        queue += [(promises[i], model, poses[i], seeds[members[i]].tolist()) for i in order]
    queue.sort(key=lambda entry: -entry[0])
    for _ in range(CLIQUE_WAVES):
        wanted, backing, later = pool.wanted(), set(), []
        wave: dict[RangeModel, list] = {}
        for entry in queue:
            _, model, T_camera_part, cells = entry
            if model not in wanted or pool.labels[cells[0]] != FREE:
                continue
            if backing.isdisjoint(cells):
                backing.update(cells)
                wave.setdefault(model, []).append((T_camera_part, cells[0]))
            else:
                later.append(entry)
        if pool.search.expired():
            break
        pool.weigh([Proposals(model, *map(np.array, zip(*rows, strict=True))) for model, rows in wave.items()], "faces")
        queue = later
    stats["verifications"] = stats["refined"]


def size_classes(models: Sequence[RangeModel]) -> Iterator[list[RangeModel]]:
    """Groups of like size, the largest parts first."""
    left = sorted(models, key=lambda model: -model.diameter)
    while left:
        group = [model for model in left if model.diameter * SIZE_CLASS > left[0].diameter]
        left = left[len(group) :]
        yield group


def vote_on_the_rest(pool: Pool) -> None:
    """Vote from ever closer references, in waves, passing over what has been explained meanwhile."""
    regions = pool.setting.regions
    for group in size_classes(pool.wanted()):
        fitting = np.append(regions.patches.sizes[:, 3] < WIDEST_ROW * group[0].diameter, [True, True])
        samples, cells = sample_scan(
            pool.scan, (pool.scan.labels == FREE) & fitting[regions.index], STEP * group[-1].diameter
        )
        surface = samples.kinds == SURFACE
        used, spent = np.zeros(len(cells), bool), 0
        for spacing in REFERENCE_SPACINGS:
            open_ = np.flatnonzero(surface & (pool.labels[cells] == FREE))
            open_ = open_[np.argsort(~used[open_], kind="stable")]
            waiting = open_[spread(samples.points[open_], samples.directions[open_], spacing * group[-1].diameter)]
            waiting = waiting[np.argsort(samples.points[waiting, 2], kind="stable")]
            while spent < MOST_REFERENCES and not pool.search.expired():
                free, wanted = pool.labels[cells] == FREE, [model for model in pool.wanted() if model in group]
                waiting = waiting[free[waiting] & ~used[waiting]]
                if not len(waiting) or not wanted:
                    break
                wave = (
                    waiting[:: max(1, len(waiting) // WAVE)][: 2 * WAVE]
                    if len(waiting) < 4 * WAVE
                    else waiting[: 4 * WAVE : 2]
                )
                used[wave], spent = True, spent + len(wave)
                pool.weigh(cast_votes(wanted, _rows(samples, wave), _rows(samples, free), cells[wave]), "votes")
        pool.stats["references"] += spent


def challenge(pool: Pool) -> None:
    """Let every model vote on each part that was found, in case another explains its data as well."""
    scan = pool.setting.scan
    for group in size_classes(pool.setting.models):
        found = [c for c in pool.sure if 1 / SIZE_CLASS < c.model.diameter / group[0].diameter < SIZE_CLASS]
        if not found or pool.search.expired():
            continue
        owners = np.full(scan.cells.size, -1, np.int32)
        for number, candidate in enumerate(found):
            owners[candidate.tally.matched] = number
        samples, cells = sample_scan(scan, owners.reshape(scan.cells.shape) >= 0, STEP * group[-1].diameter)
        usable = np.flatnonzero((samples.kinds == SURFACE) & scan.smooth.ravel()[cells])
        to_beat, references = {}, []
        for number, candidate in enumerate(found):
            mine = usable[owners[cells[usable]] == number]
            if len(mine):
                points = samples.points[mine]
                references.append(mine[np.argmin(np.sum((points - points.mean(axis=0)) ** 2, axis=1))])
                to_beat[int(cells[references[-1]])] = candidate.promise
        if references:
            pool.weigh(
                cast_votes(group, _rows(samples, np.array(references)), samples, cells[references]), "votes", to_beat
            )


def cast_votes(
    models: Sequence[RangeModel], references: Samples, partners: Samples, seeds: np.ndarray
) -> list[Proposals]:
    """The best-voted poses at each reference, over all the models."""
    peaks, reach = (
        min(MOST_PEAKS, max(2, -(-POSES_PER_REFERENCE // len(models)))),
        REACH * max(m.diameter for m in models),
    )

    def ballot(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = find_pairs(_rows(references, chunk), partners, reach)
        poses, votes = zip(*(vote(model.table, pairs, peaks) for model in models), strict=True)
        return np.stack(poses, axis=1), np.stack(votes, axis=1)

    chunks = np.array_split(np.arange(len(seeds)), thread_count())
    poses, votes = map(np.concatenate, zip(*parallel(ballot, chunks), strict=True))
    ranks = np.argsort(np.argsort(-votes.reshape(len(seeds), -1), axis=1, kind="stable"), axis=1).reshape(votes.shape)
    kept = (votes > 0) & (ranks < POSES_PER_REFERENCE)
    return [
        Proposals(model, poses[:, m][kept[:, m]], seeds[np.nonzero(kept[:, m])[0]]) for m, model in enumerate(models)
    ]


def _rows(samples: Samples, rows: np.ndarray) -> Samples:
    return Samples(samples.points[rows], samples.directions[rows], samples.kinds[rows])
