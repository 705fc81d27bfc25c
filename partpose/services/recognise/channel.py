"""What the recogniser asks of a sensor's data.

Poses are (N, 4, 4) `T_camera_part` of a centred part. Believed parts are numbered from 1 and claim their data, which
then speaks for no other pose. Beside each pose, `owns` numbers the believed part that it may replace, or is NOBODY.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from partpose.services.model.known import Known
from partpose.services.recognise.eye import LIMITS
from partpose.services.recognise.loupe import Lookout
from partpose.services.results import Outcome

NOBODY = 0
ANSWERS = "presence", *(f"within_{limit:g}" for limit in LIMITS)  # the eye's
ODDS = dict.fromkeys((*ANSWERS, "presence_by_cues"), 1)  # the judge's earlier answers, as cues of its later ones
LEAST_EXPOSED = 0.4  # of a part: with less, what is hidden may make it any part in any pose
COVERED = "Most of it is hidden or out of view."


class Proposals(NamedTuple):
    """Rough poses of one model."""

    model: Any  # the channel's own kind of `Known`
    poses: np.ndarray
    owns: np.ndarray

    @classmethod
    def of(cls, model: Known, poses: np.ndarray, own: int = NOBODY) -> Proposals:
        return cls(model, np.array(poses, float, order="C").reshape(-1, 4, 4), np.full(len(poses), own))

    def only(self, which: np.ndarray) -> Proposals:
        return Proposals(self.model, self.poses[which], self.owns[which])


class Evidence(NamedTuple):
    """What a channel found at one pose."""

    cues: np.ndarray  # in the order of its `Cues.presence`
    shared: float  # the share of its data that believed parts claim
    holder: int  # the one that claims the most
    system: np.ndarray  # (6, 7) normal equations, weighted by 1 / variance
    detail: Any = None  # the channel's own


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted pose."""

    model: Any
    T: np.ndarray
    evidence: Evidence
    log_odds: float  # that the part is there, at this pose or at one that looks the same
    source: str
    exactness: tuple[float, ...] = ()  # the log odds that it is within each of the eye's limits
    correction: float = 0.0  # what the eye has added to the log odds that its cues give


class Inspection(NamedTuple):
    """A closer look at a chosen pose."""

    cues: np.ndarray  # in the order of its channel's `Cues.verdict`
    leads: np.ndarray  # (rivals, 2, C): `Cues.lead` as the pose sees each rival, and as the rival sees it
    free_mm: float = 0.0  # how far it can be moved with nothing in the data against that, where this was tried
    narrowing: float = 1.0  # the error of a fit to all the views, over that of a fit to one like them


class Account(NamedTuple):
    """A pose's evidence, for people."""

    evidence: dict[str, Any]
    visible_fraction: float
    cover: float  # as in `Detection`
    fault: str  # what speaks most against it
    doubt: str | None  # why it is not to be accepted, however likely it is
    most_score: float = 1.0


def logarithm(sizes: np.ndarray) -> np.ndarray:
    """Areas or lengths, counted in independent pieces, as cues."""
    return np.log1p(sizes) ** 2 / 25


def odds_cues(candidates: Sequence[Candidate]) -> np.ndarray:
    """(N, ODDS)."""
    return expit(np.array([(c.log_odds, *c.exactness, c.log_odds - c.correction) for c in candidates]) / 4) ** 2


def lead_cues(sides: np.ndarray, candidates: Sequence[Candidate], conditions: np.ndarray) -> np.ndarray:
    """`Inspection.leads` from the (rivals, 2, S) sizes that speak for a pose and for each rival."""
    odds = odds_cues(candidates)
    sides = np.dstack([logarithm(sides), np.stack(np.broadcast_arrays(odds[:1], odds[1:]), axis=1)])
    return np.dstack([sides, sides[:, ::-1], np.broadcast_to(conditions, (*sides.shape[:2], len(conditions)))])


class Cues(NamedTuple):
    """The inputs of the judge's three questions: each one's name, and which way it may move the answer (0: either)."""

    presence: Mapping[str, int]
    lead: Mapping[str, int]
    verdict: Mapping[str, int]


class Progress(Protocol):
    """How far a search has come."""

    likely: set[Any]  # the models that have turned up so far
    plausible: list[Candidate]
    sure: list[Candidate]
    counted: bool  # it was told how many parts there are

    def leniency(self) -> float:
        """The log odds by which a pose may fall short of the usual prospect, while the search has cost little."""

    def wanted(self) -> list[Any]:
        """The models whose counts are not yet met."""


class Channel(Protocol):
    kind: str  # names its weights
    cues: Cues
    erodes: bool  # its data tends to lack a part's rim
    models: Sequence[Any]  # those that this data could show
    stats: dict[str, int | float]
    T_data_channel: np.ndarray  # from the frame that it works in to the one that the data came in

    def propose(self, progress: Progress) -> Iterator[tuple[str, list[Proposals]]]:
        """Waves of poses, each with its source's name, for the models still wanted and on the data still unclaimed."""

    def propose_instead(self, believed: Mapping[int, Candidate]) -> list[Proposals]:
        """Poses of any model that might explain the data of these believed parts."""

    def promise(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        """(N,) from a quick look at poses that are aligned, or else `rough`: up to about 1, and 0 for nothing."""

    def prospect(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        """(N,) from that look: the log odds that a fit will make a likely part of each."""

    def align(self, proposals: Proposals, wide: bool = False) -> None:
        """Fit roughly, in place. A `wide` fit reaches twice as far."""

    def fit(self, proposals: Proposals, finely: bool = False) -> list[Evidence]:
        """Fit aligned poses, in place."""

    def measure(self, candidate: Candidate, own: int) -> Evidence:
        """The evidence at a pose as it stands, under the present claims."""

    def worth_sketching(self, cues: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """(N,) booleans, from fitted poses' (N, C) cues and the log odds that those give."""

    def sketch(self, proposals: Proposals, found: Sequence[Evidence]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each view: the sketches of these fitted poses, and its (N,) shares in the answers about them."""

    def recalibrate(self, believed: Sequence[Candidate]) -> list[np.ndarray]:
        """Let the believed parts correct what is assumed of the sensor. Returns their poses after that."""

    def inspect(self, candidate: Candidate, rivals: Sequence[Candidate], own: int) -> Inspection: ...

    def lookouts(self, candidate: Candidate) -> list[Lookout]:
        """The pose in each camera, for the loupe."""

    def claim(self, candidate: Candidate, number: int) -> None: ...

    def release(self, numbers: Sequence[int] | None = None) -> None:
        """Drop the claims of these parts, or of all."""

    def account(self, candidate: Candidate, inspection: Inspection) -> Account: ...

    def vacancy(self, found: Candidate, T_start: np.ndarray) -> float:
        """The share of a part that is seen to be missing at the pose from which its fit started."""

    def outcome_without_parts(self) -> Outcome: ...
