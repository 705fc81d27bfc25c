"""Times each feature through each interface. Prints Markdown tables.

    python -m benchmarks.interfaces [--repeats N] [SERIES ...]

`embedded` and `celery` time the basic jobs and the start-up of each deployment, on a simulated scan and pair of 0.8
megapixels with six parts and three models. `cell`, `formats` and `parts` time the features of `benchmarks.workcell`,
embedded, on a small input and one ten times as large.

It starts all that it needs on loopback, and needs curl and Chromium, and for `celery` Postgres and Redis. A figure is
the milliseconds that a user waits, as a median (one call for upload and training). In brackets is what remains once the
worker's own run is taken off, so for an overlay it includes the drawing.
"""

import argparse
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workcell
from benchmarks.interface_users import (
    DATABASE,
    KINDS,
    RANGE_SENSOR,
    Bridge,
    CommandLine,
    Console,
    Curl,
    Python,
    run,
    timed,
)
from benchmarks.load_setup import Caller, Installation, full_scan, full_scene
from benchmarks.markdown import print_table
from benchmarks.series import parse_with_series
from benchmarks.workcell import Question, Workcell
from partpose.client import Client
from partpose.client.uploads import to_json
from partpose.db.jobs import QUEUES
from partpose.services.formats.calibrations import to_native
from partpose.services.simulation import samples, scenes, stereo_camera
from tests.client.browser import Browser, chromium
from tests.harness import Server, partpose
from tests.server.bench import png

DEPLOYMENTS = {"embedded": "Embedded", "celery": "Postgres and Celery"}
JOBS_PER_START = 20
SEED = 7002
VISION_STAGES = ("decode", "engine", "picks")
STEREO_SENSOR, STEREO_CAMERA = "pair", stereo_camera.StereoCamera()

Row = dict[str, Any]


def write_questions(folder: Path) -> dict[str, Question]:
    scene, T_camera_world = full_scene(), scenes.overhead()
    pair = stereo_camera.photograph(STEREO_CAMERA, scene, T_camera_world)
    images = {"scan": full_scan(), "left": png(pair.left), "right": png(pair.right)}
    for name, image in images.items():
        (folder / f"{name}.png").write_bytes(image)
    poses = folder / "poses.json"
    poses.write_text(
        to_json([{"model": i.name, "T_camera_part": T_camera_world @ i.T_world_part} for i in scene.items])
    )
    questions = {}
    for kind, sensor, fields in (("scan", RANGE_SENSOR, ["scan"]), ("pair", STEREO_SENSOR, ["left", "right"])):
        plain = Question({"database": DATABASE, "sensor": sensor}, {name: [folder / f"{name}.png"] for name in fields})
        questions |= {
            f"Recognise, {kind}": plain,
            f"Localize, {kind}": plain._replace(verb="localize", poses=poses),
            f"Verify, {kind}": plain._replace(verb="verify", poses=poses),
            f"Recognise and overlay, {kind}": plain._replace(overlay=folder / "overlay.png"),
        }
    return questions


def start_up(site: Installation) -> dict[str, float]:
    """A start after the first, so with compiled kernels and stored models."""
    server, ready_ms = timed(site.start)
    caller = Caller(server)
    jobs, waits = zip(*(caller.recognise() for _ in range(JOBS_PER_START)), strict=True)
    site.stop()
    runs = [job["timings_ms"]["run"] for job in jobs]
    vision = [sum(job["result"]["timings_ms"][stage] for stage in VISION_STAGES) for job in jobs]
    return {
        "Ready": ready_ms,
        "First job": waits[0],
        "Tenth job": waits[9],
        "A job less the worker's run": np.median(np.subtract(waits, runs)),
        "A job less decoding, engine and picks": np.median(np.subtract(waits, vision)),
        "`partpose --help`": run(*partpose("--help"))[1],
    }


