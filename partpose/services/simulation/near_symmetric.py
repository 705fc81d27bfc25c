"""Random parts that one small feature keeps from being symmetric, and look-alikes that differ in that feature.

A look-alike differs nowhere else but in size. So whoever sees enough of a part to know its pose can tell it from them.
"""

from dataclasses import replace

import numpy as np
from manifold3d import Manifold

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.families import Design
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.solids import block, drilled, prism, ring, rod, to_mesh, turned

BODIES = "brick", "disc", "bar", "shaft", "plate", "gear", "hexagon", "sleeve"
FEATURES = "hole", "boss", "countersink", "keyway", "pocket"
WIDER, SMALLER = 1.5, 0.94


def near_symmetric(seed: int) -> tuple[Design, dict[str, Design]]:
    """A part, and its look-alikes by name. Seeds go through the bodies and features in turn."""
    rng = np.random.default_rng([seed, 6])
    kind, feature = BODIES[seed % len(BODIES)], FEATURES[seed % len(FEATURES)]
    body, spot, room = _body(kind, rng)
    size, depth = min(rng.uniform(5, 9), room / WIDER), rng.uniform(2.5, 5)
    finish = FINISHES[str(rng.choice(["blasted", "plated", "plastic", "forged"]))]
    finish = finish.varied(rng, 0.15)._replace(rounding_mm=0.4)

    def design(solid: Manifold) -> Design:
        mesh = to_mesh(solid)
        return Design(mesh, mesh, finish)

    part = design(featured(body, feature, spot, size, depth))
    others = {
        "wider": design(featured(body, feature, spot, size * WIDER, depth)),
        "missing": design(body),
        "smaller": part.scaled(SMALLER),
    }
    if kind in ("brick", "plate") and feature != "hole":  # in any other, a turn makes up for the mirror
        mirrored = Mesh(part.cad.vertices * (1, -1, 1), part.cad.faces[:, ::-1].copy())
        others["mirrored"] = replace(part, cad=mirrored, made=mirrored)
    return part, others


def _body(kind: str, rng: np.random.Generator) -> tuple[Manifold, np.ndarray, float]:
    """A symmetric solid, a (3,) spot on top of it that is off its middle, and how wide a feature fits there."""
    between = rng.uniform
    if kind in ("brick", "plate", "bar"):
        length, width, height = {
            "brick": between((45, 30, 16), (65, 40, 26)),
            "plate": between((50, 34, 6), (70, 46, 9)),
            "bar": between((65, 17, 8), (95, 23, 13)),
        }[kind]
        spot = np.array([length * between(0.2, 0.33), 0 if kind == "bar" else width * between(0.18, 0.24), height])
        return (
            block((length, width, height), (-length / 2, -width / 2, 0)),
            spot,
            min(width * 0.6, width - 2 * spot[1] - 4),
        )
    if kind in ("disc", "gear"):
        radius, height, teeth = between(23, 32), between(7, 13), int(rng.integers(14, 40))
        toothed = ring(4 * teeth, radius) * np.tile([1, 1.1, 1.1, 1], teeth)[:, None]
        outside = rod(2 * radius, height) if kind == "disc" else prism(toothed, height)
        return drilled(outside, radius * 0.5, [(0, 0)]), np.array([radius * 0.62, 0, height]), radius * 0.55
    length, radius = between(45, 75), between(10, 15)
    if kind == "hexagon":
        solid, top = prism(ring(6, radius * 1.2), length).rotate((0, 0, 30)), radius * 1.2 * np.cos(np.pi / 6)
    elif kind == "sleeve":
        solid, top = drilled(rod(2 * radius, length), radius * 0.8, [(0, 0)]), radius
    else:
        solid, top = rod(2 * radius, length) + rod(radius * 1.2, length + 24, (0, 0, -12)), radius
    return solid.rotate((0, 90, 0)), np.array([length * between(0.65, 0.78), 0, top]), radius * 1.1


def featured(body: Manifold, feature: str, spot: np.ndarray, size: float, depth: float) -> Manifold:
    """The body with a feature `size` wide at the spot."""
    x, y, top = spot
    match feature:
        case "hole":
            return drilled(body, size, [(x, y)])
        case "boss":
            return body + rod(size, depth + 3, (x, y, top - 3))
        case "countersink":
            cone = turned([(0, -size / 2), (size / 2, 0), (size / 2, 1), (0, 1)]).translate((x, y, top))
            return drilled(body, size / 2, [(x, y)]) - cone
        case "keyway":
            ends = [rod(size * 0.7, 9, (x + side * 3, y, top - depth)) for side in (-1, 1)]
            return body - (ends[0] + ends[1]).hull()
        case _:
            return body - rod(size, 9, (x, y, top - depth))
