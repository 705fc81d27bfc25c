"""Recognitions, localizations and verifications: from a job's stored fields and files to its result."""

import time
from dataclasses import dataclass

import numpy as np

from partpose.db import derived, reference_scans
from partpose.services import engine
from partpose.services.cell.answer import Answer, answer, fills_the_cap
from partpose.services.cell.fields import Grasp
from partpose.services.cell.frames import Cell
from partpose.services.cell.gripper import solids_of
from partpose.services.cell.reference import Landmarks, check_frame
from partpose.services.cell.setting import Setting, check
from partpose.services.formats.arrays import unpack
from partpose.services.observations import FurtherView, Observation
from partpose.services.results import Detection, Findings, Search, Start, State
from partpose.worker import lessons, reports
from partpose.worker.observing import located_cell, observe
from partpose.worker.shelf import Shelf, Taken, Untrained
from partpose.worker.work import Result, Work

KINDS = ("recognition", "localization", "verification")


@dataclass(eq=False)
class Picker:
    """Turns a job's findings into the cell's answer."""

    observation: Observation
    further: tuple[FurtherView, ...]
    taken: dict[str, Taken]
    cell: Cell
    keep_order: bool
    early: Answer | None = None  # from the first parts found, if they were enough

    def has_enough(self, findings: Findings) -> bool:
        told = self.answer(findings)
        self.early = told if fills_the_cap(told, self.cell) else None
        return self.early is not None

    def answer(self, findings: Findings) -> Answer:
        parts, seen = {name: each.model.part for name, each in self.taken.items()}, findings.detections
        grasps = {name: list(map(Grasp.model_validate, self.taken[name].grasps)) for name in {d.model for d in seen}}
        return self.early or answer(findings, self.observation, parts, grasps, self.cell, self.keep_order, self.further)


def locate(work: Work, shelf: Shelf) -> Result:
    job, params = work.job, work.job.params
    if job.deadline is not None and time.time() >= job.deadline:
        return reports.too_late()
    start = time.perf_counter()
    observation, further = observe(params, work.inputs)
    decoded = time.perf_counter()
    taken = _take(work, shelf)
    loaded = time.perf_counter()
    setting = check(located_cell(params), observation, further, _reference(work))
    checked = time.perf_counter()
    models, cell = [each.model for each in taken.values()], setting.cell
    picker = Picker(observation, further, taken, cell, bool(params["poses"]))
    findings = _nothing(work, setting) if setting.fault else _ask(work, picker, models)
    found = time.perf_counter()
    result = _report(findings, picker.answer(findings), taken, setting, params["poses"])
    stages = {"decode": decoded - start, "models": loaded - decoded, "engine": found - checked}
    stages["picks"] = time.perf_counter() - found + checked - loaded
    timings_ms = {name: seconds * 1000 for name, seconds in stages.items()} | findings.timings_ms
    return result | {"timings_ms": {name: round(ms, 2) for name, ms in timings_ms.items()}}


def _take(work: Work, shelf: Shelf) -> dict[str, Taken]:
    params = work.job.params
    kind = "range" if work.files("scan") else "stereo"
    while True:
        try:
            return shelf.take(work.job.database, params["models"], kind, derived.range_variant(params["sensor"]))
        except Untrained as untrained:  # the first job after an upgrade, ahead of the training worker
            work.step(0)
            lessons.learn(work.store, untrained.keys[-1])
            work.step(0)


def _reference(work: Work) -> Landmarks | None:
    if work.job.cell is None:
        return None
    with work.store.reading() as connection:
        stored = reference_scans.find(connection, work.job.cell)
    if stored is None:
        return None
    check_frame(stored.description, located_cell(work.job.params))
    return Landmarks(**unpack(stored.arrays))


def _nothing(work: Work, setting: Setting) -> Findings:
    """When no part may be looked for, each pose that was sent still gets its detection."""
    state: State | None = "unseen" if work.job.kind == "verification" else None
    reason, sent = setting.hints[0], work.job.params["poses"]
    poses = [(each["model"], np.array(each["T_camera_part"])) for each in sent]
    return Findings(
        "no_data", [Detection(*pose, 0.0, np.zeros((6, 6)), 0.0, reason=reason, state=state) for pose in poses]
    )


def _ask(work: Work, picker: Picker, models: list[engine.Model]) -> Findings:
    job, params, observation, cell = work.job, work.job.params, picker.observation, picker.cell
    search = Search(
        **params["search"],
        roi=cell.box,
        noise_mm=params["sensor"]["noise_mm"],
        deadline=job.deadline,
        further_views=picker.further,
        enough=picker.has_enough if cell.fields.max_results and cell.fields.sort == "covered" else None,
    )
    if job.kind == "recognition":
        return engine.recognise(observation, models, search)
    starts = [
        Start(sent["model"], np.array(sent["T_camera_part"]), sent["tolerance_mm"], sent["tolerance_deg"])
        for sent in params["poses"]
    ]
    return (engine.localize if job.kind == "localization" else engine.verify)(observation, models, starts, search)


def _report(findings: Findings, told: Answer, taken: dict[str, Taken], setting: Setting, poses: list) -> Result:
    cell = setting.cell
    ids = [sent["id"] for sent in poses] or [None] * len(told.detections)
    return {
        "outcome": setting.outcome(told.outcome),
        "detections": [
            reports.detection(found, cell, id=sent_id, no_pick_reason=reason, blocked=blocked or None)
            for found, sent_id, reason, blocked in zip(told.detections, ids, told.obstacles, told.blocked, strict=True)
        ],
        "rejected": [reports.detection(found, cell) for found in findings.rejected],
        "picks": told.picks,
        "unexplained": findings.unexplained,
        "hints": setting.hints + findings.hints,
        "bin": setting.bin,
        "reference": setting.reference,
        "gripper": [solid.model_dump() for solid in solids_of(cell.fields.gripper)] if cell.fields.gripper else None,
        "pose_convention": cell.convention,
        "stats": findings.stats,
        "camera": findings.camera,
        "models": {name: {"revision": each.revision, "priors": each.priors} for name, each in taken.items()},
        "engine_version": engine.ENGINE_VERSION,
    }
