"""Sensors, and the two calibrations that the server can solve for them."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field
from sqlalchemy import Connection

from partpose.api import forms
from partpose.api.desk import JOB_ROUTE, Db, Order, Submitting
from partpose.api.fields import Sensor, SensorForm, native_calibration, overridden
from partpose.db import catalogue, derived, jobs, named
from partpose.names import Name
from partpose.services.cell import hand_eye
from partpose.services.cell.fields import Length, Strict
from partpose.services.errors import InputError

router = APIRouter(prefix="/v1/sensors", tags=["sensors"])


class CheckerboardForm(Strict):
    left: list[forms.Upload] = Field(description="Repeated: one image for each place of the board.")
    right: list[forms.Upload] = Field(description="In the same order.")
    columns: int = Field(ge=3, le=100, description="Inner corners along a row.")
    rows: int = Field(ge=3, le=100, description="Inner corners along a column.")
    square_mm: Length


@router.get("")
async def list_sensors(store: Db) -> dict[str, list[Sensor]]:
    return {"sensors": [Sensor(**fields) for fields in await store.read(named.sensors.all)]}


@router.put("/{name}", openapi_extra=forms.documented(SensorForm))
async def put_sensor(request: Request, store: Db, name: Name) -> Sensor:
    """Replace the sensor whole. Databases that were trained for it are trained again if that is needed."""
    form = await forms.read(request, SensorForm)
    fields = form.model_dump(exclude={"calibration"})
    fields["calibration"] = await store.run(native_calibration, form.calibration, form.units)

    def replace(connection: Connection) -> None:
        trained = catalogue.trained_databases(connection, name)
        if trained and derived.range_variant(named.sensors.get(connection, name)) != derived.range_variant(fields):
            for database in trained:
                catalogue.retrain(connection, database)
        named.sensors.put(connection, name, fields)

    await store.write(replace)
    return Sensor(name=name, **fields)


@router.get("/{name}")
async def get_sensor(store: Db, name: Name) -> Sensor:
    return Sensor(name=name, **await store.read(named.sensors.get, name))


@router.delete("/{name}", status_code=204)
async def delete_sensor(store: Db, name: Name) -> None:
    await store.write(named.sensors.remove, name)


@router.post("/{name}/hand-eye")
async def calibrate_hand_eye(store: Db, name: Name, body: hand_eye.HandEyeRequest) -> dict[str, Any]:
    """Solve hand-eye from robot poses and the jobs that located one part, and store it on the sensor."""

    def solve(connection: Connection) -> dict[str, Any]:
        named.sensors.get(connection, name)
        sightings = [jobs.get(connection, sample.job) for sample in body.samples]
        model, T_camera_parts = hand_eye.sightings(body, [job.result for job in sightings])
        if other := next((job for job in sightings if job.sensor not in (None, name)), None):
            raise InputError(f"Job {other.id} was taken with the sensor {other.sensor!r}. Use this sensor's jobs.")
        part = catalogue.model(connection, sightings[0].database, model)
        if {(job.database, job.result["models"][model]["revision"]) for job in sightings} != {
            (part.database, part.number)
        }:
            raise InputError(f"The jobs did not all use the current revision of {model!r}. Take the samples again.")
        facts = part.facts
        return hand_eye.solve(
            body, T_camera_parts, facts["centre_mm"], facts["diameter_mm"], not facts["symmetry"]["trivial"]
        )

    def keep(connection: Connection) -> None:
        field = hand_eye.RESULT_FIELDS[body.mount]
        fields = overridden(named.sensors.get(connection, name, lock=True), {field: solved[field]})
        named.sensors.put(connection, name, fields)

    solved = await store.read(solve)
    await store.write(keep)
    return solved


@router.post("/{name}/calibration", **JOB_ROUTE, openapi_extra=forms.documented(CheckerboardForm))
async def calibrate_rig(call: Submitting, name: Name) -> Response:
    """Calibrate a stereo rig from checkerboard pairs, and store it on the sensor, which is made if new."""
    form = await forms.read(call.request, CheckerboardForm)
    if len(form.left) != len(form.right):
        raise InputError(f"There are {len(form.left)} left and {len(form.right)} right images. Send whole pairs.")
    inputs = [*(sent.named("left") for sent in form.left), *(sent.named("right") for sent in form.right)]
    params = form.model_dump(exclude={"left", "right"})
    return await call.submit(lambda _: Order("calibration", params, inputs, {"sensor": name}))
