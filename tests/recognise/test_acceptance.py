"""What `accepted` and `empty` promise, on scenes from our own simulator. All with default settings."""

from functools import cache

import numpy as np
import pytest
from manifold3d import Manifold, OpType

from partpose.services import engine
from partpose.services.depth.jobs import open_scans
from partpose.services.depth.scan import scan_points
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.observations import Cloud, DepthImage, FurtherView
from partpose.services.recognise.channel import Proposals
from partpose.services.recognise.fit import examine
from partpose.services.results import Search, Start
from partpose.services.simulation.scenes import overhead
from partpose.services.simulation.solids import block, drilled, rod, to_mesh
from tests.depth.workshop import ABOVE, FLIP, error, find, laid, learn, look, model, only

ON_ITS_SIDE = turn(np.array([0, np.pi / 2, 0]))
WIDE = Camera.centred(800, 600, 1100.0)


def brick(hole=8.0, boss=8.0):
    solid = drilled(block((70, 44, 16)), hole, [(18, 14)])
    return to_mesh(solid + rod(boss, 22, (52, 30, 0)) if boss else solid)


@cache
def brick_model():
    return learn("brick", brick())


def accepted(findings):
    return [found for found in findings.detections if found.accepted]


def test_the_part_itself_is_accepted():
    item = laid("brick", brick())
    assert error(brick_model(), only(find(look([item]), brick_model())).T_camera_part, ABOVE @ item.T_world_part) < 0.4


@pytest.mark.parametrize("spin", [0.4, 2.5])
@pytest.mark.parametrize("variant", [{"hole": 12}, {"boss": 12}, {"boss": 0}], ids=str)
def test_a_variant_that_is_not_in_the_database_is_not_accepted(variant, spin):
    findings = find(look([laid("variant", brick(**variant), spin=spin)]), brick_model(), min_score=0)
    assert findings.detections and not accepted(findings)


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_focal_length_that_is_off_accepts_nothing_and_is_named(factor):
    data = look([laid("brick", brick(), at=(x, 0), spin=x) for x in (-60, 60)])
    findings = find(DepthImage(data.depth, Camera.centred(560, 420, 1100.0 * factor)), brick_model())
    assert not accepted(findings)
    assert "focal length" in " ".join(findings.hints)


def test_the_tolerance_decides_whether_a_coarse_pose_is_accepted():
    data = look([laid("bracket")], noise_mm=0.6)
    (exact,), (forgiving,) = (find(data, "bracket", tolerance_mm=mm).detections for mm in (0.05, 10))
    assert forgiving.accepted and not exact.accepted
    assert "tolerance is 0.05 mm" in exact.reason


def test_a_part_that_is_seated_right_but_ambiguous_is_not_unseen():
    item = laid("pocket_plate", attitude=FLIP)
    start = Start("pocket_plate", ABOVE @ item.T_world_part)
    (found,) = engine.verify(look([item]), [model("pocket_plate")], [start], Search()).detections
    assert (found.state, found.accepted) == ("ambiguous", False)


def test_a_second_view_decides_what_the_first_cannot_see():
    mesh = to_mesh(block((70, 44, 30)) - rod(12, 8).rotate((90, 0, 0)).translate((50, 6, 15)))
    trained, item = learn("block", mesh), laid("block", mesh, spin=0)
    views = [overhead(650, 0) @ turn(np.array([tilt, 0, 0])) for tilt in (0.5, -0.6)]
    scans = [look([item], view=view) for view in views]
    blind, seeing = sorted(range(2), key=lambda k: len(accepted(find(scans[k], trained))))
    assert find(scans[blind], trained).detections[0].ambiguous
    further = FurtherView(scans[seeing], views[blind] @ invert(views[seeing]))
    found = only(find(scans[blind], trained, further_views=(further,)))
    assert error(trained, found.T_camera_part, views[blind] @ item.T_world_part) < 0.4


def test_only_a_view_from_another_side_narrows_the_error():
    item, aside = laid("bracket"), ABOVE @ turn(np.array([0.5, 0, 0]))
    first = look([item], noise_mm=0.4)
    again, other = (
        FurtherView(first, np.eye(4)),
        FurtherView(look([item], 1, aside, noise_mm=0.4), ABOVE @ invert(aside)),
    )
    alone, twice, both = (
        only(find(first, "bracket", further_views=views)).evidence["error_mm"] for views in ((), (again,), (other,))
    )
    assert twice == pytest.approx(alone, rel=0.1) and both < 0.85 * alone


@pytest.mark.parametrize(("diameter", "length"), [(3, 200), (10, 400)])
def test_long_rods_are_found(diameter, length):
    mesh = to_mesh(rod(diameter, length))
    trained = learn("rod", mesh)
    items = [laid("rod", mesh, at=(0, y), spin=y / 600, attitude=ON_ITS_SIDE) for y in (-70, 10, 80)]
    found = accepted(find(look(items, camera=WIDE), trained))
    errors = [min(error(trained, each.T_camera_part, ABOVE @ item.T_world_part) for each in found) for item in items]
    assert len(found) == 3 and max(errors) < 2


def test_a_wide_thin_panel_is_found():
    mesh = to_mesh(drilled(block((240, 190, 2)), 30, [(60, 50)]))
    trained, item = learn("panel", mesh), laid("panel", mesh)
    assert error(trained, only(find(look([item], camera=WIDE), trained)).T_camera_part, ABOVE @ item.T_world_part) < 1


