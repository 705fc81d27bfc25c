"""Labelled examples for the judge: everything that it is asked while the recogniser runs on frames of known truth."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from benchmarks.bop import Frame
from benchmarks.judge_truth import RIGHT, Truth
from benchmarks.offline import Trained
from partpose.services import engine
from partpose.services.depth.view import View
from partpose.services.geometry.poses import invert, pose, turn
from partpose.services.observations import StereoPair
from partpose.services.recognise import fit, pipeline, pool
from partpose.services.recognise.alternatives import restarts_of
from partpose.services.recognise.channel import Candidate, Channel, Proposals
from partpose.services.recognise.choice import SHARED
from partpose.services.recognise.eye import LIMITS
from partpose.services.recognise.judge import judge_for
from partpose.services.recognise.report import error_cues, verdict_cues
from partpose.services.recognise.rivals import Verdict, is_real
from partpose.services.results import Findings, Search, Start
from partpose.services.stereo.epipolar import rectification

LISTED = 0.2  # diameters: within this it was right to list a pose
BETTER = 0.045  # by which a right pose must be nearer to the truth than another, to be an example of a lead
OWN_SHARE = 0.7  # of a pose's error against a real set's labels: they are taken to be as far off as the pose
LEAST_VISIBLE = 0.35
MOST_POSES = 6000  # of a set, for presence
SKETCHES = 80, 4  # of a frame, and more for each part in it
REAL_SKETCHES = 5  # times as many where the frames are real, as there are so few of those
FOLLOWED = {True: ((-12, -6, -2), (0.001, 0.01, 0.3)), False: ((-12, -6, -2), (0.02, 0.08, 0.6))}  # shares, by prospect
LEVELS = 127  # a sketch is kept as int8
NUDGE = 0.015, 0.04  # diameters and radians, by which fits start beside the truth

Examples = dict[str, tuple[np.ndarray, ...]]  # for each of the judge's networks: its inputs, and what it should say


class Recorder:
    """Runs frames, and keeps the examples that they give."""

    def __init__(self, trained: Trained, real: bool = False, sketches: bool = True, seed: int = 0) -> None:
        self.trained, self.real, self.sketches, self.rng = trained, real, sketches, np.random.default_rng(seed)
        self.own_share, self.rows = OWN_SHARE if real else 1.0, defaultdict[str, list](list)

    def run(self, frame: Frame, told: bool = False, data: Any = None) -> Findings:
        """A pair with rough labels is also localized from its truth, which is all that a wide baseline allows."""
        data, findings = data or self.trained.read(frame), Findings("no_match")
        with _listening(self.sketches, self.rng) as heard:
            if not isinstance(data, StereoPair) or rectification(data.rig.T_right_left, data.rig.left.lens[0]):
                findings = self.trained.recognise(frame, told, data)
            if isinstance(data, StereoPair) and self.real and frame.instances:
                starts = [Start(str(instance.part), instance.poses[0]) for instance in frame.instances]
                engine.localize(data, list(self.trained.models.values()), starts, Search())
            if isinstance(data, StereoPair) and self.real and not frame.instances:  # real clutter is scarce
                for model in self.trained.models.values():
                    engine.recognise(data, [model], Search(min_score=0))
            if not heard["channel"]:
                return findings
            truth = Truth(self.trained, frame, heard["channel"][0].T_data_channel)
            if self.sketches:
                self._fit_from_truth(truth, heard["channel"][0])
            self._add_presence(truth, heard["presence"])
            self._add_sketches(truth, heard["eye"])
            for name in ("rough", "aligned"):
                self.rows[name] += heard[name]
            self._add_leads(truth, heard["lead"])
            for verdict in heard["verdict"]:
                self._add_verdict(truth, verdict)
        return findings

    def examples(self) -> Examples:
        return {name: tuple(map(np.array, zip(*rows, strict=True))) for name, rows in self.rows.items() if rows}

    def _fit_from_truth(self, truth: Truth, channel: Channel) -> None:
        """Fit each true part and some of its restarts, so that the judge also learns from those that were missed."""
        channel.release()
        models, rng = {model.name: model for model in channel.models}, self.rng
        count = REAL_SKETCHES if self.real else 1
        for instance in truth.known:
            if instance.visible > LEAST_VISIBLE and (model := models.get(str(instance.part))):
                T = invert(channel.T_data_channel) @ self.trained.centred(instance.part, instance.poses[0])
                shifts, spins = (
                    rng.normal(0, NUDGE[0] * model.diameter, (count, 3)),
                    rng.normal(0, NUDGE[1], (count, 3)),
                )
                near = [pose(translation=a) @ turn(b, T[:3, 3]) @ T for a, b in zip(shifts, spins, strict=True)]
                batch = Proposals.of(model, np.array([*near, *rng.permutation(restarts_of(model, T))[:count]]))
                channel.align(batch)
                fit.examine(channel, [batch], "")

    def _add_presence(self, truth: Truth, heard: list) -> None:
        for index in self.rng.permutation(len(heard))[: MOST_POSES // max(len(self.trained.dataset.frames), 3)]:
            model, T, cues = heard[index]
            if is_real(T) and (present := truth.presence(model, T)) is not None:
                self.rows["presence"].append((cues, float(present)))

    def _add_sketches(self, truth: Truth, heard: list) -> None:
        """Those that the eye takes for parts come first: its mistakes there are the costly ones."""
        count = (SKETCHES[0] + SKETCHES[1] * len(truth.known)) * (REAL_SKETCHES if self.real else 1)
        order = np.argsort([self.rng.exponential() / np.interp(each[-1], (-6, 0), (0.25, 1)) for each in heard])
        for model, T, cues, sketch, _ in (heard[index] for index in order[:count]):
            if is_real(T):
                present, error = truth.presence(model, T), truth.error_at(model, T)
                if error < LISTED or not (truth.unlabelled(model, T) or truth.on_a_stranger(model, T)):
                    within = error * self.own_share < np.array(LIMITS)
                    self.rows["eye"].append((sketch, cues, [np.nan if present is None else present, *within]))

    def _add_leads(self, truth: Truth, heard: list) -> None:
        for holder, rivals, cues in heard:
            ours = truth.error(holder, exactly=True)
            for rival, sides in zip(rivals, cues, strict=True):
                theirs = truth.error(rival, exactly=True)
                if min(ours, theirs) < RIGHT and abs(ours - theirs) * self.own_share > BETTER:
                    self.rows["lead"].append((sides, float(ours < theirs)))

    def _add_verdict(self, truth: Truth, verdict: Verdict) -> None:
        own = truth.error(verdict.best)
        best = min([own, *(truth.error(rival) for rival, _ in verdict.rivals)])
        model, T = verdict.best.model, verdict.best.T
        if best < LISTED or not (truth.unlabelled(model, T) or (verdict.rivals and truth.on_a_stranger(model, T))):
            self.rows["verdict"].append((verdict_cues(verdict), float(best < LISTED)))
        if own < LISTED and not verdict.rivals:
            self.rows["error"].append((error_cues(verdict)[0], np.log(max(own * self.own_share, 1e-4))))


@contextmanager
def _listening(sketches: bool, rng: np.random.Generator) -> Iterator[dict[str, list]]:
    """Collects what the channel of each job is asked and answers, from then on."""
    heard: dict[str, list] = defaultdict(list)
    report, look, prospect = pipeline.report, fit.look, View.prospect

    def listen(job: Any, channel: Any, *arguments: Any) -> Findings:
        measure, inspect = channel.measure, channel.inspect

        def measuring(candidate: Candidate, own: int) -> Any:
            found = measure(candidate, own)
            if found.shared < 0.5:
                heard["presence"].append((candidate.model, candidate.T, found.cues))
            return found

        def inspecting(candidate: Candidate, rivals: Any, own: int) -> Any:
            found = inspect(candidate, rivals, own)
            heard["lead"].append((candidate, rivals, found.leads))
            return found

        heard["channel"].append(channel)
        channel.measure, channel.inspect = measuring, inspecting
        return job(channel, *arguments)

    def looking(channel: Channel, poses: Proposals, found: Any, odds: np.ndarray) -> np.ndarray:
        answers = look(channel, poses, found, odds)
        seen = [(poses.model, T.copy(), each.cues) for T, each in zip(poses.poses, found, strict=True)]
        heard["presence"] += seen
        if sketches and len(rows := np.flatnonzero(answers[:, 0] != odds)):
            maps = np.rint(channel.sketch(poses.only(rows), [found[row] for row in rows])[0][0] * LEVELS).astype("i1")
            heard["eye"] += [(*seen[row], each, answers[row, 0]) for row, each in zip(rows, maps, strict=True)]
        return answers

    def reporting(channel: Channel, verdict: Verdict, *arguments: Any) -> Any:
        heard["verdict"].append(verdict)
        return report(channel, verdict, *arguments)

    def glancing(view: View, batch: Proposals, rough: bool) -> np.ndarray:
        """Some of the poses are fitted and judged, the more the better they look, to learn what they come to."""
        odds, channel = prospect(view, batch, rough), heard["channel"][0]
        rows = np.flatnonzero(rng.random(len(odds)) < np.interp(odds, *FOLLOWED[rough], left=0))
        if len(rows) and not batch.owns.any():
            tried = batch.only(rows)
            cues = view.glance(tried, rough)[1]
            if rough:
                channel.align(tried)
            found = channel.fit(tried)
            there = look(channel, tried, found, judge_for(channel.kind).presence(np.array([e.cues for e in found])))
            worth = expit(there[:, 0] - pool.LIKELY) * [each.shared < SHARED for each in found]
            heard["rough" if rough else "aligned"] += zip(cues, worth, strict=True)
        return odds

    jobs = {name: partial(listen, getattr(pipeline, name)) for name in ("recognise", "localize")}
    with (
        patch.multiple(pipeline, report=reporting, **jobs),
        patch.object(fit, "look", looking),
        patch.object(View, "prospect", glancing if sketches else prospect),
    ):
        yield heard
