"""One or more scans of a scene, each with its picture if it has one, as the recogniser's channel."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
from scipy.linalg import block_diag

from partpose.services.depth import evidence, inspection, surface
from partpose.services.depth.claims import claim
from partpose.services.depth.closeup import THROUGH, UNMEASURED, look_closely
from partpose.services.depth.emptiness import outcome_without_parts
from partpose.services.depth.flat_search import FlatSearch
from partpose.services.depth.model import RangeModel
from partpose.services.depth.refinement import Schedule
from partpose.services.depth.scan import tolerance
from partpose.services.depth.view import View
from partpose.services.depth.vote_search import vote_instead, vote_on_the_rest
from partpose.services.geometry.poses import invert
from partpose.services.geometry.solver import take_steps
from partpose.services.recognise.channel import (
    COVERED,
    LEAST_EXPOSED,
    NOBODY,
    ODDS,
    Account,
    Candidate,
    Cues,
    Evidence,
    Inspection,
    Progress,
    Proposals,
)
from partpose.services.recognise.loupe import Lookout
from partpose.services.results import Outcome

SOURCES = "faces", "votes"
ROUGH = Schedule(5, 0, 64, 32, 0.035, 0.008, 0.1)
WIDE = Schedule(8, 4, 96, 48, 0.06, 0.008, -np.inf)
CLOSE = Schedule(4, 4, 160, 64, 0.012, 0.0)
FINE = Schedule(3, 3, 640, 160, 0.003, 0.0)
ALL_OVER, LEAST_ODDS = 0.75, (-8.5, -4.5)  # a `close_match`; what a pose needs to be sketched with it, and without
FLAT = 0.12  # a normal spread below this is mostly one plane
SIMILAR = "One patch of it misfits far more than the rest, as on a similar part with another hole or boss."
CONSPICUOUS = 0.55  # that cue, from which no pose is accepted: few sets hold such parts for the judge to learn from
FAULTS = {  # what is said of a cue, and how much of it is still usual for a right pose
    "sunk": ("It would be sunk into the table or a wall.", 0.3),
    "seen_through": ("The sensor saw through {:.0%} of its surface.", 0.04),
    "missing_patch": ("A piece of it is missing in the scan, as it would be on a similar part.", 0.3),
    "conspicuous_patch": (SIMILAR, CONSPICUOUS),
    "outline_runs_on": ("The scanned surface goes on where the part would end.", 0.08),
    "near_misses": ("The scanned surface has another shape.", 0.15),
    "on_background": ("It would lie in the table or a wall.", 0.2),
    "silhouette_missing": ("The picture does not show its outline.", 0.3),
}


class Scans:
    """It works in the first view's frame."""

    kind = "scans"
    erodes = True
    cues = Cues(evidence.CUES, inspection.LEAD, inspection.VERDICT)

    def __init__(self, views: Sequence[View], stats: dict[str, int | float]) -> None:
        self.T_data_channel = views[0].T_data_scan
        self.views = [(view, invert(view.T_data_scan) @ self.T_data_channel) for view in views]
        self.models: Sequence[RangeModel] = list(dict.fromkeys(model for view in views for model in view.models))
        self.stats = stats | {"noise_mm": views[0].scan.noise[0]}
        self._flat: list[FlatSearch] = []
        self._axes = [block_diag(T[:3, :3], T[:3, :3], 1) for _, T in self.views]  # of each one's normal equations

    def propose(self, progress: Progress) -> Iterator[tuple[str, list[Proposals]]]:
        for view, T_scan_channel in self.views:
            self._flat.append(FlatSearch(view, self.stats))
            sources = {
                "faces": self._flat[-1].propose(progress),
                "votes": vote_on_the_rest(view, T_scan_channel, progress, self.stats),
            }
            for source in SOURCES:
                for wave in sources[source]:
                    yield source, _moved(wave, invert(T_scan_channel))

    def propose_instead(self, believed: Mapping[int, Candidate]) -> list[Proposals]:
        flat = {
            number: c for number, c in believed.items() if c.evidence.cues[surface.SPREAD] < FLAT and c.log_odds > 0
        }
        return [
            batch
            for (view, T_scan_channel), faces in zip(self.views, self._flat, strict=False)
            for batch in _moved(faces.propose_instead(flat) + vote_instead(view, believed), invert(T_scan_channel))
        ]

    def promise(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        promises = [view.glance(batch, rough)[0] for view, batch in self._batches(proposals)]
        return promises[0] if len(promises) == 1 else np.max(promises, axis=0) + np.minimum(np.min(promises, axis=0), 0)

    def prospect(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        return reduce(np.maximum, (view.prospect(batch, rough) for view, batch in self._batches(proposals)))

    def align(self, proposals: Proposals, wide: bool = False) -> None:
        self._refine(proposals, WIDE if wide else ROUGH)

    def fit(self, proposals: Proposals, finely: bool = False) -> list[Evidence]:
        return self._gather(proposals, self._refine(proposals, FINE if finely else CLOSE))

    def measure(self, candidate: Candidate, own: int) -> Evidence:
        return self._gather(Proposals.of(candidate.model, candidate.T[None], own), candidate.evidence.system[None])[0]

    def worth_sketching(self, cues: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """A part in a flush layer matches all over and has hardly an outline, which only the eye tells from a slab."""
        return odds > np.where(cues[:, surface.CLOSE] > ALL_OVER, *LEAST_ODDS)

    def sketch(self, proposals: Proposals, found: Sequence[Evidence]) -> list[tuple[np.ndarray, np.ndarray]]:
        weights = np.transpose([each.detail for each in found])
        return list(zip((view.sketch(batch) for view, batch in self._batches(proposals)), weights, strict=True))

    def recalibrate(self, believed: Sequence[Candidate]) -> list[np.ndarray]:
        return [candidate.T for candidate in believed]

    def inspect(self, candidate: Candidate, rivals: Sequence[Candidate], own: int) -> Inspection:
        return inspection.inspect(self.views, candidate.evidence.detail, candidate, rivals, own)

    def lookouts(self, candidate: Candidate) -> list[Lookout]:
        return [
            Lookout(
                v.scan.depth, v.picture.levels, v.scan.lens, T, tolerance(v.scan, candidate.model.diameter, T[2, 3])
            )
            for v, T in self._seen(candidate.T)
        ]

    def claim(self, candidate: Candidate, number: int) -> None:
        for view, T in self._seen(candidate.T):
            claim(view.scan, candidate.model.outer_shape, T, number)

    def release(self, numbers: Sequence[int] | None = None) -> None:
        for view, _ in self.views:
            if numbers is None or numbers:
                view.scan.owners[slice(None) if numbers is None else np.isin(view.scan.owners, numbers)] = NOBODY

    def account(self, candidate: Candidate, inspected: Inspection) -> Account:
        cues = dict(zip(inspection.VERDICT, inspected.cues.round(3).tolist(), strict=True))
        worst = max(FAULTS, key=lambda name: cues[name] / FAULTS[name][1])
        fault = "Too little of its shape shows, or the scan is too coarse or noisy for its size."
        if cues[worst] > FAULTS[worst][1] / 2:
            fault = FAULTS[worst][0].format(cues[worst])
        cover = cues["hidden"] + cues["covered"] + cues["outside"]
        doubt = COVERED if 1 - cover < LEAST_EXPOSED else SIMILAR if cues["conspicuous_patch"] > CONSPICUOUS else None
        told = {name: value for name, value in cues.items() if value and name not in ODDS}
        return Account(told, max(1 - cover - cues["unmeasured"], 0.0), cover, fault, doubt)

    def vacancy(self, found: Candidate, T_start: np.ndarray) -> float:
        states = [look_closely(v.scan, found.model.shape_in(v.scan), T, NOBODY).states for v, T in self._seen(T_start)]
        return max(float((each == THROUGH).sum() / ((each >= UNMEASURED).sum() + 1e-9)) for each in states)

    def outcome_without_parts(self) -> Outcome:
        outcomes = {outcome_without_parts(view) for view, _ in self.views}
        return "no_match" if "no_match" in outcomes else "empty" if "empty" in outcomes else "no_data"

    def _seen(self, poses: np.ndarray) -> list[tuple[View, np.ndarray]]:
        """Each view, with the poses in its frame."""
        return [(self.views[0][0], poses), *((view, T @ poses) for view, T in self.views[1:])]

    def _batches(self, proposals: Proposals) -> list[tuple[View, Proposals]]:
        return [
            (view, Proposals(proposals.model, poses, proposals.owns)) for view, poses in self._seen(proposals.poses)
        ]

    def _refine(self, proposals: Proposals, schedule: Schedule) -> np.ndarray:
        """Fit in each view, and then to all of them at once: a step on the sum of their normal equations."""
        (model, poses, owns), (first, _) = proposals, self.views[0]
        if len(self.views) == 1:
            return first.refine(proposals, schedule)
        sigmas = np.geomspace(schedule.start, max(schedule.end, schedule.start / 4), schedule.rounds + 1)
        for sigma in sigmas.tolist():
            one_round = schedule._replace(rounds=1, spare=0, start=sigma, end=sigma)
            systems = np.zeros((len(poses), 6, 7))
            for (view, T), axes in zip(self.views, self._axes, strict=True):
                systems += axes[:6, :6].T @ view.refine(Proposals(model, T @ poses, owns), one_round) @ axes
            take_steps(systems.copy(), poses, model.diameter / 2)
        return systems

    def _gather(self, proposals: Proposals, systems: np.ndarray) -> list[Evidence]:
        """A view counts by how much of the part it sees, matched or missing."""
        found = [view.gather(batch) for view, batch in self._batches(proposals)]
        (cues, holders), weights = found[0], np.ones((len(systems), 1))
        if len(found) > 1:
            cues, holders = (np.stack(each, axis=1) for each in zip(*found, strict=True))
            weights = (
                cues[..., surface.MATCH] + cues[..., surface.SHARED] + 2 * cues[..., surface.THROUGH]
            ) ** 2 + 1e-9
            weights /= weights.sum(axis=1, keepdims=True)
            holders = holders[np.arange(len(holders)), cues[..., surface.SHARED].argmax(axis=1)]
            cues = np.einsum("nv,nvc->nc", weights, cues)
        shared = cues[:, surface.SHARED] / (
            cues[:, surface.SHARED] + cues[:, surface.MATCH] + cues[:, surface.UNMEASURED] + 1e-9
        )
        return list(map(Evidence, cues, shared.tolist(), holders.tolist(), systems, weights, strict=True))


def _moved(batches: list[Proposals], T: np.ndarray) -> list[Proposals]:
    return [batch._replace(poses=T @ batch.poses) for batch in batches]
