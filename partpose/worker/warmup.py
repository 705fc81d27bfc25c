"""Runs every pipeline once on a small simulated scene, so that no job has to compile or load a kernel.

Training and simulating that scene takes longer than a start may, so both are kept in a cache file.
"""

import json
import logging
import os
import time
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numba.core import event

from partpose.logs import log
from partpose.services import engine
from partpose.services.cell.answer import answer
from partpose.services.cell.fields import CellFields, Grasp
from partpose.services.cell.frames import Cell
from partpose.services.depth.scan import scan_points
from partpose.services.errors import InputError
from partpose.services.formats.arrays import pack, unpack
from partpose.services.formats.calibrations import from_native, to_native
from partpose.services.formats.images import read_pair
from partpose.services.formats.meshes import read_mesh
from partpose.services.formats.scans import read_scan
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose
from partpose.services.observations import DepthImage, FurtherView, Observation, StereoPair
from partpose.services.results import Search, Start
from partpose.services.stereo.hypotheses import from_views
from partpose.services.stereo.scene import look
from partpose.services.stereo.stencils import Cover, claim_covered
from partpose.worker import lessons
from partpose.worker.kernels import source_version

PART = "bracket"  # it has planes, holes and straight edges, so it reaches every source of hypotheses
SYMMETRIC_PART = "flange"  # studied only so that the first upload finds those kernels compiled
CAMERA = Camera.centred(400, 300, 1000.0)
DEPTH_STEP_MM = 0.05
REPORT_EVERY_S = 3.0


class Progress(event.Listener):
    """Says what numba is doing, when it has anything to do."""

    def __init__(self) -> None:
        self.compiled, self.reported = 0, -np.inf

    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"].py_func
        if function.__module__.startswith("partpose"):
            if time.monotonic() - self.reported > REPORT_EVERY_S:
                stage = function.__module__.removeprefix("partpose.services.")
                log("Compiling kernels, for this start only", compiled=self.compiled, now=stage)
                self.reported = time.monotonic()
            self.compiled += 1

    def on_end(self, ended: event.Event) -> None:
        pass


def warm_up() -> bool:
    """A failure is logged and not raised: it makes the first jobs slow, not wrong."""
    event.register("numba:compile", Progress())  # it stays, to show any kernel that a job had to compile
    try:
        _rehearse(_cached_props())
    except Exception:
        log("The warm-up failed", logging.ERROR, traceback=True)
        return False
    return True


def _rehearse(props: dict[str, bytes]) -> None:
    facts = json.loads(props["facts"])
    part, double = (lessons.restore_part(name, props["part"], facts["part"]) for name in (PART, "double"))
    T_camera_part, T_camera_world = np.array(facts["T_camera_part"]), np.array(facts["T_camera_world"])
    depth = read_scan(props["depth"], "depth.png", CAMERA, None, DEPTH_STEP_MM)
    assert isinstance(depth, DepthImage)
    painted = np.where(depth.depth > 0, 1 + depth.depth * 4 % 250, 0).astype(np.uint8)
    pictured = DepthImage(depth.depth, replace(CAMERA, D=np.array([1e-3, 0, 0, 0, 0])), painted)
    for precision in (np.float32, np.float64):  # files hold either
        np.save(file := BytesIO(), scan_points(depth).astype(precision))
        cloud = read_scan(file.getvalue(), "cloud.npy", None, "mm")
    pair = read_pair(("left.png", props["left"]), ("right.jpg", props["right"]), from_native(facts["rig"]))
    roi = {"frame": "camera", "T_frame_box": (T_camera_world @ pose(translation=(0, 0, 50))).tolist()}
    roi |= {"size_mm": [220, 170, 100], "wall_mm": 3}
    finger = {"shape": "cylinder", "centre_mm": [0, 0, -40], "radius_mm": 4, "length_mm": 70}
    picking = Cell.locate(CellFields.model_validate({"roi": roi, "gripper": [finger]}))
    from_above = invert(T_camera_part) @ pose(translation=T_camera_part[:3, 3])
    grasps = {PART: [Grasp(name="top", T_part_tcp=from_above.tolist(), priority=0)]}
    trials: list[tuple[str, Observation, Observation]] = [
        ("range", pictured, cloud),
        ("stereo", pair, pair),
    ]
    for kind, on_table, in_bin in trials:
        model, rival = (lessons.restore_model(each, kind, props[kind]) for each in (part, double))
        engine.recognise(on_table, [model, rival], Search())  # the same part under two names: they must be compared
        engine.verify(on_table, [model], [Start(PART, T_camera_part)], Search())
        answer(engine.recognise(in_bin, [model], Search(roi=picking.box)), in_bin, {PART: part}, grasps, picking)
    _rehearse_sweep(pair, lessons.restore_model(part, "stereo", props["stereo"]))
    twice = Search(further_views=(FurtherView(depth, np.eye(4)),))
    engine.recognise(depth, [ranging := lessons.restore_model(part, "range", props["range"])], twice)
    bare_table = DepthImage(np.full((CAMERA.height, CAMERA.width), T_camera_world[2, 3], np.float32), CAMERA)
    engine.recognise(bare_table, [ranging], Search())


