"""What is learned from the records, keyed by revision, kind, variant and engine version."""

import hashlib
import json
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, select, update

from partpose.db import catalogue
from partpose.db.store import Missing, upsert
from partpose.db.tables import derived, revisions
from partpose.services.observations import SensorProfile

GENERIC = ""  # the variant that depends on the revision alone


class Key(NamedTuple):
    revision_id: str
    kind: str  # part, range or stereo
    variant: str = GENERIC


class Lesson(NamedTuple):
    """Something learned, as it is stored."""

    key: Key
    arrays: bytes
    description: dict[str, Any]


_current = derived.c.engine_version == bindparam("version")
_KEYS = select(derived.c.revision_id, derived.c.kind, derived.c.variant, derived.c.id).join(revisions)
_KEYS = _KEYS.where(_current, revisions.c.database == bindparam("database"))


def profile(sensor: Mapping[str, Any]) -> SensorProfile:
    """What the sensor model needs of a sensor's fields. A stereo rig's own priors are the confirmed views."""
    calibration = sensor.get("calibration") or {}
    if "K1" in calibration:
        return SensorProfile()
    focal = calibration["K"][0][0] if calibration else None
    return SensorProfile(focal, sensor.get("working_distance_mm"), sensor.get("noise_mm"))


def range_variant(sensor: Mapping[str, Any]) -> str:
    """Sensors with the same profile share their priors, and a new hand-eye calibration does not make them stale."""
    stated = {name: float(value) for name, value in asdict(profile(sensor)).items() if value is not None}
    return json.dumps(stated) if stated else GENERIC


def stereo_variant(view_ids: Collection[str]) -> str:
    return hashlib.sha256(" ".join(sorted(view_ids)).encode()).hexdigest() if view_ids else GENERIC


def stored(connection: Connection, database: str, version: int) -> dict[Key, str]:
    """The id of everything current in a database."""
    rows = connection.execute(_KEYS, {"database": database, "version": version}).all()
    return {Key(revision_id, kind, variant): row_id for revision_id, kind, variant, row_id in rows}


def wanted(connection: Connection, database: str) -> list[Key]:
    """All that a fully trained database holds."""
    variants = [GENERIC, *map(range_variant, catalogue.trained_sensors(connection, database).values())]
    keys = []
    for model in catalogue.serving(connection, database):
        views = [v.id for v in catalogue.list_views(connection, database, model.model) if v.revision_id == model.id]
        keys += [Key(model.id, "part"), *(Key(model.id, "range", variant) for variant in dict.fromkeys(variants))]
        keys.append(Key(model.id, "stereo", stereo_variant(views)))
    return keys


def newest_first(connection: Connection, version: int) -> Sequence[Row]:
    query = select(*derived.c["id", "revision_id", "kind", "variant", "size"]).where(_current)
    return connection.execute(query.order_by(derived.c.created_at.desc()), {"version": version}).all()


def load(connection: Connection, key: Key, version: int) -> Row | None:
    query = select(derived.c.id, derived.c.arrays, derived.c.description, revisions.c.model).join(revisions)
    query = query.where(_current, *(derived.c[name] == value for name, value in key._asdict().items()))
    return connection.execute(query, {"version": version}).first()


def require(connection: Connection, key: Key, version: int) -> Row:
    row = load(connection, key, version)
    if row is None:
        raise Missing("The model has just been replaced or deleted.")
    return row


def latest(connection: Connection, column: str, revision_id: str, kind: str, variant: str | None = None) -> Any:
    """`arrays` or `description` of the newest such row, for showing it."""
    query = select(derived.c[column]).where(derived.c.revision_id == revision_id, derived.c.kind == kind)
    if variant is not None:
        query = query.where(derived.c.variant == variant)
    return connection.scalar(query.order_by(derived.c.created_at.desc()).limit(1))


def save(connection: Connection, lessons: Iterable[Lesson], version: int) -> None:
    """Store what is still of use: its model may have been deleted meanwhile. A revision has one stereo model."""
    for key, arrays, description in lessons:
        this = revisions.c.id == key.revision_id
        if connection.scalar(select(revisions.c.id).where(this).with_for_update()) is None:
            continue
        if key.kind == "part":
            connection.execute(update(revisions).where(this).values(facts=description))
        if key.kind == "stereo":
            connection.execute(delete(derived).filter_by(revision_id=key.revision_id, kind=key.kind))
        row = {"id": uuid.uuid4().hex, "engine_version": version, "created_at": time.time(), "size": len(arrays)}
        row |= {**key._asdict(), "arrays": arrays, "description": description}
        connection.execute(upsert(connection, derived).on_conflict_do_nothing(), row)


def prune(connection: Connection, database: str, version: int) -> None:
    """Drop an older engine's work, and the priors of sensors that have changed or gone."""
    keep = set(wanted(connection, database))
    unused = [i for key, i in stored(connection, database, version).items() if key.kind == "range" and key not in keep]
    ours = derived.c.revision_id.in_(select(revisions.c.id).where(revisions.c.database == database))
    connection.execute(delete(derived).where(ours, (derived.c.engine_version < version) | derived.c.id.in_(unused)))
