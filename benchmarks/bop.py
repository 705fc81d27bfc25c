"""Reads a data set in the BOP layout, and reads and writes results in BOP's CSV form.

Imports nothing of the product, so that the scoring is independent of it and the peers' environment can use it too.
"""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

TARGET_VISIBLE = 0.1  # BOP asks for the instances that show at least this much
TURN_STEPS = 720  # of a continuous symmetry
HULL_POINTS = 400
COLUMNS = "scene_id", "im_id", "obj_id", "score", "R", "t", "time", "accepted"

Key = tuple[int, int]  # scene and frame


def pose(rotation: Any, translation: Any) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(rotation, (3, 3))
    matrix[:3, 3] = np.ravel(translation)
    return matrix


@dataclass(frozen=True, eq=False)
class Part:
    """A model, with its entry in models_info.json."""

    path: Path
    info: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def diameter(self) -> float:
        return self.info["diameter"]

    @cached_property
    def symmetries(self) -> list[np.ndarray]:
        flips = [np.eye(4), *(np.reshape(flip, (4, 4)) for flip in self.info.get("symmetries_discrete", []))]
        turns = [np.eye(4)]
        for spin in self.info.get("symmetries_continuous", []):
            axis, offset = np.array(spin["axis"], float), np.array(spin["offset"], float)
            for angle in np.linspace(0, 2 * np.pi, TURN_STEPS, endpoint=False)[1:]:
                rotation = Rotation.from_rotvec(axis * angle).as_matrix()
                turns.append(pose(rotation, offset - rotation @ offset))
        return [turn @ flip for flip in flips for turn in turns]

    @cached_property
    def _hulls(self) -> np.ndarray:
        """(S, N, 3) hull vertices, where the largest displacement always is, under each symmetry."""
        hull = trimesh.convex.convex_hull(trimesh.load_mesh(self.path, process=False).vertices).vertices
        hull = np.random.default_rng(0).permutation(hull)[:HULL_POINTS]
        return np.stack([trimesh.transform_points(hull, symmetry) for symmetry in self.symmetries])

    def mssd(self, estimate: np.ndarray, truth: np.ndarray) -> float:
        """The largest distance in mm between a point under the two poses, least over the part's symmetries."""
        moved = trimesh.transform_points(self._hulls[0], np.linalg.inv(truth) @ estimate)
        return float(np.sqrt(((self._hulls - moved) ** 2).sum(-1).max(-1).min()))


@dataclass(frozen=True, eq=False)
class Instance:
    part: int
    poses: list[np.ndarray]  # the true `T_camera_part`, then those that the frame cannot tell from it
    visible: float

    @classmethod
    def read(cls, row: dict[str, Any], info: dict[str, Any]) -> "Instance":
        true = pose(row["cam_R_m2c"], row["cam_t_m2c"])
        others = [true @ np.reshape(turn, (4, 4)) for turn in info.get("lookalikes", [])]
        return cls(row["obj_id"], [true, *others], info["visib_fract"])


@dataclass(frozen=True, eq=False)
class Frame:
    key: Key
    folder: Path
    camera: dict[str, Any]  # its entry in scene_camera.json
    instances: list[Instance]

    @property
    def counts(self) -> Counter[int]:
        """How many of each part a run that is told must find."""
        return Counter(instance.part for instance in self.instances if instance.visible >= TARGET_VISIBLE)

    @property
    def K(self) -> np.ndarray:
        return np.reshape(self.camera["cam_K"], (3, 3))

    @property
    def scan(self) -> Path:
        """A point cloud in mm if the scene has them, or else a depth image."""
        cloud = self.folder / f"cloud/{self.key[1]:06d}.ply"
        return cloud if cloud.exists() else self.folder / f"depth/{self.key[1]:06d}.png"

    @property
    def pair(self) -> tuple[Path, Path]:
        return self.folder / f"left/{self.key[1]:06d}.jpg", self.folder / f"right/{self.key[1]:06d}.jpg"

    def depth(self) -> np.ndarray:
        """(H, W) float32 mm, 0 where nothing was measured."""
        return np.multiply(
            cv2.imread(str(self.scan), cv2.IMREAD_UNCHANGED), self.camera["depth_scale"], dtype=np.float32
        )


class Dataset:
    """The parts of a folder, and every `every`th frame of one of its splits."""

    def __init__(self, root: Path | str, split: str = "test", every: int = 1) -> None:
        self.root = Path(root)
        self.stereo_calibration = self.root / "stereo.yaml"
        infos = json.loads((self.root / "models/models_info.json").read_text())
        parts = {int(key): Part(self.root / f"models/obj_{int(key):06d}.ply", info) for key, info in infos.items()}
        self.parts = {number: part for number, part in sorted(parts.items()) if part.path.exists()}
        scenes = sorted(folder for folder in (self.root / split).iterdir() if folder.name.isdigit())
        self.frames = [frame for scene in scenes for frame in _frames(scene)][::every]


def _frames(scene: Path) -> list[Frame]:
    cameras, truth, infos = (json.loads((scene / f"scene_{n}.json").read_text()) for n in ("camera", "gt", "gt_info"))
    return [
        Frame(
            (int(scene.name), int(key)),
            scene,
            cameras[key],
            [Instance.read(row, info) for row, info in zip(rows, infos[key], strict=True)],
        )
        for key, rows in truth.items()
    ]


@dataclass(frozen=True, eq=False)
class Estimate:
    """One row of the results."""

    frame: Key
    part: int
    score: float
    T_camera_part: np.ndarray
    seconds: float  # for the whole frame
    accepted: bool = False


def write_results(path: Path, estimates: Iterable[Estimate]) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(COLUMNS)
        for e in estimates:
            R, t = (" ".join(map(str, part.ravel())) for part in (e.T_camera_part[:3, :3], e.T_camera_part[:3, 3]))
            rows.writerow((*e.frame, e.part, e.score, R, t, e.seconds, int(e.accepted)))


def read_results(path: Path) -> list[Estimate]:
    with path.open() as file:
        return [
            Estimate(
                (int(row["scene_id"]), int(row["im_id"])),
                int(row["obj_id"]),
                float(row["score"]),
                pose(np.array(row["R"].split(), float), np.array(row["t"].split(), float)),
                float(row["time"]),
                row.get("accepted") == "1",
            )
            for row in csv.DictReader(file)
        ]
