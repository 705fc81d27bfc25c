"""Multipart forms as pydantic models. A field that is a list or an object is sent as JSON text."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from fastapi import Request
from pydantic import BaseModel, PlainValidator, WithJsonSchema
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from partpose.db.jobs import File
from partpose.names import plain_filename
from partpose.services.errors import InputError
from partpose.services.formats.limits import check_file

MAX_FILES = 400  # two for each pair of a checkerboard calibration
MAX_TEXT_BYTES = 2**20  # of one field
BINARY = {"type": "string", "format": "binary"}
REPEATED: dict[str, Any] = {
    "repeated": True
}  # the `json_schema_extra` of a list that is sent as one field for each item


@dataclass(frozen=True)
class Sent:
    """A file of a form."""

    filename: str
    data: bytes

    def named(self, field: str) -> File:
        return File(field, self.filename, self.data)


def _file(value: object) -> Sent:
    if not isinstance(value, Sent):
        raise InputError("this must be a file, not text. With curl, put @ before its path")
    check_file(value.filename, value.data)
    return value


Upload = Annotated[Sent, PlainValidator(_file), WithJsonSchema(BINARY)]


async def read[M: BaseModel](request: Request, model: type[M]) -> M:
    """The form, checked. Blank fields, as a browser sends them, count as left out."""
    content_type = request.headers.get("content-type", "")
    if content_type and "form" not in content_type.lower():
        raise InputError("This call takes a multipart form, as `curl -F` sends it.")
    values: dict[str, list[str | Sent]] = {}
    async with request.form(max_files=MAX_FILES, max_fields=100, max_part_size=MAX_TEXT_BYTES) as form:
        for name, part in form.multi_items():
            value = (
                Sent(plain_filename(part.filename or ""), await part.read()) if isinstance(part, UploadFile) else part
            )
            if value not in ("", Sent("", b"")):
                values.setdefault(name, []).append(value)
    request.state.form = values
    kinds = _kinds(model)
    return model.model_validate({name: _value(name, sent, kinds.get(name)) for name, sent in values.items()})


def fingerprint(request: Request) -> str:
    """Of a request whose form has been read. The order of its fields, and how long it waits, do not count."""
    total = hashlib.sha256(request.scope["path"].encode())
    for name, values in sorted(request.state.form.items()):
        for value in values:
            label, data = (value.filename, value.data) if isinstance(value, Sent) else (None, value.encode())
            total.update(json.dumps([name, label, len(data)]).encode())
            total.update(data)
    return total.hexdigest()


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    schema, properties = model.model_json_schema(), {}
    for name, kind in _kinds(model).items():
        field = schema["properties"][name]
        text: dict[str, Any] = {"type": "string", "contentMediaType": "application/json"}
        shape: dict[str, Any] = {"json": text, "jsons": {"type": "array", "items": text}}.get(kind) or _shape(field)
        properties[name] = shape | {key: field[key] for key in ("description",) if key in field}
    body = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": body}}}}


def _shape(field: dict[str, Any]) -> dict[str, Any]:
    """A field's schema, without the null of an optional one."""
    return field["anyOf"][0] if "anyOf" in field else field


@cache
def _kinds(model: type[BaseModel]) -> dict[str, str]:
    kinds = {}
    for name, field in model.model_json_schema()["properties"].items():
        shape = _shape(field)
        if BINARY.items() <= shape.items():
            kinds[name] = "file"
        elif shape.get("items") == BINARY:
            kinds[name] = "files"
        else:
            repeated = REPEATED.items() <= field.items()
            plain = (shape["items"] if repeated else shape).get("type") in ("string", "number", "integer", "boolean")
            kinds[name] = ("text" if plain else "json") + "s" * repeated
    return kinds


def _value(name: str, sent: list[str | Sent], kind: str | None) -> Any:
    if kind in ("files", "texts", None):
        return sent
    if kind == "jsons":
        return [_value(name, [each], "json") for each in sent]
    if len(sent) > 1:
        raise InputError(f"{name} was sent {len(sent)} times. Send it once.")
    [value] = sent
    if kind != "json":
        return value
    if isinstance(value, Sent):  # -F roi=@roi.json
        check_file(value.filename, value.data, MAX_TEXT_BYTES)
        value = value.data.decode("utf-8-sig", "replace")
    try:
        return from_json(value, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}. Its keys and texts need double quotes.") from None
