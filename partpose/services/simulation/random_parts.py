"""Any number of distinct parts, and strangers that are in no database, each fixed by its seed."""

import numpy as np
from manifold3d import Manifold

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.samples import MACHINED, MAKERS
from partpose.services.simulation.solids import SEGMENTS, block, prism, ring, rod, sliced, to_mesh, turned

VARIATION = 0.18  # of each length in a family of parts: as much as leaves every design whole


def random_part(seed: int) -> Mesh:
    """Polyhedra for even seeds, machined parts for odd ones."""
    return random_machined(seed // 2) if seed % 2 else random_polyhedron(seed // 2)


def random_polyhedron(seed: int) -> Mesh:
    """A block with a notch or a step cut out of it and two corners or edges planed off."""
    rng = np.random.default_rng([seed, 1])
    size = rng.uniform((60, 34, 24), (100, 58, 44))
    notch = size * rng.uniform(0.3, 0.6, 3)
    notch = np.where(np.arange(3) == rng.integers(4), size, notch)
    solid = block(size) - block(notch)
    for corner in rng.permutation([(1, 1, 1), (1, -1, 1), (-1, 1, 1), (1, 1, -1)])[:2]:
        outward = corner * rng.uniform(0.5, 1, 3) * (np.arange(3) != rng.integers(5))
        solid = sliced(solid, outward, rng.uniform(0.25, 0.42) * size.min())
    return to_mesh(_largest(solid))


def random_machined(seed: int) -> Mesh:
    """The machined kinds in turn, with every length drawn afresh."""
    rng = np.random.default_rng([seed, 2])
    maker = MAKERS[MACHINED[seed % len(MACHINED)]]
    solid = maker(lambda length: length * rng.uniform(1 - VARIATION, 1 + VARIATION))
    return to_mesh(_largest(solid).scale((rng.uniform(0.85, 1.15),) * 3))


def stranger(seed: int) -> Mesh:
    """Clutter of the parts' size, with flat faces, right angles and round sides like theirs."""
    rng = np.random.default_rng([seed, 3])
    size = rng.uniform((45, 28, 16), (85, 52, 40))
    length, width, height = size
    match seed % 6:
        case 0:
            solid = Manifold.hull_points(rng.uniform(-0.6, 0.6, (14, 3)) * size)
        case 1:
            solid = block(size * (1, 0.5, 0.6)) + block(size * (0.4, 1, 1)).rotate((0, 0, rng.uniform(-50, -20)))
        case 2:
            radii = rng.uniform(0.25, 0.6, 4) * width
            solid = turned([(0, 0), *zip(radii, np.linspace(0, length, 4), strict=True), (0, length)])
        case 3:
            solid = prism(ring(int(rng.choice([3, 5, 7])), 0.5) * (length, width * 1.2), height)
        case 4:
            solid = Manifold.sphere(0.5, SEGMENTS).scale(tuple(size)) + rod(height * 0.6, length * 0.7, along="y")
        case _:
            solid = block(size) + rod(width * 0.6, height + 14, (length * 0.3, width * 0.5, 0))
    return to_mesh(solid)


def _largest(solid: Manifold) -> Manifold:
    return max(solid.decompose(), key=Manifold.volume)
