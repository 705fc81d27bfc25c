"""Reads a data set in the BOP layout, and reads and writes results in BOP's CSV form.

Imports nothing of the product, so that the scoring is independent of it and the peers' environment can use it too.
"""

import copy
import csv
import json
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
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
HIDING = "wider", "missing", "mirrored"  # look-alikes whose difference a frame may hide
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
        hull = trimesh.convex.convex_hull(trimesh.load(self.path, process=False).vertices).vertices
        hull = np.random.default_rng(0).permutation(hull)[:HULL_POINTS]
        return np.stack([trimesh.transform_points(hull, symmetry) for symmetry in self.symmetries])

    @cached_property
    def _middle(self) -> tuple[np.ndarray, float]:
        """The hull's mean as (x, y, z, 1), and how far the symmetries move it."""
        means = self._hulls.mean(axis=1)
        return np.append(means[0], 1), float(np.linalg.norm(means - means[0], axis=1).max())

    def mssd(self, estimate: np.ndarray, truth: np.ndarray, limit: float = 0.5) -> float:
        """The largest distance in mm between a point under the two poses, least over the part's symmetries.

        Infinite where the middles alone show it to be over `limit` diameters.
        """
        (middle, play), hulls = self._middle, self._hulls
        if np.linalg.norm((estimate - truth) @ middle) > limit * self.diameter + play:
            return np.inf
        moved = (hulls[0] @ estimate[:3, :3].T + estimate[:3, 3] - truth[:3, 3]) @ truth[:3, :3]
        at_least = ((hulls[:, :6] - moved[:6]) ** 2).sum(-1).max(-1)
        at_most = ((hulls[at_least.argmin()] - moved) ** 2).sum(-1).max()
        return float(np.sqrt(((hulls[at_least <= at_most] - moved) ** 2).sum(-1).max(-1).min()))

    def middle(self, T: np.ndarray) -> np.ndarray:
        return (T @ self._middle[0])[..., :3]


@dataclass(frozen=True, eq=False)
class Instance:
    part: int
    poses: list[np.ndarray]  # the true `T_camera_part`, then those that the frame cannot tell from it
    visible: float

    @classmethod
    def read(cls, row: dict[str, Any], info: dict[str, Any]) -> Instance:
        true = pose(row["cam_R_m2c"], row["cam_t_m2c"])
        others = [true @ np.reshape(turn, (4, 4)) for turn in info.get("lookalikes", [])]
        return cls(row["obj_id"], [true, *others], info["visib_fract"])


@dataclass(frozen=True, eq=False)
class Frame:
    key: Key
    folder: Path
    camera: dict[str, Any]  # its entry in scene_camera.json
    instances: list[Instance]
    unlabelled: np.ndarray  # (N, 4) spheres round parts that could not be labelled: x, y, z and radius
    strangers: np.ndarray  # (N, 3) the origins of look-alikes that are no part of the set, where it lists them

    @property
    def counts(self) -> Counter[int]:
        """How many of each part a run that is told must find."""
        return Counter(instance.part for instance in self.instances if instance.visible >= TARGET_VISIBLE)

    @property
    def K(self) -> np.ndarray:
        return np.reshape(self.camera["cam_K"], (3, 3))

    @property
    def scan(self) -> Path:
        """A point cloud if the scene has them, or else a depth image."""
        return next(self.folder.glob(f"cloud/{self.key[1]:06d}.*"), self.folder / f"depth/{self.key[1]:06d}.png")

    @property
    def picture(self) -> Path | None:
        """The picture on the depth image's own pixels."""
        return next(
            (path for side in ("rgb", "left") for path in self.folder.glob(f"{side}/{self.key[1]:06d}.*")), None
        )

    def is_unlabelled(self, point: np.ndarray) -> bool:
        return bool((np.linalg.norm(self.unlabelled[:, :3] - point, axis=1) < self.unlabelled[:, 3]).any())

    def sensor(self) -> dict[str, Any]:
        """The scan's fields, as a request takes them."""
        if self.scan.parent.name == "cloud":
            return {"units": self.camera.get("units", "mm")}
        width, height = struct.unpack(">II", self.scan.read_bytes()[16:24])
        lens = {"width": width, "height": height, "K": self.K.tolist()}
        lens |= {"D": self.camera["cam_D"]} if "cam_D" in self.camera else {}
        return {"depth_scale": self.camera["depth_scale"], "calibration": lens}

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
        self.root, self.split, self.every = Path(root), split, every
        self.stereo_calibration = self.root / "stereo.yaml"
        infos = json.loads((self.root / "models/models_info.json").read_text())
        parts = {int(key): Part(self.root / f"models/obj_{int(key):06d}.ply", info) for key, info in infos.items()}
        self.parts = {number: part for number, part in sorted(parts.items()) if part.path.exists()}
        scenes = sorted(folder for folder in (self.root / split).iterdir() if folder.name.isdigit())
        self.frames = [frame for scene in scenes for frame in _frames(scene)][::every]

    def among_strangers(self, other: Dataset) -> Dataset:
        """These parts, to be looked for in the frames of a set that holds none of them."""
        crossed = copy.copy(other)
        crossed.parts = self.parts
        crossed.frames = [replace(frame, instances=[], strangers=np.zeros((0, 3))) for frame in other.frames]
        return crossed


def _frames(scene: Path) -> list[Frame]:
    cameras, truth, infos = (json.loads((scene / f"scene_{n}.json").read_text()) for n in ("camera", "gt", "gt_info"))
    spheres, strangers = (
        json.loads(p.read_text()) if p.exists() else {}
        for p in (scene / "scene_ignore.json", scene / "scene_strangers.json")
    )
    return [
        Frame(
            (int(scene.name), int(key)),
            scene,
            cameras[key],
            [Instance.read(row, info) for row, info in zip(rows, infos[key], strict=True)],
            np.reshape(spheres.get(key, []), (-1, 4)),
            np.reshape(
                [each["cam_t_m2c"] for each in strangers.get(key, []) if each["name"].endswith(HIDING)], (-1, 3)
            ),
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
