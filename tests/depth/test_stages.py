"""Each stage against a plain statement of the same thing."""

import json

import numpy as np
import pytest

from partpose.services.depth import channel, jobs
from partpose.services.depth.closeup import MATCHED, look_closely, misfits
from partpose.services.depth.faces import find_faces
from partpose.services.depth.gridding import as_depth_image
from partpose.services.depth.model import RangeModel, train
from partpose.services.depth.noise import measure_noise
from partpose.services.depth.priors import likelihoods
from partpose.services.depth.regions import segment
from partpose.services.depth.sampling import sample_scan
from partpose.services.depth.scan import make_scan, scan_points, tolerance
from partpose.services.depth.surface import pair
from partpose.services.depth.view import prepare
from partpose.services.formats.arrays import pack, unpack
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.geometry.render import render
from partpose.services.geometry.thinning import furthest_first
from partpose.services.geometry.views import view_directions, view_pose
from partpose.services.matching.voting import EDGE
from partpose.services.model.samples import add_rows, columns
from partpose.services.model.template import UNIT, VIEWS
from partpose.services.observations import Cloud, SensorProfile
from partpose.services.recognise.channel import NOBODY, Proposals
from partpose.services.results import Search
from partpose.services.simulation.scenes import overhead
from partpose.services.simulation.solids import block, rod, to_mesh
from tests.depth.workshop import ABOVE, CAMERA, error, find, laid, look, model

BOX = laid("box", to_mesh(block((80, 50, 30))), spin=0.6)
ASLANT = overhead(650, 40, 1)


@pytest.mark.parametrize("noise", [0.08, 0.3, 1.0])
def test_noise_is_measured_from_the_scan(noise):
    assert measure_noise(look([BOX], noise_mm=noise).depth, 1100.0, 650.0) == pytest.approx(noise, rel=0.15)


def test_a_cloud_from_a_camera_is_gridded_back_into_its_image():
    image = look([BOX], dropout=0)
    regridded, T_cloud_image = as_depth_image(Cloud(np.random.default_rng(0).permutation(scan_points(image))))
    assert np.array_equal(T_cloud_image, np.eye(4))
    assert np.allclose(regridded.camera.K, CAMERA.K, atol=0.01)
    assert np.allclose(regridded.depth, image.depth, atol=1e-3)


def test_normals_are_those_of_the_surfaces():
    scan = make_scan(look([BOX], view=ASLANT), 100.0)
    normals = scan.normals[scan.normals.any(axis=2)]
    true = (ASLANT @ BOX.T_world_part)[:3, :3]
    assert len(normals) > 0.9 * scan.cells.size
    assert np.mean(np.abs(normals @ true).max(axis=1) > np.cos(np.radians(8))) > 0.99


def test_regions_have_the_sizes_and_normals_of_the_faces_in_view():
    scan = make_scan(look([BOX], view=ASLANT, baseline_mm=0), 60.0)
    patches = segment(scan).patches
    order = np.argsort(-patches.sizes[:, 0])[1:4]
    for region, (long, short), axis in zip(order, [(80, 50), (80, 30), (50, 30)], (2, 1, 0), strict=True):
        expected = np.sqrt(long * short), long / 12**0.5, short / 12**0.5, np.hypot(long, short)
        assert patches.sizes[region] == pytest.approx(expected, rel=0.1)
        assert abs(patches.axes[region, 2] @ (ASLANT @ BOX.T_world_part)[:3, axis]) > 0.999


