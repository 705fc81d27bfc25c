"""Each interface's way to each feature. A method returns the milliseconds that its user waits."""

import json
import subprocess
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from partpose.client import Client
from tests.client.browser import SUBMIT, Browser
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


class Question(NamedTuple):
    verb: str
    sensor: str
    files: dict[str, Path]  # by form field
    poses: Path | None = None
    overlay: Path | None = None  # where to save it, if it is wanted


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
        fields = {"database": DATABASE, "sensor": question.sensor, "poses": question.poses, **question.files}
        job, ms = self._job(f"{KINDS[question.verb]}s", **fields)
        return ms + (self._call(f"jobs/{job}/overlay.png", "--output", question.overlay)[1] if question.overlay else 0)

    def list_jobs(self) -> float:
        return self._call(f"jobs?limit={LISTED}")[1]

    def _job(self, address: str, method: str = "POST", **fields: Any) -> tuple[str, float]:
        form = [f"-F{name}={'@' * isinstance(value, Path)}{value}" for name, value in fields.items() if value]
        reply, ms = self._call(f"{address}?wait=300", "-X", method, *form)
        return json.loads(reply)["id"], ms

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
        job, ms = timed(ask, database=DATABASE, sensor=question.sensor, poses=poses, **question.files)
        return ms + (timed(self.client.overlay, job.id)[1] if question.overlay else 0)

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
        named = {"database": DATABASE, "sensor": question.sensor, "poses": question.poses, "overlay": question.overlay}
        options = [f"--{name}={value}" for name, value in named.items() if value]
        return self._run(question.verb, *question.files.values(), *options)

    def list_jobs(self) -> float:
        return self._run("jobs", f"--limit={LISTED}")

    def _run(self, *arguments: Any) -> float:
        return run(*partpose(*arguments), url=self.url)[1]


class Console:
    """From the click until the answer is on the page. None for what the console does not offer."""

    name = "Console"

    def __init__(self, url: str, browser: Browser) -> None:
        self.url, self.browser = url, browser

    def upload(self, database: str, mesh: Path) -> float:
        self.browser.open(self.url)
        self.browser.fill(file=mesh, database=database, units="mm")
        return self._click(SUBMIT, "canvas")

    def train(self, database: str) -> None:
        return None

    def ask(self, question: Question) -> float | None:
        if question.verb != "recognise":
            return None
        self.browser.open(f"{self.url}/#/recognise")
        if "left" in question.files:
            self.browser.find("input[value='Stereo pair']").click()
        self.browser.fill(database=DATABASE, sensor=question.sensor, **question.files)
        ms = self._click(SUBMIT, "img.overlay" if question.overlay else ".report")
        self.browser.overlay_width()  # the page always asks for it, and drawing would slow the next call
        return ms

    def list_jobs(self) -> float:
        self.browser.open(f"{self.url}/#/recognise")
        self.browser.find(SUBMIT)
        return self._click("nav a[href='#/jobs']", "tbody a")

    def _click(self, button: str, awaited: str) -> float:
        ms = self.browser.driver.execute_async_script(CLICK_AND_WAIT, self.browser.find(button), awaited)
        if ms is None:
            raise RuntimeError(self.browser.find(".problem").text)
        return ms
