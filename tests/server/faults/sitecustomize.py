"""On the PYTHONPATH of a server under test, makes its readers misbehave on files with certain names.

crash.*: a segmentation fault. hang.*: native code that holds the GIL for ever. slow.*: takes a while.
busy-N.*: native code that holds the GIL for N seconds, and computes a little.
gate-NAME.*: writes its process id to NAME.pid in $GATES, and waits until NAME.open appears there.
"""

import ctypes
import os
import resource
import sys
import time
from pathlib import Path

WORKERS = "partpose.worker.process", "spawn_main"  # in the command of an embedded worker, and of one in a Celery pool


def compute_with_the_gil(seconds):
    usual, end = sys.getswitchinterval(), time.monotonic() + seconds
    sys.setswitchinterval(600)
    while time.monotonic() < end:
        ctypes.PyDLL(None).usleep(200_000)
        spent = time.process_time()
        while time.process_time() < spent + 0.02:
            pass
    sys.setswitchinterval(usual)


def misbehaving(read):
    def reader(data, filename, *rest):
        name = Path(filename).stem
        if name == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if name == "hang":
            ctypes.PyDLL(None).sleep(600)
        if name == "slow":
            time.sleep(0.04)
        if name.startswith("busy-"):
            compute_with_the_gil(float(name.removeprefix("busy-")))
        if name.startswith("gate-"):
            gate = Path(os.environ["GATES"], name.removeprefix("gate-"))
            gate.with_suffix(".new").write_text(str(os.getpid()))
            gate.with_suffix(".new").replace(gate.with_suffix(".pid"))
            while not gate.with_suffix(".open").exists():
                time.sleep(0.01)
        return read(data, filename, *rest)

    return reader


if any(worker in argument for worker in WORKERS for argument in sys.orig_argv):  # the others would only start slower
    from partpose.services.formats import meshes, scans

    scans.read_scan = misbehaving(scans.read_scan)
    meshes.read_mesh = misbehaving(meshes.read_mesh)
