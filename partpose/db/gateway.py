"""The store as an event loop uses it: each transaction is one function, run in a thread, with a time limit."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import Connection, exc

from partpose.db.store import CONNECTIONS, Store

PATIENCE_S = 5.0  # a frozen database answers nothing, not even with an error
SLOWEST_BYTES_PER_S = 10e6  # a transaction that stores files gets longer, by their size


class Gateway:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.threads = ThreadPoolExecutor(CONNECTIONS, "store")
        self.turn, self.next_turn_at = asyncio.Lock(), 0.0

    async def read[T](self, query: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        """`query(connection, *arguments)`."""
        return await self.run(_within, self.store.reading, query, arguments, size=size)

    async def write[T](self, change: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        return await self.run(_within, self.store.writing, change, arguments, size=size)

    async def write_in_turn[T](self, change: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        """A heavy write. These go one at a time, and together leave SQLite free for half of the time.

        It has no queue for its one lock: other writers poll for it, and would never find it free.
        """
        async with self.turn:
            await asyncio.sleep(self.next_turn_at - time.monotonic())
            start = time.monotonic()
            done = await self.write(change, *arguments, size=size)
            if self.store.embedded:
                self.next_turn_at = 2 * time.monotonic() - start
        return done

    async def run[T](self, function: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        try:
            async with asyncio.timeout(PATIENCE_S + size / SLOWEST_BYTES_PER_S):
                return await asyncio.get_running_loop().run_in_executor(self.threads, function, *arguments)
        except TimeoutError:
            raise exc.TimeoutError("The database did not answer in time.") from None


def _within[T](
    begin: Callable[[], AbstractContextManager[Connection]], function: Callable[..., T], arguments: tuple
) -> T:
    with begin() as connection:
        return function(connection, *arguments)