def test_a_perforated_plate_is_not_placed_a_hole_off():
    holes = [rod(3, 4, (x, y, -1)).simplify(0.3) for x in range(5, 240, 5) for y in range(5, 100, 5)]
    mesh = to_mesh(block((240, 100, 2)) - Manifold.batch_boolean(holes, OpType.Add))
    trained, item = learn("plate", mesh), laid("plate", mesh)
    (found,) = find(look([item], camera=WIDE), trained).detections
    assert error(trained, found.T_camera_part, ABOVE @ item.T_world_part) < 1.5
    assert all(found.evidence.get(cue, 0) < 0.02 for cue in ("flatter", "overhanging_elsewhere"))


def test_foil_never_leaves_a_table_empty():
    foil = to_mesh(block((60, 40, 0.1)))
    findings = find(look([laid("foil", foil)]), learn("foil", foil))
    assert findings.outcome != "empty" and "too thin" in findings.hints[0]


@pytest.mark.parametrize("gap", [0, 1.0])
def test_brackets_side_by_side_are_each_found(gap):
    pitch = np.ptp(laid("bracket").mesh.vertices[:, 1]) + gap
    items = [laid("bracket", at=(0, k * pitch), spin=0) for k in (-1, 0, 1)]
    found = find(look(items), "bracket").detections
    assert not any(each.ambiguous for each in found) and found[0].accepted and found[1].accepted
    errors = [min(error("bracket", each.T_camera_part, ABOVE @ item.T_world_part) for each in found) for item in items]
    assert len(found) == 3 and max(errors) < 1


def test_the_joined_clouds_of_two_cameras_are_read_from_the_first():
    item, views = laid("bracket"), [overhead(650, 0) @ turn(np.array([tilt, 0, 0])) for tilt in (0.5, -0.5)]
    points = [transform(views[0] @ invert(view), scan_points(look([item], view=view))) for view in views]
    found = only(find(Cloud(np.concatenate(points)), "bracket"))
    assert error("bracket", found.T_camera_part, views[0] @ item.T_world_part) < 1


@pytest.mark.parametrize("every", [1, 3])
def test_a_profilers_grid_is_read_from_above(every):
    item, view = laid("bracket"), overhead(60_000, 0)
    camera = Camera.centred(400, 400, 60_000 / 0.4)
    heights = 60_000 - look([item], view=view, camera=camera, baseline_mm=0, noise_mm=0.05, dropout=0).depth
    points = transform(invert(view), camera.unproject(np.full(heights.shape, 60_000.0))).round(3)
    points[..., 2] = heights
    points = points[::every].reshape(-1, 3)
    found = only(find(Cloud(points[points[:, 2] < 1000]), "bracket"))
    assert error("bracket", found.T_camera_part, item.T_world_part) < 1


def test_an_object_that_no_model_explains_is_listed():
    items = [laid("bracket", at=(-70, 0)), laid("can", to_mesh(rod(70, 30)), at=(70, 0))]
    (thing,) = find(look(items), "bracket").unexplained
    assert thing["centre_mm"] == pytest.approx(transform(ABOVE, np.array([70, 0, 25])), abs=12)
    assert find(look(items[:1]), "bracket").unexplained == []


@pytest.mark.parametrize(("factor", "text"), [(10, "10 times larger"), (25.4, "25.4 times larger")])
def test_a_scene_that_is_off_by_a_unit_says_so(factor, text):
    mesh, camera = laid("bracket").mesh, Camera.centred(800, 600, 4000.0)
    data = look([laid("bracket")], camera=camera)
    findings = find(DepthImage(data.depth * np.float32(factor), camera), learn("bracket", mesh))
    assert findings.outcome != "found" and text in " ".join(findings.hints)


def test_a_scene_that_is_ten_times_too_small_says_so():
    data = look([laid("bracket")], camera=WIDE)
    findings = find(DepthImage(data.depth / 10, data.camera), "bracket")
    assert findings.outcome != "found" and "10 times smaller" in " ".join(findings.hints)


def test_a_search_stops_once_it_has_enough_and_goes_on_if_it_has_not():
    data = look([laid("bracket", at=(x, y), spin=x + y) for x in (-130, 0, 130) for y in (-70, 70)], camera=WIDE)
    offers = []
    early, late = find(data, "bracket", enough=lambda _: True), find(data, "bracket", enough=offers.append)
    assert (early.complete, len(accepted(early)), early.unexplained) == (False, 3, [])
    assert (late.complete, len(accepted(late)), [len(each.detections) for each in offers]) == (True, 6, [3])
    assert all(
        any(np.allclose(a.T_camera_part, b.T_camera_part, atol=0.2) for b in late.detections) for a in early.detections
    )


@pytest.mark.parametrize(("branch", "free"), [("aside", False), ("down", True)])
def test_a_tee_is_free_to_turn_about_its_run_only_while_its_branch_is_hidden(branch, free):
    mesh = to_mesh(rod(28, 70, (0, 0, -35)).rotate((0, 90, 0)) + rod(14, 30))
    tee, view = learn("tee", mesh).ranging, overhead(650, 0)
    item = laid("tee", mesh, attitude=turn(np.array([np.pi if branch == "down" else np.pi / 2, 0, 0])))
    channel = open_scans(look([item], view=view), [tee], Search())
    true = Proposals.of(tee, (view @ item.T_world_part @ pose(translation=mesh.centre))[None], 1)
    ((found,),) = examine(channel, [true], "", finely=True)
    assert found.log_odds > 0 and (channel.inspect(found, [], 1).free_mm > 0.05 * tee.diameter) == free
