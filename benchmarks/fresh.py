"""Writes a data set in the BOP layout from our simulator, with parts and scenes that only the seed decides.

    python -m benchmarks.fresh FOLDER [--seed 1] [--kind families] [--sensor fringe] [--noise 1]

The kind sets the parts and the scenes. `--frames` takes a count for each scene.

mixed, polyhedra, machined
    1: six parts and two strangers on a table, apart in even frames and piled in odd ones. 2: a bin of twelve copies.
    3: strangers only. The polyhedra have rounded edges that their models lack.
families, turned, awkward, sheets
    Shiny and dark industrial parts that differ a little from their models. 1: full bins of one family. 2: nearly empty
    bins. 3: strangers that resemble the parts, and last a bare bin. 4: kits on a table. 5: packed layers.
near
    Nearly symmetric parts, a fifth of them look-alikes that have no model. 1: in a bin. 2: spread over a table.

The `basic` sensor is a range scan beside a stereo pair with lens distortion. With any other, `left/` is on the scan's
own pixels. The symmetries, and the candidates for a pose's look-alikes, are those that partpose finds.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh

from benchmarks import fresh_scenes
from benchmarks.fresh_scenes import SAMPLE_KINDS, Stock
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import transform
from partpose.services.geometry.render import render
from partpose.services.geometry.symmetry_search import find_symmetry
from partpose.services.geometry.twins import find_twins
from partpose.services.parts import Part
from partpose.services.simulation.families import AWKWARD, FAMILIES, SHEETS, TURNED
from partpose.services.simulation.finishes import Finish
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.scanners import BUILDS, Scanner, capture
from partpose.services.simulation.scenes import Scene, overhead
from partpose.services.simulation.stereo_camera import StereoCamera, photograph, verged_rig

# For each kind: its parts, its scenes, and how many frames of each by default.
KINDS: dict[str, tuple[Any, Any, list[int]]] = {
    **{
        kind: (partial(fresh_scenes.sample_stock, kind), fresh_scenes.sample_scenes, [10, 8, 4])
        for kind in SAMPLE_KINDS
    },
    "families": (partial(fresh_scenes.family_stock, list(FAMILIES)), fresh_scenes.family_scenes, [8, 2, 3, 2, 1]),
    "turned": (partial(fresh_scenes.family_stock, TURNED), fresh_scenes.family_scenes, [8, 4, 2, 2, 0]),
    "awkward": (partial(fresh_scenes.family_stock, AWKWARD), fresh_scenes.family_scenes, [0, 12, 2, 6, 2]),
    "sheets": (partial(fresh_scenes.family_stock, SHEETS), fresh_scenes.family_scenes, [0, 8, 3, 10, 0]),
    "near": (fresh_scenes.near_stock, fresh_scenes.near_scenes, [25, 80]),
}
FOCAL_PER_WIDTH, DISTANCE_MM, DEPTH_SCALE = 1.32, 650.0, 0.1  # of the basic sensor; depth in mm per count
FINISH_SPREAD = 0.06  # between specimens of one part
LOOKALIKE_MM, LOOKALIKE_SHARE = 0.5, 0.002  # a look-alike moves at most this share of the part's pixels by more


def lookalikes(part: Part, T_camera_part: np.ndarray, camera: Camera, scene_depth: np.ndarray) -> list[list[float]]:
    """The twins of a part that leave its scene's (H, W) exact depth image as it is."""
    poses = T_camera_part @ np.array([np.eye(4), *part.twins])
    projected = np.vstack([transform(T, part.extremes) for T in poses]) @ camera.K.T
    pixels, size = projected[:, :2] / projected[:, 2:], (camera.width, camera.height)
    left, top = np.clip(pixels.min(axis=0) - 2, 0, size).astype(int)
    right, bottom = np.clip(pixels.max(axis=0) + 3, 0, size).astype(int)
    window = Camera(right - left, bottom - top, camera.K - np.outer((left, top, 0), (0, 0, 1)))
    scene, true = scene_depth[top:bottom, left:right], render(window, [(part.mesh, T_camera_part)])[0]
    seen = true <= scene + 0.01
    nearest, furthest = scene - LOOKALIKE_MM, np.where(seen, scene + LOOKALIKE_MM, np.inf)
    others = (render(window, [(part.mesh, T)])[0] for T in poses[1:])
    moved = (((other < nearest) | (other > furthest)).view(np.uint8) for other in others)
    # A twin is fitted to a fraction of a pixel, so single pixels along the outline always differ.
    changed = [np.count_nonzero(cv2.erode(mask, np.ones((2, 2), np.uint8))) if mask.size else 0 for mask in moved]
    allowed = LOOKALIKE_SHARE * np.count_nonzero(seen)
    return [twin.ravel().tolist() for twin, count in zip(part.twins, changed, strict=True) if count <= allowed]


