"""Each interface's way to each feature. A method returns the milliseconds that its user waits, or None for no way."""

import json
import shlex
import socket
import subprocess
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.workcell import Question
from partpose.client import Client
from tests.client.bridges import Listening
from tests.client.browser import Browser
from tests.harness import environment, partpose

DATABASE = RANGE_SENSOR = "full"  # as `Installation` stores them
LISTED = 25  # jobs: one page of the console
KINDS = {"recognise": "recognition", "localize": "localization", "verify": "verification"}
# Timed inside the page, since a round trip to the driver takes longer than some of the features.
CLICK_AND_WAIT = """
const [button, awaited, done] = arguments, start = performance.now();
button.click();
(function look() {
  const found = document.querySelector(awaited);
  if (document.querySelector(".problem")) done(null);
  else if (found && found.naturalWidth !== 0) done(performance.now() - start);
  else setTimeout(look, 2);
})();
"""


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments, **options), (time.perf_counter() - start) * 1000


def run(*command: Any, **settings: str) -> tuple[bytes, float]:
    return timed(subprocess.check_output, list(map(str, command)), env=environment(**settings))


class Curl:
    name = "curl"

    def __init__(self, url: str) -> None:
        self.url = url

    def upload(self, database: str, mesh: Path) -> float:
        return self._job(f"databases/{database}/models/{mesh.stem}", "PUT", file=mesh, units="mm")[1]

    def train(self, database: str) -> float:
        return self._job(f"databases/{database}/trainings", sensor=RANGE_SENSOR)[1]

    def ask(self, question: Question) -> float:
        job, ms = self._job(f"{KINDS[question.verb]}s", poses=question.poses, **question.fields, **question.files)
        return ms + (self._call(f"jobs/{job}/overlay.png", "--output", question.overlay)[1] if question.overlay else 0)

    def propose(self, database: str, model: str, gripper: Path) -> float:
        return self._job(f"databases/{database}/models/{model}/grasps/proposals", gripper=gripper.read_text())[1]

    def list_jobs(self) -> float:
        return self._call(f"jobs?limit={LISTED}")[1]

    def _job(self, address: str, method: str = "POST", **fields: Any) -> tuple[str, float]:
        sent = [(name, each) for name, value in fields.items() for each in _listed(value) if each]
        form = [f"-F{name}={'@' * isinstance(value, Path)}{value}" for name, value in sent]
        reply, ms = self._call(f"{address}?wait=300", "-X", method, *form)
        if (job := json.loads(reply))["status"] != "succeeded":
            raise RuntimeError(job["error"])
        return job["id"], ms

    def _call(self, address: str, *options: Any) -> tuple[bytes, float]:
        return run("curl", "--silent", "--show-error", "--fail", "--noproxy", "*", f"{self.url}/v1/{address}", *options)


class Python:
    name = "Python"

    def __init__(self, client: Client) -> None:
        self.client = client

    def upload(self, database: str, mesh: Path) -> float:
        return timed(self.client.add_model, database, mesh.stem, mesh, "mm")[1]

    def train(self, database: str) -> float:
        return timed(self.client.train, database, RANGE_SENSOR)[1]

    def ask(self, question: Question) -> float:
        poses = question.poses and json.loads(question.poses.read_text())
        ask = getattr(self.client, question.verb)
        files = {field: paths if paths[1:] else paths[0] for field, paths in question.files.items()}
        job, ms = timed(ask, poses=poses, **question.fields, **files)
        return ms + (timed(self.client.overlay, job.id)[1] if question.overlay else 0)

    def propose(self, database: str, model: str, gripper: Path) -> float:
        return timed(self.client.propose_grasps, database, model, json.loads(gripper.read_text()))[1]

    def list_jobs(self) -> float:
        return timed(list, islice(self.client.jobs(), LISTED))[1]


