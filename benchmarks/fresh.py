"""Writes a data set in the BOP layout from our simulator, with parts and scenes that only the seed decides.

    python -m benchmarks.fresh FOLDER [--seed 1] [--kind machined]

Scene 1 is six parts and two strangers on a table, apart in even frames and piled in odd ones. Scene 2 is a bin of
twelve copies. Scene 3 is strangers only. Each frame has a range scan and a stereo pair, and the polyhedra have rounded
edges that their models lack. Its symmetries, and the candidates for its look-alikes, are those that partpose finds.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh

from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.geometry.symmetry_search import find_symmetry
from partpose.services.geometry.twins import find_twins
from partpose.services.parts import Part
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.random_parts import random_machined, random_part, random_polyhedron, stranger
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.rounding import rounded
from partpose.services.simulation.scenes import Scene, on_table, overhead
from partpose.services.simulation.stereo_camera import StereoCamera, photograph, verged_rig

KINDS = {"mixed": random_part, "polyhedra": random_polyhedron, "machined": random_machined}
STRANGER = "stranger"
DEPTH_SCALE = 0.1  # mm per count
FOCAL_PER_WIDTH = 1.32
ROUNDING_MM = 0.8
POLYHEDRON_FACES = 100  # a mesh with fewer triangles has no curved face
PILE_MM = (300.0, 230.0, 60.0)
LOOKALIKE_MM, LOOKALIKE_SHARE = 0.5, 0.002  # a look-alike moves at most this share of the part's pixels by more


def scenes(made: dict[str, Mesh], frames: list[int], rng: np.random.Generator) -> Iterator[tuple[int, int, Scene]]:
    """Scene number, frame number and scene."""

    def seed() -> int:
        return int(rng.integers(2**31))

    def strangers(count: int) -> list[tuple[str, Mesh]]:
        return [(STRANGER, stranger(seed())) for _ in range(count)]

    parts = list(made.items())
    for frame in range(frames[0]):
        chosen = strangers(2) + [parts[i] for i in rng.permutation(len(parts))[:6]]
        chosen = [chosen[i] for i in rng.permutation(len(chosen))]
        yield 1, frame, Scene(in_bin(chosen, seed(), PILE_MM).items) if frame % 2 else on_table(chosen, seed())
    for frame in range(frames[1]):
        yield 2, frame, in_bin([parts[frame % len(parts)]] * 12, seed())
    for frame in range(frames[2]):
        yield 3, frame, on_table(strangers(7), seed())


def lookalikes(part: Part, index: int, placed: list[tuple[Mesh, np.ndarray]], camera: Camera) -> list[list[float]]:
    """The twins of the item at `index` that leave the scene's exact depth image as it is."""
    mesh, T_camera_part = placed[index]
    rest = render(camera, placed[:index] + placed[index + 1 :])[0]
    true, *others = (np.minimum(rest, render(camera, [(mesh, T_camera_part @ T)])[0]) for T in [np.eye(4), *part.twins])
    allowed = LOOKALIKE_SHARE * np.count_nonzero(true < rest)
    changed = [np.count_nonzero(np.abs(other - true) > LOOKALIKE_MM) for other in others]
    return [twin.ravel().tolist() for twin, pixels in zip(part.twins, changed, strict=True) if pixels <= allowed]


def write_models(folder: Path, parts: dict[str, Part]) -> None:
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
    (folder / "models_info.json").write_text(json.dumps(infos))


def write_rig(path: Path, rig: StereoRig) -> None:
    store = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    store.write("image_width", rig.left.width)
    store.write("image_height", rig.left.height)
    matrices = {"M1": rig.left.K, "D1": rig.left.D[None], "M2": rig.right.K, "D2": rig.right.D[None]}
    for name, matrix in (matrices | {"R": rig.T_right_left[:3, :3], "T": rig.T_right_left[:3, 3:]}).items():
        store.write(name, matrix)
    store.release()


def write_frame(
    folder: Path, frame: int, scene: Scene, parts: dict[str, Part], rig: StereoRig, stereo: bool, seed: int
) -> None:
    """Add the frame's images to a scene's folder, and its entries to the scene's three JSON files."""
    T_camera_world = overhead(650, np.random.default_rng(seed).uniform(3, 20), seed)
    placed = scene.placed(T_camera_world)
    depth = scan(RangeSensor(rig.left), placed, seed)[0]
    images = {f"depth/{frame:06d}.png": np.rint(depth / DEPTH_SCALE).astype(np.uint16)}
    if stereo:
        pair = photograph(StereoCamera(rig), scene, T_camera_world, seed)
        images |= {f"left/{frame:06d}.jpg": pair.left, f"right/{frame:06d}.jpg": pair.right}
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), image)
    known = [(i, truth) for i, truth in enumerate(scene.truth(rig.left, T_camera_world)) if truth.name != STRANGER]
    entries = {
        "camera": {"cam_K": rig.left.K.ravel().tolist(), "depth_scale": DEPTH_SCALE} | _motion("w2c", T_camera_world),
        "gt": [{"obj_id": int(truth.name)} | _motion("m2c", truth.T_camera_part) for _, truth in known],
        "gt_info": [
            {"visib_fract": truth.visible_fraction, "lookalikes": lookalikes(parts[truth.name], i, placed, rig.left)}
            for i, truth in known
        ],
    }
    for name, entry in entries.items():
        path = folder / f"scene_{name}.json"
        path.write_text(json.dumps((json.loads(path.read_text()) if frame else {}) | {str(frame): entry}))


def _motion(name: str, T: np.ndarray) -> dict[str, Any]:
    return {f"cam_R_{name}": T[:3, :3].ravel().tolist(), f"cam_t_{name}": T[:3, 3].tolist()}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", choices=list(KINDS), default="mixed")
    parser.add_argument("--parts", type=int, default=8)
    parser.add_argument("--frames", type=int, nargs=3, default=[10, 8, 4], metavar=("TABLE", "BIN", "STRANGERS"))
    parser.add_argument("--width", type=int, default=1024, help="of the images, which are 4:3; 2592 is 5 megapixels")
    parser.add_argument("--stereo", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args(arguments)
    if (options.folder / "models").exists():
        parser.error(f"{options.folder} already holds a data set.")

    rng = np.random.default_rng(options.seed)
    first = int(rng.integers(2**30))
    parts, made = {}, {}
    for index in range(options.parts):
        name, mesh = str(index + 1), KINDS[options.kind](first + index)
        symmetry = find_symmetry(mesh)
        parts[name] = Part(name, mesh, symmetry, find_twins(mesh, symmetry))
        made[name] = rounded(mesh, ROUNDING_MM) if len(mesh.faces) < POLYHEDRON_FACES else mesh
    write_models(options.folder / "models", parts)
    rig = verged_rig(options.width, options.width * 3 // 4, options.width * FOCAL_PER_WIDTH)
    if options.stereo:
        write_rig(options.folder / "stereo.yaml", rig)
    for number, frame, scene in scenes(made, options.frames, rng):
        folder = options.folder / f"test/{number:06d}"
        write_frame(folder, frame, scene, parts, rig, options.stereo, int(rng.integers(2**31)))


if __name__ == "__main__":
    main()
