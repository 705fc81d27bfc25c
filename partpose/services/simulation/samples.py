"""Sample parts, 40 to 110 mm across: polyhedra and the kinds of part that a machine shop makes.

Each maker takes `vary`, which turns a nominal length into the one to use, so that it describes a family of parts.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import trimesh
from manifold3d import Manifold

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.solids import block, drilled, prism, ring, rod, sliced, to_mesh, turned

Vary = Callable[[float], float]


def wedge(vary: Vary) -> Manifold:
    length, height = vary(78), vary(40)
    ramp = prism([(0, 0), (length, 0), (length, vary(10)), (vary(22), height), (0, height)], vary(42))
    return sliced(ramp, (-1, 0.8, 1), vary(14))


def step_block(vary: Vary) -> Manifold:
    width = vary(44)
    return block((vary(76), width, vary(15))) + block((vary(46), width, vary(28))) + block((vary(22), vary(26), 42))


def l_block(vary: Vary) -> Manifold:
    height = vary(30)
    arms = block((vary(80), vary(22), height)) + block((vary(26), vary(54), height))
    return sliced(arms, (1, 0, 1), vary(13))


def channel(vary: Vary) -> Manifold:
    length, width = vary(68), vary(48)
    walls = block((length, vary(11), vary(36))) + block((length, vary(14), vary(24)), (0, width - 10, 0))
    return sliced(walls + block((length, width, vary(11))), (1, -0.2, 1), vary(15))


def t_block(vary: Vary) -> Manifold:
    return block((vary(82), vary(20), vary(32))) + block((vary(21), vary(56), vary(20)), (vary(20), 0, 0))


def v_block(vary: Vary) -> Manifold:
    width, height, left = vary(64), vary(38), vary(7)
    groove = [(left + 36, height), (left + 18, height - vary(18)), (left, height)]
    return sliced(prism([(0, 0), (width, 0), (width, height), *groove, (0, height)], vary(48)), (1, -1, 1), vary(13))


def dovetail(vary: Vary) -> Manifold:
    width, base, top, left = vary(62), vary(14), vary(32), vary(14)
    tail = [(left + 22, base), (left + 30, top), (left - 8, top), (left, base)]
    slide = prism([(0, 0), (width, 0), (width, base), *tail, (0, base)], vary(58))
    return sliced(slide, (0, 1, 1), vary(12))


def frustum(vary: Vary) -> Manifold:
    base = [(0, 0, 0), (vary(74), 0, 0), (vary(62), vary(46), 0), (vary(8), vary(54), 0)]
    height, shrink = vary(34), vary(0.5)
    return Manifold.hull_points(np.array([*base, *((8 + x * shrink, 9 + y * shrink, height) for x, y, _ in base)]))


def bracket(vary: Vary) -> Manifold:
    """An angle with a rib and unlike holes. Its mirror image is another part."""
    length, width, height, wall = vary(66), vary(44), vary(46), vary(6)
    foot = drilled(block((length, width, wall)), vary(8), [(length - 12, 11), (length - 12, width - 11)])
    back = block((wall, width, height)) - rod(vary(15), 20, (-5, width * 0.62, height * 0.62), "x")
    rib = prism([(1, 1), (length * 0.55, 1), (1, height * 0.8)], 5).rotate((90, 0, 0)).translate((0, 9, 0))
    return foot + back + rib


def bent_sheet(vary: Vary) -> Manifold:
    """1.5 mm sheet, bent up at one end and down at the other."""
    length, width, sheet, up, down = vary(62), vary(44), 1.5, vary(26), vary(13)
    web = drilled(block((length, width, sheet)), vary(11), [(length * 0.65, width * 0.35)])
    raised = block((sheet, width, up)) - rod(vary(7), 10, (-5, width * 0.7, up * 0.6), "x")
    return web + raised + block((sheet, width * 0.6, down), (length - sheet, 0, sheet - down))


def flange(vary: Vary) -> Manifold:
    """A hub on a disc with a circle of bolt holes."""
    rim, bore, hub, disc, height = vary(40), vary(10), vary(18), vary(8), vary(22)
    body = turned([(bore, 0), (rim, 0), (rim, disc), (hub, disc), (hub - 1, height), (bore, height)])
    return drilled(body, vary(7), ring(round(vary(6)), (rim + hub) / 2 + 1))


def shaft(vary: Vary) -> Manifold:
    """Turned, with a long thin journal at one end and a short chamfered one at the other."""
    thin, body, stub = vary(6), vary(12), vary(8)
    first, second, end = np.cumsum([vary(28), vary(44), vary(16)])
    steps = [(thin, 0), (thin, first), (body, first), (body, second), (stub, second), (stub, end - 2), (stub - 2, end)]
    return turned([(0, 0), *steps, (0, end)])


def hex_nut(vary: Vary) -> Manifold:
    corner, height, bore = vary(23), vary(19), vary(11)
    flat, drop = corner * 0.83, corner * 0.12
    outside = [(flat, 0), (corner + 1, drop), (corner + 1, height - drop), (flat, height)]
    return prism(ring(6, corner), height) ^ turned([(bore, 0), *outside, (bore, height)])


def washer(vary: Vary) -> Manifold:
    return drilled(rod(vary(44), vary(3)), vary(20), [(0, 0)])


def pocket_plate(vary: Vary) -> Manifold:
    """Lying on its face it is a plain rectangle, and nothing tells which way round it is."""
    thickness = vary(10)
    return block((vary(84), vary(54), thickness)) - block((vary(26), vary(19), 20), (vary(9), vary(8), thickness * 0.4))


def gear(vary: Vary) -> Manifold:
    """A spur gear with a hub. Only the keyway tells one tooth from the next."""
    teeth, tip, width, bore = round(vary(14)), vary(33), vary(11), vary(16)
    angles = (np.arange(teeth)[:, None] + (0, 0.2, 0.42, 0.62)).ravel() * 2 * np.pi / teeth
    radii = np.tile((0.82, 1, 1, 0.82), teeth) * tip
    body = prism(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), width) + rod(bore + 14, width + 8)
    return drilled(body, bore, [(0, 0)]) - block((bore / 2 + 3, 5, 60), (0, -2.5, -1))


def pipe_tee(vary: Vary) -> Manifold:
    run, pipe, branch = vary(68), vary(25), vary(36)
    collars = [rod(pipe + 6, 8, (x, 0, 0), "x") for x in (-run / 2, run / 2 - 8)]
    body = rod(pipe, run, (-run / 2, 0, 0), "x") + collars[0] + collars[1]
    body += rod(pipe - 4, branch) + rod(pipe + 2, 8, (0, 0, branch - 8))
    return body - rod(pipe - 8, run + 2, (-run / 2 - 1, 0, 0), "x") - rod(pipe - 11, branch + 1)


def bearing_block(vary: Vary) -> Manifold:
    length, width, housing, rise = vary(92), vary(26), vary(38), vary(24)
    middle, thickness = length * 0.45, width * 0.8
    foot = drilled(block((length, width, vary(9))), vary(9), [(9, width / 2), (length - 9, width / 2)])
    body = rod(housing, thickness, (middle, 0, rise + 3), "y")
    body += block((housing, thickness, rise + 3), (middle - housing / 2, 0, 0))
    return foot + body - rod(housing * 0.55, width + 2, (middle, -1, rise + 3), "y")


_POLYHEDRA = wedge, step_block, l_block, channel, t_block, v_block, dovetail, frustum
_MACHINED = bracket, bent_sheet, flange, shaft, hex_nut, washer, pocket_plate, gear, pipe_tee, bearing_block
MAKERS: dict[str, Callable[[Vary], Manifold]] = {maker.__name__: maker for maker in _POLYHEDRA + _MACHINED}
POLYHEDRA = tuple(maker.__name__ for maker in _POLYHEDRA)
MACHINED = tuple(maker.__name__ for maker in _MACHINED)


@cache
def sample(name: str) -> Mesh:
    """One of `POLYHEDRA` or `MACHINED`, at its nominal size."""
    return to_mesh(MAKERS[name](float))


def stl_bytes(mesh: Mesh) -> bytes:
    """The mesh as a binary STL file, to upload."""
    return trimesh.exchange.stl.export_stl(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False))
