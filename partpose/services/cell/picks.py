"""One part's picks, or why it has none."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from partpose.services.cell.fields import Grasp
from partpose.services.cell.frames import Cell
from partpose.services.cell.grasps import Placements, family, placements, preferred_tool
from partpose.services.cell.gripper import solids_of
from partpose.services.cell.obstacles import Block, Obstacles
from partpose.services.cell.shapes import shape
from partpose.services.cell.sights import sights
from partpose.services.cell.sweep import FREE, Sweep
from partpose.services.formats.viewpoints import viewing_direction
from partpose.services.geometry.poses import invert, pose
from partpose.services.observations import Cloud, FurtherView, Observation, StereoPair
from partpose.services.parts import Part
from partpose.services.results import Detection

MOST_TRIES = 64  # of one grasp's placements, spread from the best to the worst
MOST_BLOCKED = 5  # listed for one part
OBSTACLES = {
    "bin": "the bin",
    "part": "another part",
    "gripped part": "the part itself",
    "scan": "something in the scan",
    "unmeasured": "space that was not measured",
}
COVERS = {"part": "Another part", "scan": "Something unknown", "unmeasured": "Something that was not measured"}


class Pick(NamedTuple):
    grasp: Grasp
    T_camera_tcp: np.ndarray
    tilt_deg: float


class Blocked(NamedTuple):
    block: Block
    grasp: str | None = None  # None if the part is pinned
    T_camera_tcp: np.ndarray | None = None


class Plan(NamedTuple):
    detection: Detection
    picks: Sequence[Pick] = ()
    reason: str | None = None  # why an accepted part with grasps has no pick
    blocked: Sequence[Blocked] = ()


class _Family:
    """A grasp's members, in the part's frame."""

    def __init__(self, grasp: Grasp, part: Part, sweep: Sweep | None) -> None:
        self.grasp, self._part, self._sweep = grasp, part, sweep
        self.members, self.strays = family(grasp)

    @cached_property
    def own_hits(self) -> np.ndarray:
        """(V,) the solid of the gripper that would go through the part itself, or FREE."""
        assert self._sweep
        solid = shape(self._part)
        return self._sweep.hits_part(solid.buckets, self.members, solid.graze_mm, gripped=True)


class Planner:
    """Everything here is in the camera's frame."""

    def __init__(
        self,
        solids: Sequence[Detection],
        observation: Observation,
        further: Sequence[FurtherView],
        parts: Mapping[str, Part],
        grasps: Mapping[str, Sequence[Grasp]],
        cell: Cell,
    ) -> None:
        self._solids, self._observation, self._further = solids, observation, further
        self._parts, self._grasps, self._cell, self._fields = parts, grasps, cell, cell.fields
        self.tool = preferred_tool(_approach(cell, observation), cell.T_frame_camera)
        gripper = cell.fields.gripper
        self._sweep = Sweep(solids_of(gripper), cell.fields.approach_mm) if gripper else None
        self._families: dict[str, list[_Family]] = {}

    def plan(self, detection: Detection, most: int | None) -> Plan:
        """Of each grasp, the least tilted placement whose ways in and out are free."""
        if not detection.accepted or not self._grasps.get(detection.model):
            return Plan(detection)
        families = self._usable(detection.model)
        if not families:
            unconfirmed = all(grasp.unconfirmed for grasp in self._grasps[detection.model])
            lack = "are from a revision of another shape, and not confirmed" if unconfirmed else "are not in `grasps`"
            return Plan(detection, reason=f"Its grasps {lack}.")
        up = -self.tool[:, 2] if self._cell.bin is None else self._cell.bin.T_camera_box[:3, 2]
        if block := self._obstacles.on_top(detection, up, self._fields.approach_mm):
            return Plan(detection, reason=f"{COVERS[block.obstacle]} lies on it.", blocked=[Blocked(block)])

        symmetry, limit = self._parts[detection.model].symmetry, self._fields.max_tilt_deg
        placed = [(f, placements(detection.T_camera_part, symmetry, f.members, f.strays, self.tool)) for f in families]
        placed.sort(key=lambda pair: (-pair[0].grasp.priority, round(pair[1].tilts_deg[0])))
        picks: list[Pick] = []
        blocked: list[Blocked] = []
        for each, ways in placed:
            if len(picks) != most and (ways.tilts_deg <= limit).any():
                tried = self._try(detection, each, Placements(*(column[ways.tilts_deg <= limit] for column in ways)))
                if isinstance(tried, Pick):
                    picks.append(tried)
                else:
                    blocked.append(tried)
        if picks:
            return Plan(detection, picks)
        if blocked:
            return Plan(detection, reason=_in_words(blocked), blocked=blocked[:MOST_BLOCKED])
        least = min(ways.tilts_deg.min() for _, ways in placed)
        return Plan(detection, reason=f"Its best grasp leans {least:.0f} degrees, and max_tilt_deg is {limit:g}.")

    def describe(self, pick: Pick, detection: Detection) -> dict[str, Any]:
        T_camera_place = self._place(pick, detection)
        return {
            "model": detection.model,
            "grasp": pick.grasp.name,
            **self._cell.tool(pick.T_camera_tcp),
            "pre_grasp": self._cell.tool(pick.T_camera_tcp @ pose(translation=(0, 0, -self._fields.approach_mm))),
            "place": None if T_camera_place is None else self._cell.tool(T_camera_place),
            "width_mm": pick.grasp.width_mm,
            "tilt_deg": pick.tilt_deg,
            "collision_checked": self._sweep is not None and not isinstance(self._observation, StereoPair),
        }

    def _usable(self, model: str) -> list[_Family]:
        if model not in self._families:
            allowed = self._fields.grasps
            usable = [g for g in self._grasps[model] if not g.unconfirmed and (allowed is None or g.name in allowed)]
            self._families[model] = [_Family(grasp, self._parts[model], self._sweep) for grasp in usable]
        return self._families[model]

    def _try(self, detection: Detection, each: _Family, ways: Placements) -> Pick | Blocked:
        if self._sweep is None:
            return Pick(each.grasp, ways.T_camera_tcps[0], float(ways.tilts_deg[0]))
        own_hits = each.own_hits[ways.members]
        tries = np.flatnonzero(own_hits == FREE)
        if not len(tries):
            block = Block("gripped part", self._sweep.solids[own_hits[0]].name)
            return Blocked(block, each.grasp.name, ways.T_camera_tcps[0])
        if len(tries) > MOST_TRIES:
            tries = tries[np.unique(np.geomspace(1, len(tries), MOST_TRIES).astype(int)) - 1]
        first = self._obstacles.first_free(self._sweep, detection, ways.T_camera_tcps[tries])
        if isinstance(first, Block):
            return Blocked(first, each.grasp.name, ways.T_camera_tcps[tries[0]])
        return Pick(each.grasp, ways.T_camera_tcps[tries[first]], float(ways.tilts_deg[tries[first]]))

    def _place(self, pick: Pick, detection: Detection) -> np.ndarray | None:
        """The tool's pose that puts the part in its place: of a symmetric part's several, the least tilted."""
        T_camera_part = self._cell.place(detection.model)
        if T_camera_part is None:
            return None
        held = (invert(detection.T_camera_part) @ pick.T_camera_tcp)[None]
        symmetry = self._parts[detection.model].symmetry
        return placements(T_camera_part, symmetry, held, np.zeros(1), self.tool).T_camera_tcps[0]

    @cached_property
    def _obstacles(self) -> Obstacles:
        return Obstacles(sights(self._observation, self._further), self._solids, self._parts, self._cell.bin)


def _in_words(blocked: Sequence[Blocked]) -> str:
    (obstacle, solid, _), grasp, _ = blocked[0]
    what = f"{solid} of the gripper would hit" if solid else "the carried part would hit"
    others = f" The {len(blocked) - 1} others within max_tilt_deg are blocked too." if len(blocked) > 1 else ""
    return f"With the grasp {grasp!r}, {what} {OBSTACLES[obstacle]}.{others}"


def _approach(cell: Cell, observation: Observation) -> np.ndarray:
    """By default into the bin, or else from the sensor's side. The base's -z would be up for a robot on the ceiling."""
    if cell.fields.approach is not None:
        return cell.T_frame_camera[:3, :3].T @ cell.fields.approach
    if cell.bin is not None:
        return -cell.bin.T_camera_box[:3, 2]
    return viewing_direction(observation) if isinstance(observation, Cloud) else np.array([0.0, 0.0, 1.0])
