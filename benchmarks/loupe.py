"""Fits the loupe, on our simulator alone: piles of bodies with random features, against right and wrong drawings.

    python -m benchmarks.loupe WORK [--frames 400]

WORK keeps the examples. The fit goes on from the package's weights, and replaces them.
It needs `pip install torch`.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from manifold3d import Manifold
from scipy.ndimage import median_filter

from benchmarks.judge_examples import LEVELS
from benchmarks.offline import kept_for_seeds
from partpose.services.depth.scan import make_scan, tolerance
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose, turn
from partpose.services.image.picture import NO_PICTURE, levels_of
from partpose.services.model.drawing import Shape
from partpose.services.model.features import NORMAL, find_rims
from partpose.services.observations import DepthImage
from partpose.services.recognise import eye, loupe
from partpose.services.simulation.families import Design
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.near_symmetric import FEATURES, featured
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import Item, Scene, overhead
from partpose.services.simulation.solids import block, drilled, prism, ring, rod, to_mesh

SENSORS = "fringe", "fringe", "soft", "fringe", "speckle", "clean", "speckle"
DESIGNS, COPIES = 10, 5  # in a frame
PILE_MM, LEVEL_MM = (420.0, 310.0, 50.0), 17.0
KINDS = *FEATURES, "hole", "counterbore", "socket", "recess", "pad", "window"
SHEET_KINDS = "hole", "hole", "socket", "keyway", "boss", "window"
OPPOSITES = {"boss": "pocket", "pad": "recess", "recess": "pad", "window": "pad"}
RESIZED = 1.3, 1.8  # by which a feature is too wide or too narrow
CHANGES = {"size": 0.55, "kind": 0.2, "place": 0.08, "missing": 0.17}
MISFIT = 0.1, 0.6  # tolerances: how far a fitted pose is off, at the least and at the most
CHANNELS = (True, False), (True, True), (False, True)  # depth and picture
STEPS, RATE = 12_000, 2.5e-3


class Feature(NamedTuple):
    kind: str
    spot: np.ndarray
    size: float
    depth: float
    aspect: float  # of a rectangular one


class Drawn(NamedTuple):
    shape: Shape
    rims: np.ndarray  # on top
    right: np.ndarray  # for each: it is made as drawn


class Sample(NamedTuple):
    design: Design
    turns: int  # about x, that leave its body in place
    drawings: list[Drawn]


def sample(rng: np.random.Generator) -> Sample:
    """A body with features, and two drawings. Each feature is drawn rightly in one and wrongly in the other."""
    body, turns, sites, room = _body(rng)
    made, drawn = [], []
    for spot in sites:
        size, depth = room * rng.uniform(0.35, 0.62), room * rng.uniform(0.12, 0.45)
        kind = str(rng.choice(KINDS if spot[2] > room / 4 else SHEET_KINDS))
        first = Feature(kind, spot, size, depth, rng.lognormal(0, 0.25))
        change = rng.choice(list(CHANGES), p=list(CHANGES.values()))
        true, false = (pair := [first, _changed(first, change, rng)])[:: rng.choice([1, -1])]
        if change == "missing":
            drawn.append([(pair[0], False), None])
        else:
            made.append(true._replace(size=true.size * rng.lognormal(0, 0.03)))
            drawn.append([(true, True), (false, False)][:: rng.choice([1, -1])])
    finish = FINISHES[str(rng.choice(list(FINISHES)))].varied(rng, 0.2)
    design = Design(to_mesh(body), _mesh(body, made), finish)
    drawings = [_drawn(body, [each for each in column if each]) for column in zip(*drawn, strict=True)]
    return Sample(design, turns, drawings)


def examples(seed: int) -> tuple[np.ndarray, ...]:
    """One frame's patches, their cues and their answers."""
    rng = np.random.default_rng([seed, 9])
    scanner = Scanner(SENSORS[seed % len(SENSORS)], rng.uniform(0.6, 2.5))
    samples = {str(number): sample(rng) for number in range(DESIGNS)}
    names = rng.permutation([*samples] * COPIES).tolist()
    poured = in_bin([(name, samples[name].design.specimen(rng)) for name in names], seed, PILE_MM, level_mm=LEVEL_MM)
    scene = Scene(tuple(_face_up(item, samples[item.name].turns, rng) for item in poured.items))
    T_camera_world = overhead(scanner.distance_mm, rng.uniform(3, 25), seed)
    taken = capture(scanner, scene, [samples[item.name].design.finish for item in scene.items], T_camera_world, seed)
    ranges = _filled_in(taken.depth, rng) if scanner.kind == "speckle" else taken.depth
    scan, levels = make_scan(DepthImage(ranges, scanner.rig.left), 60, threaded=False), levels_of(taken.left)
    rows = []
    for item in scene.items:
        T = T_camera_world @ item.T_world_part
        for (shape, rims, right), (depth, picture) in ((d, c) for d in samples[item.name].drawings for c in CHANNELS):
            close = tolerance(scan, shape.diameter, T[2, 3])
            off = close * rng.uniform(*MISFIT)
            shift, spin = rng.normal(0, off, 3) * (1, 1, 0.4), rng.normal(0, off / shape.diameter, 3)
            data = scan.depth if depth else loupe.NO_DEPTH, levels if picture else NO_PICTURE.levels
            fitted = pose(translation=shift) @ turn(spin, T[:3, 3]) @ T
            shown, maps, cues = loupe.patches(loupe.Lookout(*data, scan.lens, fitted, close * depth), shape, rims)
            rows.append((np.rint(maps * LEVELS).astype("i1"), cues, right[shown, None].astype(float)))
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


