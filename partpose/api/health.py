"""For probes and monitoring."""

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from partpose.api.desk import TheDesk
from partpose.api.jobs import binary
from partpose.db import jobs

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def lives() -> dict[str, str]:
    """The process lives."""
    return {"status": "alive"}


@router.get("/readyz")
async def ready(desk: TheDesk) -> dict[str, str]:
    """A recognition sent now would be stored, and a warm worker would run it."""
    if obstacle := await desk.dispatcher.obstacle():
        raise HTTPException(503, obstacle)
    if await desk.gateway.read(jobs.queued, "recognition") >= desk.settings.max_queued:
        raise HTTPException(503, "The recognition queue is full. Add workers.")
    await desk.check_storage()
    return {"status": "ready"}


@router.get("/metrics", **binary("text/plain"))
async def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(await request.app.state.metrics.scrape(), media_type=CONTENT_TYPE_LATEST)
