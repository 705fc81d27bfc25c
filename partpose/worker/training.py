"""The slow jobs. Each stores its records in the transaction that ends it, so a failure leaves nothing half done."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from partpose.db import archive, catalogue, derived, jobs, named
from partpose.db.derived import Key, Lesson
from partpose.db.store import Missing, Store
from partpose.services.cell.checkerboard import calibrate
from partpose.services.engine import ENGINE_VERSION
from partpose.services.errors import InputError
from partpose.services.formats.calibrations import to_native
from partpose.services.formats.images import read_image
from partpose.worker import lessons
from partpose.worker.work import Commit, Result, Work


def upload(work: Work) -> Commit:
    job = work.job
    [(filename, data)] = work.files("file")
    record = _revision(work, model=job.model, filename=filename, file=data, **job.params)
    learned = _learn_all(record, [], work.step)

    def commit(connection: Connection) -> Result:
        number = _serve(connection, record, learned)
        _follow_up(connection, job.database)
        return {"model": job.model, "revision": number}

    return commit


def import_database(work: Work) -> Commit:
    [(_, data)] = work.files("file")
    entries, done = archive.read(data), list[tuple[Any, ...]]()
    for model, file, views in entries:
        record = _revision(work, **model.model_dump(exclude={"number", "grasps", "views"}), file=file)
        views = [_view(record["id"], **view) for view in views]
        learned = _learn_all(record, views, lambda share: work.step((len(done) + share) / len(entries)))
        done.append((model, record, views, learned))

    def commit(connection: Connection) -> Result:
        for model, record, views, learned in done:
            if _serve(connection, record, learned, model.number):
                catalogue.set_grasps(connection, work.job.database, model.model, model.model_dump()["grasps"])
                for view in views:
                    catalogue.add_view(connection, view)
        _follow_up(connection, work.job.database)
        return {"models": [model.model for model, *_ in done]}

    return commit


def train(work: Work) -> Commit:
    """Learn whatever the database lacks. Each piece is stored as it is done, so a second attempt goes on from there."""
    database = work.job.database
    with work.store.reading() as connection:
        lacking, faults = _lacking(connection, database), []
        names = {model.id: model.model for model in catalogue.serving(connection, database)}
    for count, key in enumerate(lacking):
        work.step(count / len(lacking))
        try:
            with suppress(Missing):  # deleted meanwhile
                lessons.learn(work.store, key)
        except InputError as error:
            faults.append(f"The model {names[key.revision_id]!r} could not be trained. {error}")
    if faults:
        raise InputError(faults[0])

    def commit(connection: Connection) -> Result:
        derived.prune(connection, database, ENGINE_VERSION)
        return {"models": [model.model for model in catalogue.serving(connection, database)]}

    return commit


def confirm_view(work: Work) -> Commit:
    [(left_name, left_image)], [(right_name, right_image)] = work.files("left"), work.files("right")
    view = _view(**work.job.params, left_name=left_name, right_name=right_name)
    view |= {"left_image": left_image, "right_image": right_image}
    revision_id = view["revision_id"]
    with work.store.reading() as connection:
        earlier = catalogue.whole_views(connection, revision_id)
    lesson = lessons.stereo_lesson(revision_id, lessons.stored_part(work.store, revision_id), [*earlier, view])

    def commit(connection: Connection) -> Result:
        catalogue.require(connection, work.job.database, lock=True)
        if catalogue.model(connection, work.job.database, work.job.model).id != revision_id:
            raise InputError("The model was uploaded again meanwhile. Confirm the pose for its new revision.")
        catalogue.add_view(connection, view)
        derived.save(connection, [lesson], ENGINE_VERSION)
        _follow_up(connection, work.job.database)
        return {"view": view["id"]}

    return commit


def calibrate_rig(work: Work) -> Commit:
    left, right = ([read_image(data, name) for name, data in work.files(side)] for side in ("left", "right"))
    solved = calibrate(list(zip(left, right, strict=True)), **work.job.params)
    calibration = to_native(solved.rig)

    def commit(connection: Connection) -> Result:
        fields = {}
        with suppress(Missing):
            fields = named.sensors.get(connection, work.job.sensor, lock=True)
        named.sensors.put(connection, work.job.sensor, fields | {"calibration": calibration})
        return solved.report | {"calibration": calibration}

    return commit


def refresh_stale(store: Store) -> None:
    """Queue the training that a new engine version needs."""
    with store.reading() as connection:
        stale = [database for database in catalogue.contents(connection) if _lacking(connection, database)]
        busy = {job.database for job in jobs.unfinished(connection, kind="training")}
    for database in set(stale) - busy:
        with store.writing() as connection:
            catalogue.retrain(connection, database)


def _revision(work: Work, **columns: Any) -> dict[str, Any]:
    return {"id": uuid.uuid4().hex, "database": work.job.database, "uploaded_at": work.job.created_at, **columns}


def _view(revision_id: str, **columns: Any) -> dict[str, Any]:
    return {"id": uuid.uuid4().hex, "revision_id": revision_id, "created_at": time.time(), **columns}


def _learn_all(record: dict[str, Any], views: list[dict[str, Any]], step: Callable[[float], None]) -> list[Lesson]:
    step(0)
    part = lessons.read_part(record)
    step(0.2)
    learned = [lessons.part_lesson(record["id"], part), lessons.range_lesson(record["id"], part)]
    step(0.7)
    return [*learned, lessons.stereo_lesson(record["id"], part, views)]


def _serve(connection: Connection, record: dict[str, Any], learned: list[Lesson], at_least: int = 1) -> int | None:
    number = catalogue.add_revision(connection, record | {"facts": learned[0].description}, at_least)
    derived.save(connection, learned, ENGINE_VERSION)
    return number


def _lacking(connection: Connection, database: str) -> list[Key]:
    stored = derived.stored(connection, database, ENGINE_VERSION)
    return [key for key in derived.wanted(connection, database) if key not in stored]


def _follow_up(connection: Connection, database: str) -> None:
    if _lacking(connection, database):
        catalogue.retrain(connection, database)


HANDLERS = {
    "upload": upload,
    "import": import_database,
    "training": train,
    "view": confirm_view,
    "calibration": calibrate_rig,
}
