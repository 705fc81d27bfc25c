"""A stereo pair as the recogniser's channel. Its two images share each feature's shift, so they are fitted as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from partpose.services.errors import InputError
from partpose.services.geometry.box import Box
from partpose.services.model.sameness import same_place
from partpose.services.recognise.channel import (
    NOBODY,
    ODDS,
    Account,
    Candidate,
    Cues,
    Evidence,
    Inspection,
    Progress,
    Proposals,
    lead_cues,
    odds_cues,
)
from partpose.services.recognise.loupe import NO_DEPTH, Lookout
from partpose.services.recognise.pool import LIKELY
from partpose.services.results import Outcome
from partpose.services.stereo import cues, rivalry
from partpose.services.stereo.alignment import FIT_PX, align, support
from partpose.services.stereo.drift import allow_for_drift
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.hypotheses import Hypothesis, from_configurations, from_views, from_votes
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.placement import FIRST, FULL, RIVAL, Placement, believe, refine
from partpose.services.stereo.scene import Sight
from partpose.services.stereo.sketch import sketch
from partpose.services.stereo.stencils import Cover, claim_covered
from partpose.services.stereo.vacancy import vacancy
from partpose.services.stereo.verification import account

Source = Callable[[Sight, Sequence[StereoModel], np.ndarray, Cover], list[Hypothesis]]

WAVE = 8  # hypotheses
PATIENCE, SWEEP_PATIENCE = 2, 5  # waves in a row with nothing sure, after which a source is left
MOST_VOTES, MOST_SWEEPS = 4, 2
SWEPT = "views"  # the name of that source
LEAST_MATCHED = 200  # edge points, to tell at what depths to sweep
FAINT = 0.25  # the mean promise of the parts found so far, under which there may be more that show too few edges
LEAST_ODDS = -7.0  # by its cues, for a pose to be sketched
STILL_SUPPORTED = 0.75  # a hypothesis is dropped once others have claimed more of its support than this leaves
NEARBY = 0.5  # of the diameter: hypotheses centred this near may explain the same edges
GLANCE, ROUGH_GLANCE = (80, FIT_PX), (24, 4.0)  # samples per image, and the pixels within which an edge supports one
EVEN_PROMISE, PROSPECT_SLOPE = 0.17, 5.6
ALIGNMENT = np.array([0.035, 0.02, 0.012]), 40  # the reach of each round in diameters, and samples per image
WIDE_ALIGNMENT = np.array([0.1, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0.01]), 80
SETTLED, MOST_FITS = 0.012, 4  # a fit that moved further than this share of the diameter is carried on
BORDER = 0.45  # of the edges that two parts share, this much counts as shared data: neighbours have a border in common
REMEASURE = FIRST[0][-1:], *FIRST[1:]


class Pair:
    kind = "pair"
    erodes = False
    cues = Cues(cues.CUES, rivalry.LEAD, ODDS | cues.CUES)
    T_data_channel = np.eye(4)

    def __init__(
        self, sight: Sight, models: Sequence[StereoModel], roi: Box | None = None, sweeps: int = MOST_SWEEPS
    ) -> None:
        self.sight, self.models, self.roi, self.sweeps = sight, models, roi, sweeps
        self.cover, found = Cover.empty(sight.eyes), sight.primitives
        self.believed: dict[int, Placement] = {}
        self.believed_before: Sequence[Candidate] = []  # those that were last compared with their rivals
        self.stats: dict[str, int | float] = {
            "points": len(sight.eyes[0].points),
            "matched_points": int(np.count_nonzero(found.measured)),
            "lines": len(found.lines),
            "circles": len(found.circles),
            "hypotheses": 0,
        }
        self._hypotheses: list[Hypothesis] = []
        self._drifted: Fit | None = None
        self._quick = sight, self.cover  # what quick looks and rough fits go by

    def propose(self, progress: Progress) -> Iterator[tuple[str, list[Proposals]]]:
        """Lines and circles explain what they can, and voting works on the rest for as long as it finds more."""
        if self.sight.matches is None:
            raise InputError(
                "These cameras look from directions too different to match edges across, so parts cannot be "
                "recognised. Send rough poses to /v1/localizations, or mount the cameras side by side."
            )
        yield from (
            ("lines_and_circles", wave) for wave in self._waves(from_configurations, progress.wanted(), progress)
        )
        for votes in range(MOST_VOTES):
            before, models = len(self.believed), progress.wanted()
            models = [model for model in models if model in progress.likely] if votes else models
            yield from (("votes", wave) for wave in self._waves(from_votes, models, progress))
            if len(self.believed) == before:
                break
        if np.mean([self.promise(Proposals.of(c.model, c.T, n)) for n, c in enumerate(progress.sure, 1)] or 0) < FAINT:
            yield from ((SWEPT, wave) for wave in self._sweeps(progress))

    def propose_instead(self, believed: Mapping[int, Candidate]) -> list[Proposals]:
        centres, proposals = np.reshape([h.T[:3, 3] for h in self._hypotheses], (-1, 3)), []
        for number, candidate in believed.items():
            near = np.linalg.norm(centres - candidate.T[:3, 3], axis=1) < NEARBY * candidate.model.diameter
            proposals += [
                Proposals.of(h.model, h.T[None], number)
                for h in map(self._hypotheses.__getitem__, np.flatnonzero(near))
            ]
        return proposals

    def promise(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        (model, poses, owns), (count, reach) = proposals, ROUGH_GLANCE if rough else GLANCE
        sight, cover = self._quick
        return support(model.wire, sight.eyes, poses, count, cover, owns, reach)[:, 0] ** 2

    def prospect(self, proposals: Proposals, rough: bool = False) -> np.ndarray:
        """Set by hand, from the share of its edges that the images support."""
        return PROSPECT_SLOPE * np.log(self.promise(proposals, rough) / EVEN_PROMISE + 1e-9)

    def align(self, proposals: Proposals, wide: bool = False) -> None:
        (model, poses, owns), (sight, cover) = proposals, self._quick
        align(model.wire, sight.eyes, poses, *(WIDE_ALIGNMENT if wide else ALIGNMENT), cover, owns)

    def fit(self, proposals: Proposals, finely: bool = False) -> list[Evidence]:
        model, found = proposals.model, []
        for T, own in zip(proposals.poses, proposals.owns.tolist(), strict=True):
            like = self.believed[own].fit if own in self.believed else self._drifted
            effort = FULL if finely else FIRST if own == NOBODY else RIVAL
            for _ in range(MOST_FITS if finely else 2 if own == NOBODY else 1):
                placement = refine(model, T, self.sight, self.cover, own, like, effort)
                settled, T[:], like = (
                    same_place(model.probes, placement.T, T, SETTLED * model.diameter),
                    placement.T,
                    placement.fit,
                )
                if settled:
                    break
            if finely:
                self.believed[own] = placement
            found.append(self._evidence(placement, own))
        return found

    def measure(self, candidate: Candidate, own: int) -> Evidence:
        """Its edges are looked for again only if a believed part may hide them."""
        placement, evidence = candidate.evidence.detail, self._evidence(candidate.evidence.detail, own)
        (height, width), (_, left, top) = placement.stencil.depth.shape, placement.stencil
        touched = self.cover.owners[0, top : top + height, left : left + width].any()
        if np.array_equal(placement.T, candidate.T) and (evidence.shared > BORDER / 2 or not touched):
            return evidence
        return self._evidence(
            refine(candidate.model, candidate.T, self.sight, self.cover, own, placement.fit, REMEASURE), own
        )

    def worth_sketching(self, cues: np.ndarray, odds: np.ndarray) -> np.ndarray:
        return odds > LEAST_ODDS

    def sketch(self, proposals: Proposals, found: Sequence[Evidence]) -> list[tuple[np.ndarray, np.ndarray]]:
        placed = zip(found, proposals.owns.tolist(), strict=True)
        return [
            (np.array([sketch(each.detail, self.sight, self.cover, own) for each, own in placed]), np.ones(len(found)))
        ]

    def recalibrate(self, believed: Sequence[Candidate]) -> list[np.ndarray]:
        self.believed_before, drifted = believed, allow_for_drift(believed, self.sight)
        if drifted is None:
            return [candidate.T for candidate in believed]
        self.release()
        for number, placement in enumerate(drifted, 1):
            self._believe(placement, number)
        self._drifted = drifted[0].fit
        return [placement.T for placement in drifted]

    def inspect(self, candidate: Candidate, rivals: Sequence[Candidate], own: int) -> Inspection:
        ours, sides = candidate.evidence.detail, np.zeros((len(rivals), 2, len(rivalry.SIZES)))
        for rival, side in zip(rivals, sides, strict=True):
            theirs = rival.evidence.detail
            side[:] = rivalry.own_edges(ours, theirs, self.sight), rivalry.own_edges(theirs, ours, self.sight)
        leads = lead_cues(sides, [candidate, *rivals], np.zeros(0))
        return Inspection(np.concatenate([odds_cues([candidate])[0], candidate.evidence.cues]), leads)

    def lookouts(self, candidate: Candidate) -> list[Lookout]:
        cameras = zip(self.sight.eyes, self.sight.levels, strict=True)
        return [Lookout(NO_DEPTH, levels, eye.lens, eye.T_eye_left @ candidate.T, 0.0) for eye, levels in cameras]

    def claim(self, candidate: Candidate, number: int) -> None:
        self._believe(candidate.evidence.detail, number)

    def release(self, numbers: Sequence[int] | None = None) -> None:
        for claimed in (self.cover.owners, self.cover.claims, self._quick[1].claims):
            claimed[slice(None) if numbers is None else np.isin(claimed, numbers)] = NOBODY
        self.believed = {
            n: placement for n, placement in self.believed.items() if numbers is not None and n not in numbers
        }

    def account(self, candidate: Candidate, inspected: Inspection) -> Account:
        """A pair has no closer look than the eye's, so nothing can make up for a pose that the eye finds unlikely."""
        most_score = 1.0 if candidate.log_odds > LIKELY else float(expit(candidate.log_odds))
        return account(candidate.evidence.detail, self.sight)._replace(most_score=most_score)

    def vacancy(self, found: Candidate, T_start: np.ndarray) -> float:
        return vacancy(found.evidence.detail, T_start, self.sight)

    def outcome_without_parts(self) -> Outcome:
        """Edges cannot show that a plain floor is bare."""
        return "no_match" if self.stats["points"] else "no_data"

    def _believe(self, placement: Placement, number: int) -> None:
        self.believed[number] = placement
        believe(placement, self.sight, self.cover, number)
        if self._quick[1] is not self.cover:
            claim_covered(self._quick[0].eyes, self._quick[1])

    def _sweeps(self, progress: Progress) -> Iterator[list[Proposals]]:
        """For round parts, whose limbs may have been too faint to find. From here on, quick looks use the tracer."""
        for _ in range(self.sweeps if self.stats["matched_points"] > LEAST_MATCHED else 0):
            before, models = len(self.believed), [model for model in progress.wanted() if model.is_round]
            models = [model for model in models if model in progress.likely or progress.counted or not before]
            if models and self._quick[1] is self.cover:
                eyes = self.sight.traced
                self._quick = replace(self.sight, eyes=eyes), self.cover._replace(claims=Cover.empty(eyes).claims)
                claim_covered(eyes, self._quick[1])
            yield from self._waves(from_views, models, progress, SWEEP_PATIENCE)
            if len(self.believed) == before:
                break

    def _evidence(self, placement: Placement, own: int) -> Evidence:
        claims = self.cover.claims[0, np.flatnonzero(placement.explained)]
        others = np.bincount(claims[(claims != NOBODY) & (claims != own)], minlength=1)
        shared = BORDER * others.sum() / max(len(claims), 1)
        return Evidence(
            np.array(placement.evidence.cues), shared, int(others.argmax()), placement.fit.system, placement
        )

    def _waves(
        self, source: Source, models: Sequence[StereoModel], progress: Progress, patience: int = PATIENCE
    ) -> Iterator[list[Proposals]]:
        """The best of what a source proposes from the edges still free, for as long as sure parts come of it."""
        if not models:
            return
        points = self.sight.primitives.points
        free = (self.cover.claims[0, : len(points)] == NOBODY) & (True if self.roi is None else self.roi.holds(points))
        queue, idle = sorted(source(self._quick[0], models, free, self._quick[1]), key=lambda h: h.merit), 0
        self._hypotheses += queue
        self.stats["hypotheses"] += len(queue)
        while queue and idle < patience:
            wave: list[Proposals] = []
            before, wanted = len(self.believed), progress.wanted()
            while queue and len(wave) < WAVE:
                hypothesis = queue.pop()
                batch = Proposals.of(hypothesis.model, hypothesis.T[None])
                if hypothesis.model in wanted and self.promise(batch)[0] > (STILL_SUPPORTED * hypothesis.share) ** 2:
                    wave.append(batch)
            yield wave
            idle = 0 if len(self.believed) > before else idle + 1
