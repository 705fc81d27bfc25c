"""Scenes for calibrating the score: random parts among strangers and look-alikes, seen by sensors good and bad."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from manifold3d import Manifold

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.observations import DepthImage
from partpose.services.simulation.consumer_sensor import degrade
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.random_parts import random_machined, random_part, random_polyhedron, stranger
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.rounding import rounded
from partpose.services.simulation.scenes import Item, Scene, on_table, overhead
from partpose.services.simulation.solids import block, rod, to_mesh, turned

STRANGER = "stranger"
CONSUMER_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Trial:
    image: DepthImage
    truth: list[tuple[str, np.ndarray]]  # the known parts, each with its `T_camera_part`
    lookalikes: Sequence[tuple[Mesh, np.ndarray]] = ()  # strangers that from some sides are just like a part


def any_part(seed: int) -> Mesh:
    """In turn a polyhedron, a machined part, and a plain or moulded shape."""
    return (random_polyhedron, random_machined, plain_shape)[seed % 3](seed // 3)


def plain_shape(seed: int) -> Mesh:
    """A carton, a can, a cup, an egg or a figure."""
    rng = np.random.default_rng([seed, 7])
    size = rng.uniform((45, 30, 12), (100, 70, 45))
    length, radius = size[0], size[1] / 2
    match rng.integers(6):
        case 0 | 1:
            solid = block(size)
        case 2:
            solid = rod(2 * radius, length * rng.uniform(0.3, 1))
        case 3:
            solid = turned(
                [(0, 0), (0.7 * radius, 0), (radius, length), (radius - 2, length), (0.7 * radius - 2, 2), (0, 2)]
            )
        case 4:
            solid = Manifold.sphere(0.5, 32).scale((length, 2 * radius, 1.6 * radius))
        case _:
            solid = Manifold.sphere(0.5, 32).scale((0.8 * length, 1.4 * radius, 1.4 * radius))
            for _ in range(4):
                lobe = (
                    Manifold.sphere(0.5, 24).scale(tuple(rng.uniform(14, 45, 3))).rotate(tuple(rng.uniform(0, 180, 3)))
                )
                solid += lobe.translate(tuple(rng.uniform(-0.4, 0.4, 3) * (length, radius * 1.5, radius * 1.5)))
    return to_mesh(solid)


def as_made(mesh: Mesh, rng: np.random.Generator, flaw: float) -> Mesh:
    """A real copy of a design: stretched and bent by about `flaw` of its size, and perhaps with broken edges."""
    if len(mesh.faces) < 100 and rng.random() < 0.8:
        mesh = rounded(mesh, rng.uniform(0.4, 2.5))
    offsets = mesh.vertices - mesh.centre
    bend = offsets**2 @ rng.normal(0, flaw, (3, 3)) / np.abs(offsets).max()
    return Mesh(mesh.vertices + offsets * rng.normal(0, flaw, 3) + bend, mesh.faces)


def make_trial(parts: dict[str, Mesh], seed: int) -> Trial:
    rng = np.random.default_rng([seed, 8])
    consumer, names = rng.random() < CONSUMER_SHARE, list(parts)
    flaw = rng.uniform(0, 0.025 if consumer else 0.004)

    def copies(chosen: list[str]) -> list[tuple[str, Mesh]]:
        made = {name: as_made(parts[name], rng, flaw) for name in dict.fromkeys(chosen)}
        return [(name, made[name]) for name in chosen]

    def strangers(count: int) -> list[tuple[str, Mesh]]:
        return [(STRANGER, _stranger(parts[rng.choice(names)], rng)) for _ in range(count)]

    mixed = copies(list(rng.choice(names, rng.integers(3, 8)))) + strangers(rng.integers(2, 7))
    mixed = [mixed[i] for i in rng.permutation(len(mixed))]
    kind = rng.choice(["table", "pile", "bin", "rows"], p=[0.3, 0.3, 0.35, 0.05])
    if kind == "table":
        scene = on_table(mixed, seed)
    elif kind == "pile":
        scene = Scene(in_bin(mixed, seed, (290.0, 230.0, 60.0)).items)
    elif kind == "bin":
        scene = in_bin(copies([rng.choice(names)] * rng.integers(10, 20)) + strangers(rng.integers(2)), seed)
    else:
        scene = _rows(on_table(copies([rng.choice(names)]), seed).items[0], rng)

    tilt = rng.uniform(0, 25 if kind == "bin" else 55)
    width = int(rng.choice([400, 512, 640] if consumer else [512, 640, 800, 1024]))
    camera = Camera.centred(width, width * 3 // 4, width * rng.uniform(0.9, 1.5))
    T_camera_world = overhead(rng.uniform(560, 760), tilt, seed)
    noise = float(np.exp(rng.uniform(*np.log((0.3, 1.6) if consumer else (0.04, 0.4)))))
    if consumer:  # such sensors misjudge each material's distance in their own way
        sinking = [pose(translation=(0, 0, -abs(rng.normal(0, 3 * noise)))) for _ in scene.items]
        scene = replace(
            scene,
            items=tuple(replace(i, T_world_part=T @ i.T_world_part) for i, T in zip(scene.items, sinking, strict=True)),
        )
    sensor = RangeSensor(
        camera, 0.02 if consumer else noise, rng.uniform(30, 200), rng.uniform(68, 85), rng.uniform(0, 0.08)
    )
    room = _room(camera, rng) if consumer and rng.random() < 0.35 else []
    placed = scene.placed(T_camera_world)
    if room:  # a small table, with things far behind it
        placed[len(scene.items)] = to_mesh(block((460, 360, 20), (-230, -180, -20))), T_camera_world
    depth = scan(sensor, placed + room, seed)[0]
    truth = [(item.name, T_camera_world @ item.T_world_part) for item in scene.items if item.name != STRANGER]
    return Trial(DepthImage(degrade(depth, noise, seed) if consumer else depth, camera), truth)


def make_lookalike_trial(parts: dict[str, Mesh], seed: int) -> Trial:
    """Each part's mirror image and a copy of the wrong size, in plain view of a good sensor."""
    rng, things = np.random.default_rng([seed, 9]), []
    for mesh in parts.values():
        things.append((STRANGER, Mesh(mesh.vertices * (1, -1, 1), mesh.faces[:, ::-1].copy())))
        things.append((STRANGER, Mesh(mesh.vertices * rng.choice([0.9, 0.93, 1.07, 1.1]), mesh.faces)))
    scene, T_camera_world = on_table(things, seed, (420, 300)), overhead(700, rng.uniform(0, 35), seed)
    sensor = RangeSensor(Camera.centred(1024, 768, rng.uniform(900, 1300)), float(np.exp(rng.uniform(-3, -1.2))))
    placed = scene.placed(T_camera_world)
    return Trial(DepthImage(scan(sensor, placed, seed)[0], sensor.camera), [], placed[: len(things)])


