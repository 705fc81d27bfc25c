"""Sends a data set in the BOP layout through a server, as a robot cell would."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bop import Dataset, Estimate, Frame, Key
from partpose.client import Client


class Reply(NamedTuple):
    """To one frame."""

    frame: Key
    seconds: float  # from reading its files to the parsed reply
    estimates: list[Estimate]


@dataclass(frozen=True)
class Driver:
    """One set's range scans, or its stereo pairs, on one server."""

    client: Client
    dataset: Dataset
    stereo: bool
    pictures: bool = False  # each scan goes with its picture

    @property
    def database(self) -> str:
        return f"benchmark-{self.dataset.root.resolve().name}"

    def prepare(self, reuse: bool = False) -> dict[str, Any]:
        """Upload the models. If one camera took every frame, store it, train for it and return the field naming it.

        With `reuse`, a model that the server already has under its name is not sent again.
        """
        stored = self.client.models(self.database) if reuse and self.database in self.client.databases() else []
        ready = {model.name for model in stored if model.status == "ready"}
        for part in self.dataset.parts.values():
            if part.name not in ready:
                self.client.add_model(self.database, part.name, part.path, "mm", symmetry=part.info.get("declared"))
        first, *others = (self._sensor(frame) for frame in self.dataset.frames)
        distances = [i.poses[0][2, 3] for frame in self.dataset.frames for i in frame.instances]
        if "calibration" not in first or any(other != first for other in others) or not distances:
            return {}
        name = f"{self.database}-{'stereo' if self.stereo else 'range'}"
        self.client.set_sensor(name, **first, working_distance_mm=round(float(np.median(distances)), -2))
        self.client.train(self.database, name)
        return {"sensor": name}

    def run(self, stored: dict[str, Any], told: bool) -> Iterator[Estimate]:
        """Ask about every frame. Told, those without a known part are left out."""
        for frame in self.dataset.frames:
            if not told or frame.counts.keys() & self.dataset.parts.keys():
                yield from self.ask(stored, frame, told).estimates

    def ask(self, stored: dict[str, Any], frame: Frame, told: bool = False, **fields: Any) -> Reply:
        """Recognise a frame, with what `prepare` returned and any further job fields.

        Told, the server hears which parts the frame holds and how many. Otherwise it searches for all, by its defaults.
        """
        numbers = {part.name: number for number, part in self.dataset.parts.items()}
        data = dict(zip(("left", "right"), frame.pair, strict=True)) if self.stereo else {"scan": frame.scan}
        if self.pictures and frame.picture:
            data["image"] = frame.picture
        fields = {"database": self.database, **(stored or self._sensor(frame)), **data, **fields}
        if told:
            counts = {name: frame.counts[number] for name, number in numbers.items() if frame.counts[number]}
            fields |= {"counts": counts, "min_score": 0}
        start = time.perf_counter()
        found = self.client.recognise(**fields).result.detections
        seconds = time.perf_counter() - start
        estimates = [
            Estimate(frame.key, numbers[d.model], d.score, d.T_camera_part, seconds, d.accepted) for d in found
        ]
        return Reply(frame.key, seconds, estimates)

    def _sensor(self, frame: Frame) -> dict[str, Any]:
        if self.stereo:
            return {"units": "mm", "calibration": self.dataset.stereo_calibration}
        return frame.sensor()
