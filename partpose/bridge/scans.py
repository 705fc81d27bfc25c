"""The sensor's files, taken only if they were written after the robot asked."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

POLL_S = 0.02
COARSEST_STAMP_S = 2.0  # FAT, and shares that imitate it, round a file's time down by so much


class NoScan(Exception):
    """The sensor delivered nothing new."""


class Version(NamedTuple):
    """One state of one file."""

    modified_ns: int
    size: int
    path: Path


@dataclass(frozen=True)
class SensorFiles:
    """`patterns` holds the file of each job field, such as `scan`. A `*` in its name stands for numbered files."""

    patterns: Mapping[str, Path]
    folder: Path  # for copies that the sensor cannot write over while they are sent
    capture: str | None  # a shell command that makes the sensor write the files
    timeout_s: float
    settle_s: float  # a file that has not changed for so long counts as whole

    def __call__(self) -> dict[str, Path]:
        asked, give_up = time.time(), time.monotonic() + self.timeout_s
        before = {version for pattern in self.patterns.values() for version in _versions(pattern)}
        if self.capture:
            _capture(self.capture, self.timeout_s)
        while True:
            newest = {field: max(_versions(pattern) - before, default=None) for field, pattern in self.patterns.items()}
            fresh = {field: v for field, v in newest.items() if v and v.modified_ns / 1e9 >= asked - COARSEST_STAMP_S}
            if len(fresh) == len(newest) and (copies := self._copies(fresh)):
                return copies
            if time.monotonic() >= give_up:
                raise NoScan(self._why(newest, fresh))
            time.sleep(POLL_S)

    def _copies(self, files: Mapping[str, Version]) -> dict[str, Path] | None:
        """None if a file is still being written."""
        time.sleep(self.settle_s)
        copies = {field: self.folder / f"{field}{version.path.suffix}" for field, version in files.items()}
        try:
            for field, version in files.items():
                shutil.copyfile(version.path, copies[field])
        except FileNotFoundError, PermissionError:  # renamed meanwhile, or locked by its writer
            return None
        return copies if all(version.size and version == _version(version.path) for version in files.values()) else None

    def _why(self, newest: Mapping[str, Version | None], fresh: Mapping[str, Version]) -> str:
        for field, version in newest.items():
            if version is None:
                return f"No new {field} file within {self.timeout_s:g} s: {self.patterns[field]}"
            if field not in fresh:
                return f"The {field} file is dated before the request. Is its writer's clock right?"
        return "The new file is empty or unreadable, or never stops changing."


def _versions(pattern: Path) -> set[Version]:
    paths = pattern.parent.glob(pattern.name) if "*" in pattern.name else [pattern]
    return {version for path in paths if (version := _version(path))}


def _version(path: Path) -> Version | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Version(status.st_mtime_ns, status.st_size, path)


def _capture(command: str, timeout_s: float) -> None:
    """One that overruns is killed with its children, or its late file would pass for the next request's."""
    with subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            raise NoScan(f"The capture command took over {timeout_s:g} s.") from None
    if status:
        raise NoScan(f"The capture command failed with status {status}.")