def _rehearse_sweep(pair: StereoPair, model: engine.Model) -> None:
    """The sample's edges are too clear for a recognition to come to this source."""
    assert model.stereo
    sight = look(pair)
    claim_covered(sight.traced, cover := Cover.empty(sight.traced))
    from_views(replace(sight, eyes=sight.traced), [model.stereo], sight.primitives.measured, cover)


def _cached_props() -> dict[str, bytes]:
    folder = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__")
    path = Path(folder, f"warm-up-{source_version()}.arrays")
    with suppress(OSError, ValueError, InputError):
        return {name: array.tobytes() for name, array in unpack(path.read_bytes()).items()}
    log("Training a sample part to warm up with, for this start only")
    props = _make_props()
    with suppress(OSError):
        for old in path.parent.glob("warm-up-*.arrays"):
            old.unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pack({name: np.frombuffer(data, np.uint8) for name, data in props.items()}))
        draft.replace(path)
    return props


def _make_props() -> dict[str, bytes]:
    from partpose.services.simulation import range_sensor, samples, scenes, stereo_camera

    lessons.study("", samples.sample(SYMMETRIC_PART))
    part = lessons.study(PART, read_mesh(samples.stl_bytes(samples.sample(PART)), "sample.stl", "mm"))
    scene, T_camera_world = scenes.on_table([(PART, part.mesh)] * 2, area_mm=(10, 10)), scenes.overhead(tilt_deg=25)
    depth, _ = range_sensor.scan(range_sensor.RangeSensor(CAMERA), scene.placed(T_camera_world))
    rig = stereo_camera.verged_rig(CAMERA.width, CAMERA.height, CAMERA.lens[0])
    pair = stereo_camera.photograph(stereo_camera.StereoCamera(rig), scene, T_camera_world, 0)
    counts = np.round(depth / DEPTH_STEP_MM).astype(np.uint16)
    images = {"depth": (".png", counts), "left": (".png", pair.left), "right": (".jpg", pair.right)}
    learned = [lesson("", part) for lesson in (lessons.part_lesson, lessons.range_lesson, lessons.stereo_lesson)]
    facts: dict[str, Any] = {"part": learned[0].description, "rig": to_native(rig)}
    facts["T_camera_world"] = T_camera_world.tolist()
    facts["T_camera_part"] = (T_camera_world @ scene.items[0].T_world_part).tolist()
    return {
        "facts": json.dumps(facts).encode(),
        **{lesson.key.kind: lesson.arrays for lesson in learned},
        **{name: cv2.imencode(*image)[1].tobytes() for name, image in images.items()},
    }