class Users:
    """Every interface of one server."""

    def __init__(self, url: str, client: Client, browser: Browser, folder: Path, repeats: int) -> None:
        self.client, self.folder, self.repeats = client, folder, repeats
        self.python, self.bridge = Python(client), Bridge(url, folder)
        self.people = Curl(url), self.python, CommandLine(url), Console(url, browser)

    def basics(self) -> Iterator[Row]:
        mesh = self.folder / "bracket.stl"
        mesh.write_bytes(samples.stl_bytes(samples.sample("bracket")))
        self.client.set_sensor(STEREO_SENSOR, to_native(STEREO_CAMERA.rig))
        self.client.add_model(uuid.uuid4().hex, mesh.stem, mesh, "mm")  # starts the training worker
        own = {user: uuid.uuid4().hex for user in self.people}  # databases: what is trained once is not trained again
        yield {"Feature": "Upload and learn a part"} | self._once("upload", lambda user: user.upload(own[user], mesh))
        yield {"Feature": "Train it for a sensor"} | self._once("training", lambda user: user.train(own[user]))
        for feature, question in write_questions(self.folder).items():
            yield {"Feature": feature} | self._ask(question)
        listings = {u.name: float(np.median([u.list_jobs() for _ in range(self.repeats)])) for u in self.people}
        yield {"Feature": "List jobs"} | listings

    def cell(self) -> list[Row]:
        """Pictures, views, the bin and collision checks"""
        return self._at_each_size(Workcell.features)

    def formats(self) -> list[Row]:
        """Formats of scans"""
        return self._at_each_size(Workcell.formats)

    def parts(self) -> Iterator[Row]:
        """Proposed grasps, and IGES"""
        for size, mesh in workcell.divided_meshes(self.folder).items():
            self.client.add_model("divided", mesh.stem, mesh, "mm")
            for name, sizes in workcell.GRIPPERS.items():
                (gripper := self.folder / f"{name}.json").write_text(json.dumps(sizes))
                self.client.propose_grasps("divided", mesh.stem, sizes)
                propose = methodcaller("propose", "divided", mesh.stem, gripper)
                yield {"Feature": f"Propose grasps, {name}", "Input": size} | self._once("proposal", propose)
        for size, file in workcell.iges_files(self.folder).items():
            times = self._once("upload", lambda user, file=file: user.upload(uuid.uuid4().hex, file))
            yield {"Feature": "Upload and learn IGES", "Input": size} | times

    def _at_each_size(self, questions: Callable[[Workcell], Iterator[tuple[str, Question]]]) -> list[Row]:
        asked = workcell.at_each_size(partial(Workcell, self.client, self.folder, SEED), questions)
        return [{"Feature": feature, "Input": size} | self._ask(question) for feature, size, question in asked]

    def _ask(self, question: Question) -> Row:
        self.python.ask(question)  # a first call may load a reader, or start the drawing worker
        users = *self.people, self.bridge
        return self._times(users, KINDS[question.verb], lambda user: user.ask(question), self.repeats)

    def _once(self, kind: str, call: Callable[[Any], float | None]) -> Row:
        return self._times(self.people, kind, call, 1)

    def _times(self, users: Sequence[Any], kind: str, call: Callable[[Any], float | None], repeats: int) -> Row:
        """A cell for each user who has a way to make this call, which runs a job of this kind."""
        cells = {}
        for user in users:
            times = [call(user) for _ in range(repeats)]
            if None not in times:
                runs = [job.timings_ms["run"] for _, job in zip(times, self.client.jobs(kind=kind), strict=False)]
                cells[user.name] = f"{np.median(times):,.0f} ({np.median(np.subtract(times, runs[::-1])):,.0f})"
        return cells


def time_deployment(name: str, browser: Browser, folder: Path, repeats: int) -> None:
    with ExitStack() as stack:
        site = Installation(folder, name == "celery", stack)
        tries = [start_up(site) for _ in range(repeats)]
        url = site.start(QUEUES).url
        rows = list(Users(url, stack.enter_context(Client(url)), browser, folder, repeats).basics())
    print_table(f"{DEPLOYMENTS[name]}, ms (less the worker's run)", rows)
    medians = {figure: np.median([each[figure] for each in tries]) for figure in tries[0]}
    print_table(f"{DEPLOYMENTS[name]}: start-up, and the overhead on a 0.8-megapixel job, ms", [medians])


def time_features(names: Sequence[str], browser: Browser, folder: Path, repeats: int) -> None:
    with ExitStack() as stack:
        stack.callback((server := Server(folder)).stop)
        client = stack.enter_context(Client(server.ready().url))
        workcell.stock(client)
        for name in names:
            measure = getattr(Users(server.url, client, browser, folder, repeats), name)
            print_table(f"{measure.__doc__}, ms (less the worker's run)", list(measure()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="calls behind a median")
    options = parse_with_series(parser, [*DEPLOYMENTS, "cell", "formats", "parts"])
    with tempfile.TemporaryDirectory(prefix="partpose-interfaces-") as scratch, chromium() as driver:
        for name in (name for name in options.series if name in DEPLOYMENTS):
            (folder := Path(scratch, name)).mkdir()
            time_deployment(name, Browser(driver), folder, options.repeats)
        if features := [name for name in options.series if name not in DEPLOYMENTS]:
            time_features(features, Browser(driver), Path(scratch, "features"), options.repeats)


if __name__ == "__main__":
    main()
