"""Changes to a sensor that reach further than its own record."""

from typing import Any

from sqlalchemy import Connection

from partpose.db import catalogue, derived, named
from partpose.services.cell.fields import MOUNTS, overridden


def put_sensor(connection: Connection, name: str, fields: dict[str, Any]) -> None:
    """Databases that were trained for it are trained again if that is needed."""
    trained = catalogue.trained_databases(connection, name)
    if trained and derived.range_variant(named.sensors.get(connection, name)) != derived.range_variant(fields):
        for database in trained:
            catalogue.retrain(connection, database)
    named.sensors.put(connection, name, fields)


def recalibrate(connection: Connection, name: str, calibration: dict[str, Any]) -> list[dict[str, Any]]:
    """Give a sensor, which is made if new, another camera frame. Returns the hand-eyes that this removed."""
    sensor = named.sensors.find(connection, name, lock=True) or {}
    dropped = [{"sensor": name, mount: sensor[mount]} for mount in MOUNTS if sensor.get(mount)]
    put_sensor(connection, name, sensor | dict.fromkeys(MOUNTS) | {"calibration": calibration})
    for cell, fields in _overriding_cells(connection, name).items():
        if "calibration" not in fields:
            dropped += [{"cell": cell, mount: fields.pop(mount)} for mount in MOUNTS if mount in fields]
            named.cells.put(connection, cell, fields)
    return dropped


def set_hand_eye(connection: Connection, name: str, solved: dict[str, Any], **fields: Any) -> list[str]:
    """Store a solved hand-eye and these `fields`. Returns a sentence for each cell that it will not reach."""
    hand_eye = {mount: solved[mount] for mount in MOUNTS if mount in solved} | fields
    named.sensors.put(connection, name, overridden(named.sensors.get(connection, name, lock=True), hand_eye))
    cells = _overriding_cells(connection, name)
    return [
        f"The cell {cell!r} has a hand-eye of its own, which wins over this one. Remove it there." for cell in cells
    ]


def _overriding_cells(connection: Connection, sensor: str) -> dict[str, dict[str, Any]]:
    cells = [cell for cell in named.cells.all(connection) if cell.get("sensor") in (sensor, [sensor])]
    return {cell.pop("name"): cell for cell in cells if any(cell.get(mount) for mount in MOUNTS)}
