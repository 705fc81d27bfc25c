"""The engines' front door: train a part, then recognise, localize or verify it, from either kind of sensor.

Poses here are of the uploaded file's frame. Behind this door every part is centred on its origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from partpose.services.geometry.poses import angle_between, invert, transform
from partpose.services.observations import Observation, StereoPair
from partpose.services.parts import Part
from partpose.services.ranging import pipeline as ranging
from partpose.services.ranging.model import RangeModel
from partpose.services.results import Detection, Findings, Search, Start, State
from partpose.services.stereo import pipeline as stereo
from partpose.services.stereo.model import StereoModel

ENGINE_VERSION = 1  # stored priors, tables and wireframes of another version are rebuilt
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
    if isinstance(observation, StereoPair):
        findings = stereo.recognise(observation, [m.stereo for m in models if m.stereo], search)
    else:
        findings = ranging.recognise(observation, [m.ranging for m in models if m.ranging], search)
    parts = {model.part.name: model.part for model in models}
    for detection in findings.detections + findings.rejected:
        detection.T_camera_part = parts[detection.model].centred.symmetry.canonical(detection.T_camera_part)
        _uncentre(detection, parts)
    return findings


def localize(observation: Observation, models: Sequence[Model], starts: Sequence[Start], search: Search) -> Findings:
    """Refine rough poses: one detection for each start, in order."""
    parts = {model.part.name: model.part for model in models}
    centred = [replace(s, T_camera_part=s.T_camera_part @ parts[s.model].T_part_centred) for s in starts]
    if isinstance(observation, StereoPair):
        findings = stereo.localize(observation, [m.stereo for m in models if m.stereo], centred, search)
    else:
        findings = ranging.localize(observation, [m.ranging for m in models if m.ranging], centred, search)
    for detection, start in zip(findings.detections, centred, strict=True):
        symmetry = parts[start.model].centred.symmetry
        detection.T_camera_part = symmetry.nearest(detection.T_camera_part, start.T_camera_part)
        _uncentre(detection, parts)
    return findings


def verify(observation: Observation, models: Sequence[Model], starts: Sequence[Start], search: Search) -> Findings:
    """Localize, and say of each pose whether its part is there within tolerance."""
    findings = localize(observation, models, starts, search)
    centres = {model.part.name: model.part.mesh.centre for model in models}
    for detection, start in zip(findings.detections, starts, strict=True):
        found, sent = (transform(placed.T_camera_part, centres[start.model]) for placed in (detection, start))
        detection.offset_mm = float(np.linalg.norm(found - sent))
        detection.offset_deg = float(np.degrees(angle_between(detection.T_camera_part, start.T_camera_part)))
        within = detection.offset_mm <= start.tolerance_mm and detection.offset_deg <= start.tolerance_deg
        detection.state = _state(detection, within)
    return findings


def _state(detection: Detection, within_tolerance: bool) -> State:
    if detection.accepted:
        return "present" if within_tolerance else "displaced"
    return "absent" if detection.vacancy >= VACANT_SHARE else "unseen"


def _uncentre(detection: Detection, parts: dict[str, Part]) -> None:
    for placed in (detection, *detection.rivals):
        placed.T_camera_part = placed.T_camera_part @ invert(parts[placed.model].T_part_centred)
