"""The command that serves a robot controller or a PLC."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from partpose.bridge.picker import Picker

PORTS = {"lines": 30000, "urscript": 30000, "modbus": 502}
LINE_ENDS = {"crlf": b"\r\n", "cr": b"\r", "lf": b"\n"}


def register(commands: argparse._SubParsersAction) -> None:
    summary = "answer a robot or PLC with picks, by lines over TCP or by Modbus TCP"
    parser = commands.add_parser("bridge", help=summary, description=summary)
    parser.set_defaults(run=_run)
    parser.add_argument("cell", help="a stored cell with a pose format, whose sensor has hand-eye")
    parser.add_argument("scan", type=Path, help="the file that the sensor writes, or a pattern like 'scans/*.ply'")
    parser.add_argument("right", type=Path, nargs="?", help="for a stereo pair: the right image, after the left")
    parser.add_argument("--url", help="the server's; by default PARTPOSE_URL. A key is read from PARTPOSE_API_KEY")

    sensor = parser.add_argument_group("sensor", "Only files written after the request are used.")
    sensor.add_argument("--image", type=Path, metavar="FILE", help="the picture that the sensor writes beside its scan")
    sensor.add_argument("--capture", metavar="COMMAND", help="a shell command that makes the sensor write its files")
    sensor.add_argument("--timeout", type=_seconds, default=10, metavar="S", help="for them (default: %(default)s)")
    sensor.add_argument(
        "--settle", type=_seconds, default=0.25, metavar="S", help="unchanged for so long is whole (%(default)s)"
    )

    robot = parser.add_argument_group("controller", "It is asked for no key: listen only on the cell's own network.")
    robot.add_argument("--protocol", choices=PORTS, default="lines", help="default: %(default)s")
    robot.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    robot.add_argument("--port", type=_register, help="default: 30000, or 502 for Modbus")
    robot.add_argument("--line-end", choices=LINE_ENDS, default="crlf", help="of replies (default: %(default)s)")
    robot.add_argument(
        "--number", type=_numbered, action="append", default=[], metavar="NAME=N", help="of a model or grasp; repeated"
    )
    robot.add_argument("--low-word-first", action="store_true", help="Modbus: the order of a float's two registers")
    robot.add_argument(
        "--hold", type=_seconds, default=30, metavar="S", help="Modbus: how long a pick can be read (%(default)s)"
    )


def _seconds(text: str) -> float:
    if not 0 <= float(text) <= 86_400:
        raise argparse.ArgumentTypeError("give seconds, from 0 to a day")
    return float(text)


def _register(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from 0 to 65535")
    return int(text)


def _numbered(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError("write NAME=N, such as bracket=1")
    return name, _register(number)


def _run(options: argparse.Namespace) -> int:
    from tempfile import TemporaryDirectory

    from partpose import logs
    from partpose.bridge.picker import Picker
    from partpose.bridge.scans import SensorFiles
    from partpose.client import Client, PartposeError

    logs.configure("text")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copies of the last scan are removed
    files = {"left" if options.right else "scan": options.scan, "right": options.right, "image": options.image}
    patterns = {field: pattern for field, pattern in files.items() if pattern}
    address = options.host, PORTS[options.protocol] if options.port is None else options.port
    serve = _serve_modbus if options.protocol == "modbus" else _serve_lines
    try:
        with Client(options.url) as client, TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
            sensor = SensorFiles(patterns, Path(folder), options.capture, options.timeout, options.settle)
            serve(address, Picker(client, options.cell, sensor), options)
    except PartposeError as error:
        sys.exit(f"partpose: {error}")
    except OSError as error:
        sys.exit("partpose: cannot listen on {}:{}. {}".format(*address, error))
    return 0


def _serve_lines(address: tuple[str, int], picker: Picker, options: argparse.Namespace) -> None:
    from partpose.bridge.lines import LineServer

    urscript, line_end = options.protocol == "urscript", LINE_ENDS[options.line_end]
    with LineServer(address, picker, urscript=urscript, numbers=dict(options.number), line_end=line_end) as server:
        _announce(server.socket.getsockname())
        server.serve_forever()


def _serve_modbus(address: tuple[str, int], picker: Picker, options: argparse.Namespace) -> None:
    import asyncio

    from partpose.bridge.handshake import Handshake
    from partpose.bridge.modbus import Registers

    async def serve() -> None:
        server = Registers(picker, Handshake(options.hold), dict(options.number), options.low_word_first).server(
            address
        )
        if not await server.listen():
            raise OSError("Is the port in use? One below 1024 also needs privileges.")
        _announce(server.transport.sockets[0].getsockname())  # type: ignore[attr-defined]
        await server.serving

    asyncio.run(serve())


def _announce(address: tuple[str, int]) -> None:
    print("Listening on {}:{}".format(*address), flush=True)
