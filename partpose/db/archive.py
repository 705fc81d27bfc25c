"""A model database as a zip file: the records of each model's current revision. What is derived is learned again."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import IO, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection

from partpose.db import catalogue
from partpose.names import Filename, Name
from partpose.services.cell.fields import Grasp, Rigid
from partpose.services.errors import InputError
from partpose.services.formats.limits import MAX_FILE_BYTES

MANIFEST = "partpose.json"


class ArchivedView(BaseModel):
    T_camera_part: Rigid
    calibration: dict[str, Any]
    left_name: Filename
    right_name: Filename


class ArchivedModel(BaseModel):
    model: Name
    number: int = Field(ge=1, le=10**9)
    filename: Filename
    units: str | None
    declared_symmetry: Any
    grasps: list[Grasp]
    views: list[ArchivedView]


class Manifest(BaseModel):
    format: Literal[1]
    models: list[ArchivedModel]


def write(connection: Connection, database: str, target: IO[bytes]) -> None:
    catalogue.require(connection, database)
    entries = []
    with zipfile.ZipFile(target, "w") as archive:
        for m, model in enumerate(catalogue.serving(connection, database, details=True)):
            archive.writestr(f"{m}/file", catalogue.revision(connection, model.id).file)
            views = catalogue.whole_views(connection, model.id)
            for v, view in enumerate(views):
                for side in ("left", "right"):
                    archive.writestr(f"{m}/views/{v}/{side}", view[f"{side}_image"])
            entries.append(ArchivedModel(**model._asdict(), views=[ArchivedView(**view) for view in views]))
        archive.writestr(MANIFEST, json.dumps(Manifest(format=1, models=entries).model_dump(), indent=1))


def read(data: bytes) -> list[tuple[ArchivedModel, bytes, list[dict[str, Any]]]]:
    """Each model, its file, and its views with their images."""
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > len(data) + MAX_FILE_BYTES:
                raise ValueError("it unpacks to far more than its size")
            models = Manifest.model_validate_json(archive.read(MANIFEST)).models
            return [
                (model, archive.read(f"{m}/file"), list(_views(archive, m, model))) for m, model in enumerate(models)
            ]
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"This is no whole archive of a model database ({reason}). Send what GET /v1/databases/{{db}}/export gave, "
            "in this release or an earlier one."
        ) from error


def _views(archive: zipfile.ZipFile, m: int, model: ArchivedModel) -> Iterator[dict[str, Any]]:
    for v, view in enumerate(model.views):
        yield view.model_dump() | {f"{side}_image": archive.read(f"{m}/views/{v}/{side}") for side in ("left", "right")}
