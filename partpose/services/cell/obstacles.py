"""What stands in the way of a pick: the bin, the listed parts, the scan, and space that was not measured."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import cv2
import numpy as np

from partpose.services.cell.cover import Footprint
from partpose.services.cell.free_space import SQUARE_3, FreeSpace, hits_unknown, survey
from partpose.services.cell.shapes import shape
from partpose.services.cell.sights import Sight
from partpose.services.cell.sweep import FREE, Buckets, Sweep, beyond_bin, bucket
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.parts import Part
from partpose.services.results import LIST_SCORE, Detection

Obstacle = Literal["bin", "part", "gripped part", "scan", "unmeasured"]

CARRIED_POINTS = 200  # of a part's surface, beside its corners: a long edge can catch on the rim between its ends
SCRAPE_SHARE = 0.03  # of its diameter: a part that lies against a wall may slide up it


class Block(NamedTuple):
    """Why a pick cannot be made."""

    obstacle: Obstacle
    solid: str | None = None  # None if it is the part itself that is stopped
    other: Detection | None = None


class _Solid(NamedTuple):
    detection: Detection
    part: Part
    T_camera_part: np.ndarray


class Obstacles:
    """One scene. Everything is in the camera's frame."""

    def __init__(
        self, sights: Sequence[Sight], detections: Sequence[Detection], parts: Mapping[str, Part], box: Box | None
    ) -> None:
        self._sights, self._detections, self._parts, self._bin = sights, detections, parts, box
        self._solids = [
            _Solid(detection, parts[placed.model], placed.T_camera_part)
            for detection in detections
            for placed in detection.placements
        ]
        self._centres = np.array([transform(s.T_camera_part, shape(s.part).buckets.middle) for s in self._solids])
        self._radii = np.array([shape(solid.part).buckets.reach for solid in self._solids])

    def on_top(self, gripped: Detection, up: np.ndarray, lift_mm: float) -> Block | None:
        """What lies on a part, or over it within the lift."""
        part = self._parts[gripped.model]
        footprint = Footprint(part, gripped.T_camera_part, up, lift_mm)
        middle = transform(gripped.T_camera_part, shape(part).buckets.middle)
        for solid in self._near(middle, up * footprint.lift_mm, shape(part).buckets.reach, gripped):
            if footprint.holds_part(solid.part, solid.T_camera_part):
                return Block("part", other=solid.detection)
        if any(
            footprint.holds_points(space, patches) for space, patches in zip(self._spaces, self._patches, strict=True)
        ):
            return Block("scan")
        return Block("unmeasured") if self._spaces and all(map(footprint.is_dark, self._spaces)) else None

    def first_free(self, sweep: Sweep, gripped: Detection, T_camera_tcps: np.ndarray) -> int | Block:
        """The first of (N, 4, 4) tools whose ways in and out are free, or else what blocks the best."""
        blocks: list[Block | None] = [None] * len(T_camera_tcps)
        left = np.arange(len(T_camera_tcps))

        def strike(hits: np.ndarray, obstacle: Obstacle, other: Detection | None = None) -> np.ndarray:
            for index, hit in zip(left[hits != FREE], hits[hits != FREE], strict=True):
                blocks[index] = Block(obstacle, sweep.solids[hit].name, other)
            return left[hits == FREE]

        if self._bin is not None:
            left = strike(sweep.hits_bin(self._bin, T_camera_tcps), "bin")
        for solid in self._near(
            T_camera_tcps[0, :3, 3], np.zeros(3), sweep.reach + self._parts[gripped.model].diameter, gripped
        ):
            if len(left):
                T_part_tcps = invert(solid.T_camera_part) @ T_camera_tcps[left]
                left = strike(sweep.hits_part(shape(solid.part).buckets, T_part_tcps), "part", solid.detection)
        for buckets, margin_mm in self._measured if len(left) else ():
            left = strike(sweep.hits_part(buckets, T_camera_tcps[left], margin_mm), "scan")
        for index in left:
            blocks[index] = self._in_space(sweep, T_camera_tcps[index])
            blocks[index] = blocks[index] or self._on_the_way_out(gripped, -T_camera_tcps[index, :3, 2] * sweep.length)
            if blocks[index] is None:
                return int(index)
        assert blocks[0]
        return blocks[0]

    def _in_space(self, sweep: Sweep, T_camera_tcp: np.ndarray) -> Block | None:
        points, owners = sweep.skin
        first, measured = hits_unknown(self._spaces, points, T_camera_tcp)
        return None if first == FREE else Block("scan" if measured else "unmeasured", sweep.solids[owners[first]].name)

    def _on_the_way_out(self, gripped: Detection, way: np.ndarray) -> Block | None:
        """Whether the carried part would be dragged into a wall."""
        if self._bin is None:
            return None
        part = self._parts[gripped.model]
        points = transform(gripped.T_camera_part, np.vstack([part.extremes, shape(part).points[:CARRIED_POINTS]]))
        before, after = beyond_bin(self._bin, pose()[None], np.stack([points, points + way], axis=1))[0].T
        return Block("bin") if after.max() > max(0, before.max()) + SCRAPE_SHARE * part.diameter else None

    def _near(self, start: np.ndarray, way: np.ndarray, reach: float, gripped: Detection) -> Iterator[_Solid]:
        """The other parts that come within `reach` of a line, the nearest first."""
        offsets = self._centres - start
        along = np.clip(offsets @ way / max(way @ way, 1e-9), 0, 1)
        gaps = np.linalg.norm(offsets - along[:, None] * way, axis=1) - self._radii
        near = (self._solids[index] for index in np.argsort(gaps) if gaps[index] < reach)
        return (solid for solid in near if solid.detection is not gripped)

    @cached_property
    def _spaces(self) -> list[FreeSpace]:
        """A guess is solid like any listed part, but it accounts for nothing."""
        likely = [found for found in self._detections if found.score >= LIST_SCORE]
        placed = [(shape(self._parts[found.model]).mesh, found.T_camera_part) for found in likely]
        diameter = min(self._parts[found.model].diameter for found in likely)
        return [survey(sight, placed, diameter, self._bin) for sight in self._sights]

    @cached_property
    def _measured(self) -> list[tuple[Buckets, float]]:
        """Each view's points on unknown things, and its margin. A thin pin can slip between a sweep's own points."""
        clouds = [
            (s.sight.points.reshape(-1, 3).compress(s.foreign.ravel(), axis=0), s.margin_mm) for s in self._spaces
        ]
        return [(bucket(points.astype(float)), margin_mm) for points, margin_mm in clouds if len(points)]

    @cached_property
    def _patches(self) -> list[np.ndarray]:
        """Each view's (H, W) pixels on unknown things, without the specks that reflections leave on a known part."""
        return [cv2.morphologyEx(space.foreign.view(np.uint8), cv2.MORPH_OPEN, SQUARE_3) > 0 for space in self._spaces]
