"""Whole jobs on simulated pairs, with default settings."""

import json
import time
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.stereo_real import rows as real_rows
from partpose.services import engine
from partpose.services.errors import InputError
from partpose.services.formats.calibrations import from_native
from partpose.services.geometry.box import Box
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import angle_between, invert, pose, transform, turn
from partpose.services.observations import StereoPair
from partpose.services.results import Search, Start
from partpose.services.simulation.rounding import rounded
from partpose.services.simulation.samples import sample
from partpose.services.simulation.stereo_camera import verged_rig
from partpose.services.stereo.learning import learn
from partpose.services.stereo.placement import FULL, refine
from partpose.services.stereo.scene import look
from partpose.services.stereo.verification import check_features
from tests.parts import error_mm
from tests.stereo.studio import RIG, TRIO, model, shoot, trio

NUDGE = pose(translation=(4, -3, 5))


def recognise(pair, names=TRIO, **search):
    return engine.recognise(pair, [model(name) for name in names], Search(**search))


def errors(findings, shot):
    accepted = [found for found in findings.detections if found.accepted]
    return {d.model: error_mm(model(d.model).part, d.T_camera_part, shot.true(d.model)) for d in accepted}


def with_rig(pair, T_right_left):
    return replace(pair, rig=replace(pair.rig, T_right_left=T_right_left))


@cache
def blunt(seed):
    return shoot([("step_block", blunt_block())], seed, area=(1, 1), tilt=30)


@cache
def blunt_block():
    return rounded(sample("step_block"), 2.0)


def test_three_parts_are_found_with_their_evidence():
    findings = recognise(trio().pair, (*TRIO, "hex_nut"))
    assert (findings.outcome, len(findings.detections)) == ("found", 3)
    assert errors(findings, trio()) == pytest.approx(dict.fromkeys(TRIO, 0), abs=1.0)
    for found in findings.detections:
        features = json.loads(json.dumps(found.evidence, allow_nan=False))["features"]
        assert len(features) > 3
        assert all(abs(f["shift_px"]) <= 3 and f["present"] == (f["passed"] > 0.45 * f["points"]) for f in features)
        assert found.evidence["points_verified"] > 0.7 and found.visible_fraction > 0.8 and found.reason is None
        centre = model(found.model).part.mesh.centre
        miss = transform(found.T_camera_part, centre) - transform(trio().true(found.model), centre)
        assert miss @ np.linalg.solve(found.covariance[:3, :3], miss) < 25
        assert np.trace(found.covariance[:3, :3]) < 1


def test_the_answer_does_not_depend_on_the_threads():
    before, answers = cv2.getNumThreads(), []
    try:
        for threads in (1, 3):
            cv2.setNumThreads(threads)
            answers.append([(d.model, d.score, d.T_camera_part.tolist()) for d in recognise(trio().pair).detections])
    finally:
        cv2.setNumThreads(before)
    assert answers[0] == answers[1] != []


def test_counts_region_and_deadline_are_honoured():
    assert [d.model for d in recognise(trio().pair, counts={"flange": 1}, min_score=0).detections] == ["flange"]
    centre = transform(trio().true("bracket"), model("bracket").part.mesh.centre)
    inside = recognise(trio().pair, roi=Box(pose(translation=centre), np.full(3, 90.0)))
    assert [d.model for d in inside.detections] == ["bracket"]
    late = recognise(trio().pair, deadline=time.time())
    assert (late.outcome, late.detections) == ("timed_out", [])
    starts = [Start("flange", trio().true("flange"))]
    late = engine.localize(trio().pair, [model("flange")], starts, Search(deadline=time.time()))
    assert (late.outcome, late.detections[0].accepted) == ("timed_out", False)


def test_a_vertical_baseline_works():
    shot = shoot(["bracket"], 2, verged_rig(360, 360, 1100.0, vertical=True), area=(1, 1))
    assert errors(recognise(shot.pair), shot) == pytest.approx({"bracket": 0}, abs=1.0)


def test_a_wide_baseline_localizes_and_says_why_it_cannot_recognise():
    camera = Camera.centred(320, 240, 1100.0)
    rig = StereoRig(camera, camera, invert(turn(np.radians([0, -65, 0]), (0, 0, 640))))
    shot = shoot(["step_block"], 3, rig, area=(1, 1), tilt=5)
    starts = [Start("step_block", NUDGE @ shot.true("step_block"))]
    assert errors(engine.localize(shot.pair, [model("step_block")], starts, Search()), shot)["step_block"] < 0.5
    with pytest.raises(InputError, match="localizations"):
        recognise(shot.pair)


