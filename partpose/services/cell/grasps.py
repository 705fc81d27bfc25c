"""The ways to place a tool on a part: one grasp, and all its symmetric copies."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from partpose.services.geometry.poses import pose
from partpose.services.geometry.symmetry import Symmetry

SPIN_STEPS = 36  # a blocked grasp on a turned part is tried again every 10 degrees
SPIN_WEIGHT = 1e-3  # of wrist turn against tilt: it only settles ties, the same way in every frame


def preferred_tool(approach: np.ndarray, T_frame_camera: np.ndarray) -> np.ndarray:
    """(3, 3) camera-frame axes of a tool that points along `approach`, with its x near the reply frame's x."""
    z = approach / np.linalg.norm(approach)
    frame_x, frame_y = T_frame_camera[:2, :3]
    x = frame_x if abs(frame_x @ z) < 0.9 else frame_y
    y = np.cross(z, x)
    y /= np.linalg.norm(y)
    return np.column_stack([np.cross(y, z), y, z])


def placements(
    T_camera_part: np.ndarray, symmetry: Symmetry, T_part_tcp: np.ndarray, preferred: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4, 4) `T_camera_tcp` of a grasp's copies and their (N,) tilts in degrees, the least tilted first."""
    tools = _equal_poses(T_camera_part, symmetry, T_part_tcp, preferred) @ T_part_tcp
    cosines = np.einsum("nij,ij->nj", tools[:, :3, :3], preferred)
    spins, _, tilts = np.degrees(np.arccos(np.clip(cosines, -1, 1))).T
    order = np.argsort(tilts + SPIN_WEIGHT * spins, kind="stable")
    return tools[order], tilts[order]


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