def _stranger(part: Mesh, rng: np.random.Generator) -> Mesh:
    seed = int(rng.integers(2**30, 2**31))
    match rng.integers(10):
        case 0 | 9:
            return Mesh(part.vertices * rng.choice([0.85, 0.9, 1.1, 1.15]), part.faces)
        case 1:
            return random_polyhedron(seed)
        case 2:
            return random_part(seed)
        case 3 | 4 | 5 | 6:
            return plain_shape(seed)
    return stranger(seed)


def _room(camera: Camera, rng: np.random.Generator) -> list[tuple[Mesh, np.ndarray]]:
    """Furniture and odds and ends, so far away that the noise is a good share of a part."""
    things = []
    for seed in rng.integers(2**30, size=40):
        mesh, z = plain_shape(int(seed)) if seed % 2 else stranger(int(seed)), rng.uniform(900, 1500)
        place = np.linalg.solve(camera.K, [*rng.uniform(0, (camera.width, camera.height)), 1]) * z
        things.append(
            (
                Mesh((mesh.vertices - mesh.centre) * rng.uniform(0.7, 4), mesh.faces),
                pose(translation=place) @ turn(rng.normal(0, 2, 3)),
            )
        )
    return things


def _rows(item: Item, rng: np.random.Generator) -> Scene:
    """Copies of a resting part, packed side by side."""
    placed = transform(item.T_world_part, item.mesh.vertices)
    edges = np.diff(placed[item.mesh.faces[:, :2], :2], axis=1)[:, 0]
    x, y = max(edges, key=np.linalg.norm) / max(map(np.linalg.norm, edges))
    square = invert(pose(np.array([[x, -y, 0], [y, x, 0], [0, 0, 1]]), (*placed[:, :2].mean(axis=0), 0)))
    pitch = np.ptp(transform(square, placed), axis=0)[:2] + rng.uniform(0, 2)
    spots = [(np.array([i, j]) - (1, 0.5)) * pitch for i in range(3) for j in range(2)]
    return Scene(
        tuple(Item(item.name, item.mesh, pose(translation=(*s, 0)) @ square @ item.T_world_part) for s in spots)
    )
