"""Turns that the user says do not matter, and the group that they make together with those found.

The form is a list of `{"axis": [x, y, z], "order": 4, "through_mm": [x, y, z]}` in the file's frame. `order` is the
number of equal steps in a full turn, or "continuous". `through_mm` is a point on the axis; without it the axis
runs through the middle of the smallest circle around the part as seen along it.
"""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from partpose.services.errors import InputError
from partpose.services.geometry.poses import frame_along, pose, turn
from partpose.services.geometry.symmetry import Symmetry

MAX_ORDER = 120  # steps of 3 degrees; anything finer is as good as continuous
MAX_DECLARED = 8  # two turns generate any rotation group, so this is plenty
SAME_DEG = 1.0  # turns closer than this are one: a third of the finest step, and more than a typed axis is off
MEET_SHARE = 0.01  # of the part's size: how nearly declared axes must meet each other and those found
LARGEST_NUMBER = 1e9  # a thousand kilometres
EXAMPLE = '[{"axis": [0, 0, 1], "order": 4}]'


def checked_declaration(value: object) -> list[dict[str, Any]]:
    """The parsed JSON of an upload's `symmetry` field as a list of turns, or an error that says what to mend."""
    entries = value if isinstance(value, list) else [value]
    if len(entries) > MAX_DECLARED:
        raise InputError(f"symmetry takes at most {MAX_DECLARED} turns. Their combinations need not be listed.")
    checked = []
    for entry in entries:
        if not isinstance(entry, dict) or not {"axis", "order"} <= entry.keys() <= {"axis", "order", "through_mm"}:
            raise InputError(f"Each turn in symmetry has axis, order and optionally through_mm, as in {EXAMPLE}.")
        order = entry["order"]
        if order != "continuous" and order not in range(2, MAX_ORDER + 1):
            raise InputError(f'An order in symmetry must be a whole number from 2 to {MAX_ORDER}, or "continuous".')
        vectors = {name: _vector(entry[name], name) for name in ("axis", "through_mm") if name in entry}
        if np.linalg.norm(vectors["axis"]) < 1 / LARGEST_NUMBER:
            raise InputError("An axis in symmetry has no length. Give its direction, such as [0, 0, 1].")
        checked.append({**vectors, "order": order if order == "continuous" else int(order)})
    return checked


def _vector(value: object, name: str) -> list[float]:
    numbers = value if isinstance(value, list) else []
    if len(numbers) != 3 or not all(type(n) in (int, float) and abs(n) < LARGEST_NUMBER for n in numbers):
        raise InputError(f"{name} in symmetry must be a list of three numbers, such as [0, 0, 1].")
    return [float(number) for number in numbers]


def with_declared(found: Symmetry, declared: object, vertices: np.ndarray) -> Symmetry:
    """The smallest group that holds what was found in a mesh with these (V, 3) vertices, and what was declared."""
    entries = checked_declaration(declared)
    if found.spherical or not entries:
        return found
    turns = list(found.turns[1:])
    spins = [] if found.axis is None else [(found.axis, found.pivot)]
    for entry in entries:
        axis = np.array(entry["axis"]) / np.linalg.norm(entry["axis"])
        through = np.array(entry["through_mm"]) if "through_mm" in entry else _middle(vertices, axis, found.pivot)
        if entry["order"] == "continuous":
            spins.append((axis, through))
        else:
            turns.append(turn(axis * 2 * np.pi / entry["order"], through))
    half_turns = [turn(axis * np.pi, through) for axis, through in spins]
    pivot = _common_point(np.array(turns + half_turns), found.pivot, float(np.linalg.norm(np.ptp(vertices, axis=0))))
    rotations = np.array([T[:3, :3] for T in turns]).reshape(-1, 3, 3)
    group = _revolving([axis for axis, _ in spins], rotations) if spins else generated(rotations)
    if group is None:
        raise InputError(
            "The turns in symmetry, repeated and combined with the part's own, reach endless other poses. "
            "Check that their axes are right, and parallel or square to those of the part."
        )
    return group.shifted(pivot)


def generated(rotations: np.ndarray) -> Symmetry | None:
    """The group about the origin that (N, 3, 3) rotations generate, or None if it is not finite."""
    generators = Rotation.from_matrix(rotations)
    members, done = Rotation.identity(1).as_quat(), 0
    while done < len(members):
        for product in (Rotation.from_quat(members[done]) * generators).as_quat():
            if np.abs(members @ product).max() < np.cos(np.radians(SAME_DEG) / 2):
                members = np.vstack([members, product])
        if len(members) > 2 * MAX_ORDER:
            return None
        done += 1
    return Symmetry(np.array([pose(rotation) for rotation in Rotation.from_quat(members).as_matrix()]))


def _revolving(axes: list[np.ndarray], rotations: np.ndarray) -> Symmetry | None:
    """The group about the origin of revolution about `axes`, or None if a rotation tilts its one axis."""
    axis, parallel = axes[0], np.cos(np.radians(SAME_DEG))
    if np.abs(np.array(axes) @ axis).min() < parallel:
        return Symmetry(spherical=True)
    kept = rotations @ axis @ axis
    if (np.abs(kept) < parallel).any():
        return None
    flips = [turn(frame_along(axis)[:, 0] * np.pi)] if (kept < 0).any() else []
    return Symmetry(np.array([np.eye(4), *flips]), axis)


def _middle(vertices: np.ndarray, axis: np.ndarray, centre: np.ndarray) -> np.ndarray:
    import cv2

    across = frame_along(axis)[:, :2]
    return centre + across @ cv2.minEnclosingCircle(((vertices - centre) @ across).astype(np.float32))[0]


def _common_point(turns: np.ndarray, near: np.ndarray, size: float) -> np.ndarray:
    """The point nearest to `near` that all (N, 4, 4) turns leave in place."""
    movement = (np.eye(3) - turns[:, :3, :3]).reshape(-1, 3)
    moved = turns[:, :3, 3].ravel() - movement @ near
    step = np.linalg.lstsq(movement, moved, rcond=np.radians(SAME_DEG))[0]
    if np.abs(movement @ step - moved).max() > MEET_SHARE * size or np.linalg.norm(step) > size:
        raise InputError(
            "The axes in symmetry must run through the part, and meet each other and the part's own axes in one "
            "point. Check through_mm, which is in millimetres in the file's frame."
        )
    return near + step
