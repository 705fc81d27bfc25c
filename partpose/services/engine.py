"""The engines' front door: train a part, then recognise, localize or verify it, from either kind of sensor.

Poses here are of the uploaded file's frame. Behind this door every part is centred on its origin.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from partpose.services.depth import jobs as ranging
from partpose.services.depth.model import RangeModel
from partpose.services.geometry.poses import angle_between, invert, transform
from partpose.services.observations import Observation, StereoPair
from partpose.services.parts import Part
from partpose.services.results import ACCEPT_SCORE, LIST_SCORE, Detection, Findings, Rival, Search, Start, State
from partpose.services.stereo import jobs as stereo
from partpose.services.stereo.model import StereoModel

ENGINE_VERSION = 2  # stored priors, tables and wireframes of another version are rebuilt
NEST = 0.4  # of the diameter: a part whose centre lies nearer than this to a pose is in its nest
VACANT_SHARE = 0.5  # a nest is empty when the sensor saw through most of the part's place


@dataclass(frozen=True, eq=False)
class Model:
    """A part with what was learned of it. A job needs only the half for its kind of sensor."""

    part: Part
    ranging: RangeModel | None = None  # trained on `part.centred`, like `stereo`
    stereo: StereoModel | None = None


def recognise(observation: Observation, models: Sequence[Model], search: Search) -> Findings:
    """Which parts are here, and where?"""
    if search.counts is not None:
        models = [model for model in models if search.counts.get(model.part.name, 0) > 0]
    parts, enough = {model.part.name: model.part for model in models}, search.enough

    def as_filed(findings: Findings) -> Findings:
        findings = deepcopy(findings) if enough else findings
        for detection in findings.detections + findings.rejected:
            detection.T_camera_part = parts[detection.model].centred.symmetry.canonical(detection.T_camera_part)
            _uncentre(detection, parts)
        return findings

    if enough:
        search = replace(search, enough=lambda findings: enough(as_filed(findings)))
    if isinstance(observation, StereoPair):
        return as_filed(stereo.recognise(observation, [m.stereo for m in models if m.stereo], search))
    return as_filed(ranging.recognise(observation, [m.ranging for m in models if m.ranging], search))


def localize(observation: Observation, models: Sequence[Model], starts: Sequence[Start], search: Search) -> Findings:
    """Refine rough poses: one detection for each start, in order."""
    parts = {model.part.name: model.part for model in models}
    centred = [replace(s, T_camera_part=s.T_camera_part @ parts[s.model].T_part_centred) for s in starts]
    if isinstance(observation, StereoPair):
        for_pairs = {m.part.name: m.stereo for m in models if m.stereo}
        findings = stereo.localize(observation, [for_pairs[s.model] for s in starts], centred, search)
    else:
        for_scans = {m.part.name: m.ranging for m in models if m.ranging}
        findings = ranging.localize(observation, [for_scans[s.model] for s in starts], centred, search)
    for detection, start in zip(findings.detections, centred, strict=True):
        symmetry = parts[start.model].centred.symmetry
        detection.T_camera_part = symmetry.nearest(detection.T_camera_part, start.T_camera_part)
        _uncentre(detection, parts)
    return findings


def verify(observation: Observation, models: Sequence[Model], starts: Sequence[Start], search: Search) -> Findings:
    """Say of each pose whether its part is there within tolerance. Only such a part keeps its score."""
    findings, parts = localize(observation, models, starts, search), {model.part.name: model.part for model in models}
    doubtful = {start.model for start, found in zip(starts, findings.detections, strict=True) if not found.accepted}
    seen = []
    if doubtful and findings.outcome not in ("no_data", "timed_out"):  # a part may lie in its nest the wrong way round
        wider = replace(search, counts=None, min_score=ACCEPT_SCORE, refine_camera=False, enough=None)
        seen = recognise(observation, [model for model in models if model.part.name in doubtful], wider).detections
    for index, start in enumerate(starts):
        part, found = parts[start.model], findings.detections[index]
        nearby = [d for d in seen if d.model == start.model and _offset(part, d, start)[0] < NEST * part.diameter]
        if nearby and not found.accepted:
            other = min(nearby, key=lambda d: _offset(part, d, start)[0])
            if not any(_within(part, placed, start) for placed in other.placements):
                found = findings.detections[index] = replace(other)
        found.T_camera_part = part.symmetry.nearest(found.T_camera_part, start.T_camera_part)
        found.offset_mm, found.offset_deg = _offset(part, found, start)
        if found.score >= ACCEPT_SCORE and not any(_within(part, placed, start) for placed in found.placements):
            found.state, found.score, found.evidence = (
                "displaced",
                0.0,
                found.evidence | {"score_where_found": found.score},
            )
            found.reason = f"The part is {found.offset_mm:.1f} mm and {found.offset_deg:.1f} degrees from this pose."
        else:
            found.state = _state(found)
    return findings


def _state(found: Detection) -> State:
    """Of a part that was not found to be displaced."""
    if found.accepted or (found.ambiguous and found.score >= LIST_SCORE):
        return "present" if found.accepted else "ambiguous"
    return "absent" if found.vacancy >= VACANT_SHARE else "unseen"


def _offset(part: Part, placed: Detection | Rival, start: Start) -> tuple[float, float]:
    """In mm at the part's centre, and in degrees."""
    T = part.symmetry.nearest(placed.T_camera_part, start.T_camera_part)
    shift = transform(T, part.mesh.centre) - transform(start.T_camera_part, part.mesh.centre)
    return float(np.linalg.norm(shift)), float(np.degrees(angle_between(T, start.T_camera_part)))


def _within(part: Part, placed: Detection | Rival, start: Start) -> bool:
    mm, degrees = _offset(part, placed, start)
    return placed.model == start.model and mm <= start.tolerance_mm and degrees <= start.tolerance_deg


def _uncentre(detection: Detection, parts: dict[str, Part]) -> None:
    for placed in detection.placements:
        placed.T_camera_part = placed.T_camera_part @ invert(parts[placed.model].T_part_centred)
