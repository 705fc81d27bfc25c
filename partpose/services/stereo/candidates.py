"""A part at a pose: fitted to both images, and weighed against them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partpose.services.stereo import stencils
from partpose.services.stereo.crowding import resolved
from partpose.services.stereo.edges import STRENGTH
from partpose.services.stereo.fitting import RIDGE_PX, Fit, fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.projection import OUTLINE, PIXELS, SAMPLE, in_view, project
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.scoring import Evidence
from partpose.services.stereo.wireframe import BEND

FIRST_WIDTHS = np.array([1.2, 0.8, 0.5, RIDGE_PX, RIDGE_PX])  # of the edge potential, round by round
LAST_WIDTHS = np.array([0.5, RIDGE_PX, RIDGE_PX, RIDGE_PX])
FIRST_SAMPLES, LAST_SAMPLES = 220, 700  # per image
DEPTH_TOLERANCE_PX = 2.0  # of disparity: an edge point this near a surface may lie on it
OCCLUDER_REACH = 0.15  # of the part's size: how far from its edges something unknown is taken to hide it


@dataclass(eq=False)
class Candidate:
    model: StereoModel
    T: np.ndarray  # T_camera_part
    fit: Fit
    pixels: np.ndarray  # (N,) the length of edge that each of the fit's rows stands for
    evidence: Evidence
    explained: np.ndarray  # booleans for the left image's edge points
    drawn: dict[int, stencils.Stencil] = field(default_factory=dict)  # by image, as they were needed

    @property
    def gain(self) -> float:
        return self.evidence.gain

    def stencil(self, sight: Sight, side: int) -> stencils.Stencil:
        if side not in self.drawn:
            self.drawn[side] = stencils.draw(self.model.shell.vertices, self.model.shell.faces, sight.eyes[side], self.T)
        return self.drawn[side]


def refine(
    model: StereoModel,
    T: np.ndarray,
    sight: Sight,
    rounding: float = 0.0,
    others: Sequence[Candidate] = (),
    widths: np.ndarray = FIRST_WIDTHS,
    count: int = FIRST_SAMPLES,
    shifting: bool = True,
) -> Candidate:
    """Fit a pose on `count` samples per image, leaving out what the `others` hide, and gather the evidence."""
    wire, T = model.wire, np.array(T, float, order="C")
    near = [other for other in others if _may_overlap(model, T, other)]
    rounding = rounding or wire.rounding[0] * shifting
    chosen, slacks, thinning, whole, shown = [], [], [], 0.0, 0.0
    for side, eye in enumerate(sight.eyes):
        seen = in_view(wire, eye, T)
        rows = project(wire, seen, eye, T, rounding)
        kept, slack = resolved(wire, rows)
        whole += int(kept.sum()) + np.count_nonzero(~_in_frame(rows, eye.inside.shape))
        for other in near:
            kept &= ~stencils.hidden_rows(rows, other.stencil(sight, side), 0.02 * wire.diameter)
        numbers = np.flatnonzero(kept)
        shown += len(numbers)
        chosen.append(seen[numbers[:count]])
        slacks.append(slack[numbers[:count]])
        thinning.append(max(len(numbers) / count, 1.0))
    fitted = fit(wire, sight.eyes, T, (chosen[0], chosen[1]), np.concatenate(slacks), rounding, widths, shifting)
    pixels = fitted.rows[:, PIXELS] * np.repeat(thinning, [len(chosen[0]), len(chosen[1])])
    left = sight.eyes[0]
    explained = stencils.explained_points(project(wire, in_view(wire, left, T), left, T, fitted.rounding), left)
    candidate = Candidate(model, T, fitted, pixels, Evidence(), explained)
    candidate.evidence = _weigh(candidate, sight, near, shown / max(whole, 1))
    return candidate


def refine_fully(start: Candidate, sight: Sight, others: Sequence[Candidate] = ()) -> Candidate:
    """Carry a first fit on, with all samples."""
    return refine(start.model, start.T, sight, start.fit.rounding, others, LAST_WIDTHS, LAST_SAMPLES)


def _in_frame(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (rows[:, 0] > 0) & (rows[:, 0] < shape[1]) & (rows[:, 1] > 0) & (rows[:, 1] < shape[0])


def _may_overlap(model: StereoModel, T: np.ndarray, other: Candidate) -> bool:
    (x, y, z), (a, b, c) = T[:3, 3].tolist(), other.T[:3, 3].tolist()
    reach = 0.7 * (model.wire.diameter / max(z, 1e-6) + other.model.wire.diameter / max(c, 1e-6))
    return bool(np.hypot(x / max(z, 1e-6) - a / max(c, 1e-6), y / max(z, 1e-6) - b / max(c, 1e-6)) < reach)


def _weigh(candidate: Candidate, sight: Sight, others: Sequence[Candidate], visible: float) -> Evidence:
    fitted, wire, left = candidate.fit, candidate.model.wire, sight.eyes[0]
    rows, pixels = fitted.rows, candidate.pixels
    quality = np.minimum(1.5 * (1 - fitted.costs / TRUNCATION), 1)
    distance = max(candidate.T[2, 3], wire.diameter / 2)
    tolerance = DEPTH_TOLERANCE_PX * distance**2 / (left.lens[0] * sight.baseline) + 0.02 * wire.diameter

    skipped = candidate.explained
    numbers, places = stencils.points_within(left.points, sight.depths, skipped, candidate.stencil(sight, 0), tolerance)
    for other in others:
        if other.T[2, 3] < candidate.T[2, 3]:
            places[other.explained[numbers] & (places != stencils.BEHIND)] = stencils.IN_FRONT
    strength = np.minimum(left.points[numbers, STRENGTH] / (10 * left.noise), 1)
    strays = np.bincount(places, strength, 4)
    front = numbers[places == stencils.IN_FRONT]
    for other in others:
        front = front[~other.explained[front]]
    reach = OCCLUDER_REACH * wire.diameter * left.lens[0] / distance
    beneath = stencils.rows_beneath(rows[: fitted.split], left.points[front], sight.depths[front], reach)
    lacking = pixels * (1 - quality)
    covered = 2 * float(lacking[: fitted.split] @ beneath)

    kinds = np.where(rows[:, OUTLINE] != 0, 0, np.where(wire.samples[rows[:, SAMPLE].astype(int), BEND] < 0, 2, 1))
    found, missing = np.bincount(kinds, pixels * quality, 3), np.bincount(kinds, lacking, 3)
    sides = [float(pixels[part] @ quality[part] / max(pixels[part].sum(), 1e-9)) for part in np.s_[: fitted.split, fitted.split :]]
    return Evidence(found, missing, 2 * strays, covered, min(sides), visible)
