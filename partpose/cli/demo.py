"""`partpose demo`."""

import argparse
import sys
from pathlib import Path


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    about = "find sample parts on a simulated table and in a shiny bin, on a server of its own"
    parser = commands.add_parser("demo", help=about, description=about.capitalize() + ".")
    parser.add_argument(
        "--out", type=Path, default=Path("partpose-demo"), help="the folder for inputs and pictures (%(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="another number lays the parts out differently")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from partpose.cli.tour import tour
    from partpose.client import PartposeError
    from partpose.demo.server import local_server

    try:
        options.out.mkdir(parents=True, exist_ok=True)
        print("Starting a server. Its first start compiles the engines, which can take a few minutes.", flush=True)
        with local_server() as client:
            passed = tour(client, options.out, abs(options.seed))
    except (PartposeError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    print(f"The parts, scans, images and calibrations are in {options.out}, to try on `partpose serve`.")
    return 0 if passed else 1