def test_edge_samples_lie_on_a_plates_rim_and_run_along_it():
    plate = laid("plate", to_mesh(block((80, 50, 2))))
    scan = make_scan(look([plate], dropout=0), 90.0)
    samples, _ = sample_scan(scan, np.ones(scan.cells.shape, bool), 4.0)
    T_plate_camera, edges = invert(ABOVE @ plate.T_world_part), samples.kinds == EDGE
    points, tangents = (
        transform(T_plate_camera, samples.points[edges]),
        samples.directions[edges] @ T_plate_camera[:3, :3].T,
    )
    inside = np.minimum(points[:, :2], (80, 50) - points[:, :2])
    assert len(points) > 30 and inside.min(axis=1).max() < 4
    assert np.mean(np.abs(tangents[np.arange(len(points)), 1 - inside.argmin(axis=1)]) > 0.9) > 0.85


def test_a_cylinder_has_two_planar_faces_and_a_box_six():
    caps, _ = find_faces(to_mesh(rod(40, 60)), 72.0)
    assert caps.sizes[:, 0] ** 2 == pytest.approx([np.pi * 400] * 2, rel=0.01)
    faces, owner = find_faces(BOX.mesh, 99.0)
    assert faces.sizes[:, 0] ** 2 == pytest.approx([4000, 4000, 2400, 2400, 1500, 1500])
    assert np.allclose(faces.axes[owner, 2], BOX.mesh.normals)


def test_furthest_first_is_the_plain_greedy_choice():
    points, chosen = np.random.default_rng(0).random((300, 4), np.float32), [0]
    for _ in range(29):
        chosen.append(np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1).argmax())
    assert furthest_first(points.T.copy(), 30).tolist() == chosen


@pytest.mark.parametrize("view", [0, 200, 431])
def test_a_views_points_are_not_hidden_and_its_outline_has_a_drop_outside(view):
    ranging = model("bracket").ranging
    template, T = ranging.template, view_pose(view_directions(VIEWS)[view], 6 * ranging.diameter)
    depth, _ = render(CAMERA, [(ranging.part.mesh, T)])

    def drawn_behind(points):
        pixels = np.rint(points / points[:, 2:] @ CAMERA.K.T).astype(int)
        return depth[pixels[:, 1], pixels[:, 0]] - points[:, 2]

    assert np.mean(drawn_behind(transform(T, template.points[template.visible[view, :300]])) > -1.5) > 0.97
    rows = template.outline[view, : template.outline_counts[view]] / UNIT
    points = transform(T, rows[:, 0] * ranging.diameter)
    outward = np.cross(rows[:, 1] @ T[:3, :3].T, points)
    assert np.mean(drawn_behind(points + 1.3 * outward / np.linalg.norm(outward, axis=1)[:, None]) > 0.5) > 0.95


def test_priors_are_distributions_that_favour_a_faces_own_size_and_allow_a_covered_one():
    ranging = model("l_block").ranging
    faces, described = ranging.faces, json.loads(json.dumps(ranging.describe()))
    assert len(described["faces"]) == len(faces.centres) > 3
    for face in described["faces"]:
        assert all(sum(h["probabilities"]) == pytest.approx(1, abs=0.01) for h in face["attributes"].values())
    assert described["pairs"] and all(0 < pair["seen_together"] < 0.5 for pair in described["pairs"])
    seen, covered, larger = (
        np.diag(likelihoods(ranging.priors, faces.sizes * k, ranging.diameter)) for k in (0.96, 0.75, 1.3)
    )
    assert seen[0] > 10 * covered[0] > 0 and not larger.any()


def test_a_noisier_sensor_learns_other_priors_and_a_stored_model_gives_the_same_answer():
    trained, data = model("l_block"), look([laid("l_block")])
    noisy = train(trained.part.centred, SensorProfile(500.0, 900.0, 2.0))
    assert noisy.priors.detected.sum() < 0.8 * trained.ranging.priors.detected.sum()
    restored = RangeModel.from_arrays(trained.part.centred, unpack(pack(trained.ranging.to_arrays())))
    first, second = (jobs.recognise(data, [m], Search()).detections[0] for m in (trained.ranging, restored))
    assert np.array_equal(first.T_camera_part, second.T_camera_part)


