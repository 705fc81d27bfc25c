"""A server under `benchmarks.growth`, and the time and memory that its worker needs for a call."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.fresh import DEPTH_SCALE, FOCAL_PER_WIDTH
from benchmarks.workcell import Question
from partpose.client import Client
from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation import range_sensor, scenes
from tests.harness import Server
from tests.server import bench

DATABASE = "growth"
REPEATS = 3
STAGES = {"Decoding, ms": "decode", "Engine, ms": "engine", "Cell, ms": "picks"}
RESET_PEAK = "5"  # written to a process's clear_refs

Row = dict[str, Any]


class Shot(NamedTuple):
    camera: Camera
    depth: np.ndarray
    in_sight: list[str]  # the parts that are at least half visible


def shoot(scene: scenes.Scene, width: int = 1024, distance_mm: float = 650.0) -> Shot:
    camera = Camera.centred(width, width * 3 // 4, width * FOCAL_PER_WIDTH)
    T_camera_world = scenes.overhead(distance_mm)
    depth, _ = range_sensor.scan(range_sensor.RangeSensor(camera), scene.placed(T_camera_world))
    return Shot(camera, depth, [t.name for t in scene.truth(camera, T_camera_world) if t.visible_fraction >= 0.5])


class Site:
    """A running server that holds only these parts."""

    def __init__(self, server: Server, client: Client, parts: dict[str, Mesh]) -> None:
        self.server, self.client, self.parts = server, client, parts

    def recognise(self, shot: Shot, cloud: bytes | None = None) -> Row:
        path = self.server.folder / ("scan.ply" if cloud else "scan.png")
        path.write_bytes(cloud or bench.png(np.rint(shot.depth / DEPTH_SCALE).astype(np.uint16)))
        sensor = {"units": "mm"} if cloud else {"depth_scale": DEPTH_SCALE, "calibration": to_native(shot.camera)}
        ask = partial(self.client.recognise, path, database=DATABASE, **sensor)
        ask()
        jobs, row = self._measure("recognition", ask, REPEATS)
        decoding = float(np.median([job.result.timings_ms["decode"] for job in jobs]))
        accepted, in_sight = len(jobs[-1].result.accepted), sum(name in self.parts for name in shot.in_sight)
        found = {"Accepted": accepted, "Half visible or more": in_sight}
        return found | {"Decoding, ms": decoding, "Without decoding, ms": row["Time, ms"] - decoding} | row

    def ask(self, question: Question) -> Row:
        ask = partial(self.client.recognise, **question.fields, **question.files)
        ask()
        jobs, row = self._measure("recognition", ask, REPEATS)
        stages = {
            title: float(np.median([job.result.timings_ms[name] for job in jobs])) for title, name in STAGES.items()
        }
        return {"Accepted": len(jobs[-1].result.accepted), "Picks": len(jobs[-1].result.picks)} | stages | row

    def propose(self, model: str, gripper: dict[str, Any]) -> Row:
        propose = partial(self.client.propose_grasps, DATABASE, model, gripper)
        propose()
        [grasps], row = self._measure("training", propose, 1)
        return {"Grasps": len(grasps)} | row

    def upload(self, filename: str, data: bytes) -> Row:
        (path := self.server.folder / filename).write_bytes(data)
        return self._measure("training", partial(self.client.add_model, DATABASE, "upload", path, "mm"), 1)[1]

    def _measure(self, queue: str, call: Callable[[], Any], repeats: int) -> tuple[list[Any], Row]:
        children = psutil.Process(self.server.process.pid).children()
        [worker] = [child for child in children if child.cmdline()[-1] == queue]
        Path(f"/proc/{worker.pid}/clear_refs").write_text(RESET_PEAK)
        cpu_before, replies, times = sum(worker.cpu_times()[:2]), [], []
        for _ in range(repeats):
            start = time.perf_counter()
            replies.append(call())
            times.append(time.perf_counter() - start)
        [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
        return replies, {
            "Time, ms": float(np.median(times)) * 1000,
            "Worker's CPU, ms": (sum(worker.cpu_times()[:2]) - cpu_before) / repeats * 1000,
            "Peak, MB": int(peak_kb) * 1.024e-3,
        }
