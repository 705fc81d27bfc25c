"""A bridge for a robot controller that speaks lines over TCP.

    python examples/tcp_bridge.py CELL SCAN_FILE [--host 127.0.0.1] [--port 30000]

The cell must be stored on the server, with a `pose_format`. Each line from the robot gets one line back:

    PICK                  OK,x,y,z,a,b,c  or  EMPTY, NO_PICK, NO_MATCH, NO_DATA, TIMED_OUT  or  ERROR,why
    PICK,x,y,z,a,b,c      the same, for a sensor on the robot: the flange's pose at exposure
    FAILED                OK. The last pick failed, so its part is avoided from now on
    RESET                 OK. The bin was shaken or changed, so nothing is avoided

The lines carry no key: anyone who can reach the port can ask. Listen only on the cell's own network.
"""

import argparse
import socketserver
from collections.abc import Callable
from pathlib import Path
from typing import Any

from partpose.client import Client, PartposeError

LONGEST_LINE = 1024


class Bridge(socketserver.ThreadingTCPServer):
    """`acquire` takes a scan and returns it: a path, an array or Open3D geometry. Call your sensor's SDK there."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], client: Client, cell: str, acquire: Callable[[], Any]) -> None:
        super().__init__(address, Connection)
        self.client, self.cell, self.acquire = client, cell, acquire
        self.avoid: list[list[float]] = []  # kept here, since some controllers connect anew for each line
        self.last: list[float] | None = None

    def answer(self, line: str) -> str:
        match line.replace(",", " ").upper().split():
            case ["PICK", *numbers]:
                return self.pick([float(number) for number in numbers])
            case ["FAILED"] if self.last:
                self.avoid, self.last = [*self.avoid, self.last], None
            case ["RESET"]:
                self.avoid, self.last = [], None
            case _:
                raise ValueError("Send PICK, RESET, or FAILED after a pick.")
        return "OK"

    def pick(self, robot_pose: list[float]) -> str:
        self.last = None
        fields: dict[str, Any] = {"robot_pose": robot_pose or None, "avoid": self.avoid or None}
        result = self.client.recognise(self.acquire(), cell=self.cell, max_results=1, **fields).result
        if not result.picks:
            return "NO_PICK" if result.outcome == "found" else result.outcome.upper()
        pick = result.picks[0]
        if pick.pose is None or pick.T_base_tcp is None:
            raise ValueError("The cell needs a pose_format, and its sensor needs hand-eye.")
        self.last = pick.T_base_tcp[:3, 3].tolist()
        return ",".join(["OK", *(f"{value:.6f}" for value in pick.pose)])


class Connection(socketserver.StreamRequestHandler):
    server: Bridge

    def handle(self) -> None:
        while (line := self.rfile.readline(LONGEST_LINE)).endswith(b"\n"):  # never act on half a line
            try:
                reply = self.server.answer(line.decode("ascii"))
            except (PartposeError, OSError, ValueError) as error:
                reply = "ERROR," + " ".join(str(error).replace(",", ";").split())
            self.wfile.write(reply.encode("ascii", "replace") + b"\r\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cell")
    parser.add_argument("scan", type=Path, help="the file that the sensor's software writes before each PICK")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=30000)
    options = parser.parse_args()
    with Client() as client, Bridge((options.host, options.port), client, options.cell, lambda: options.scan) as bridge:
        print("Listening on {}:{}".format(*bridge.server_address), flush=True)
        bridge.serve_forever()


if __name__ == "__main__":
    main()
