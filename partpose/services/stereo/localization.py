"""From a rough pose to the fitted one. It needs no edge stereo, so the cameras may stand anywhere."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partpose.services.geometry.poses import transform, turn
from partpose.services.jit import parallel
from partpose.services.matching.sameness import distinct, same_place
from partpose.services.results import Search
from partpose.services.stereo.alignment import FIT_PX, align, support
from partpose.services.stereo.candidates import Candidate, believe, refine, refine_fully
from partpose.services.stereo.challenge import Verdict, same_pick, settle, share_edges
from partpose.services.stereo.drift import allow_for_drift
from partpose.services.stereo.evidence import EXCUSE
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.selection import HIDES
from partpose.services.stereo.stencils import NOBODY, Cover

NUDGE, NUDGE_TURN = 0.08, np.radians(9)  # edges pull only from nearby, so the fit starts all round the given pose
REACHES = np.array([0.1, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0.01])
SAMPLES = 80
FITS = 5
FARTHEST = 0.4  # of the diameter: a fit that ends further from its start has found another part
SAME_FIT = 0.015
LEAST_AROUND = 60  # edge points that tell the depth around a place
PLAINLY_MISSING = 0.7  # of its edges: a fit to whatever is there finds the rest by chance


def locate(model: StereoModel, T_start: np.ndarray, sight: Sight) -> Candidate:
    """The best fit near a pose."""
    size, start = model.wire.diameter, np.array(T_start, float, order="C")
    steps = np.array(list(itertools.product((0, -1, 1), repeat=3)), float)
    poses = np.array([start] * (2 * len(steps)))
    poses[: len(steps), :3, 3] += steps * NUDGE * size
    poses[len(steps) :] = [turn(step * NUDGE_TURN, start[:3, 3]) @ start for step in steps]
    align(model.wire, sight.eyes, poses, REACHES, SAMPLES, sight.bare, NOBODY)
    poses = poses[
        np.argsort(
            -support(model.wire, sight.eyes, poses, 4 * SAMPLES, sight.bare, NOBODY, FIT_PX)[:, 0], kind="stable"
        )
    ]
    poses = poses[[same_place(model.probes, T, start, FARTHEST * size) for T in poses]]
    poses = poses[distinct(model.probes, poses, poses[:0], SAME_FIT * size)]
    return refine_fully(
        max((refine(model, T, sight, sight.bare) for T in (start, *poses[:FITS])), key=lambda c: c.gain),
        sight,
        sight.bare,
    )


def localize_all(
    starts: Sequence[tuple[StereoModel, np.ndarray]], sight: Sight, search: Search
) -> list[Verdict | None]:
    """Each start's fit among the others, or None where the deadline came first.

    The start has chosen between near twins, so a twin is a rival only if the images clearly prefer it.
    """
    found = parallel(lambda start: None if search.expired() else locate(*start, sight), starts)
    drifted = iter(allow_for_drift([candidate for candidate in found if candidate], sight))
    found, cover = [candidate and next(drifted) for candidate in found], Cover.empty(sight.eyes)
    believed: list[Candidate] = []
    for number, candidate in enumerate(found, 1):
        if candidate and candidate.score >= HIDES and not any(share_edges(candidate, other) for other in believed):
            believe(candidate, sight, cover, number)
            believed.append(candidate)

    def judge(number: int) -> Verdict | None:
        candidate = found[number - 1]
        if candidate is None:
            return None
        own = next((found.index(other) + 1 for other in believed if share_edges(candidate, other)), number)
        fitted = refine_fully(candidate, sight, cover, own)
        best, rivals = settle(fitted, [], sight, cover, own)
        if best.evidence.mirrored:
            return Verdict(replace(fitted, evidence=replace(fitted.evidence, mirrored=True)), [])
        return Verdict(fitted, [] if any(same_pick(fitted, other) for other in (best, *rivals)) else [best])

    return parallel(judge, range(1, len(starts) + 1))


def vacancy(model: StereoModel, T_start: np.ndarray, found: Candidate, sight: Sight) -> float:
    """The share of the part that is seen to be missing at its start.

    Edges that are missing say so only if nothing covers the place: if the edge points around it lie no nearer than
    the part would. With none of those in sight, a plain cover and a plain floor look alike.
    """
    evidence, size, centre = found.evidence, model.wire.diameter, T_start[:3, 3]
    points = sight.primitives.points[sight.primitives.measured]
    if centre[2] <= 0 or len(points) < LEAST_AROUND:
        return 0.0
    aside = np.linalg.norm(points[:, :2] * (centre[2] / points[:, 2:]) - centre[:2], axis=1)
    around = points[aside <= max(0.6 * size, np.partition(aside, LEAST_AROUND - 1)[LEAST_AROUND - 1])]
    nearest = transform(T_start, model.part.extremes)[:, 2].min()
    missing = (evidence.missing - (1 - EXCUSE) * evidence.own.excused) / max(evidence.missing + evidence.own.found, 1)
    return float(evidence.in_view * min(missing / PLAINLY_MISSING, 1) * np.mean(around[:, 2] > nearest - 0.1 * size))
