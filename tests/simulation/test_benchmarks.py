"""The benchmarks follow the code: each still imports, and each ablation still reaches what it is to change."""

import importlib
import pkgutil

import numpy as np
import pytest

import benchmarks
from benchmarks import ablations
from benchmarks.score_calibration import Outcome, bands
from benchmarks.stereo_table import fitted
from partpose.services import engine
from partpose.services.results import Search, Start
from partpose.services.stereo.scene import look as look_at_pair
from tests.depth.workshop import ABOVE, find, laid, look, model, only
from tests.stereo import studio

NEED_PYTORCH = {"eye_training"}  # which no lock installs


@pytest.fixture(scope="module")
def scan():
    return look([laid("l_block")])


@pytest.mark.parametrize("name", sorted({m.name for m in pkgutil.iter_modules(benchmarks.__path__)} - NEED_PYTORCH))
def test_every_benchmark_imports(name):
    if name == "peers":
        pytest.importorskip("open3d")
    assert importlib.import_module(f"benchmarks.{name}").__doc__


@pytest.mark.parametrize("source", ["faces", "votes"])
def test_one_source_alone_gives_the_pose(scan, source):
    with ablations.only_source(source):
        assert only(find(scan, "l_block")).evidence["source"] == source


def test_without_hcf_every_match_stays_on(scan):
    usual = find(scan, "l_block").stats
    with ablations.without_hcf():
        ablated = find(scan, "l_block").stats
    assert ablated["matches_on"] == ablated["hypotheses"] == usual["hypotheses"] > usual["matches_on"]


def test_refinements_include_those_after_the_search(scan):
    with ablations.refinements() as batches:
        stats = find(scan, "l_block").stats
    assert sum(batches["aligned"]) >= stats["aligned"] > 0
    assert sum(batches["fitted"]) > stats["verifications"] > 0


def test_the_gaussian_ends_at_another_pose_nearby(scan):
    def localized():
        start = Start("l_block", ABOVE @ laid("l_block").T_world_part)
        return engine.localize(scan, [model("l_block")], [start], Search()).detections[0].T_camera_part

    with ablations.gaussian_loss():
        ablated = localized()
    assert 0 < np.abs(ablated - localized()).max() < 1


def test_without_shifts_the_edges_keep_their_radius():
    whole, shot = studio.model("step_block"), studio.trio()
    start, sight = shot.true("step_block") @ whole.part.T_part_centred, look_at_pair(shot.pair)
    with ablations.without_shifts(0.5):
        ablated = fitted(whole.stereo, start, sight).fit
    assert not ablated.shifts.any() and ablated.rounding == pytest.approx(0.5)
    assert fitted(whole.stereo, start, sight).fit.shifts.any()


def test_every_listed_pose_falls_in_one_band_of_scores():
    judged = [Outcome(score, found, False) for score, found in ((0.05, False), (0.9, False), (0.95, True), (1, True))]
    rows = [(row["Score"], row["Poses"], row["Within 20% of the diameter"]) for row in bands(judged)]
    assert rows == [("0.05 to 0.3", 1, "0.000"), ("0.9 to 0.97", 2, "0.500"), ("0.97 to 1", 1, "1.000")]
