"""Random industrial parts, 25 to 150 mm long, in families whose members differ in one length.

Each maker draws its lengths from `between`, and multiplies one of them by `stretch`. It returns the CAD solid, and the
solid as it is made if that has more to it, such as a thread.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from manifold3d import CrossSection, Manifold

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.finishes import FINISHES, Finish
from partpose.services.simulation.solids import SEGMENTS, block, drilled, prism, ring, rod, sliced, to_mesh, turned

Between = Callable[[float, float], float]
type Solids = Manifold | tuple[Manifold, Manifold]
type Maker = Callable[[Between, float], Solids]

SCALE_ERROR = 0.004  # standard deviation along each axis
BEND = 0.004  # standard deviation of the ends' departure from straight, as a share of the length
ABOUT_Z: dict[str, object] = {"axis": [0, 0, 1], "order": "continuous", "through_mm": [0, 0, 0]}


@dataclass(frozen=True, eq=False)
class Design:
    """A part as drawn and as made, in one frame."""

    cad: Mesh
    made: Mesh
    finish: Finish
    declared: list[dict[str, object]] | None = None  # the symmetry that a cell would declare

    def scaled(self, factor: float) -> Design:
        cad, made = (Mesh(mesh.vertices * factor, mesh.faces) for mesh in (self.cad, self.made))
        return replace(self, cad=cad, made=made)

    def specimen(self, rng: np.random.Generator) -> Mesh:
        """One made part: a little out of size, bent and twisted."""
        offsets = self.made.vertices - self.cad.centre
        length = 2 * np.linalg.norm(offsets, axis=1).max()
        bends = np.einsum("kij,vi,vj->vk", rng.normal(0, 2 * BEND / length, (3, 3, 3)), offsets, offsets)
        errors = offsets * rng.normal(0, SCALE_ERROR, 3) + bends - bends.mean(axis=0)
        return Mesh(self.made.vertices + errors, self.made.faces)


def bolt(between: Between, stretch: float) -> Solids:
    radius = between(3, 7)
    length, head, pitch = radius * between(6, 10) * stretch, radius * between(1.2, 1.5), radius * 0.3
    if between(0, 1) < 0.6:
        top = prism(ring(6, radius * 1.85), head)
    else:
        top = rod(radius * 3, head * 1.4, (0, 0, -0.4 * head)) - prism(ring(6, radius * 0.9), head).translate(
            (0, 0, -head / 2)
        )
    heights = np.arange(head + length * between(0.05, 0.5), head + length - pitch / 2, pitch / 2)
    thread = [(radius - 0.55 * pitch * (k % 2), z) for k, z in enumerate(heights)]
    profile = [(0, head), (radius, head), *thread, (radius * 0.8, head + length), (0, head + length)]
    return top + rod(2 * radius, length, (0, 0, head)), top + CrossSection([np.array(profile)]).revolve(SEGMENTS // 3)


def pin(between: Between, stretch: float) -> Solids:
    radius, head = between(2.5, 6), between(1.5, 4)
    length, rim = max(26, radius * between(7, 13)) * stretch, radius * between(1.3, 1.8)
    tip = [(radius, length - 0.8), (radius - 0.8, length), (0, length)]
    return turned([(0, 0), (rim, 0), (rim, head), (radius, head), *tip])


def washer(between: Between, stretch: float) -> Solids:
    outside = between(26, 50)
    return drilled(rod(outside * stretch, between(1.5, 5)), outside * between(0.3, 0.55), [(0, 0)])


def shaft(between: Between, stretch: float) -> Solids:
    radius, profile, end = between(6, 14), [(0.0, 0.0)], 0.0
    for share, length in ((between(0.45, 0.8), 1), (1, 1.7 * stretch), (between(0.55, 0.85), 1), (0.4, 0.6))[
        : int(between(2.5, 5))
    ]:
        start, end = end, end + length * between(14, 27)
        profile += [(radius * share, start), (radius * share, end)]
    return turned([*profile, (0, end)])


def pulley(between: Between, stretch: float) -> Solids:
    rim, width = between(14, 35) * stretch, between(8, 16)
    bore, hub, groove = between(2.5, 5), between(7, 9), between(2, 4)
    side, top = width * between(0.1, 0.25), width + between(-2, 10)
    outside = [(rim, 0), (rim, side), (rim - groove, width * 0.4), (rim - groove, width * 0.6), (rim, width - side)]
    return turned([(bore, 0), *outside, (rim, width), (hub, width), (hub, top), (bore, top)])


def motor(between: Between, stretch: float) -> Solids:
    can, length, axle = between(24, 40), between(30, 55) * stretch, between(4, 7)
    gearbox, off = between(14, 26), can * between(0, 0.22)
    body = rod(can, length) + rod(can + between(1, 4), gearbox, (0, 0, length)) + rod(can / 3, 3, (0, 0, -3))
    return body + rod(2 * axle, 5, (off, 0, length + gearbox)) + rod(axle, between(14, 24), (off, 0, length + gearbox))


def bracket(between: Between, stretch: float) -> Solids:
    sheet, length, width, up = between(1.2, 3.5), between(40, 85) * stretch, between(26, 55), between(18, 42)
    holes = [(length * along, width * between(0.25, 0.75)) for along in (between(0.3, 0.45), between(0.7, 0.85))]
    bend = CrossSection.square((2 * length, 2 * up)).offset(-2 * sheet).offset(2 * sheet, quality=16)
    angle = (bend - bend.offset(-sheet)) ^ CrossSection.square((length, up))
    solid = drilled(angle.extrude(width).rotate((90, 0, 0)).translate((0, width, 0)), between(5, 10), holes)
    solid -= block((4 * sheet, width * between(0.2, 0.45), up * 0.2), (-sheet, width * between(0.12, 0.4), up * 0.55))
    tab = between(8, 20)
    corner = (length - sheet, 0, 0 if between(0, 1) < 0.5 else sheet - tab)
    return solid + block((sheet, width * between(0.3, 1), tab), corner)


def elbow(between: Between, stretch: float) -> Solids:
    radius, wall, socket = between(9, 18), between(1.5, 3), between(8, 18) * stretch**2
    bend, degrees = radius * between(1.3, 2.2), 90 if between(0, 1) < 0.7 else 45
    collar = radius + between(0.3, 2.5)

    def pipe(inner: float, ends: float, extra: float) -> Manifold:
        arc = CrossSection.circle(inner, 32).translate((bend, 0)).revolve(40, degrees)
        first = rod(2 * ends, socket + extra + 0.1, (bend, -socket - extra, 0), "y")
        return arc + first + rod(2 * ends, socket + extra + 0.1, (bend, -0.1, 0), "y").rotate((0, 0, degrees))

    return pipe(radius, collar, 0) - pipe(radius - wall, collar - wall, 1)


def tee(between: Between, stretch: float) -> Solids:
    pipe, wall = between(18, 34), between(4, 7)
    run, branch, side = pipe * between(2, 2.8) * stretch, pipe * between(1, 1.5), pipe * between(0.7, 0.95)
    body = rod(pipe, run, (-run / 2, 0, 0), "x") + rod(side, branch) + rod(side + 4, 6, (0, 0, branch - 6))
    for x in (-run / 2, run / 2 - 6):
        body += rod(pipe + 4, 6, (x, 0, 0), "x")
    return body - rod(pipe - wall, run + 2, (-run / 2 - 1, 0, 0), "x") - rod(side - wall, branch + 1)


def forging(between: Between, stretch: float) -> Solids:
    span, big, small, height = between(45, 85) * stretch, between(26, 44), between(14, 24), between(10, 18)
    crank, bore = between(0, 1) < 0.5, between(0.5, 0.72)
    eyes = [
        (big, 0.0, 0.0),
        (small, span, 0.0),
        *[(small, -span * between(0.1, 0.3), span * between(0.45, 0.6))] * crank,
    ]

    def body(grown: float, thick: float) -> Manifold:
        solid = Manifold()
        for size, x, y in eyes:
            solid += rod(size + grown, thick, (x, y, -thick / 2))
            solid += (
                rod(big / 2 + grown, thick / 2, (0, 0, -thick / 4))
                + rod(size / 2 + grown, thick / 2, (x, y, -thick / 4))
            ).hull()
        return solid

    cad, made = body(0, height), body(between(0.2, 0.8), height + between(0.1, 0.7)) + body(between(1.2, 2.6), 1.4)
    for size, x, y in eyes:
        cad, made = (drilled(solid, size * bore, [(x, y)]) for solid in (cad, made))
    return cad, made


def housing(between: Between, stretch: float) -> Solids:
    length, width, height, wall = between(45, 85) * stretch, between(32, 58), between(16, 32), between(2, 3.5)
    corner = between(4, 9)
    outline = CrossSection.square((length, width)).offset(-corner).offset(corner, quality=24)
    boss, lug = (length * between(0.25, 0.4), width * between(0.3, 0.7)), width * between(0.2, 0.55)
    solid = outline.extrude(height) - outline.offset(-wall).extrude(height).translate((0, 0, wall))
    solid += rod(13, between(8, 14), (*boss, -between(0, 6))) + block((12, 12, 3), (length - 1, lug, height - 3))
    return drilled(drilled(solid, 7, [boss, (length * 0.75, width * between(0.3, 0.7))]), 4, [(length + 6, lug + 6)])


def machined_block(between: Between, stretch: float) -> Solids:
    length, width, height = between(36, 70) * stretch, between(24, 44), between(14, 28)
    solid = block((length, width, height)) - block(
        (length * between(0.15, 0.3), width, height), (0, 0, height * between(0.5, 0.8))
    )
    solid = drilled(solid, between(5, 10), [(length * between(0.5, 0.8), width * between(0.3, 0.7))])
    solid -= rod(between(4, 8), width / 2, (length * between(0.35, 0.5), -1, height / 2), "y")
    return sliced(solid, (1, 1, 0), between(1, 5))


def household(between: Between, stretch: float) -> Solids:
    """A bottle, toy or tool: a few rounded lumps that run into each other."""
    solid, centre, size = Manifold(), np.zeros(3), between(16, 27)
    for _ in range(int(between(2, 5))):
        radii = tuple(size * between(0.5, 1.4) for _ in range(3))
        lump = Manifold.sphere(1, 28).warp_batch(lambda v: np.sign(v) * np.abs(v) ** between(0.5, 1)).scale(radii)
        solid += lump.rotate(tuple(between(0, 180) for _ in range(3))).translate(tuple(centre))
        centre += size * np.array([between(0.4, 0.75), between(-0.4, 0.4), between(-0.3, 0.3)])
    return solid.scale((stretch, 1, 1))


def wire(between: Between, stretch: float) -> Solids:
    return rod(between(2.5, 8), between(110, 190) * stretch)


def grille(between: Between, stretch: float) -> Solids:
    """A thin panel, full of small holes, with a low lip."""
    length, width, sheet, pitch = between(70, 130) * stretch, between(50, 90), between(0.8, 3), between(6, 11)
    holes = [(x, y) for x in np.arange(10, length - 5, pitch) for y in np.arange(7, width - 5, pitch)]
    pierced = CrossSection.square((length, width)) - CrossSection([ring(8, pitch / 4) + hole for hole in holes])
    return pierced.extrude(sheet) + block((sheet, width * between(0.5, 1), sheet + between(2, 6)))


def blank(between: Between, stretch: float) -> Solids:
    """Flat sheet, with a corner cut off, a notch and a few holes."""
    outline, length, width = _sheet(between, stretch)
    notch = CrossSection.square((length * between(0.1, 0.4), width * between(0.1, 0.5)))
    holes = [(length * between(0.15, 0.7), width * between(0.6, 0.8)) for _ in range(int(between(0, 4)))]
    solid = (outline - notch.translate((length * between(0, 0.5), 0))).extrude(between(1, 5))
    return drilled(solid, between(4, 9), holes)


def sieve(between: Between, stretch: float) -> Solids:
    """Flat sheet, up to a third of which is fine holes."""
    (outline, length, width), pitch = _sheet(between, stretch * between(1, 2)), between(3.5, 8)
    hole = ring(8, pitch * between(0.2, 0.33))
    places = [(x, y) for x in np.arange(pitch, length - 3, pitch) for y in np.arange(pitch, width - 3, pitch)]
    return (outline - CrossSection([hole + place for place in places])).extrude(between(1.5, 5))


def _sheet(between: Between, stretch: float) -> tuple[CrossSection, float, float]:
    length, width, cut = between(60, 130) * stretch, between(40, 95), between(0.1, 0.4)
    corners = [(0, 0), (1, 0), (1, 1 - cut), (1 - cut * between(0.5, 1.2), 1), (0, 1)]
    return CrossSection([np.multiply(corners, (length, width))]), length, width


def gear(between: Between, stretch: float) -> Solids:
    radius, teeth, bore = between(22, 38) * stretch, int(between(14, 60)), between(12, 20)
    toothed = ring(4 * teeth, radius) * np.tile([1, 1 + 2.5 / teeth, 1 + 2.5 / teeth, 1], teeth)[:, None]
    key = between(3, 6)
    return drilled(prism(toothed, between(6, 14)), bore, [(0, 0)]) - block(
        (bore / 2 + key / 2, key, 20), (0, -key / 2, -1)
    )


FAMILIES: dict[Maker, tuple[str, ...]] = {
    bolt: ("plated", "turned", "black"),
    bracket: ("plated", "blasted", "turned"),
    shaft: ("turned", "polished"),
    housing: ("black", "plastic", "blasted"),
    washer: ("plated", "turned"),
    elbow: ("turned", "polished", "plastic"),
    forging: ("forged",),
    pin: ("polished", "turned"),
    machined_block: ("blasted", "plated", "plastic"),
    pulley: ("turned", "plated"),
    household: ("printed", "plastic"),
    tee: ("plastic", "forged", "turned"),
    motor: ("plated", "turned"),
}
AWKWARD = wire, grille, gear  # whose deciding features are small beside their size
SHEETS = sieve, blank, grille
TURNED = pin, bolt, shaft, pin, pulley, washer, motor  # pins twice: of all parts, a scanner sees the least of them


def family_member(seed: int, stretch: float = 1.0, maker: Maker | None = None) -> Design:
    """The families in turn, or this one, with lengths and finish drawn afresh. `stretch` gives a sibling."""
    rng, maker = np.random.default_rng([seed, 4]), maker or list(FAMILIES)[seed % len(FAMILIES)]
    finish = FINISHES[rng.choice(FAMILIES.get(maker, ("plated", "blasted")))].varied(rng, 0.15)
    solids = maker(rng.uniform, stretch)
    cad, made = (to_mesh(solid) for solid in (solids if isinstance(solids, tuple) else (solids, solids)))
    return Design(cad, made, finish, [ABOUT_Z] if maker is bolt else None)