def write_models(folder: Path, parts: dict[str, Part], stock: Stock) -> None:
    folder.mkdir(parents=True)
    infos: dict[str, dict[str, Any]] = {}
    for number, part in parts.items():
        trimesh.Trimesh(part.mesh.vertices, part.mesh.faces, process=False).export(
            folder / f"obj_{int(number):06d}.ply"
        )
        symmetry = part.symmetry
        infos[number] = {"diameter": part.diameter, "symmetries_discrete": symmetry.turns[1:].reshape(-1, 16).tolist()}
        if symmetry.axis is not None:
            spin = {"axis": symmetry.axis.tolist(), "offset": symmetry.pivot.tolist()}
            infos[number]["symmetries_continuous"] = [spin]
        if declared := stock.designs[number].declared:
            infos[number]["declared"] = declared
    (folder / "models_info.json").write_text(json.dumps(infos))


def write_rig(path: Path, rig: StereoRig) -> None:
    store = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    store.write("image_width", rig.left.width)
    store.write("image_height", rig.left.height)
    matrices = {"M1": rig.left.K, "D1": rig.left.D[None], "M2": rig.right.K, "D2": rig.right.D[None]}
    for name, matrix in (matrices | {"R": rig.T_right_left[:3, :3], "T": rig.T_right_left[:3, 3:]}).items():
        store.write(name, matrix)
    store.release()


