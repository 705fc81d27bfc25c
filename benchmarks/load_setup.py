"""An installation on loopback for the server's benchmarks, and the scans that it is sent."""

import http.client
import json
import time
import uuid
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import psutil

from partpose.services.formats.calibrations import to_native
from partpose.services.simulation import range_sensor, samples, scenes
from tests.harness import Program, Server, environment, partpose, until
from tests.server import bench
from tests.server.services import Postgres, Redis

PARTS = ("wedge", "bracket", "flange")
FULL_SENSOR = range_sensor.RangeSensor()


def full_scene() -> scenes.Scene:
    return scenes.on_table([(name, samples.sample(name)) for name in PARTS * 2])


@cache
def full_scan() -> bytes:
    """0.8 megapixels, six parts on a table."""
    depth, _ = range_sensor.scan(FULL_SENSOR, full_scene().placed(scenes.overhead()))
    return bench.png(np.round(depth / 0.1).astype(np.uint16))


class Installation:
    """One store, and whichever processes a measurement wants on it."""

    def __init__(self, folder: Path, celery: bool, stack: ExitStack) -> None:
        self.folder, self.celery = folder, celery
        self.settings = {"database_url": f"sqlite:///{folder}/partpose.sqlite", "replay_cache_mb": 200}
        if celery:
            postgres = Postgres()
            stack.callback(postgres.remove)
            redis = Redis(folder)
            stack.callback(redis.kill)
            self.settings |= {"database_url": postgres.new_database(), "broker_url": redis.url}
        self.running: list[Program] = []
        stack.callback(self.stop)
        server = self.start(queues=("recognition", "training"))
        bench.stock(server)
        for name in PARTS:
            server.upload("full", name, f"{name}.stl", samples.stl_bytes(samples.sample(name)))
        lens = {"calibration": ("lens.json", json.dumps(to_native(FULL_SENSOR.camera)))}
        server.http.put("/v1/sensors/full", data={"depth_scale": 0.1}, files=lens).raise_for_status()
        self.stop()

    def start(self, queues: tuple[str, ...] = ("recognition",), **settings: int) -> Server:
        """A ready API process, with workers for these queues."""
        folder, settings = self.folder / uuid.uuid4().hex, self.settings | settings
        self.running.append(server := Server(folder, **settings))
        for queue in queues if self.celery else ():
            log = folder / f"{queue}.log"
            self.running.append(Program(partpose("worker", "--queue", queue), log, env=environment(**settings)))

        def warm() -> int:
            return sum(log.read_text().count('Worker ready queue="recognition"') for log in folder.glob("*.log"))

        server.ready()
        until(lambda: not queues or warm() >= settings.get("workers", 1))
        return server

    def stop(self) -> None:
        while self.running:
            self.running.pop().stop()

    def resident_mb(self) -> float:
        parents = [psutil.Process(program.process.pid) for program in self.running]
        return sum(p.memory_info().rss for parent in parents for p in (parent, *parent.children(recursive=True))) / 1e6


class Caller:
    """A light client on one connection, since it shares the cores with what it measures."""

    def __init__(self, server: Server) -> None:
        self.connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120)

    def call(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> tuple[dict, float]:
        """The reply, and the milliseconds that it took. Any error ends the benchmark."""
        start = time.perf_counter()
        self.connection.request("POST" if body else "GET", path, body, headers or {})
        reply = self.connection.getresponse()
        data = reply.read()
        elapsed = (time.perf_counter() - start) * 1000
        if reply.status not in (200, 202):
            raise RuntimeError(f"{path}: {reply.status} {data!r}")
        return json.loads(data), elapsed

    def recognise(self, size: str = "full", wait: int = 60) -> tuple[dict, float]:
        """`size` is full, or bench for a scan of 240 x 180."""
        return self.call(f"/v1/recognitions?wait={wait}", *_form(size))


@cache
def _form(size: str) -> tuple[bytes, dict[str, str]]:
    files = {"scan": ("scan.png", full_scan() if size == "full" else bench.scan())}
    request = httpx.Request("POST", "/", data={"database": size, "sensor": size}, files=files)
    return request.read(), {"Content-Type": request.headers["content-type"]}
