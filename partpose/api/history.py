"""Listing jobs and deleting them in bulk, by the same filters."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from partpose.api.desk import Db
from partpose.api.replies import Job, JobPage, Kind, Status
from partpose.db import history
from partpose.names import Name
from partpose.services.errors import InputError
from partpose.settings import DAY_S
from partpose.worker.retention import delete_ended

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


def _moment(text: Any) -> datetime:
    """Pydantic alone would also read `20270104`, or a number of days, as seconds since 1970."""
    try:
        moment = datetime.fromisoformat(text)
    except TypeError, ValueError:
        raise ValueError("give a date as 2027-01-31 or 2027-01-31T14:30:00Z. In a URL, an offset's + is %2B") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, BeforeValidator(_moment)]


class Filters(BaseModel):
    kind: Kind | None = None
    status: Status | None = None
    outcome: Name | None = None
    database: Name | None = None
    cell: Name | None = None
    since: Moment | None = Field(None, description="Created then or later. UTC, unless it has an offset.")
    until: Moment | None = Field(None, description="Created before then. A date alone is that day's start.")

    def wanted(self, *also_until: float) -> history.Filter:
        values = self.model_dump(include=set(Filters.model_fields) - {"since", "until"}, exclude_none=True)
        since, until = (moment.timestamp() if moment else None for moment in (self.since, self.until))
        return history.Filter(values, since, min((t for t in (until, *also_until) if t is not None), default=None))


class Listing(Filters):
    limit: int = Field(50, ge=1, le=1000)
    before: int | None = Field(None, ge=0, le=2**53, description="The `next` of the page before.")


class Deletion(Filters):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # a misspelt filter, ignored, would delete more

    older_than_days: float | None = Field(None, ge=0, le=100_000, description="This or `until` is required.")


@router.get("")
async def list_jobs(db: Db, query: Annotated[Listing, Query()]) -> JobPage:
    limit = query.limit
    rows = await db.read(history.page, query.wanted(), limit + 1, query.before)
    return JobPage(jobs=list(map(Job.of, rows[:limit])), next=rows[limit - 1].seq if len(rows) > limit else None)


@router.delete("")
async def delete_jobs(db: Db, query: Annotated[Deletion, Query()]) -> dict[str, int]:
    """Remove the ended jobs that match, oldest first, with their files. Jobs that have not ended stay."""
    if query.older_than_days is None and query.until is None:
        raise InputError("Say which jobs to delete, with `older_than_days` or `until`. older_than_days=0 takes all.")
    return {"deleted": await delete_ended(db, query.wanted(time.time() - (query.older_than_days or 0) * DAY_S))}
