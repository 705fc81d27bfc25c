"""The paper's hypothesis tests, per point and per feature, and the account that reports them."""

from typing import Any, NamedTuple

import numpy as np

from partpose.services.recognise.channel import COVERED, LEAST_EXPOSED, Account
from partpose.services.stereo.cues import EdgeEvidence
from partpose.services.stereo.curves import KINDS
from partpose.services.stereo.evidence import EXCUSE
from partpose.services.stereo.likelihood import FAILING_COST, point_costs
from partpose.services.stereo.placement import Placement
from partpose.services.stereo.projection import GROUP, GROUPS_PER_FEATURE, PIXELS, SCALE
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.wireframe import KIND

PRESENT_SHARE = 0.45  # the paper's: a feature is present if more than this share of its points pass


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


def check_features(placement: Placement, sight: Sight) -> FeatureTests:
    """Test every point in both images at its shifted place, and count by feature."""
    fit = placement.fit
    halves = zip(np.s_[: fit.split, fit.split :], sight.eyes, strict=True)
    costs = np.concatenate([point_costs(fit.rows[half], eye, fit.shifts[half]) for half, eye in halves])
    shown = fit.rows[:, PIXELS] > 0
    groups, group, points = np.unique(fit.rows[shown, GROUP].astype(int), return_inverse=True, return_counts=True)
    passed, shifts = np.bincount(group, costs[shown] < FAILING_COST).astype(int), fit.shifts[shown]
    in_mm = np.bincount(group, shifts / fit.rows[shown, SCALE])
    return FeatureTests(groups, points, passed, np.bincount(group, shifts) / points, in_mm / points)


def account(placement: Placement, sight: Sight) -> Account:
    evidence = placement.evidence
    expected = max(evidence.own.found + evidence.missing + EXCUSE * evidence.own.excused, 1)
    visible = evidence.in_view * (1 - evidence.own.excused / expected)
    doubt = COVERED if visible < LEAST_EXPOSED else None
    told = _report(placement, check_features(placement, sight))
    return Account(told, visible, 1 - evidence.in_view, _fault(evidence, visible), doubt)


def _report(placement: Placement, tests: FeatureTests) -> dict[str, Any]:
    evidence, features = placement.evidence, tests.groups // GROUPS_PER_FEATURE
    columns = {
        "feature": features.tolist(),
        "half": (tests.groups % GROUPS_PER_FEATURE).tolist(),
        "kind": [KINDS[int(kind)] for kind in placement.model.wire.features[features, KIND].tolist()],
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
        "edge_radius_mm": round(placement.fit.rounding, 2),
        "disparity_drift_px": round(placement.fit.drift, 2),
        "features": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }


def _fault(evidence: EdgeEvidence, visible: float) -> str:
    if visible < 0.5:
        return f"Only {visible:.0%} of its edges are in view."
    if 4 * evidence.strays.overrun > max(evidence.missing, evidence.stray):
        return "Edges in the images go on where the part's would end."
    if evidence.stray > evidence.missing:
        return "Edges that are not the part's cross its faces, or lie behind them."
    return f"The images show {evidence.shown:.0%} of the edges that it should have here."
