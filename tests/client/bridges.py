"""`partpose bridge` as a process, with a sensor whose capture command copies a file into place."""

import re
import shlex

from tests.harness import Program, environment, partpose, until


class Listening(Program):
    """On a port of its choice, at `address`."""

    def __init__(self, folder, url, cell, scan, *options):
        command = partpose("bridge", cell, scan, "--settle", 0, "--timeout", 120, "--port", 0, *options)
        (log := folder / "bridge.log").write_bytes(b"")
        super().__init__(command, log, env=environment(url=url))
        host, port = until(self._listening, 300).groups()
        self.address = host, int(port)

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"Listening on (.+):(\d+)\n", self.log.read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Bridge(Listening):
    """Each capture delivers what `view` holds."""

    def __init__(self, folder, server, cell, *options):
        self.view, scan = folder / "view.png", folder / "latest.png"
        capture = shlex.join(["cp", str(self.view), str(scan)])
        super().__init__(folder, server.url, cell, scan, "--capture", capture, *options)
