"""The paper's hypothesis tests, per point and per feature, and the detection that reports them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from partpose.services.geometry.solver import covariance
from partpose.services.matching.sameness import spin_axes
from partpose.services.results import ACCEPT_SCORE, Detection, Rival
from partpose.services.stereo.candidates import Candidate
from partpose.services.stereo.curves import KINDS
from partpose.services.stereo.evidence import EXCUSE
from partpose.services.stereo.likelihood import FAILING_COST, point_costs
from partpose.services.stereo.projection import GROUP, GROUPS_PER_FEATURE, PIXELS, SCALE
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.wireframe import KIND

PRESENT_SHARE = 0.45  # the paper's: a feature is present if more than this share of its points pass
LOOSEST = 0.025  # of the diameter: a pose with a larger standard deviation in some direction is not fixed
ERROR_SCALE = 2.0  # errors over their formal standard deviation: neighbouring features share their lighting


class FeatureTests(NamedTuple):
    """For each feature in view, or each half of an ellipse."""

    groups: np.ndarray
    points: np.ndarray
    passed: np.ndarray
    shift_px: np.ndarray
    shift_mm: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return self.passed > PRESENT_SHARE * self.points

    @property
    def verified(self) -> float:
        """The paper's table 1: the share of all points that belong to a feature that is present."""
        return float(self.points @ self.present / max(self.points.sum(), 1))


def check_features(candidate: Candidate, sight: Sight) -> FeatureTests:
    """Test every point in both images at its shifted place, and count by feature."""
    fit = candidate.fit
    halves = zip(np.s_[: fit.split, fit.split :], sight.eyes, strict=True)
    costs = np.concatenate([point_costs(fit.rows[half], eye, fit.shifts[half]) for half, eye in halves])
    shown = fit.rows[:, PIXELS] > 0
    groups, group, points = np.unique(fit.rows[shown, GROUP].astype(int), return_inverse=True, return_counts=True)
    passed, shifts = np.bincount(group, costs[shown] < FAILING_COST).astype(int), fit.shifts[shown]
    in_mm = np.bincount(group, shifts / fit.rows[shown, SCALE])
    return FeatureTests(groups, points, passed, np.bincount(group, shifts) / points, in_mm / points)


def detection(candidate: Candidate, rivals: Sequence[Candidate], sight: Sight) -> Detection:
    part, evidence = candidate.model.part, candidate.evidence
    system = candidate.fit.system / ERROR_SCALE**2
    spread, worst = covariance(system, part.diameter / 2, spin_axes(part, candidate.T))
    found = Detection(
        part.name,
        candidate.T,
        evidence.score,
        spread,
        evidence.in_view
        * (1 - evidence.own.excused / max(evidence.own.found + evidence.missing + EXCUSE * evidence.own.excused, 1)),
        _report(candidate, check_features(candidate, sight)),
        [Rival(rival.model.part.name, rival.T, rival.evidence.score) for rival in rivals],
        unconstrained=worst > LOOSEST * part.diameter,
    )
    found.reason = _reason(found, candidate)
    return found


def _report(candidate: Candidate, tests: FeatureTests) -> dict[str, Any]:
    evidence, features = candidate.evidence, tests.groups // GROUPS_PER_FEATURE
    columns = {
        "feature": features.tolist(),
        "half": (tests.groups % GROUPS_PER_FEATURE).tolist(),
        "kind": [KINDS[int(kind)] for kind in candidate.model.wire.features[features, KIND].tolist()],
        "points": tests.points.tolist(),
        "passed": tests.passed.tolist(),
        "shift_px": tests.shift_px.round(2).tolist(),
        "present": tests.present.tolist(),
    }
    return {
        "points_verified": round(tests.verified, 3),
        "edges_found_px": round(evidence.own.found),
        "edges_missing_px": round(evidence.missing),
        "stray_edges_px": round(evidence.stray),
        "overrunning_edges_px": round(evidence.strays.overrun),
        "patterned": evidence.printed,
        "edge_radius_mm": round(candidate.fit.rounding, 2),
        "disparity_drift_px": round(candidate.fit.drift, 2),
        "features": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }


def _reason(found: Detection, candidate: Candidate) -> str | None:
    evidence = candidate.evidence
    if evidence.mirrored:
        return "The images show its mirror image: the part of the other hand."
    if found.score < ACCEPT_SCORE:
        if found.visible_fraction < 0.5:
            return f"Only {found.visible_fraction:.0%} of its edges are in view."
        if 4 * evidence.strays.overrun > max(evidence.missing, evidence.stray):
            return "Edges in the images go on where the part's would end."
        if evidence.stray > evidence.missing:
            return "Edges that are not the part's cross its faces, or lie behind them."
        return f"The images show {evidence.shown:.0%} of the edges that it should have here."
    if found.rivals:
        return "Another part or pose explains the same edges as well."
    return "The edges in view leave it free to slide or turn." if found.unconstrained else None