def test_verification_tells_present_displaced_and_absent():
    true, centre = trio().true("bracket"), model("bracket").part.mesh.centre
    on_the_table = pose(translation=(0, 0, -150)) @ true  # in the air before it, so that all around lies behind
    turned = true @ turn(np.radians([0, 0, 90]), centre)
    starts = [
        Start("bracket", T) for T in (true, NUDGE @ true, on_the_table, turned, pose(translation=(0, 0, -900)) @ true)
    ]
    found = engine.verify(trio().pair, [model("bracket")], starts, Search()).detections
    assert [d.state for d in found[:3]] == ["present", "displaced", "absent"]
    assert found[1].offset_mm == pytest.approx(np.linalg.norm(NUDGE[:3, 3]), abs=0.5)
    assert all(d.score < 0.1 and d.reason for d in found[2:])
    assert found[4].state == "unseen"


def test_shifts_verify_more_of_a_blunt_part_and_place_it_better():
    whole, shot = model("step_block"), blunt(0)
    sight, true = look(shot.pair), shot.true("step_block") @ whole.part.T_part_centred
    fits = []
    for shifting in (True, False):
        first = refine(whole.stereo, true, sight, sight.bare, shifting=shifting)
        fits.append(refine(whole.stereo, first.T, sight, sight.bare, like=first.fit, effort=FULL, shifting=shifting))
    assert check_features(fits[0], sight).verified > check_features(fits[1], sight).verified + 0.05
    assert error_mm(whole.stereo.part, fits[0].T, true) < min(1.0, 0.5 * error_mm(whole.stereo.part, fits[1].T, true))
    assert fits[0].fit.rounding == pytest.approx(2.0, abs=0.8)


def test_confirmed_views_teach_shifts_visibility_and_key_features():
    whole, shot = model("step_block"), blunt(0)
    true = shot.true("step_block") @ whole.part.T_part_centred
    images = []
    for image, camera, T in ((shot.pair.left, RIG.left, true), (shot.pair.right, RIG.right, RIG.T_right_left @ true)):
        u, v, z = camera.K @ transform(
            T, whole.stereo.part.extremes[np.argmin(transform(true, whole.stereo.part.extremes)[:, 0])]
        )
        images.append(cv2.circle(image.copy(), (round(u / z), round(v / z)), 40, (int(np.median(image)),), -1))
    view = StereoPair(*images, RIG), true  # with one corner painted out
    taught = learn(whole.stereo, [view, view])
    told = json.loads(json.dumps(taught.describe(), allow_nan=False))
    learned = [feature["learned"] for feature in told["features"] if "learned" in feature]
    assert told["edge_radius_mm"] == pytest.approx(2.0, abs=0.8)
    assert sum(feature["information"] for feature in learned) == pytest.approx(1, abs=0.05)
    assert {feature["key"] for feature in learned} == {True, False}
    assert {feature["seen_rate"] for feature in learned} == {0, 1}
    assert len(taught.wire.seen) < len(whole.stereo.wire.seen)
    findings = engine.recognise(blunt(1).pair, [replace(whole, stereo=taught)], Search())
    assert errors(findings, blunt(1))["step_block"] < 1.0
    with pytest.raises(InputError, match="not where T_camera_part puts them"):
        learn(whole.stereo, [(view[0], pose(translation=(60, 0, 0)) @ view[1])])


def test_a_bumped_camera_is_refused_or_refined():
    bumped = with_rig(trio().pair, turn(np.radians([0.4, 0, 0.2])) @ RIG.T_right_left)
    with pytest.raises(InputError, match="calibration does not fit"):
        recognise(bumped)
    findings = recognise(bumped, refine_camera=True)
    assert errors(findings, trio()) == pytest.approx(dict.fromkeys(TRIO, 0), abs=2.5)
    assert np.degrees(angle_between(from_native(findings.camera).T_right_left, RIG.T_right_left)) < 0.05


def test_a_drift_in_disparity_does_not_move_the_parts():
    drifted = with_rig(trio().pair, turn(np.array([0, 3 / 1100, 0])) @ RIG.T_right_left)  # 13 mm in depth
    findings = recognise(drifted, tolerance_mm=10)
    assert errors(findings, trio()) == pytest.approx(dict.fromkeys(TRIO, 0), abs=5)
    assert all(2 < abs(found.evidence["disparity_drift_px"]) < 4 for found in findings.detections)


def test_faulty_pairs_are_named():
    left, right = trio().pair.left, trio().pair.right
    dark = np.random.default_rng(0).integers(0, 6, left.shape, np.uint8)
    cases = {"swapped": (right, left), "right image is blank": (left, dark), "same image": (left, left)}
    for cause, images in (cases | {"Both images are blank": (0 * left + 255, dark)}).items():
        with pytest.raises(InputError, match=cause):
            recognise(StereoPair(*images, RIG))
    with pytest.raises(InputError, match="calibration does not fit"):
        recognise(with_rig(trio().pair, turn(np.radians([2, 0, 3])) @ RIG.T_right_left))


def test_real_pairs(test_data):
    rows = list(real_rows(test_data / "real-stereo"))
    assert len(rows) == 12
    for name, job, score, _, error in rows:
        assert score < 0.5 if error is None else score > 0.9 and error < 8, (name, job)
