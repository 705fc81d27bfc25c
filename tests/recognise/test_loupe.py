"""A part's holes, pockets and bosses: finding them in its mesh, and looking at them before a pose is accepted."""

from functools import cache

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks import loupe as training
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose, transform
from partpose.services.geometry.views import view_pose
from partpose.services.model.features import CENTRE, NORMAL, RADIUS, RAISED, find_rims
from partpose.services.observations import DepthImage
from partpose.services.recognise import loupe
from partpose.services.recognise.eye import eye_for
from partpose.services.recognise.loupe import CONFIRMED, REFUTED, UNSEEN
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.near_symmetric import FEATURES, featured
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import Scene
from partpose.services.simulation.solids import block, to_mesh
from tests.depth.workshop import ABOVE, CAMERA, error, find, laid, learn, look, only

SPOT = np.array([62.0, 10, 10])


def bar(feature="hole", size=6.0):
    return to_mesh(featured(block((84, 20, 10)), feature, SPOT, size, 3))


@cache
def bar_model(feature):
    return learn("bar", bar(feature))


@pytest.mark.parametrize(("seed", "feature"), list(enumerate(FEATURES)))
def test_a_feature_is_found_once_in_any_frame_and_however_it_is_meshed(seed, feature):
    rng, mesh = np.random.default_rng(seed), bar(feature)
    T = pose(Rotation.random(rng=rng).as_matrix(), rng.normal(0, 50, 3))
    vertices, faces = trimesh.remesh.subdivide(transform(T, mesh.vertices), mesh.faces)
    for moved in (Mesh(transform(T, mesh.vertices), mesh.faces), Mesh(vertices, faces.astype(np.int32))):
        rims = find_rims(moved, 87)
        (top,) = rims[rims[:, NORMAL] @ T[:3, 2] > 0.99]
        assert top[CENTRE] == pytest.approx(transform(T, SPOT), abs=0.01)
        assert top[RADIUS] == pytest.approx(5.1 if feature == "keyway" else 3, abs=0.01)
        assert top[RAISED] == (feature == "boss")
        assert len(rims) == (2 if feature in ("hole", "countersink") else 1)


def test_a_plain_block_has_no_features():
    assert not len(find_rims(to_mesh(block((84, 20, 10))), 87))


@pytest.mark.parametrize("feature", ["hole", "keyway"])
def test_a_feature_half_as_wide_again_is_told_in_a_harsh_scan(feature):
    items = [laid("bar", bar(feature, size), at=(0, y), spin=0.2) for size, y in ((6, -40), (9, 0), (9, 40))]
    scanner = Scanner("fringe")
    depth = capture(scanner, Scene(tuple(items)), [FINISHES["blasted"]] * 3, ABOVE, seed=1).depth
    findings = find(DepthImage(depth, scanner.rig.left), bar_model(feature), min_score=0.05)
    (accepted,) = (found for found in findings.detections if found.accepted)
    assert len(findings.detections) == 3
    assert error(bar_model(feature), accepted.T_camera_part, ABOVE @ items[0].T_world_part) < 1


def test_a_pose_is_not_accepted_while_the_feature_that_decides_is_covered():
    item, across = laid("bar", bar(), spin=0), laid("bar", bar(), at=(20, 0), spin=1.4, lift=10)
    assert only(find(look([item]), bar_model("hole")))
    findings = find(look([item, across]), bar_model("hole"))
    assert {found.reason for found in findings.detections} == {None, UNSEEN}


def test_a_feature_too_faint_for_one_view_is_not_confirmed_by_a_repeat_of_it(monkeypatch):
    monkeypatch.setattr(loupe, "eye_for", lambda kind: lambda maps, cues: np.full((len(maps), 1), 0.7 * CONFIRMED))
    model, levels = bar_model("hole").ranging, np.ones((420, 560), np.uint8)
    left, right = (view_pose(np.array([0, y, 1.0]), 650) for y in (-0.5, 0.5))

    def doubt(*poses):
        return loupe.doubt(model, [loupe.Lookout(loupe.NO_DEPTH, levels, CAMERA.lens, T, 0.0) for T in poses], 4)

    assert (doubt(left), doubt(left, left), doubt(left, right)) == (UNSEEN, UNSEEN, None)


def test_the_loupe_tells_right_drawings_from_wrong_ones_in_a_pile_that_it_was_not_fitted_on():
    maps, cues, right = training.examples(7000)
    odds, right = eye_for("features")((maps / 127).astype(np.float32), cues)[:, 0], right[:, 0] > 0
    assert np.mean(odds[right] > CONFIRMED) > 0.3 and np.mean(odds[~right] > CONFIRMED) < 0.02
    assert np.mean(odds[right] < REFUTED) < 0.01
