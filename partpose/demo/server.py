"""A throwaway server on this machine."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from partpose.client import Client, PartposeError

START_S = 900  # a first start compiles every kernel, which takes minutes on a small machine
STOP_S = 30
LOG_TAIL = 2000  # characters of a failed server's log that are shown


@contextmanager
def local_server() -> Iterator[Client]:
    """A client of a ready server with an empty store. Both are gone afterwards.

    It ignores the PARTPOSE_ settings of the environment, which may name a database that is in use.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("PARTPOSE_")}
    with tempfile.TemporaryDirectory(prefix="partpose-") as folder, Client(f"http://127.0.0.1:{port}") as client:
        log = Path(folder, "server.log")
        command = [sys.executable, "-m", "partpose", "serve", "--port", str(port), "--data", str(Path(folder, "data"))]
        with log.open("wb") as output:
            server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        try:
            if not _became_ready(client, server):
                raise PartposeError(f"The server did not start:\n{log.read_text(errors='replace')[-LOG_TAIL:]}")
            yield client
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(STOP_S)
            server.kill()
            server.wait()


def _became_ready(client: Client, server: subprocess.Popen[bytes]) -> bool:
    until = time.monotonic() + START_S
    while server.poll() is None and time.monotonic() < until:
        with suppress(PartposeError):
            client.wait_until_ready(1)
            return True
    return False
