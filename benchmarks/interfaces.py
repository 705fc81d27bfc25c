"""Times each feature through each interface, embedded and on Postgres with Celery. Prints Markdown tables.

    python -m benchmarks.interfaces [--only embedded|celery]

It starts all that it needs on loopback, and needs curl, Chromium, Postgres and Redis. The scan and the pair are
simulated: 0.8 megapixels, six parts, three models. A figure is the milliseconds that a user waits, as the median of
three calls (one for upload and training). In brackets is what remains once the worker's own run is taken off,
so for an overlay it includes the drawing.
"""

import argparse
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.interface_users import KINDS, RANGE_SENSOR, CommandLine, Console, Curl, Python, Question, run, timed
from benchmarks.load_setup import Caller, Installation, full_scan, full_scene
from benchmarks.markdown import print_table
from partpose.client import Client
from partpose.client.uploads import to_json
from partpose.db.jobs import QUEUES
from partpose.services.formats.calibrations import to_native
from partpose.services.simulation import samples, scenes, stereo_camera
from tests.client.browser import Browser, chromium
from tests.harness import partpose
from tests.server.bench import png

DEPLOYMENTS = {"embedded": "Embedded", "celery": "Postgres and Celery"}
REPEATS, JOBS_PER_START = 3, 20
VISION_STAGES = ("decode", "engine", "picks")
STEREO_SENSOR, STEREO_CAMERA = "pair", stereo_camera.StereoCamera()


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
        plain = Question("recognise", sensor, {name: folder / f"{name}.png" for name in fields})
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


def features(url: str, browser: Browser, questions: dict[str, Question], mesh: Path) -> Iterator[dict[str, Any]]:
    with Client(url) as client:
        client.set_sensor(STEREO_SENSOR, to_native(STEREO_CAMERA.rig))
        client.add_model(uuid.uuid4().hex, mesh.stem, mesh, "mm")
        users = Curl(url), Python(client), CommandLine(url), Console(url, browser)
        own = {user: uuid.uuid4().hex for user in users}  # databases: what is trained once is not trained again

        def row(feature: str, call: Callable[[Any], float | None], kind: str, repeats: int = 1) -> dict[str, Any]:
            cells = {"Feature": feature}
            for user in users:
                times = [call(user) for _ in range(repeats)]
                if None not in times:
                    runs = [job.timings_ms["run"] for _, job in zip(times, client.jobs(kind=kind), strict=False)]
                    cells[user.name] = f"{np.median(times):,.0f} ({np.median(np.subtract(times, runs[::-1])):,.0f})"
            return cells

        yield row("Upload and learn a part", lambda user: user.upload(own[user], mesh), "upload")
        yield row("Train it for a sensor", lambda user: user.train(own[user]), "training")
        for feature, question in questions.items():
            users[1].ask(question)  # the first picture starts the drawing worker
            yield row(feature, lambda user, question=question: user.ask(question), KINDS[question.verb], REPEATS)
        listings = {user.name: float(np.median([user.list_jobs() for _ in range(REPEATS)])) for user in users}
        yield {"Feature": "List jobs"} | listings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=list(DEPLOYMENTS))
    only, starts = parser.parse_args().only, []
    with tempfile.TemporaryDirectory(prefix="partpose-interfaces-") as scratch, chromium() as driver:
        questions, mesh = write_questions(Path(scratch)), Path(scratch, "bracket.stl")
        mesh.write_bytes(samples.stl_bytes(samples.sample("bracket")))
        for name in [only] if only else DEPLOYMENTS:
            with ExitStack() as stack:
                (folder := Path(scratch, name)).mkdir()
                site = Installation(folder, name == "celery", stack)
                tries = [start_up(site) for _ in range(REPEATS)]
                medians = {figure: np.median([each[figure] for each in tries]) for figure in tries[0]}
                starts.append({"Deployment": DEPLOYMENTS[name]} | medians)
                rows = list(features(site.start(QUEUES).url, Browser(driver), questions, mesh))
                print_table(f"{DEPLOYMENTS[name]}, ms (less the worker's run)", rows)
    print_table("Start-up, and the overhead on a 0.8-megapixel job, ms", starts)


if __name__ == "__main__":
    main()
