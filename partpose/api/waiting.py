"""Wakes the requests that wait for jobs: at once where the dispatcher sees them end, else by one shared poll."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from partpose.db import jobs
from partpose.db.gateway import Gateway

OUTAGE_PAUSE_S = 0.25


class Waiting:
    def __init__(self, gateway: Gateway, poll_s: float) -> None:
        self.gateway, self.poll_s = gateway, poll_s
        self.bells: dict[str, set[asyncio.Event]] = {}
        self.anyone = asyncio.Event()
        self.closed = False

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """An event that is set when the job may have ended."""
        bell = asyncio.Event()
        self.bells.setdefault(job_id, set()).add(bell)
        self.anyone.set()
        try:
            yield bell
        finally:
            self.bells[job_id].remove(bell)
            if not self.bells[job_id]:
                del self.bells[job_id]
            if not self.bells:
                self.anyone.clear()

    def ring(self, job_id: str) -> None:
        for bell in self.bells.get(job_id, ()):
            bell.set()

    def close(self) -> None:
        """The server is stopping: everyone gets their job as it stands, and can poll for it later."""
        self.closed = True
        for job_id in self.bells:
            self.ring(job_id)

    async def poll_for_ever(self) -> None:
        while True:
            await self.anyone.wait()
            await asyncio.sleep(self.poll_s)
            if watched := list(self.bells):
                with suppress(SQLAlchemyError):
                    for job_id in set(watched) - await self.gateway.read(jobs.still_open, watched):
                        self.ring(job_id)
                    continue
                await asyncio.sleep(OUTAGE_PAUSE_S)