@pytest.mark.parametrize(
    ("source", "name"), [("faces", "l_block"), ("faces", "washer"), ("votes", "l_block"), ("votes", "pipe_tee")]
)
def test_each_source_finds_parts_by_itself(source, name, monkeypatch):
    monkeypatch.setattr(channel, "SOURCES", (source,))
    item = laid(name)
    findings = find(look([item], view=ASLANT), name)
    assert error(name, findings.detections[0].T_camera_part, ASLANT @ item.T_world_part) < 0.6
    assert findings.detections[0].evidence["source"] == source
    stats = findings.stats
    assert stats["possible_matches"] >= stats["hypotheses"] >= stats["matches_on"] > 0


def view_of(items, name="l_block"):
    """The view, the model, and the first item's pose."""
    ranging = model(name).ranging
    view = prepare(look(items, view=ASLANT), np.eye(4), [ranging], Search())
    return view, ranging, ASLANT @ items[0].T_world_part @ model(name).part.T_part_centred


def covered_block():
    return view_of([laid("l_block"), laid("cover", to_mesh(block((40, 120, 4))), at=(24, 0), lift=50)])


def test_the_lorentzian_fits_closer_than_least_squares_where_something_thin_lies_on_the_part():
    top = np.ptp(laid("pocket_plate").mesh.vertices[:, 2])
    label = laid("label", to_mesh(block((22, 60, 1.5))), at=(-20, 0), lift=top)
    view, ranging, true = view_of([laid("pocket_plate"), label], "pocket_plate")
    robust, plain = (Proposals.of(ranging, pose(translation=(1, -1, 1)) @ true[None]) for _ in range(2))
    schedule = channel.CLOSE._replace(end=0.01, surface_points=640)
    view.refine(robust, schedule)
    view.refine(plain, schedule._replace(robust=False))
    first, second = (error("pocket_plate", fit.poses[0], true) for fit in (robust, plain))
    assert first < 0.9 * second


def test_points_are_paired_and_summed_as_plain_numpy_does():
    view, ranging, true = covered_block()
    T, template, s = pose(translation=(0.4, 0.2, -0.5)) @ true, ranging.template, columns()[0]
    numbers = template.visible[100, :200]
    assert pair(s, view.scan, template, numbers, T, NOBODY) == 200
    points, normals = transform(T, template.points[numbers]), template.normals[numbers] @ T[:3, :3].T
    u, v, _ = np.floor(points / points[:, 2:] @ CAMERA.K.T + 0.5).astype(int).T
    residuals = np.sum(normals * (points - CAMERA.unproject(view.scan.depth)[v, u]), axis=1)
    assert np.mean(np.isclose(s["residual"][:200], residuals, atol=1e-3)) > 0.98
    s["weight"][:200], system = np.random.default_rng(0).random(200), np.zeros((6, 7))
    add_rows(s, 200, system)
    rows = np.column_stack([normals, np.cross(points - T[:3, 3], normals), s["residual"][:200]])
    assert system == pytest.approx((rows.T * s["weight"][:200] @ rows)[:6], rel=1e-3, abs=0.5)


def test_a_closeup_matches_the_pixels_that_a_plain_comparison_does():
    view, ranging, true = covered_block()
    closeup = look_closely(view.scan, ranging.shape_in(view.scan), true, NOBODY)
    fx, fy, cx, cy = closeup.lens
    camera = Camera(*closeup.states.shape[::-1], np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
    depth, faces = render(camera, [(ranging.light, true)])
    facing = np.abs(
        np.sum(ranging.light.normals[faces] @ true[:3, :3].T * camera.unproject(np.ones(depth.shape)), axis=2)
    )
    near = np.abs(closeup.measured - depth) * np.maximum(facing, 0.22) < tolerance(
        view.scan, ranging.diameter, true[2, 3]
    )
    assert near.sum() > 2000 and np.mean((closeup.states == MATCHED) != near) < 0.002
    assert misfits(closeup)[0, 0] < 2