class Recorder:
    """Takes frames with the sensor that the options name, and adds them to the set."""

    def __init__(self, options: argparse.Namespace, stock: Stock, parts: dict[str, Part]) -> None:
        self.options, self.stock, self.parts = options, stock, parts
        width = options.width
        self.scanner = None if options.sensor == "basic" else Scanner(options.sensor, options.noise, width)
        self.rig = self.scanner.rig if self.scanner else verged_rig(width, width * 3 // 4, width * FOCAL_PER_WIDTH)
        self.distance_mm = self.scanner.distance_mm if self.scanner else DISTANCE_MM
        self.step_mm = self.scanner.step_mm if self.scanner else DEPTH_SCALE

    def record(self, folder: Path, frame: int, scene: Scene, seed: int) -> None:
        """Add the frame's images to a scene's folder, and its entries to the scene's JSON files."""
        tilt = np.random.default_rng(seed).uniform(3, 20) if self.options.tilt is None else self.options.tilt
        T_camera_world = overhead(self.distance_mm, tilt, seed)
        depth, left, right = self._images(scene, T_camera_world, seed)
        images = {"depth/{:06d}.png": np.rint(depth / self.step_mm).astype(np.uint16)}
        for name, image in (images | {"left/{:06d}.jpg": left, "right/{:06d}.jpg": right}).items():
            if image is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(folder / name.format(frame)), image)
        for name, entry in self._truth(scene, T_camera_world).items():
            path = folder / f"scene_{name}.json"
            path.write_text(json.dumps((json.loads(path.read_text()) if frame else {}) | {str(frame): entry}))

    def _images(self, scene: Scene, T_camera_world: np.ndarray, seed: int) -> tuple[Any, Any, Any]:
        """Depth, left and right; None for a picture that is not taken."""
        if self.scanner:
            rng, designs = np.random.default_rng(seed), self.stock.designs
            finishes = [designs[item.name].finish if item.name in designs else Finish() for item in scene.items]
            finishes = [finish.varied(rng, FINISH_SPREAD) for finish in finishes]
            taken = capture(self.scanner, scene, finishes, T_camera_world, seed, self.options.stereo)
            return taken.depth, taken.left, taken.right
        sensor = RangeSensor(self.rig.left, RangeSensor.noise_mm * self.options.noise)
        depth = scan(sensor, scene.placed(T_camera_world), seed)[0]
        if not self.options.stereo:
            return depth, None, None
        pair = photograph(StereoCamera(self.rig, StereoCamera.noise * self.options.noise), scene, T_camera_world, seed)
        return depth, pair.left, pair.right

    def _truth(self, scene: Scene, T_camera_world: np.ndarray) -> dict[str, Any]:
        camera, parts = self.rig.left, self.parts
        drawn = [replace(item, mesh=parts[item.name].mesh) if item.name in parts else item for item in scene.items]
        exact = render(camera, Scene(tuple(drawn), scene.bin_mm).placed(T_camera_world))[0]
        truths = scene.truth(camera, T_camera_world)
        known = [truth for truth in truths if truth.name in parts]
        return {
            "camera": {"cam_K": camera.K.ravel().tolist(), "depth_scale": self.step_mm}
            | _motion("w2c", T_camera_world),
            "gt": [{"obj_id": int(truth.name)} | _motion("m2c", truth.T_camera_part) for truth in known],
            "gt_info": [
                {
                    "visib_fract": truth.visible_fraction,
                    "lookalikes": lookalikes(parts[truth.name], truth.T_camera_part, camera, exact),
                }
                for truth in known
            ],
            "strangers": [
                {"name": truth.name, "visib_fract": truth.visible_fraction} | _motion("m2c", truth.T_camera_part)
                for truth in truths
                if truth.name not in parts
            ],
        }


def _motion(name: str, T: np.ndarray) -> dict[str, Any]:
    return {f"cam_R_{name}": T[:3, :3].ravel().tolist(), f"cam_t_{name}": T[:3, 3].tolist()}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", choices=list(KINDS), default="mixed")
    parser.add_argument("--sensor", choices=["basic", *BUILDS], default="basic")
    parser.add_argument("--noise", type=float, default=1.0, help="times the sensor's usual noise")
    parser.add_argument("--parts", type=int, default=8)
    parser.add_argument("--frames", type=int, nargs="+", help="of each of the kind's scenes")
    parser.add_argument("--width", type=int, default=1024, help="of the images, which are 4:3; 2592 is 5 megapixels")
    parser.add_argument("--tilt", type=float, help="of the camera in degrees; by default from 3 to 20")
    parser.add_argument("--stereo", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args(arguments)
    make_stock, scenes, frames = KINDS[options.kind]
    if (options.folder / "models").exists():
        parser.error(f"{options.folder} already holds a data set.")
    if len(options.frames or frames) != len(frames):
        parser.error(f"--frames takes {len(frames)} counts for the kind {options.kind}.")
    if options.parts < 1 or options.noise < 0:
        parser.error("--parts must be at least 1, and --noise at least 0.")

    rng = np.random.default_rng(options.seed)
    stock, parts = make_stock(options.parts, int(rng.integers(2**30)), rng), {}
    for name in stock.known:
        design = stock.designs[name]
        symmetry = find_symmetry(design.cad, design.declared)
        parts[name] = Part(name, design.cad, symmetry, find_twins(design.cad, symmetry))
    write_models(options.folder / "models", parts, stock)
    recorder = Recorder(options, stock, parts)
    if options.stereo:
        write_rig(options.folder / "stereo.yaml", recorder.rig)
    for number, frame, scene in scenes(stock, options.frames or frames):
        recorder.record(options.folder / f"test/{number:06d}", frame, scene, stock.seed())


if __name__ == "__main__":
    main()
