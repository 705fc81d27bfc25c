"""Real servers for tests, as plain processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx

FIRST_START_S = 900  # it compiles every kernel


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=60, pause=0.05):
    """The first true value of `condition()`."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"not within {seconds} s"
        time.sleep(pause)
    return value


def environment(**settings):
    """Ours, with only these PARTPOSE_ settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PARTPOSE_")}
    return inherited | {f"PARTPOSE_{name.upper()}": str(value) for name, value in settings.items()}


class Program:
    """A process group that can be killed and started again."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = list(map(str, command)), log, options
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, stdout=output, stderr=output, start_new_session=True, **self.options
            )

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.process.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.process.wait()

    def stop(self):
        """Ask it to end, as a service manager would. Returns its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.signal_all(signal.SIGKILL)


def partpose(*arguments):
    return [sys.executable, "-m", "partpose", *arguments]


class Server(Program):
    """`partpose serve`, with its data and its log in `folder`."""

    def __init__(self, folder, env=None, command=None, port=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        port = port or free_port()
        self.folder, self.url = folder, f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        command = command or partpose("serve", "--port", port, "--data", folder / "data")
        super().__init__(command, folder / "server.log", env=environment(**settings) | (env or {}))

    def answers(self, path):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get(path).status_code == 200
        return False

    def ready(self, path="/readyz"):
        until(lambda: self.answers(path), FIRST_START_S)
        return self

    def ended(self, reply):
        """The job that a call made, once it has ended."""
        assert reply.status_code in (200, 202), reply.text
        job = reply.json()
        while job["status"] in ("queued", "running"):
            job = self.http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).raise_for_status().json()
        return job

    def finish(self, reply):
        job = self.ended(reply)
        assert job["status"] == "succeeded", (job["error"], self.log.read_text()[-3000:])
        return job

    def upload(self, database, name, filename, data, units="mm"):
        url = f"/v1/databases/{database}/models/{name}"
        return self.finish(self.http.put(url, data={"units": units}, files={"file": (filename, data)}))

    def stop(self):
        self.http.close()
        return super().stop()
