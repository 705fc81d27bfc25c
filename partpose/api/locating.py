"""The three questions. A job stores its fields as they stood when it arrived: request over cell over sensor."""

from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from partpose.api import forms
from partpose.api.desk import JOB_ROUTE, Order, Submission, Submitting
from partpose.api.fields import JobFields, JobForm, SensorFields, SentPose, native_calibration, overridden
from partpose.db import catalogue, named
from partpose.db.jobs import File
from partpose.services.cell.fields import LONGEST_MM, CellFields
from partpose.services.cell.frames import Cell
from partpose.services.errors import InputError
from partpose.services.geometry.poses import checked_pose

router = APIRouter(prefix="/v1", tags=["jobs"])
ROUTE: dict[str, Any] = JOB_ROUTE | {"openapi_extra": forms.documented(JobForm)}
SENSOR_FIELDS = (*SensorFields.model_fields, "calibration")


@router.post("/recognitions", **ROUTE)
async def recognise(call: Submitting) -> Response:
    """Which parts are here, and where?"""
    return await _submit(call, "recognition")


@router.post("/localizations", **ROUTE)
async def localize(call: Submitting) -> Response:
    """Refine these rough poses."""
    return await _submit(call, "localization")


@router.post("/verifications", **ROUTE)
async def verify(call: Submitting) -> Response:
    """Are these parts at these poses, within tolerance?"""
    return await _submit(call, "verification")


async def _submit(call: Submission, kind: str) -> Response:
    form = await forms.read(call.request, JobForm)
    inputs = [sent.named(field) for field in ("scan", "left", "right") if (sent := getattr(form, field))]
    if [file.field for file in inputs] not in (["scan"], ["left", "right"]):
        raise InputError("Send either `scan`, or both `left` and `right`.")
    if kind == "recognition" and form.poses:
        raise InputError("A recognition takes no poses. Send them to /v1/localizations or /v1/verifications.")
    return await call.submit(lambda connection: _order(connection, kind, form, inputs, call.request.scope["arrived"]))


def _order(connection: Connection, kind: str, form: JobForm, inputs: list[File], arrived: float) -> Order:
    said = form.model_dump(exclude_unset=True, include=set(JobFields.model_fields))
    fields: JobFields = form
    if form.cell:
        said = overridden(named.cells.get(connection, form.cell), said)
        fields = JobFields.model_validate({name: value for name, value in said.items() if name != "calibration"})
    if fields.database is None:
        raise InputError("Name the `database` to search, or a `cell` that names one.")

    stored = named.sensors.get(connection, fields.sensor) if fields.sensor else {}
    sensor = overridden(dict.fromkeys(SENSOR_FIELDS) | stored, {n: said[n] for n in SENSOR_FIELDS if n in said})
    sensor["calibration"] = native_calibration(form.calibration, sensor["units"]) or sensor["calibration"]
    cell = Cell.locate(fields, sensor["T_base_camera"], sensor["T_flange_camera"])

    search: dict[str, Any] = {"min_score": fields.min_score, "refine_camera": fields.refine_camera}
    if kind == "recognition":
        poses, models, search["counts"] = [], _searched(fields, form), fields.counts
    elif fields.poses:
        poses = [_in_camera(sent, cell) for sent in fields.poses]
        models = sorted({sent.model for sent in fields.poses})
    else:
        raise InputError(f'A {kind} needs `poses`: [{{"model": NAME, "T_camera_part": 4x4}}, ...].')
    catalogue.check_names(connection, fields.database, [*(models or ()), *(search.get("counts") or ())])

    params = {"sensor": sensor, "models": models, "search": search, "poses": poses}
    params["cell"] = {name: said[name] for name in CellFields.model_fields if name in said}
    deadline = None if fields.deadline_ms is None else arrived + fields.deadline_ms / 1000
    return Order(kind, params, inputs, {"database": fields.database, "sensor": fields.sensor, "deadline": deadline})


def _searched(fields: JobFields, form: JobForm) -> list[str] | None:
    """`counts` names the models. The request's own `models` narrows it, a cell's does not."""
    if fields.counts is None:
        return fields.models and sorted(set(fields.models))
    names = [name for name, count in fields.counts.items() if count and name in (form.models or fields.counts)]
    if not names:
        raise InputError("counts leaves nothing to look for. Give one of the searched models a count of 1 or more.")
    return names


def _in_camera(sent: SentPose, cell: Cell) -> dict[str, Any]:
    if sent.T_base_part:
        T_camera_part = cell.from_base(checked_pose(sent.T_base_part, "T_base_part"))
    else:
        T_camera_part = checked_pose(sent.T_camera_part, "T_camera_part")
    if abs(T_camera_part[:3, 3]).max() > LONGEST_MM:
        raise InputError("poses: a part is over a kilometre from the camera. Give its position in millimetres.")
    return sent.model_dump(exclude={"T_base_part"}) | {"T_camera_part": T_camera_part.tolist()}
