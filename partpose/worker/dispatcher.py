"""How a job's id reaches a worker. A message may be lost or doubled: the sweeper and the claim make that harmless."""

from collections.abc import Callable
from typing import Protocol


class Dispatcher(Protocol):
    poll_s: float  # how often the jobs that callers wait for must be looked up

    async def start(self, on_end: Callable[[str], None]) -> None:
        """`on_end` hears, where the dispatcher knows it, that a job may have ended."""

    async def stop(self) -> None: ...

    async def send(self, queue: str, job_id: str, first: bool = False) -> None:
        """Never raises, and never takes long."""

    async def backlog(self, queue: str) -> int | None:
        """Messages not yet taken by a worker. None if the broker is away."""

    async def obstacle(self) -> str | None:
        """Why a recognition sent now would not run."""
