"""The speed targets, through HTTP, with all that is compared side by side in one run. Prints Markdown tables.

    python -m benchmarks.speed DATA [--release FOLDER] [--keep FOLDER] [--prepare] [SERIES ...]

DATA holds the sets by their names. --release is the source of release 0.1.0, as `git archive` gives it; it is served
with this Python (after `pip install --target FOLDER deflate`), and gets no pictures.
Open3D needs the `open3d` extra, and is timed from decoded depth.
Each frame that holds a known part is sent in every way, in turn, before the next. A time is the median over those
frames, after one call of each kind to warm up. A full bin is a frame with ten known parts or more.
"""

import argparse
import copy
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.bop import Dataset, Frame, Key
from benchmarks.compare import PROJECT, run_peer
from benchmarks.drive import Driver, Reply
from benchmarks.markdown import print_table
from benchmarks.score import score
from benchmarks.series import parse_with_series
from partpose.client import Client
from partpose.worker.kernels import source_version
from tests.harness import Server

UNTOLD, TOLD, ONE, RELEASE = "Not told", "Told", "One pick", "Release"
FEW_FRAMES, REPEATS = 5, 3  # each frame of a smaller set is sent several times
FULL = 10  # a frame with so many known parts counts as a full bin

Row = dict[str, object]


class Case(NamedTuple):
    set: str
    input: str  # "scan", "scan and image" or "pair"


SERIES = {
    "release": [Case(name, "scan and image") for name in ("real-zivid", "shop")],
    "open3d": [Case(name, kind) for name in ("poly", "machined") for kind in ("scan", "pair")],
    "others": [
        *(Case(name, "scan and image") for name in ("real-bins", "real-range", "shop-speckle")),
        Case("real-cloud", "scan"),
    ],
}


class Timing(NamedTuple):
    """One case's replies to each way of asking."""

    case: Case
    dataset: Dataset
    replies: dict[str, list[Reply]]

    @property
    def heading(self) -> Row:
        return {"Set": f"`{self.case.set}`", "Input": self.case.input, "Frames": len(self.replies[TOLD])}

    def only(self, keys: Collection[Key]) -> Timing:
        dataset = copy.copy(self.dataset)
        dataset.frames = [frame for frame in dataset.frames if frame.key in keys]
        replies = {way: [reply for reply in each if reply.frame in keys] for way, each in self.replies.items()}
        return Timing(self.case, dataset, replies)

    def full_bins(self) -> Timing:
        return self.only({frame.key for frame in self.dataset.frames if frame.counts.total() >= FULL})

    def ms(self, way: str) -> float:
        return 1000 * float(np.median([reply.seconds for reply in self.replies[way]]))

    def ratio(self, way: str, other: str) -> str:
        return f"{self.ms(way) / self.ms(other):.2f}"

    def figure(self, way: str, name: str) -> str:
        return str(score(self.dataset, [e for reply in self.replies[way] for e in reply.estimates])[name])


def serve(source: Path, folder: Path, stack: ExitStack) -> Client:
    """A server that runs the code in `source`, whatever is installed, and keeps its data in `folder`."""
    server = Server(folder, {"PYTHONPATH": str(source.resolve()), "PYTHONSAFEPATH": "1"}, replay_cache_mb=100)
    stack.callback(server.stop)
    return stack.enter_context(Client(server.ready().url))


def ways_to_ask(case: Case, dataset: Dataset, ours: Client, release: Client | None) -> dict[str, Callable]:
    """Each takes a frame. The servers learn what they do not know yet."""
    driver = Driver(ours, dataset, case.input == "pair", case.input == "scan and image")
    ask = partial(driver.ask, driver.prepare(reuse=True))
    ways = {UNTOLD: ask, TOLD: partial(ask, told=True), ONE: partial(ask, max_results=1)}
    if release:
        old = Driver(release, dataset, stereo=False)
        ways[RELEASE] = partial(old.ask, old.prepare(reuse=True))
    return ways


