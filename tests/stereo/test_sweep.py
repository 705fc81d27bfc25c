"""Shiny round parts, whose edges are too faint to be matched one by one."""

import numpy as np
import pytest

from benchmarks import tracer as training
from partpose.services import engine
from partpose.services.image import tracer
from partpose.services.image.picture import levels_of
from partpose.services.observations import StereoPair
from partpose.services.results import Search
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import overhead
from partpose.services.simulation.solids import rod, to_mesh
from partpose.services.stereo.channel import SWEPT
from tests.parts import error_mm
from tests.stereo.studio import model_of


def test_the_tracer_finds_the_edges_of_a_bin_that_it_was_not_fitted_on():
    picture, edges = training.example(7001)
    assert np.corrcoef(tracer.trace(levels_of(picture)).ravel(), edges.ravel())[0, 1] > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_the_tracer_says_the_same_wherever_its_bands_are_cut(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 255, rng.integers(100, 300, 2), np.uint8)
    banded = tracer.trace(levels)
    monkeypatch.setattr(tracer, "BAND_PX", 400)
    assert banded.shape == (*levels.shape, 2)
    assert np.abs(banded - tracer.trace(levels)).max() < 1e-4


def test_whole_views_find_shiny_shafts_in_a_heap_and_none_is_wrongly_accepted():
    shaft = model_of("shaft", to_mesh(rod(16, 34) + rod(10, 66, (0, 0, -11))))
    scene = in_bin([("shaft", shaft.part.mesh)] * 30, 1, (200, 150, 60), jumbled=True)
    scanner, T_camera_world = Scanner("clean", noise=2), overhead(680, 10, 1)
    taken = capture(scanner, scene, [FINISHES["turned"]] * 30, T_camera_world, seed=1, stereo=True)
    found = engine.recognise(StereoPair(taken.left, taken.right, scanner.rig), [shaft], Search()).detections
    errors = [
        min(error_mm(shaft.part, each.T_camera_part, T_camera_world @ item.T_world_part) for item in scene.items)
        for each in found
    ]
    assert sum(mm < 3.4 and each.evidence["source"] == SWEPT for each, mm in zip(found, errors, strict=True)) >= 3
    assert all(mm < 3.4 for each, mm in zip(found, errors, strict=True) if each.accepted)
