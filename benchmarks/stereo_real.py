"""Real stereo pairs, against their reference poses.

    python -m benchmarks.stereo_real FOLDER

FOLDER holds GROUP/PAIR/{left.png, right.png, calibration.json}. A pair with a part has a reference.json, which names
a mesh in GROUP and gives its `T_camera_part`. A pair without is searched for every mesh in FOLDER. Each part is
recognised where the baseline allows it, and localized from a start 8 mm and 5 degrees off.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.bop import Dataset, Frame, Instance, Part
from partpose.services import engine
from partpose.services.formats.calibrations import read_calibration
from partpose.services.formats.images import read_pair
from partpose.services.formats.meshes import read_mesh
from partpose.services.geometry.poses import orthonormal, pose, transform, turn
from partpose.services.observations import StereoPair
from partpose.services.results import Search, Start
from partpose.services.stereo.epipolar import rectification
from partpose.services.stereo.model import train
from partpose.worker.lessons import study

START_MM, START_DEG = np.array([0.64, -0.48, 0.6]) * 8, np.array([0.6, 0.64, -0.48]) * 5


def load_model(path: Path) -> engine.Model:
    """A mesh in mm, trained for stereo pairs."""
    part = study(path.stem, read_mesh(path.read_bytes(), path.name, "mm"))
    return engine.Model(part, stereo=train(part.centred))


def load_pair(folder: Path) -> StereoPair:
    left, right, rig = ((name, (folder / name).read_bytes()) for name in ("left.png", "right.png", "calibration.json"))
    return read_pair(left, right, read_calibration([rig], "mm"))


def rows(folder: Path) -> Iterator[tuple[str, str, float, bool, float | None]]:
    """Pair, job, best score, whether it is accepted, and its largest error at any vertex in mm."""
    models = {path: load_model(path) for path in sorted(folder.glob("*/*")) if path.suffix in (".stl", ".ply")}
    for calibration in sorted(folder.glob("*/*/calibration.json")):
        place, name = calibration.parent, str(calibration.parent.relative_to(folder))
        pair = load_pair(place)
        if not (place / "reference.json").exists():
            found = [
                d for model in models.values() for d in engine.recognise(pair, [model], Search(min_score=0)).detections
            ]
            yield name, "recognition", max((d.score for d in found), default=0), any(d.accepted for d in found), None
            continue
        reference = json.loads((place / "reference.json").read_text())[0]
        model, true = models[place.parent / reference["model"]], orthonormal(np.array(reference["T_camera_part"]))
        part = model.part
        start = Start(part.name, pose(translation=START_MM) @ true @ turn(np.radians(START_DEG), part.mesh.centre))
        jobs = {"localization": engine.localize(pair, [model], [start], Search())}
        if rectification(pair.rig.T_right_left, pair.rig.left.lens[0]):
            jobs = {"recognition": engine.recognise(pair, [model], Search(min_score=0))} | jobs
        for job, findings in jobs.items():
            for best in findings.detections[:1]:
                moved = transform(part.symmetry.nearest(best.T_camera_part, true), part.extremes)
                error = np.linalg.norm(moved - transform(true, part.extremes), axis=1).max()
                yield name, job, best.score, best.accepted, float(error)


class RealPairs(Dataset):
    """The same folder as a data set."""

    def __init__(self, root: Path | str, split: str = "", every: int = 1) -> None:
        self.root, self.parts, self.frames = Path(root), {}, []
        for number, path in enumerate(sorted(p for p in self.root.glob("*/*") if p.suffix in (".stl", ".ply")), 1):
            part = load_model(path).part
            self.parts[number] = Part(path, {"diameter": part.diameter, "symmetries_discrete": part.symmetry.turns[1:]})
        numbers = {part.path: number for number, part in self.parts.items()}
        for index, place in enumerate(sorted(path.parent for path in self.root.glob("*/*/calibration.json"))):
            known = json.loads((place / "reference.json").read_text()) if (place / "reference.json").exists() else []
            instances = [
                Instance(numbers[place.parent / row["model"]], [np.array(row["T_camera_part"])], 1.0) for row in known
            ]
            self.frames.append(Frame((1, index), place, {}, instances, np.zeros((0, 4)), np.zeros((0, 3))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    print("| Pair | Job | Best score | Accepted | From the reference |\n|---|---|---|---|---|")
    for name, job, score, accepted, error in rows(parser.parse_args().folder):
        distance = "no part there" if error is None else f"{error:.1f} mm"
        print(f"| {name} | {job} | {score:.2f} | {'yes' if accepted else 'no'} | {distance} |")


if __name__ == "__main__":
    main()
