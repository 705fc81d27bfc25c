"""A whole installation to break: the embedded default, or Postgres, Redis and Celery."""

import json
import os
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.harness import Program, Server, environment, partpose, until
from tests.server import bench
from tests.server.services import Redis, SmallDisk

TIME_LIMIT_S = 4
MAX_QUEUED = 120
NO_HANG_S = 15  # three times the longest that the server waits for its database


class Plant:
    """Two one-thread recognition workers, either way."""

    def __init__(self, folder, stack, postgres=None):
        self.folder, self.postgres, self.workers = folder, postgres, []
        self.disk = SmallDisk()
        stack.callback(self.disk.remove)
        settings = {"threads": 1, "time_limit_s": TIME_LIMIT_S, "max_queued": MAX_QUEUED, "log_format": "json"}
        path = [str(Path(__file__).with_name("faults")), *filter(None, [os.environ.get("PYTHONPATH")])]
        faults = {"PYTHONPATH": os.pathsep.join(path), "GATES": str(folder)}
        if postgres:
            self.redis = Redis(folder)
            stack.callback(self.redis.kill)
            (self.disk.folder / "space").mkdir()
            self.disk.folder.chmod(0o755)
            self.database_url = postgres.new_database(on=self.disk.folder / "space")
            stack.callback(postgres.execute, f"DROP DATABASE {self.database_url.rpartition('/')[2]} (FORCE)")
            settings |= {"database_url": self.database_url, "broker_url": self.redis.url}
            for n, queues in enumerate((["--queue", "recognition"], [])):  # with the server, they all migrate at once
                env = environment(**settings) | faults
                self.workers.append(Program(partpose("worker", *queues), folder / f"worker{n}.log", env=env))
                stack.callback(self.workers[-1].kill)
        else:
            settings |= {"database_url": f"sqlite:///{self.disk.folder}/partpose.sqlite", "workers": 2}
        self.server = Server(folder, faults, **settings)
        stack.callback(self.server.kill)
        bench.stock(self.server.ready())
        self.answer = bench.found(self.server.finish(bench.ask(self.server)))
        self.await_workers()

    def events(self, message):
        lines = [line for log in self.folder.glob("*.log") for line in log.read_text().splitlines()]
        return [event for event in map(_event, lines) if event.get("message") == message]

    def await_workers(self):
        """Until both recognition workers are alive and warm."""

        def warm():
            ready = [event for event in self.events("Worker ready") if event["queue"] == "recognition"]
            return sum(_alive(event.get("worker_pid", event["pid"])) for event in ready) == 2

        until(warm, 120, pause=0.2)

    def gate(self):
        return Gate(self.folder / uuid.uuid4().hex)


class Gate:
    """Holds a job in its reader."""

    def __init__(self, path):
        self.path, self.stem = path, f"gate-{path.name}"

    def reached(self):
        """The id of the process that waits at it."""
        until(self.path.with_suffix(".pid").exists, pause=0.01)
        return int(self.path.with_suffix(".pid").read_text())

    def open(self):
        self.path.with_suffix(".open").touch()


class Stream:
    """A cell that sends recognitions faster than they are run, and repeats each until it has its 202."""

    def __init__(self, plant):
        self.plant, self.sensor = plant, f"stream-{uuid.uuid4().hex}"
        self.ids, self.refusals, self.slowest_s = [], [], 0
        bench.put_sensor(plant.server, self.sensor).raise_for_status()

    @contextmanager
    def flowing(self, count):
        """Sends `count` jobs, the first quarter of them before the body of the `with` runs."""
        before = len(self.ids)
        sender = threading.Thread(target=lambda: [self._send() for _ in range(count)], daemon=True)
        sender.start()
        until(lambda: len(self.ids) >= before + count // 4, pause=0.005)
        yield
        sender.join(120)
        assert len(self.ids) == before + count

    def _send(self):
        key = {"Idempotency-Key": uuid.uuid4().hex}
        for _ in range(1000):
            start = time.monotonic()
            with suppress(httpx.TransportError):
                reply = bench.ask(self.plant.server, wait=0, filename="slow.png", headers=key, sensor=self.sensor)
                self.slowest_s = max(self.slowest_s, time.monotonic() - start)
                if reply.is_success:
                    self.ids.append(reply.json()["id"])
                    return time.sleep(0.015)
                self.refusals.append((reply.status_code, reply.headers.get("retry-after")))
            time.sleep(0.1)

    def check(self):
        """Every accepted job ended once, with the right result; every refusal was quick and asked for a retry."""
        server = self.plant.server
        for job_id in self.ids:
            assert bench.found(server.ended(server.http.get(f"/v1/jobs/{job_id}"))) == self.plant.answer
        stored = server.http.get("/v1/jobs", params={"limit": 1000}).json()["jobs"]
        assert sorted(job["id"] for job in stored if job["sensor"] == self.sensor) == sorted(self.ids)
        endings = [event["job"] for event in self.plant.events("Job succeeded")]
        assert len(endings) == len(set(endings))
        assert set(self.refusals) <= {(503, "1"), (429, "1")}
        assert self.slowest_s < NO_HANG_S


def _event(line):
    with suppress(ValueError):
        return json.loads(line) if line.startswith("{") else {}
    return {}


def _alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
