"""What every worker process does first. As a program it is the embedded dispatcher's child.

That child reads job ids, one a line, and writes a line whenever it is ready for the next. Before that, a
line with a number says which attempt at the job it has claimed.
"""

import os
import signal
import sys
from typing import TYPE_CHECKING

from partpose import logs
from partpose.settings import Settings
from partpose.worker.kernels import choose_cache
from partpose.worker.watchdog import Heartbeat

if TYPE_CHECKING:
    from partpose.worker.run import Worker

BACKGROUND_NICENESS = 10  # about a tenth of a core that a recognition also wants


def start_worker(settings: Settings, queue: str, heartbeats: int) -> Worker:
    """The engines are imported here, after the priority that their threads inherit is set."""
    if queue != "recognition":
        os.nice(max(0, BACKGROUND_NICENESS - os.nice(0)))
    heartbeat = Heartbeat(heartbeats)
    choose_cache()
    from partpose.worker.run import Worker

    worker = Worker(settings, queue, heartbeat)
    worker.prepare()
    heartbeat.warm = True
    heartbeat.report()
    return worker


def main(queue: str, heartbeats: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the server stops us in order
    replies = os.dup(1)
    os.dup2(2, 1)  # native readers print
    settings = Settings()
    logs.configure(settings.log_format)
    worker = start_worker(settings, queue, heartbeats)
    os.write(replies, b"\n")
    for line in sys.stdin:
        worker.run_job(line.strip(), lambda attempt: os.write(replies, b"%d\n" % attempt))
        os.write(replies, b"\n")


if __name__ == "__main__":
    main(heartbeats=int(sys.argv[1]), queue=sys.argv[2])
