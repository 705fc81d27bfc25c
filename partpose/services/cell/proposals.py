"""Grasps from a mesh alone, for a suction cup or two fingers.

Many sound grasps are listed, each with a quality. Those returned are then chosen one by one, the best first, each
as far as may be from the earlier ones and their symmetric copies, so that a part has some whichever way it lies.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from partpose.services.cell.fields import Around, Fingers, Grasp, Suction
from partpose.services.cell.gripper import fingers, solids_of
from partpose.services.cell.shapes import Shape, shape
from partpose.services.cell.sweep import FREE, Sweep
from partpose.services.errors import InputError
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import frame_along, invert, pose, turn
from partpose.services.geometry.render import render
from partpose.services.parts import Part

CUP_SEEDS, FINGER_SEEDS = 1200, 700  # places on the surface that are tried
LIP_GIVE = 0.15  # of a cup's radius: the unevenness that its lip seals on
CUP_PIXELS = 17  # across the cup, where the surface under it is drawn
FRICTION_DEG = 12.0  # between a finger's push and the surface's normal: a coefficient of 0.2
APPROACHES = 12  # round the line between the fingers
WAY_IN_MM = 100.0
COPIES = 36  # of a part of revolution, to tell grasps that are the same
ALIKE_DEG = 35.0  # grasps that differ by this much, or by this share of the diameter, do not stand in for each other
ALIKE_SHARE = 0.3


class _Candidates(NamedTuple):
    T_part_tcps: np.ndarray  # (N, 4, 4)
    qualities: np.ndarray  # (N,) from 0 to 1
    widths_mm: np.ndarray  # (N,)


def propose(part: Part, gripper: Suction | Fingers, count: int) -> list[Grasp]:
    """At most `count`, the best first."""
    solid = shape(part)
    weight = _centre_of_mass(part.mesh)
    found = _for_cup(solid, weight, gripper) if isinstance(gripper, Suction) else _for_fingers(solid, weight, gripper)
    clear = Sweep(solids_of(gripper), WAY_IN_MM).hits_part(solid.buckets, found.T_part_tcps, 0.0, gripped=True) == FREE
    if not clear.any():
        raise InputError(
            f"No place on this part is even, whole and open enough for a cup of {gripper.diameter_mm:g} mm. "
            "Try a smaller cup, or fingers."
            if isinstance(gripper, Suction)
            else f"No two opposite faces of this part fit between fingers that open to {gripper.stroke_mm:g} mm, with "
            f"{gripper.clearance_mm:g} mm of clearance. Try a wider stroke, thinner fingers, or a cup."
        )
    found = _Candidates(*(column[clear] for column in found))
    chosen = _spread(found, part, count, pinching=isinstance(gripper, Fingers))
    chosen.sort(key=lambda index: -found.qualities[index])
    return [_grasp(number, gripper, *(column[index] for column in found)) for number, index in enumerate(chosen, 1)]


def _grasp(number: int, gripper: Suction | Fingers, T_part_tcp: np.ndarray, quality: float, width_mm: float) -> Grasp:
    """With the turns that keep its contacts: a cup about its own axis, fingers about the line between them."""
    common = {"T_part_tcp": (T_part_tcp.round(6) + 0.0).tolist(), "priority": round(float(quality), 1)}
    x, _, z = (tuple(axis) for axis in (T_part_tcp[:3, :3].T.round(6) + 0.0).tolist())
    if isinstance(gripper, Suction):
        spin = Around(axis=z, from_deg=-180, to_deg=150, step_deg=30)
        return Grasp(name=f"cup-{number}", around=spin, **common)
    step = 360 / APPROACHES / 2
    rock = Around(axis=x, from_deg=-step, to_deg=step, step_deg=step)
    return Grasp(name=f"pinch-{number}", width_mm=round(float(width_mm), 2), around=rock, flip=True, **common)


def _for_cup(solid: Shape, weight: np.ndarray, cup: Suction) -> _Candidates:
    """Places where the surface under the cup has no hole, and stays within the give of its lip."""
    radius, tools, qualities = cup.diameter_mm / 2, [], []
    distance = 1000 * (radius + solid.buckets.reach)  # so far off that the view is orthographic
    camera = Camera.centred(CUP_PIXELS, CUP_PIXELS, distance * (CUP_PIXELS - 1) / (2 * radius))
    disc = np.hypot(*(np.indices((CUP_PIXELS,) * 2) - CUP_PIXELS // 2)) <= CUP_PIXELS // 2
    nearest_first = np.argsort(np.linalg.norm(solid.points - weight, axis=1))
    seeds = np.union1d(
        np.arange(CUP_SEEDS * 3 // 4), nearest_first[:: max(1, len(nearest_first) // CUP_SEEDS)][: CUP_SEEDS // 4]
    )
    for point, normal in zip(solid.points[seeds], solid.normals[seeds], strict=True):
        T_part_tcp = pose(frame_along(-normal), point)
        heights = render(camera, [(solid.mesh, pose(translation=(0, 0, distance)) @ invert(T_part_tcp))])[0][disc]
        uneven = np.abs(heights - distance).max() / (LIP_GIVE * radius)
        if uneven <= 1:
            tools.append(T_part_tcp)
            qualities.append((1 - uneven / 2) * _balance(point, normal, weight, solid))
    return _Candidates(np.reshape(tools, (-1, 4, 4)), np.array(qualities), np.zeros(len(tools)))


def _for_fingers(solid: Shape, weight: np.ndarray, hand: Fingers) -> _Candidates:
    """Pairs of opposite contacts, from each side where the fingers can close and touch nothing else first."""
    tools, qualities, widths = [], [], []
    rolls = np.array([turn(np.array([2 * np.pi * step / APPROACHES, 0, 0])) for step in range(APPROACHES)])
    for middle, axis, width, firmness in _opposite_contacts(solid, hand):
        T_part_pinch = pose(np.roll(_squared_up(axis, solid), 1, axis=1), middle)
        slack = solid.graze_mm + width * (1 - np.cos(np.radians(FRICTION_DEG)))
        closing = Sweep(fingers(hand, min(width + 2 * slack, hand.stroke_mm)), 0)
        free = closing.hits_part(solid.buckets, T_part_pinch @ rolls) == FREE
        tools += list(T_part_pinch @ rolls[free])
        qualities += [firmness * _balance(middle, axis, weight, solid)] * int(free.sum())
        widths += [width] * int(free.sum())
    return _Candidates(np.reshape(tools, (-1, 4, 4)), np.array(qualities), np.array(widths))


def _opposite_contacts(solid: Shape, hand: Fingers) -> list[tuple[np.ndarray, np.ndarray, float, float]]:
    """The middle, direction and length of lines that cross the part square to it at both ends, and their firmness.

    That is how much of a finger's width bears on both sides: little at an edge, where a small error would miss.
    """
    points, normals, contacts = solid.points, solid.normals, []
    spacing = np.sqrt(solid.mesh.areas.sum() / len(points))
    tree, alike = cKDTree(points), np.cos(np.radians(FRICTION_DEG))

    def bearing(place: np.ndarray, normal: np.ndarray) -> float:
        """1 if the flat of the surface lies evenly round the place, 0 if it is all to one side."""
        reach = max(hand.width_mm / 2, 3 * spacing)
        near = tree.query_ball_point(place, reach)
        offsets = points[near][normals[near] @ normal > 0.7] - place
        return max(0.0, 1 - np.linalg.norm(offsets.mean(axis=0)) / (0.42 * reach)) if len(offsets) else 0.0

    for point, normal in zip(points[:FINGER_SEEDS], normals[:FINGER_SEEDS], strict=True):
        facing = np.flatnonzero(normals @ normal < -alike)
        offsets = points[facing] - point
        depths = -offsets @ normal
        aside = np.linalg.norm(offsets + depths[:, None] * normal, axis=1)
        across = (aside < 2 * spacing) & (depths > 0) & (depths < hand.stroke_mm - 2 * hand.clearance_mm)
        if across.any():
            # The outermost, and if that is another one, the other side of the same wall.
            nearest, farthest = depths[across].min(), depths[across].max()
            for width in [farthest] + [nearest] * int(farthest - nearest > hand.thickness_mm):
                firmness = min(bearing(point, normal), bearing(point - width * normal, -normal))
                contacts += [(point - width / 2 * normal, normal, float(width), firmness)] * int(firmness > 0.25)
    return contacts


def _squared_up(axis: np.ndarray, solid: Shape) -> np.ndarray:
    """A (3, 3) frame along `axis` whose x is square to most of the faces beside it, so that approaches are too."""
    frame = frame_along(axis)
    x, y = (solid.normals[:2000] @ frame[:, :2]).T
    angle = np.angle(np.sum((x + 1j * y) ** 4)) / 4
    return frame @ turn(np.array([0, 0, angle]))[:3, :3]


def _balance(point: np.ndarray, direction: np.ndarray, weight: np.ndarray, solid: Shape) -> float:
    """1 for a hold whose line passes through the centre of mass, and a half for one that is a radius off."""
    return 1 / (1 + float(np.linalg.norm(np.cross(weight - point, direction))) / solid.buckets.reach)


def _centre_of_mass(mesh: Mesh) -> np.ndarray:
    """Of the solid, or of the surface if the mesh is open."""
    corners = mesh.vertices[mesh.faces] - mesh.centre
    volumes = np.linalg.det(corners)
    is_closed = np.linalg.norm(mesh.areas @ mesh.normals) < 1e-3 * mesh.areas.sum() and volumes.sum() > 0
    return mesh.centre + volumes @ corners.sum(axis=1) / (4 * volumes.sum()) if is_closed else mesh.centre


def _spread(found: _Candidates, part: Part, count: int, pinching: bool) -> list[int]:
    tools, copies = found.T_part_tcps, part.symmetry.copies(6 if part.symmetry.spherical else COPIES)
    novelty, chosen = np.full(len(tools), np.inf), list[int]()
    while len(chosen) < count and novelty.max() > 0.4:
        chosen.append(int(np.argmax(np.minimum(novelty, 2) * (novelty > 0.4) * found.qualities)))
        for T in copies @ tools[chosen[-1]]:
            chords = 2 - 2 * tools[:, :3, 2] @ T[:3, 2] + pinching * (2 - 2 * np.abs(tools[:, :3, 0] @ T[:3, 0]))
            shifts = np.sum((tools[:, :3, 3] - T[:3, 3]) ** 2, axis=1) / (ALIKE_SHARE * part.diameter) ** 2
            novelty = np.minimum(novelty, np.sqrt(np.maximum(chords, 0) / np.radians(ALIKE_DEG) ** 2 + shifts))
    return chosen
