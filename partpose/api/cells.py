"""Cells: stored defaults for any job field."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from partpose.api.desk import Db
from partpose.api.fields import CellDefaults
from partpose.db import named
from partpose.names import Name

router = APIRouter(prefix="/v1/cells", tags=["cells"])


class CellBody(CellDefaults):
    name: str | None = Field(None, description="Ignored, so that what GET gave can be sent back.")


@router.get("")
async def list_cells(store: Db) -> dict[str, list[dict[str, Any]]]:
    return {"cells": await store.read(named.cells.all)}


@router.put("/{name}")
async def put_cell(store: Db, name: Name, body: CellBody) -> dict[str, Any]:
    """Replace the cell whole. The database and sensor that it names need not exist yet."""
    fields = body.model_dump(exclude_unset=True, exclude_none=True, exclude={"name"})
    await store.write(named.cells.put, name, fields)
    return {"name": name, **fields}


@router.get("/{name}")
async def get_cell(store: Db, name: Name) -> dict[str, Any]:
    return {"name": name, **await store.read(named.cells.get, name)}


@router.delete("/{name}", status_code=204)
async def delete_cell(store: Db, name: Name) -> None:
    await store.write(named.cells.remove, name)
