"""The ways to place a tool on a part: one grasp, its family, and all their symmetric copies."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from partpose.services.cell.fields import CONE_STEP_DEG, Grasp, Vector
from partpose.services.geometry.poses import orthonormal, pose, turn
from partpose.services.geometry.symmetry import Symmetry

SPIN_STEPS = 36  # a blocked grasp on a turned part is tried again every 10 degrees
SPIN_WEIGHT = 1e-3  # of wrist turn against tilt: it only settles ties, the same way in every frame
CONE_WEIGHT = 2.0  # over 1, so that a tool leans off its grasp only where it must, and not just to stand upright
SHIFT_WEIGHT = 0.01  # degrees for a mm along a line: of equal tilts, the member nearest to the taught pose


def preferred_tool(approach: np.ndarray, T_frame_camera: np.ndarray) -> np.ndarray:
    """(3, 3) camera-frame axes of a tool that points along `approach`, with its x near the reply frame's x."""
    z = approach / np.linalg.norm(approach)
    frame_x, frame_y = T_frame_camera[:2, :3]
    x = frame_x if abs(frame_x @ z) < 0.9 else frame_y
    y = np.cross(z, x)
    y /= np.linalg.norm(y)
    return np.column_stack([np.cross(y, z), y, z])


def family(grasp: Grasp) -> tuple[np.ndarray, np.ndarray]:
    """(V, 4, 4) `T_part_tcp` of a grasp's members, and (V,) how far each strays from it, in degrees or the like."""
    return _family(grasp.model_dump_json())


@lru_cache(maxsize=256)
def _family(described: str) -> tuple[np.ndarray, np.ndarray]:
    """Every job reads its grasps anew, so they are known again by their JSON. Callers share the arrays."""
    grasp = Grasp.model_validate_json(described)
    T_part_tcp = orthonormal(np.array(grasp.T_part_tcp))
    members, strays = T_part_tcp[None], np.zeros(1)

    def extend(motions: list[np.ndarray], costs: np.ndarray, in_tool: bool) -> None:
        nonlocal members, strays
        combined = members[:, None] @ np.array(motions) if in_tool else np.array(motions) @ members[:, None]
        members, strays = combined.reshape(-1, 4, 4), (strays[:, None] + costs).ravel()

    if grasp.flip:
        extend([np.eye(4), turn(np.array([0, 0, np.pi]))], np.zeros(2), in_tool=True)
    if grasp.cone_deg:
        rings = int(np.ceil(grasp.cone_deg / CONE_STEP_DEG))
        spokes = [
            (ring, 2 * np.pi * k / max(1, 6 * ring)) for ring in range(rings + 1) for k in range(max(1, 6 * ring))
        ]
        leans = np.array([ring / rings * grasp.cone_deg * np.array([np.cos(a), np.sin(a), 0]) for ring, a in spokes])
        extend([turn(np.radians(lean)) for lean in leans], CONE_WEIGHT * np.linalg.norm(leans, axis=1), in_tool=True)
    if around := grasp.around:
        axis, through = _unit(around.axis), T_part_tcp[:3, 3] if around.through_mm is None else around.through_mm
        angles = _steps_between(around.from_deg, around.to_deg, around.step_deg)
        extend([turn(axis * np.radians(angle), through) for angle in angles], np.zeros(len(angles)), in_tool=False)
    if along := grasp.along:
        shifts = _steps_between(along.from_mm, along.to_mm, along.step_mm)
        moves = [pose(translation=_unit(along.direction) * shift) for shift in shifts]
        extend(moves, SHIFT_WEIGHT * np.abs(shifts), in_tool=False)
    return members, strays


def _unit(vector: Vector) -> np.ndarray:
    return np.array(vector) / np.linalg.norm(vector)


def _steps_between(start: float, end: float, step: float) -> np.ndarray:
    """Both ends, and as few even steps as are no longer than `step`."""
    return np.linspace(start, end, int(np.ceil(abs(end - start) / step - 1e-9)) + 1)


class Placements(NamedTuple):
    """The ways to apply one grasp to one part, the best first."""

    T_camera_tcps: np.ndarray  # (N, 4, 4)
    tilts_deg: np.ndarray  # (N,)
    members: np.ndarray  # (N,) of the grasp's family


def placements(
    T_camera_part: np.ndarray, symmetry: Symmetry, members: np.ndarray, strays: np.ndarray, preferred: np.ndarray
) -> Placements:
    """Each of a family's (V, 4, 4) members on each symmetric copy of the part, the least tilted first."""
    copies = _equal_poses(T_camera_part, symmetry, members[np.argmin(strays)], preferred)
    tools, which = (copies[:, None] @ members).reshape(-1, 4, 4), np.tile(np.arange(len(members)), len(copies))
    cosines = np.einsum("nij,ij->nj", tools[:, :3, :3], preferred)
    spins, _, tilts = np.degrees(np.arccos(np.clip(cosines, -1, 1))).T
    order = np.argsort(tilts + SPIN_WEIGHT * spins + strays[which], kind="stable")
    return Placements(tools[order], tilts[order], which[order])


def _equal_poses(
    T_camera_part: np.ndarray, symmetry: Symmetry, T_part_tcp: np.ndarray, preferred: np.ndarray
) -> np.ndarray:
    """A continuous symmetry is sampled in steps that start from its exact best turn."""
    if symmetry.spherical:
        return symmetry.nearest(T_camera_part, pose(preferred @ T_part_tcp[:3, :3].T)) @ _steps(symmetry)[1]
    flipped = T_camera_part @ symmetry.turns
    if symmetry.axis is None:
        return flipped
    revolution, spins = _steps(symmetry)
    wanted = pose(preferred * (SPIN_WEIGHT**2, SPIN_WEIGHT**2, 1) @ T_part_tcp[:3, :3].T)  # only z counts
    return np.concatenate([revolution.nearest(T, wanted) @ spins for T in flipped])


@lru_cache(maxsize=256)
def _steps(symmetry: Symmetry) -> tuple[Symmetry, np.ndarray]:
    """The continuous part of a symmetry, without its flip, and (N, 4, 4) turns through it."""
    continuous = replace(symmetry, turns=np.eye(4)[None])
    return continuous, continuous.copies(SPIN_STEPS)
