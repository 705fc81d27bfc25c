"""The parts and scenes of `benchmarks.fresh`. A part that is in no database has a name that is no number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.symmetry_search import find_symmetry
from partpose.services.simulation.families import FAMILIES, Design, Maker, family_member
from partpose.services.simulation.finishes import Finish
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.layers import packed
from partpose.services.simulation.near_symmetric import SMALLER, near_symmetric
from partpose.services.simulation.random_parts import random_machined, random_part, random_polyhedron, stranger
from partpose.services.simulation.rounding import rounded
from partpose.services.simulation.scenes import Scene, on_table

SAMPLE_KINDS = {"mixed": random_part, "polyhedra": random_polyhedron, "machined": random_machined}
STRANGER = "stranger"
ROUNDING_MM = 0.8
POLYHEDRON_FACES = 100  # a mesh with fewer triangles has no curved face
PILE_MM = (300.0, 230.0, 60.0)
BIN_MM = (260.0, 180.0, 70.0), (330.0, 230.0, 120.0)  # the least and the most, inside
MOST_PARTS = 100
BIN_LENGTHS = 5.5  # a bin is no longer than so many of its parts, so that small ones fill it
SPECIMENS = 3  # of each design, each made a little differently
SIBLING = 1.22  # times as long as the part before it
STRETCHES = 1.17, 1.35  # by which a stranger is longer or shorter than the part that it resembles
LOOKALIKE_SHARE = 0.2  # of the parts in a scene of nearly symmetric ones
TURNED_UP = 0.6  # of them are turned to show their feature; the rest lie as they fell
SPREAD_MM = (440.0, 320.0, 60.0)

Frames = Iterator[tuple[int, int, Scene]]  # scene number, frame number and scene


@dataclass(frozen=True, eq=False)
class Stock:
    """Known designs by their number, and strangers as "<the number that it resembles> <how it differs>"."""

    designs: dict[str, Design]
    rng: np.random.Generator

    @property
    def known(self) -> list[str]:
        return [name for name in self.designs if name.isdigit()]

    def resembling(self, known: str) -> list[str]:
        return [name for name in self.designs if name.startswith(f"{known} ")]

    def seed(self) -> int:
        return int(self.rng.integers(2**31))

    def bin_mm(self) -> tuple[float, float, float]:
        x, y, z = self.rng.uniform(*BIN_MM).round().tolist()
        return x, y, z

    def specimens(self, names: list[str]) -> list[tuple[str, Mesh]]:
        """One for each name, in random order."""
        made = {name: [self.designs[name].specimen(self.rng) for _ in range(SPECIMENS)] for name in sorted(set(names))}
        return [(name, made[name][self.rng.integers(SPECIMENS)]) for name in self.rng.permutation(names).tolist()]

    def poured(self, names: list[str], level_mm: float = np.inf) -> Scene:
        longest = max(np.ptp(self.designs[name].cad.vertices, axis=0).max() for name in set(names))
        x, y, z = self.bin_mm()
        share = min(1.0, float(BIN_LENGTHS * longest / x))
        return in_bin(self.specimens(names), self.seed(), (x * share, y * share, z * share), True, level_mm)

    def some(self, names: list[str], least: int, most: int) -> list[str]:
        return self.rng.choice(names, self.rng.integers(least, most + 1)).tolist()


def sample_stock(kind: str, count: int, first: int, rng: np.random.Generator) -> Stock:
    """Parts of one of `SAMPLE_KINDS`. The polyhedra are made with rounded edges."""
    meshes = [SAMPLE_KINDS[kind](first + index) for index in range(count)]
    made = [rounded(mesh, ROUNDING_MM) if len(mesh.faces) < POLYHEDRON_FACES else mesh for mesh in meshes]
    return Stock({str(k + 1): Design(meshes[k], made[k], Finish()) for k in range(count)}, rng)


def sample_scenes(stock: Stock, frames: list[int]) -> Frames:
    def strangers(count: int) -> list[tuple[str, Mesh]]:
        return [(STRANGER, stranger(stock.seed())) for _ in range(count)]

    parts, rng = [(name, design.made) for name, design in stock.designs.items()], stock.rng
    for frame in range(frames[0]):
        chosen = strangers(2) + [parts[i] for i in rng.permutation(len(parts))[:6]]
        chosen = [chosen[i] for i in rng.permutation(len(chosen))]
        seed = stock.seed()
        yield 1, frame, Scene(in_bin(chosen, seed, PILE_MM).items) if frame % 2 else on_table(chosen, seed)
    for frame in range(frames[1]):
        yield 2, frame, in_bin([parts[frame % len(parts)]] * 12, stock.seed())
    for frame in range(frames[2]):
        yield 3, frame, on_table(strangers(7), stock.seed())


def family_stock(makers: Sequence[Maker], count: int, first: int, rng: np.random.Generator) -> Stock:
    """Industrial parts of these families in turn. Every fourth is a longer sibling of the one before it."""
    designs = {}
    for index in range(count):
        turn, sibling = first + index - (index + 1) // 4, index % 4 == 3
        maker = makers[turn % len(makers)]
        member = partial(family_member, turn * len(FAMILIES) + [*FAMILIES, *makers].index(maker), maker=maker)
        designs[str(index + 1)] = part = member(SIBLING if sibling else 1)
        if not sibling:
            designs[f"{index + 1} shorter"] = member(1 / rng.uniform(*STRETCHES))
            designs[f"{index + 1} smaller"] = part.scaled(rng.uniform(0.75, 0.88))
        if index % 4 != 2:
            designs[f"{index + 1} longer"] = member((SIBLING if sibling else 1) * rng.uniform(*STRETCHES))
    return Stock(designs, rng)


def family_scenes(stock: Stock, frames: list[int]) -> Frames:
    known, rng = stock.known, stock.rng
    strangers = [name for name in stock.designs if name not in known]
    for frame in range(frames[0]):
        index = frame % len(known)
        family = known[index - (index % 4 == 3) : index + 1]
        yield 1, frame, stock.poured(stock.some(family, MOST_PARTS, MOST_PARTS), rng.uniform(25, 55))
    for frame in range(frames[1]):
        yield 2, frame, stock.poured(stock.some(stock.some(known, 1, 1), 1, 6))
    for frame in range(frames[2]):
        bare = frame == frames[2] - 1 and frame > 0
        yield 3, frame, Scene((), stock.bin_mm()) if bare else stock.poured(stock.some(strangers, 12, 30), 35)
    for frame in range(frames[3]):
        kit = stock.specimens(stock.some(known, 6, 10) + stock.some(strangers, 1, 3))
        yield 4, frame, Scene(in_bin(kit, stock.seed(), PILE_MM).items) if frame % 2 else on_table(kit, stock.seed())
    for frame in range(frames[4]):
        name = stock.some(known, 1, 1)[0]
        meshes = [mesh for _, mesh in stock.specimens([name] * SPECIMENS)]
        yield 5, frame, packed(name, meshes, stock.seed(), stock.bin_mm(), MOST_PARTS)


def near_stock(count: int, first: int, rng: np.random.Generator) -> Stock:
    """Nearly symmetric parts and their look-alikes."""
    designs = {}
    for index in range(count):
        designs[str(index + 1)], others = near_symmetric(first + index)
        designs |= {f"{index + 1} {how}": other for how, other in others.items()}
    return Stock(designs, rng)


def near_scenes(stock: Stock, frames: list[int]) -> Frames:
    def mixture(kinds: int, count: int) -> list[str]:
        names = stock.rng.choice(stock.some(stock.known, kinds, kinds), count).tolist()
        return [stock.some(stock.resembling(n), 1, 1)[0] if stock.rng.random() < LOOKALIKE_SHARE else n for n in names]

    bodies = {name: find_symmetry(stock.designs[f"{name} missing"].cad).copies(12) for name in stock.known}

    def mostly_face_up(scene: Scene) -> Scene:
        items = []
        for item in scene.items:
            turns = bodies[item.name.split()[0]].copy()
            turns[:, :3, 3] *= SMALLER if item.name.endswith("smaller") else 1
            poses = item.T_world_part @ turns
            upward = poses[np.argmax(poses[:, 2, 2] + stock.rng.uniform(0, 0.4, len(poses)))]
            items.append(replace(item, T_world_part=upward) if stock.rng.random() < TURNED_UP else item)
        return Scene(tuple(items), scene.bin_mm)

    for frame in range(frames[0]):
        yield 1, frame, mostly_face_up(stock.poured(mixture(2, MOST_PARTS), 26))
    for frame in range(frames[1]):
        spread = in_bin(stock.specimens(mixture(4, MOST_PARTS)), stock.seed(), SPREAD_MM, level_mm=15)
        yield 2, frame, mostly_face_up(Scene(spread.items))
