"""The engine on a BOP-layout folder, without the server: for fitting the judge, and measuring stages one by one."""

import hashlib
import pickle
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks import bop
from benchmarks.bop import Dataset, Estimate, Frame
from benchmarks.score import Figures, score
from partpose.services import engine
from partpose.services.depth import model as depth
from partpose.services.formats.calibrations import from_native, read_calibration
from partpose.services.formats.images import read_pair
from partpose.services.formats.meshes import read_mesh
from partpose.services.formats.scans import read_scan
from partpose.services.observations import Observation
from partpose.services.results import Findings, Search
from partpose.services.stereo import model as stereo
from partpose.worker.lessons import study


@dataclass(frozen=True, eq=False)
class Trained:
    """A data set with its models, trained for a generic sensor and named by their numbers."""

    dataset: Dataset
    mode: str = "depth"
    cache: Path | None = None  # a folder that keeps the models from run to run

    @cached_property
    def models(self) -> dict[int, engine.Model]:
        return {number: self._model(number, part) for number, part in self.dataset.parts.items()}

    def read(self, frame: Frame) -> Observation:
        if (frame.folder / "calibration.json").exists():  # see `stereo_real`
            rig = read_calibration([_file(frame.folder / "calibration.json")], "mm")
            return read_pair(_file(frame.folder / "left.png"), _file(frame.folder / "right.png"), rig)
        if self.mode == "stereo":
            rig = read_calibration([_file(self.dataset.stereo_calibration)], "mm")
            return read_pair(*map(_file, frame.pair), rig)
        sensor, picture = frame.sensor(), frame.picture if self.mode == "picture" else None
        camera = from_native(sensor["calibration"]) if "calibration" in sensor else None
        scale, image = sensor.get("depth_scale"), picture and _file(picture)
        return read_scan(frame.scan.read_bytes(), frame.scan.name, camera, sensor.get("units"), scale, None, image)

    def recognise(self, frame: Frame, told: bool = False, data: Observation | None = None) -> Findings:
        if told and not frame.counts:
            return Findings("no_match")
        search = Search({str(number): count for number, count in frame.counts.items()}, 0) if told else Search()
        return engine.recognise(data or self.read(frame), list(self.models.values()), search)

    def estimates(self, frame: Frame, findings: Findings) -> list[Estimate]:
        seconds = sum(findings.timings_ms.values()) / 1000
        return [
            Estimate(frame.key, int(d.model), d.score, d.T_camera_part, seconds, d.accepted)
            for d in findings.detections
        ]

    def figures(self) -> Figures:
        """The score over all frames, told nothing."""
        frames = self.dataset.frames
        return score(self.dataset, [e for frame in frames for e in self.estimates(frame, self.recognise(frame))])

    def centred(self, number: int, T_camera_part: np.ndarray) -> np.ndarray:
        return T_camera_part @ self.models[number].part.T_part_centred

    def _model(self, number: int, entry: bop.Part) -> engine.Model:
        data, kind = entry.path.read_bytes(), "stereo" if self.mode == "stereo" else "range"
        kept = self.cache and self.cache / f"{hashlib.sha256(data).hexdigest()[:16]}-{number}.{kind}"
        if kept and kept.exists():
            return pickle.loads(kept.read_bytes())
        part = study(str(number), read_mesh(data, entry.path.name, "mm"), entry.info.get("declared"))
        if kind == "stereo":
            model = engine.Model(part, stereo=stereo.train(part.centred))
        else:
            model = engine.Model(part, ranging=depth.train(part.centred))
        if kept:
            kept.write_bytes(pickle.dumps(model))
        return model


def kept_for_seeds[R](make: Callable[[int], R], count: int, folder: Path) -> list[R]:
    """What `make` gives for each seed. Those that the folder does not hold yet are made on all cores."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{seed}.pkl" for seed in range(count)]
    missing = [seed for seed, file in enumerate(files) if not file.exists()]
    with ProcessPoolExecutor() as pool:
        for seed, made in zip(missing, pool.map(make, missing), strict=True):
            files[seed].write_bytes(pickle.dumps(made))
    return [pickle.loads(file.read_bytes()) for file in files]


def _file(path: Path) -> tuple[str, bytes]:
    return path.name, path.read_bytes()
