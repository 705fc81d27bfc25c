"""The production dispatcher: Celery's prefork workers over Redis, with no result backend."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from billiard.connection import Connection
from celery import Celery
from kombu.exceptions import KombuError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from partpose.db.store import Store
from partpose.logs import log
from partpose.settings import Settings
from partpose.worker import celery_child
from partpose.worker.watchdog import Watchdog, repeat

TIMEOUTS = {"socket_timeout": 1, "socket_connect_timeout": 1}  # a frozen Redis would hold a caller for minutes
BROKER_PATIENCE_S = 1.5
FIRST, IN_TURN = 0, 1  # priorities; Redis keeps a list for each
ALIVE_KEY, ALIVE_S = "partpose:alive:{queue}", 4  # kept set by each worker that has a warm process


def celery_app(url: str, **transport: Any) -> Celery:
    app = Celery("partpose", broker=url, set_as_current=False)
    # Acknowledgements stay in the worker's memory. One that failed to reach Redis would hold the worker's only slot
    # for ever, and the sweeper has no use for the broker's redelivery.
    app.conf.update(
        broker_transport_options={"ack_emulation": False, "priority_steps": [FIRST, IN_TURN], "sep": ":", **transport},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_publish_retry=False,
        task_ignore_result=True,
        task_acks_late=True,  # with no prefetch, a busy worker holds no job that an idle one could run
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=3600,  # the first warm-up compiles every kernel
    )
    return app


def _list_name(queue: str) -> str:
    return f"partpose.{queue}"


def _redis(url: str) -> Redis:
    return Redis.from_url(url, retry=Retry(NoBackoff(), 1), **TIMEOUTS)


class Broker:
    poll_s = 0.01

    def __init__(self, url: str) -> None:
        self.app, self.redis = celery_app(url, max_retries=0, **TIMEOUTS), _redis(url)
        self.threads = ThreadPoolExecutor(4, "broker")
        self.away = False  # while it is, callers do not wait for it: the sweeper sends their jobs later

    async def start(self, on_end: Callable[[str], None]) -> None:
        await self._call(self._connect)

    async def stop(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)

    async def send(self, queue: str, job_id: str, first: bool = False) -> None:
        options = {"queue": _list_name(queue), "priority": FIRST if first else IN_TURN}
        if not self.away:
            await self._call(lambda: self.app.send_task(celery_child.TASK, [job_id], ignore_result=True, **options))

    async def backlog(self, queue: str) -> int | None:
        name = _list_name(queue)
        return await self._call(lambda: sum(self.redis.llen(each) for each in (name, f"{name}:{IN_TURN}")))

    async def obstacle(self) -> str | None:
        alive = await self._call(lambda: self.redis.exists(ALIVE_KEY.format(queue="recognition")))
        if alive is None:
            return "The broker does not answer. Check Redis and PARTPOSE_BROKER_URL."
        return None if alive else "No recognition worker is ready. Start one with `partpose worker`."

    def _connect(self) -> None:
        with self.app.producer_or_acquire() as producer:
            producer.connection.connect()

    async def _call[T](self, function: Callable[[], T]) -> T | None:
        try:
            call = asyncio.get_running_loop().run_in_executor(self.threads, function)
            answer = await asyncio.wait_for(call, BROKER_PATIENCE_S)
        except (RedisError, KombuError, OSError) as error:
            if not self.away:
                log("The broker is away", logging.ERROR, cause=str(error) or type(error).__name__)
            self.away = True
            return None
        self.away = False
        return answer


def ready_file(queue: str) -> Path:
    """A worker keeps touching it while it has a warm process, so that a probe need not start Python."""
    return Path(gettempdir(), f"partpose-{queue}.ready")


def consume(settings: Settings, store: Store, url: str, queue: str) -> None:
    """Run a Celery worker for one queue, until SIGTERM. Running jobs are finished first."""
    app = celery_app(url, socket_connect_timeout=1, socket_keepalive=True, health_check_interval=10)
    watchdog, redis = Watchdog(store), _redis(url)
    # macOS spawns the pool's processes in any case, and forking beside the watchdog's threads is safe nowhere.
    # Each is handed the configuration, and with it a copy of the pipe.
    app.conf.update(
        worker_pool_start_method="spawn",
        imports=[celery_child.__name__],
        partpose_queue=queue,
        partpose_heartbeats=Connection(watchdog.pipe, readable=False),
    )

    os.environ["PYTHONSAFEPATH"] = "1"  # or they would import from the current folder first

    def announce() -> None:
        if watchdog.any_ready():
            with suppress(OSError):
                ready_file(queue).touch()
            with suppress(RedisError):
                redis.set(ALIVE_KEY.format(queue=queue), 1, ex=ALIVE_S)

    with suppress(OSError):
        ready_file(queue).unlink(missing_ok=True)
    watchdog.start()
    repeat(announce, 0.5)
    processes = settings.workers if queue == "recognition" else 1
    options = [f"--queues={_list_name(queue)}", f"--concurrency={processes}", f"--hostname={queue}@%h"]
    app.start(["--quiet", "worker", *options, "--without-gossip", "--without-mingle", "--without-heartbeat"])
