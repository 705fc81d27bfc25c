"""The cell's answer: which of the parts found to pick, in what order, and where to send the tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from partpose.services.cell.fields import Grasp
from partpose.services.cell.frames import Cell
from partpose.services.cell.picks import Blocked, Plan, Planner
from partpose.services.geometry.poses import transform
from partpose.services.observations import FurtherView, Observation
from partpose.services.parts import Part
from partpose.services.results import LIST_SCORE, Detection, Findings

COVER_STEP = 0.05  # visible fractions closer than this differ by drop-outs, not cover: the higher part goes first
OPEN = 0.12  # a part of which less is hidden is as good a pick as any
AVOID_SHARE = 0.1  # of the part's diameter: more than a pose varies between scans, less than the way to a neighbour


@dataclass(frozen=True, eq=False)
class Answer:
    outcome: str  # one of the engine's, or "no_pick"
    detections: list[Detection]
    picks: list[dict[str, Any]]  # JSON, best first
    obstacles: list[str | None]  # for each detection: why it has no pick, if it is accepted and has grasps
    blocked: list[list[dict[str, Any]]]  # for each detection, as JSON: what stopped its best grasps


def answer(
    findings: Findings,
    observation: Observation,
    parts: Mapping[str, Part],
    grasps: Mapping[str, Sequence[Grasp]],
    cell: Cell,
    keep_order: bool = False,
    further: Sequence[FurtherView] = (),
) -> Answer:
    """Order the findings, find their picks, drop what is to be avoided, and only then apply the cap.

    With `keep_order`, for poses that the caller sent, every detection stays in its place.
    """
    # A pose that was sent is listed even if nothing is there.
    solids = [d for d in findings.detections if not keep_order or d.score >= LIST_SCORE or d.state == "displaced"]
    planner = Planner(solids, observation, further, parts, grasps, cell)
    ranked = sorted(findings.detections, key=lambda found: _rank(found, parts, cell, planner.tool[:, 2]))
    cap = cell.fields.max_results
    plans: list[Plan] = []
    allowed: list[Plan] = []
    for detection in ranked:
        plans.append(planner.plan(detection, None if cell.fields.avoid else cap))
        if not _is_avoided(plans[-1], parts[detection.model], cell):
            allowed.append(plans[-1])
        if not keep_order and sum(bool(plan.picks) for plan in allowed) == cap:
            break  # the rest could not be listed
    picks = [(plan.detection, pick) for plan in allowed for pick in plan.picks][:cap]
    if keep_order:
        listed = sorted(plans, key=lambda plan: findings.detections.index(plan.detection))
    else:
        kept = [plan.detection for plan in sorted(allowed, key=lambda plan: not plan.picks)[:cap]]
        listed = [plan for plan in allowed if plan.detection in kept]
    detections = [plan.detection for plan in listed]

    wants_picks = any(grasps.get(detection.model) for detection in ranked if detection.state is None)
    all_avoided = len(allowed) < len(plans) and not any(plan.detection.accepted for plan in allowed)
    stuck = findings.outcome == "found" and not picks and (wants_picks or (all_avoided and not keep_order))
    return Answer(
        "no_pick" if stuck else findings.outcome,
        detections,
        [{"detection": detections.index(found), **planner.describe(pick, found)} for found, pick in picks],
        [plan.reason for plan in listed],
        [[_described(blocked, detections) for blocked in plan.blocked] for plan in listed],
    )


def fills_the_cap(told: Answer, cell: Cell) -> bool:
    """Whether it holds as many picks as were asked for, all of parts that lie open, so that the search may stop."""
    picked = [told.detections[pick["detection"]] for pick in told.picks]
    if told.outcome == "found" and not picked:  # the parts have no grasps
        picked = [found for found in told.detections if found.accepted]
    return sum(found.cover < OPEN for found in picked) == cell.fields.max_results


def _rank(found: Detection, parts: Mapping[str, Part], cell: Cell, down: np.ndarray) -> tuple[bool, float, float]:
    """Accepted parts first, then by the cell's order, then from the top down."""
    depth = float(transform(found.T_camera_part, parts[found.model].mesh.centre) @ down)
    orders = {"covered": -round(found.visible_fraction / COVER_STEP), "score": -found.score, "height": depth}
    return not found.accepted, orders[cell.fields.sort], depth


def _is_avoided(plan: Plan, part: Part, cell: Cell) -> bool:
    """Whether a failed position is this part's: that of its pose, its centre or one of its picks."""
    if not cell.fields.avoid:
        return False
    own = transform(plan.detection.T_camera_part, np.array([np.zeros(3), part.mesh.centre]))
    places = np.array([*own, *(pick.T_camera_tcp[:3, 3] for pick in plan.picks)])
    gaps = transform(cell.T_frame_camera, places)[:, None] - cell.fields.avoid
    return bool(np.linalg.norm(gaps, axis=2).min() <= (cell.fields.avoid_radius_mm or AVOID_SHARE * part.diameter))


def _described(blocked: Blocked, listed: list[Detection]) -> dict[str, Any]:
    (obstacle, solid, other), grasp, T_camera_tcp = blocked
    return {
        "grasp": grasp,
        "solid": solid,
        "obstacle": obstacle,
        "detection": listed.index(other) if other and other in listed else None,
        "T_camera_tcp": None if T_camera_tcp is None else T_camera_tcp.tolist(),
    }
