"""Uploads sample parts, finds them in a simulated scan and a simulated stereo pair, and measures the errors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rich import box
from rich.table import Table
from scipy.spatial.transform import Rotation

from partpose.cli.tables import Output, models_table, progress_bar, show
from partpose.client import Client, Detection, Job, Model
from partpose.client.uploads import to_json
from partpose.services.geometry.poses import angle_between, transform
from partpose.services.geometry.symmetry import Symmetry
from partpose.services.simulation.random_parts import stranger
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.samples import sample, stl_bytes
from partpose.services.simulation.scenes import Scene, Truth, on_table, overhead
from partpose.services.simulation.stereo_camera import StereoCamera, photograph

DATABASE = "demo"
PARTS = "bracket", "flange", "l_block", "pipe_tee", "shaft", "step_block"
STRANGERS = 2
DEPTH_SCALE = 0.1  # mm per count of the depth image
WRONG_MM, WRONG_DEG = 3.0, 5.0  # an accepted pose further off than this would spoil a pick


def tour(client: Client, folder: Path, seed: int) -> bool:
    """Leave every input and overlay in `folder`. Returns whether each sensor found parts and accepted no wrong pose."""
    models = {name: _upload(client, folder, name) for name in PARTS}
    _say(models_table(models.values()))
    clutter = [("stranger", stranger(seed * STRANGERS + number)) for number in range(STRANGERS)]
    scene, T_camera_world = on_table([(name, sample(name)) for name in PARTS] + clutter, seed), overhead(seed=seed)
    truths = {truth.name: truth for truth in scene.truth(RangeSensor().camera, T_camera_world)}
    passed = True
    for sensor, simulate in (("range", _write_scan), ("stereo", _write_pair)):
        with progress_bar(f"Simulating the {sensor} sensor"):
            inputs = simulate(folder, scene, T_camera_world, seed)
        job = client.recognise(database=DATABASE, **inputs)
        overlay = folder / f"{sensor}-overlay.png"
        overlay.write_bytes(client.overlay(job.id))
        passed &= _report(sensor, job, truths, models)
        _say(f"Picture: {overlay}\n")
    return passed


def _upload(client: Client, folder: Path, name: str) -> Model:
    path = folder / f"{name}.stl"
    path.write_bytes(stl_bytes(sample(name)))
    with progress_bar(f"Learning {name}") as progress:
        return client.add_model(DATABASE, name, path, "mm", progress=progress)


def _write_scan(folder: Path, scene: Scene, T_camera_world: np.ndarray, seed: int) -> dict[str, Any]:
    """The job's fields for a depth image of the scene."""
    sensor = RangeSensor()
    depth = np.rint(scan(sensor, scene.placed(T_camera_world), seed)[0] / DEPTH_SCALE).astype(np.uint16)
    calibration = folder / "camera.json"
    calibration.write_text(
        to_json({"width": sensor.camera.width, "height": sensor.camera.height, "K": sensor.camera.K})
    )
    return {"scan": _write_image(folder / "scan.png", depth), "calibration": calibration, "depth_scale": DEPTH_SCALE}


def _write_pair(folder: Path, scene: Scene, T_camera_world: np.ndarray, seed: int) -> dict[str, Any]:
    """The job's fields for a stereo pair of the scene."""
    pair = photograph(StereoCamera(), scene, T_camera_world, seed)
    left, right, T_right_left = pair.rig.left, pair.rig.right, pair.rig.T_right_left
    rig = {"width": left.width, "height": left.height, "K1": left.K, "D1": left.D, "K2": right.K, "D2": right.D}
    calibration = folder / "rig.json"
    calibration.write_text(to_json(rig | {"R": T_right_left[:3, :3], "T": T_right_left[:3, 3]}))
    images = {side: _write_image(folder / f"{side}.png", getattr(pair, side)) for side in ("left", "right")}
    return {**images, "calibration": calibration, "units": "mm"}


def _write_image(path: Path, image: np.ndarray) -> Path:
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return path


def _report(sensor: str, job: Job, truths: dict[str, Truth], models: dict[str, Model]) -> bool:
    titles = "part", "verdict", "score", "x y z, mm", "rx ry rz, degrees", "error, mm", "error, degrees"
    table, right = Table(*titles, box=box.SIMPLE_HEAD, pad_edge=False), 0
    for found in job.result.detections:
        off_mm, off_deg = _errors(found, truths[found.model], models[found.model])
        right += found.accepted and off_mm <= WRONG_MM and off_deg <= WRONG_DEG
        verdict = "accepted" if found.accepted else "ambiguous" if found.ambiguous else "unsure"
        rotation = Rotation.from_matrix(found.T_camera_part[:3, :3]).as_rotvec(degrees=True)
        place = _numbers(found.T_camera_part[:3, 3]), _numbers(rotation)
        table.add_row(found.model, verdict, f"{found.score:.2f}", *place, f"{off_mm:.2f}", f"{off_deg:.2f}")
    wrong = len(job.result.accepted) - right
    summary = f"{right} of {len(PARTS)} parts accepted and right, {wrong} wrong, in {job.timings_ms['run']:.0f} ms."
    doubts = [f"{found.model} is not accepted: {found.reason}" for found in job.result.detections if not found.accepted]
    title = f"The {sensor} sensor sees the {len(PARTS)} parts and {STRANGERS} strangers on a table."
    _say(title, table, *doubts, summary)
    return right > 0 and not wrong


def _errors(found: Detection, truth: Truth, model: Model) -> tuple[float, float]:
    """How far the part's centre is off in mm, and its turn in degrees, its symmetry aside."""
    T_found = Symmetry.from_json(model.json["symmetry"]).nearest(found.T_camera_part, truth.T_camera_part)
    centre = sample(found.model).centre
    off_mm = np.linalg.norm(transform(T_found, centre) - transform(truth.T_camera_part, centre))
    return float(off_mm), float(np.degrees(angle_between(T_found, truth.T_camera_part)))


def _numbers(values: Sequence[float] | np.ndarray) -> str:
    return " ".join(f"{value:6.1f}" for value in values)


def _say(*blocks: Table | str) -> None:
    show(Output(None, blocks), as_json=False)
