"""The questions that the engines take, and their answers."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from partpose.services.geometry.box import Box
from partpose.services.observations import FurtherView

ACCEPT_SCORE = 0.95  # a pose this likely to be right, and not ambiguous, is safe to move a robot to
LIST_SCORE = 0.5  # listed by default: more likely right than wrong

Outcome = Literal["found", "no_match", "empty", "no_data", "timed_out"]
State = Literal["present", "ambiguous", "displaced", "absent", "unseen"]


@dataclass(frozen=True)
class Search:
    """How to look."""

    counts: Mapping[str, int] | None = None  # at most so many of each model
    min_score: float = LIST_SCORE
    roi: Box | None = None
    noise_mm: float | None = None  # range noise; measured from the scan where None
    tolerance_mm: float | None = None  # how exact an accepted pose must be; 5% of each part's diameter where None
    further_views: tuple[FurtherView, ...] = ()
    refine_camera: bool = False
    deadline: float | None = None  # on the clock of time.time()
    enough: Callable[[Findings], bool] | None = None  # whether the first parts found will do, so that it can stop

    def expired(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline


@dataclass(frozen=True, eq=False)
class Start:
    """A pose to refine or verify."""

    model: str
    T_camera_part: np.ndarray
    tolerance_mm: float = 2.0
    tolerance_deg: float = 2.0


@dataclass(eq=False)
class Rival:
    """Another model or pose that explains the same data about as well."""

    model: str
    T_camera_part: np.ndarray
    score: float


@dataclass(eq=False)
class Detection:
    """One part at one pose."""

    model: str
    T_camera_part: np.ndarray
    score: float  # 0 to 1: how likely this part, or one of its rivals, really is here
    covariance: np.ndarray  # (6, 6) of x, y, z, rx, ry, rz along the camera's axes, about the part's centre
    visible_fraction: float
    evidence: dict[str, Any] = field(default_factory=dict)  # plain JSON values
    rivals: list[Rival] = field(default_factory=list)
    unconstrained: bool = False  # the data does not fix the pose within the tolerance, or the part for certain
    cover: float = 0.0  # the share of it that other things hide, or that is out of view
    size: float = 1.0  # of a copy that fits clearly better than the part itself; -1 for its mirror image
    reason: str | None = None  # why it is not accepted, in words for the user
    vacancy: float = 0.0  # localization: the share of the part, at its start, that the sensor saw to be missing
    state: State | None = None  # this and the offsets are set by verification
    offset_mm: float | None = None
    offset_deg: float | None = None

    @property
    def placements(self) -> list[Detection | Rival]:
        """Every pose that the part may have: this one, then the rivals."""
        return [self, *self.rivals]

    @property
    def ambiguous(self) -> bool:
        return self.unconstrained or self.size != 1 or bool(self.rivals)

    @property
    def accepted(self) -> bool:
        return self.score >= ACCEPT_SCORE and not self.ambiguous


@dataclass(eq=False)
class Findings:
    """The answer to one job."""

    outcome: Outcome
    detections: list[Detection] = field(default_factory=list)
    rejected: list[Detection] = field(default_factory=list)  # the best few that fell short, each with its reason
    stats: dict[str, int | float] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)  # by stage
    unexplained: list[dict[str, Any]] = field(default_factory=list)  # sizeable objects that no model explains
    hints: list[str] = field(default_factory=list)  # likely faults in the set-up, in words for the user
    complete: bool = True  # or else the search stopped once it had enough
    camera: dict[str, Any] | None = None  # the refined calibration, in the native form, if it was asked for