def _filled_in(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a consumer camera's wide windows leave it, which close a small hole."""
    return np.where(depth > 0, median_filter(depth, int(rng.choice([1, 9, 13, 17]))), 0)


def _body(rng: np.random.Generator) -> tuple[Manifold, int, list[np.ndarray], float]:
    """A solid along x, its turns, sites on top of it, and the room at each."""
    room, count = np.exp(rng.uniform(np.log(9), np.log(26))), int(rng.integers(2, 5))
    xs, length = (np.arange(count) - (count - 1) / 2) * 1.3 * room, (1.3 * count + rng.uniform(0, 1)) * room
    if rng.random() < 0.6:
        ys = np.array([0.0] if rng.random() < 0.3 else [-0.65, 0.65]) * room
        size = np.array([length, np.ptp(ys) + room * rng.uniform(1.3, 2), room * np.exp(rng.uniform(-2.6, 0.4))])
        return block(size, -size / 2), 2, [np.array([x, y, size[2] / 2]) for x in xs for y in ys], room
    radius, turns = room * rng.uniform(0.95, 1.4), int(rng.choice([6, 12, 12]))
    solid = prism(ring(6, radius / np.cos(np.pi / 6)), length) if turns == 6 else rod(2 * radius, length)
    if rng.random() < 0.3:
        solid = drilled(solid, radius * rng.uniform(0.6, 1.2), [(0, 0)])
    solid = solid.translate((0, 0, -length / 2)).rotate((0, 0, 30)).rotate((0, 90, 0))
    return solid, turns, [np.array([x, 0, radius]) for x in xs], room


def _changed(feature: Feature, change: str, rng: np.random.Generator) -> Feature:
    if change == "size":
        return feature._replace(size=feature.size * rng.uniform(*RESIZED))
    if change == "place":
        return feature._replace(spot=feature.spot + np.array([rng.choice([-0.6, 0.6]) * feature.size, 0, 0]))
    if feature.kind in ("countersink", "counterbore"):  # as it looks from behind
        return feature._replace(kind="hole", size=feature.size / 2)
    return feature._replace(kind=OPPOSITES.get(feature.kind, "boss"))


def _mesh(body: Manifold, features: list[Feature]) -> Mesh:
    for kind, spot, size, depth, aspect in features:
        if kind in ("recess", "pad", "window"):
            sides = np.array([0.85 * size * aspect**0.5, 0.85 * size / aspect**0.5, 2 * depth])
            sides[2] = 5 * spot[2] if kind == "window" else sides[2]
            tool = block(sides, spot - sides / 2)
            body = body + tool if kind == "pad" else body - tool
        elif kind == "counterbore":
            body = featured(featured(body, "hole", spot, size / 2, depth), "pocket", spot, size, depth)
        elif kind == "socket":
            body -= prism(ring(6, size / 2), 2 * depth).translate(tuple(spot - (0, 0, depth)))
        else:
            body = featured(body, kind, spot, size, depth)
    return to_mesh(body)


def _drawn(body: Manifold, features: list[tuple[Feature, bool]]) -> Drawn:
    mesh = _mesh(body, [feature for feature, _ in features])
    diameter = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    rims, spots = find_rims(mesh, diameter), np.reshape([feature.spot for feature, _ in features], (-1, 3))
    rims = rims[(rims[:, NORMAL][:, 2] > 0.8) & (rims[:, 2] > 0)]
    right = [features[int(np.linalg.norm(spots - rim[:3], axis=1).argmin())][1] for rim in rims]
    return Drawn(Shape.of(mesh, diameter), rims, np.array(right, bool))


def _face_up(item: Item, turns: int, rng: np.random.Generator) -> Item:
    poses = item.T_world_part @ np.array([turn(np.array([2 * np.pi * step / turns, 0, 0])) for step in range(turns)])
    return replace(item, T_world_part=poses[np.argmax(poses[:, 2, 2] + rng.uniform(0, 0.5, turns))])


def main() -> None:
    from benchmarks.eye_training import train_eye

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--frames", type=int, default=400)
    options = parser.parse_args()
    sets = [(*each, 1.0) for each in kept_for_seeds(examples, options.frames, options.work)]
    eye.store("features", train_eye(sets, loupe.SIGNED, STEPS, eye.eye_for("features"), RATE))


if __name__ == "__main__":
    main()