def in_turn(ways: dict[str, Callable], frames: list[Frame], repeats: int) -> dict[str, list[Reply]]:
    """A frame's reply is the one that took the median time."""
    replies: dict[str, list[Reply]] = {name: [] for name in ways}
    for ask in ways.values():
        ask(frames[0])
    for frame in frames:
        rounds = [[ask(frame) for ask in ways.values()] for _ in range(repeats)]
        for name, tries in zip(ways, zip(*rounds, strict=True), strict=True):
            replies[name].append(sorted(tries, key=lambda reply: reply.seconds)[repeats // 2])
    return replies


def against_release(timing: Timing) -> Row:
    full = timing.full_bins()
    return timing.heading | {
        "Ours, ms": timing.ms(UNTOLD),
        "Release, ms": timing.ms(RELEASE),
        "Our speed": timing.ratio(RELEASE, UNTOLD),
        "On full bins": full.ratio(RELEASE, UNTOLD) if full.dataset.frames else "",
        "Our recall": timing.figure(UNTOLD, "recall"),
        "Release's recall": timing.figure(RELEASE, "recall"),
    }


def against_open3d(timing: Timing, every: int, scratch: Path) -> Row:
    """On every `every`th frame of the set. Both are told."""
    dataset = Dataset(timing.dataset.root, every=every)
    theirs = run_peer("open3d", dataset, timing.case.input == "pair", scratch / "open3d.csv")
    their_seconds = {estimate.frame: estimate.seconds for estimate in theirs}
    shared = timing.only(their_seconds)
    their_ms = 1000 * float(np.median(list(their_seconds.values())))
    return shared.heading | {
        "Ours, ms": shared.ms(TOLD),
        "Open3D, ms": their_ms,
        "Our speed": their_ms / shared.ms(TOLD),
        "Our AR": shared.figure(TOLD, "AR"),
        "Open3D's AR": str(score(shared.dataset, theirs)["AR"]),
    }


def one_pick(timing: Timing) -> Row:
    return timing.heading | {
        "All, ms": timing.ms(UNTOLD),
        "One, ms": timing.ms(ONE),
        "One over all": timing.ratio(ONE, UNTOLD),
        "Wrong picks: all / one": " / ".join(timing.figure(way, "wrong_picks") for way in (UNTOLD, ONE)),
        "Served: all / one": " / ".join(timing.figure(way, "served") for way in (UNTOLD, ONE)),
    }


def not_told(timing: Timing) -> Row:
    times = {"Told, ms": timing.ms(TOLD), "Not told, ms": timing.ms(UNTOLD)}
    return timing.heading | times | {"Not told over told": timing.ratio(UNTOLD, TOLD)}


def measure(options: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Timing]]:
    with ExitStack() as stack:
        version = "pinned" if options.pin else source_version()
        ours, release = serve(PROJECT, folder / version / "server", stack), None
        if options.release and "release" in options.series:
            release = serve(options.release, folder / "release", stack)
        asked = []
        for series in options.series:  # all training comes first, so that none of it runs beside a timed call
            for case in SERIES[series]:
                dataset = Dataset(options.data / case.set, every=options.every)
                ways = ways_to_ask(case, dataset, ours, release if series == "release" else None)
                asked.append((series, case, dataset, ways))
        for series, case, dataset, ways in [] if options.prepare else asked:
            frames = [frame for frame in dataset.frames if frame.counts]
            yield series, Timing(case, dataset, in_turn(ways, frames, REPEATS if len(frames) < FEW_FRAMES else 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep models here, to reuse until the code changes")
    parser.add_argument("--pin", action="store_true", help="reuse them even then: wrong if training has changed")
    parser.add_argument("--prepare", action="store_true", help="only train the models, for a later run with --keep")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth frame")
    parser.add_argument("--peers-every", type=int, default=7, metavar="N", help="give Open3D every Nth of those")
    options = parse_with_series(parser, SERIES)
    with TemporaryDirectory(prefix="partpose-speed-") as scratch:
        timings = list(measure(options, options.keep or Path(scratch)))
        every = options.every * options.peers_every
        full_bins = [full for _, timing in timings if (full := timing.full_bins()).dataset.frames]
        tables = {
            "Against the release, not told": [against_release(t) for _, t in timings if RELEASE in t.replies],
            "Against Open3D, told": [against_open3d(t, every, Path(scratch)) for s, t in timings if s == "open3d"],
            "`max_results=1` against listing everything, on full bins": list(map(one_pick, full_bins)),
            "Not told against told": [not_told(t) for _, t in timings],
        }
    for title, rows in tables.items():
        if rows:
            print_table(title, rows)


if __name__ == "__main__":
    main()