class CommandLine:
    name = "Command line"

    def __init__(self, url: str) -> None:
        self.url = url

    def upload(self, database: str, mesh: Path) -> float:
        return self._run("models", "add", database, mesh, "--units=mm")

    def train(self, database: str) -> float:
        return self._run("models", "train", database, RANGE_SENSOR)

    def ask(self, question: Question) -> float:
        named = question.fields | {"poses": question.poses, "overlay": question.overlay}
        scans, images, left, right = (question.files.get(field, []) for field in ("scan", "image", "left", "right"))
        options = [*named.items(), *(("scan", scan) for scan in scans[1:]), *(("image", image) for image in images)]
        return self._run(question.verb, *scans[:1], *left, *right, *(f"--{n}={value}" for n, value in options if value))

    def propose(self, database: str, model: str, gripper: Path) -> float:
        return self._run("models", "propose", database, model, gripper)

    def list_jobs(self) -> float:
        return self._run("jobs", f"--limit={LISTED}")

    def _run(self, *arguments: Any) -> float:
        return run(*partpose(*arguments), url=self.url)[1]


class Console:
    """From the click until the answer is on the page."""

    name = "Console"

    def __init__(self, url: str, browser: Browser) -> None:
        self.url, self.browser = url, browser

    def upload(self, database: str, mesh: Path) -> float:
        self.browser.open(self.url)
        self.browser.fill(file=mesh, database=database, units="mm")
        return self._click(_button("Upload and learn"), "canvas")

    def train(self, database: str) -> None:
        return None

    def ask(self, question: Question) -> float | None:
        if not _is_one_exposure(question):
            return None
        self.browser.open(f"{self.url}/#/recognise")
        if "left" in question.files:
            self.browser.find("input[value='Stereo pair']").click()
        self.browser.fill(**question.fields, **question.files)
        ms = self._click(_button("Find parts"), "img.overlay" if question.overlay else ".report")
        self.browser.overlay_width()  # the page always asks for it, and drawing would slow the next call
        return ms

    def propose(self, database: str, model: str, gripper: Path) -> float:
        self.browser.open(f"{self.url}/#/parts/{database}/{model}")
        self.browser.fill(**{f"gripper_{name}": value for name, value in json.loads(gripper.read_text()).items()})
        self.browser.drawn()
        return self._click(_button("Propose grasps"), ".short tbody tr")

    def list_jobs(self) -> float:
        self.browser.open(f"{self.url}/#/recognise")
        self.browser.find(_button("Find parts"))
        return self._click("nav a[href='#/jobs']", "tbody a")

    def _click(self, button: str, awaited: str) -> float:
        ms = self.browser.driver.execute_async_script(CLICK_AND_WAIT, self.browser.find(button), awaited)
        if ms is None:
            raise RuntimeError(self.browser.find(".problem").text)
        return ms


class Bridge:
    """From `PICK` to its answer. The bridge asks for one result, and its sensor's files are ready at once."""

    name = "Bridge"

    def __init__(self, url: str, folder: Path) -> None:
        self.url, self.folder = url, folder

    def ask(self, question: Question) -> float | None:
        if not _is_one_exposure(question) or "cell" not in question.fields:
            return None
        [scan], images = question.files["scan"], question.files.get("image", [])
        options = ["--capture", shlex.join(map(str, ["touch", scan, *images])), *(f"--image={each}" for each in images)]
        with (
            Listening(self.folder, self.url, question.fields["cell"], scan, *options) as bridge,
            socket.create_connection(bridge.address) as robot,
        ):
            robot.sendall(b"PICK\n")
            line, ms = timed(robot.makefile().readline)
        if line.startswith("ERROR"):
            raise RuntimeError(line)
        return ms


def _button(label: str) -> str:
    return f"//button[. = '{label}']"


def _is_one_exposure(question: Question) -> bool:
    """Whether it is a recognition in one scan or one pair."""
    return question.verb == "recognise" and all(len(paths) == 1 for paths in question.files.values())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
