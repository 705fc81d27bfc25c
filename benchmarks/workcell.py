"""A simulated bin-picking cell that uses each feature in turn, on a small input and on one ten times as large.

Each feature is a stored cell and the files to send with it, so that every interface can ask the same question.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from partpose.client import Client
from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert
from partpose.services.geometry.render import render
from partpose.services.simulation import heaps, samples, scenes, solids
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.scanners import Capture, Scanner, capture
from tests.formats import writers
from tests.formats.test_iges import iges, patch

PART, COUNT, BIN_MM = "bracket", 12, (300.0, 220.0, 80.0)
PLAIN, GRIPPED = "workcell", "workcell-gripped"  # databases of the part, without grasps and with proposed ones
WIDTHS = 512, 1620  # of the images: 0.2 and 2 megapixels
DEPTH_SCALE = 0.1
PROFILER_MM = 50_000.0  # from this far, rays are as good as parallel
VISIBLE = "00000000"  # the status of an IGES entity
GRIPPERS = {
    "cup": {"kind": "suction", "diameter_mm": 10},
    "fingers": {"kind": "fingers", "stroke_mm": 40, "thickness_mm": 4, "width_mm": 10, "length_mm": 60},
}


class Question(NamedTuple):
    """A job for any interface."""

    fields: dict[str, str]  # `cell`, or `database` and `sensor`
    files: dict[str, list[Path]]  # by form field
    verb: str = "recognise"
    poses: Path | None = None
    overlay: Path | None = None  # where to save it, if it is wanted


def stock(client: Client) -> None:
    """Store the part in both databases, unless it is there."""
    mesh = samples.sample(PART)
    for database in {PLAIN, GRIPPED} - set(client.databases()):
        client.add_model(database, PART, (mesh.vertices, mesh.faces), "mm")
    client.propose_grasps(GRIPPED, PART, GRIPPERS["fingers"], store=True)


class Workcell:
    """One heap, seen at one resolution. It writes its files to `folder`, and stores its sensors and cells."""

    def __init__(self, client: Client, folder: Path, seed: int, width: int, count: int = COUNT) -> None:
        self.client, self.folder, self.seed, self.name = client, folder, seed, f"{count}-at-{width}"
        self.scanner = Scanner("clean", width=width)
        self.camera = self.scanner.rig.left
        self.scene = heaps.in_bin([(PART, samples.sample(PART))] * count, seed, BIN_MM)

    @property
    def size(self) -> str:
        return f"{self.camera.width * self.camera.height / 1e6:.1f} MP"

    def features(self) -> Iterator[tuple[str, Question]]:
        first, picture = self.views(1), self._write("picture.png", writers.picture(self._first.left))
        yield "A scan alone", first
        yield "With its picture", first._replace(files=first.files | {"image": [picture]})
        yield "Two views", self.views(2)
        yield "Finding the bin", self._in_bin("bin")
        yield "That, and collision checks", self.picking()

    def picking(self) -> Question:
        return self._in_bin("picks", database=GRIPPED, gripper=GRIPPERS["fingers"])

    def views(self, count: int) -> Question:
        """From all round the bin."""
        scans = []
        for view in range(count):
            lens = {"calibration": to_native(self.camera), "depth_scale": DEPTH_SCALE}
            self.client.set_sensor(f"{self.name}-{view}", **lens, T_base_camera=invert(self._T_camera_world(view)))
            scans.append(self.folder / f"{self.name}-{view}.png")
            if not scans[-1].exists():
                scans[-1].write_bytes(writers.picture(_counts((self._capture(view) if view else self._first).depth)))
        return self._question(f"{count}-views", [str(view) for view in range(count)], scans)

    def formats(self) -> Iterator[tuple[str, Question]]:
        depth, lens = self._first.depth, to_native(self.camera)
        xyz = (self.camera.unproject(depth) * (depth > 0)[..., None]).astype(np.float32)
        matrix = writers.saved(lambda file: np.savetxt(file, _counts(depth), "%d", ","))
        pinhole = {"calibration": lens, "depth_scale": DEPTH_SCALE}
        fisheye = pinhole | {"calibration": lens | {"model": "fisheye", "D": [0, 0, 0, 0]}}
        (heights, pitch), mm = self._heights(), {"units": "mm"}
        grid = mm | {"pitch_mm": [pitch, -pitch]}
        forms = {
            "XYZ TIFF": ("xyz.tif", writers.tiff(xyz, "rgb"), mm),
            "XYZ EXR": ("xyz.exr", writers.exr(X=xyz[..., 0], Y=xyz[..., 1], Z=xyz[..., 2]), mm),
            "Depth matrix, CSV": ("depth.csv", matrix, pinhole),
            "Height grid, TIFF": ("heights.tif", writers.tiff(heights), grid),
            "Height grid, CSV": ("heights.csv", _height_table(heights, pitch), mm),
            "Depth through a fisheye": ("fisheye.png", writers.picture(_counts(self._fisheye_depth())), fisheye),
        }
        for title, (filename, data, sensor) in forms.items():
            name = filename.replace(".", "-")
            self.client.set_sensor(f"{self.name}-{name}", **sensor)
            yield title, self._question(name, [name], [self._write(filename, data)], pose_format=None)

    def _in_bin(self, name: str, **fields: Any) -> Question:
        box = self.scene.bin_box(np.eye(4))
        roi = {"frame": "base", "T_frame_box": box.T_camera_box, "size_mm": BIN_MM, "wall_mm": box.wall_mm}
        return self._question(name, ["0"], self.views(1).files["scan"], roi=roi, **fields)

    def _question(self, name: str, sensors: Sequence[str], scans: list[Path], **fields: Any) -> Question:
        stored = [f"{self.name}-{sensor}" for sensor in sensors]
        usual = {"database": PLAIN, "sensor": stored if stored[1:] else stored[0], "pose_format": "kuka"}
        self.client.set_cell(f"{self.name}-{name}", **usual | fields)
        return Question({"cell": f"{self.name}-{name}"}, {"scan": scans})

    def _write(self, filename: str, data: bytes) -> Path:
        (path := self.folder / f"{self.name}-{filename}").write_bytes(data)
        return path

    def _T_camera_world(self, view: int) -> np.ndarray:
        return scenes.overhead(self.scanner.distance_mm, 20 if view else 8, self.seed + view)

    def _capture(self, view: int) -> Capture:
        finishes = [FINISHES["turned"]] * len(self.scene.items)
        return capture(self.scanner, self.scene, finishes, self._T_camera_world(view), self.seed + view)

    @cached_property
    def _first(self) -> Capture:
        return self._capture(0)

    def _fisheye_depth(self) -> np.ndarray:
        """The first view through an equidistant lens of the same focal length."""
        fx, fy, cx, cy = self.camera.lens
        v, u = np.indices(self._first.depth.shape, np.float32)
        angle = np.hypot((u - cx) / fx, (v - cy) / fy) + 1e-9
        stretch = np.tan(angle) / angle
        maps = (np.float32(centre + (at - centre) * stretch) for at, centre in ((u, cx), (v, cy)))
        return cv2.remap(self._first.depth, *maps, cv2.INTER_NEAREST)

    def _heights(self) -> tuple[np.ndarray, float]:
        """(H, W) float32 mm as a profiler measures them, 100 at the table, and their pitch."""
        pitch = self.scanner.distance_mm / self.camera.lens[0]
        far = Camera.centred(self.camera.width, self.camera.height, PROFILER_MM / pitch)
        depth = render(far, self.scene.placed(scenes.overhead(PROFILER_MM, 0)))[0]
        noise = np.random.default_rng(self.seed).normal(0, 0.05, depth.shape)
        return np.float32(np.where(np.isfinite(depth), PROFILER_MM + 100 - depth + noise, np.nan)), pitch


def at_each_size(
    make: Callable[[int], Workcell], questions: Callable[[Workcell], Iterator[tuple[str, Question]]]
) -> Iterator[tuple[str, str, Question]]:
    """Each feature's title, size and question, the small one first. `make` takes an image's width."""
    cells = list(map(make, WIDTHS))
    for asked in zip(*map(questions, cells), strict=True):
        yield from ((feature, cell.size, question) for cell, (feature, question) in zip(cells, asked, strict=True))


def divided_meshes(folder: Path) -> dict[str, Path]:
    """The part as STL files of about 5,000 and 50,000 triangles, by their sizes."""
    solid, files = samples.MAKERS[PART](float), {}
    for count in (5_000, 50_000):
        divided = solid.refine(round((count / solid.num_tri()) ** 0.5))
        files[f"{divided.num_tri():,} triangles"] = path = folder / f"divided-{count}.stl"
        path.write_bytes(samples.stl_bytes(solids.to_mesh(divided)))
    return files


def iges_files(folder: Path) -> dict[str, Path]:
    """A block whose every side is cut into 10 strips, and into 100, by their sizes."""
    (x, y, z), files = np.diag([70.0, 45, 20]), {}
    sides = [(0 * x, y, z), (x, y, z), (0 * y, x, z), (y, x, z), (0 * z, x, y), (z, x, y)]
    for strips in (10, 100):
        surfaces = [(patch(at + u * n / strips, u / strips, v), VISIBLE) for at, u, v in sides for n in range(strips)]
        files[f"{len(surfaces)} surfaces"] = path = folder / f"block-{strips}.igs"
        path.write_bytes(iges(surfaces))
    return files


def _counts(depth: np.ndarray) -> np.ndarray:
    return np.rint(depth / DEPTH_SCALE).astype(np.uint16)


def _height_table(heights: np.ndarray, pitch: float) -> bytes:
    """With x in its first row and y in its first column."""
    rows, columns = heights.shape
    header = "Y\\X," + ",".join(f"{x:.4f}" for x in pitch * np.arange(columns))
    body = np.column_stack([-pitch * np.arange(rows), heights])
    return writers.saved(lambda file: np.savetxt(file, body, "%.4f", ",", header=header, comments=""))
