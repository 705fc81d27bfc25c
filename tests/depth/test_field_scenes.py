"""Ways in which scans and scenes make tools of this kind fail. All with default settings."""

import io
import time

import cv2
import numpy as np
import pytest

from partpose.services import engine
from partpose.services.depth.scan import scan_points
from partpose.services.errors import InputError
from partpose.services.formats.scans import read_scan
from partpose.services.geometry.box import Box
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.observations import Cloud, DepthImage
from partpose.services.results import Search, Start
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.random_parts import stranger
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import Scene, on_table, overhead
from partpose.services.simulation.solids import block, rod, to_mesh
from tests.depth.workshop import ABOVE, CAMERA, error, find, laid, look, model, only

BRACKET = laid("bracket")
TRUE = ABOVE @ BRACKET.T_world_part
BIN = 230.0, 170.0, 60.0
WIDE = Camera.centred(800, 600, 1100.0)
SEVERAL = "bracket", "flange", "l_block", "pocket_plate", "washer", "bent_sheet"


def matched(findings, items, view=ABOVE, limit=0.8):
    """For each detection, the index of the item that it or a rival lies on, or None."""

    def lies_on(found, item):
        placed = [p for p in (found, *found.rivals) if p.model == item.name]
        return any(error(item.name, p.T_camera_part, view @ item.T_world_part) < limit for p in placed)

    return [next((i for i, item in enumerate(items) if lies_on(found, item)), None) for found in findings.detections]


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("gap", [np.nan, 0, np.inf, 65535])
@pytest.mark.parametrize("where", ["scattered", "one side", "everywhere"])
def test_a_scan_that_is_partly_invalid(gap, where):
    depth = look([BRACKET]).depth
    lost = {
        "scattered": np.random.default_rng(0).random(depth.shape) < 1 / 3,
        "one side": np.arange(560) < 187,
        "everywhere": True,
    }
    depth = np.where(lost[where], gap, np.rint(depth * 20) if gap == 65535 else depth)
    if gap == 65535:
        data = read_scan(cv2.imencode(".png", depth.astype(np.uint16))[1].tobytes(), "a.png", CAMERA, None, 0.05)
    else:
        data = read_scan(as_npy(depth.astype(np.float32)), "a.npy", CAMERA, "mm")
    findings = find(data, "bracket")
    if where == "everywhere":
        assert (findings.outcome, findings.stats["points"]) == ("no_data", 0)
    else:
        assert error("bracket", only(findings).T_camera_part, TRUE) < 0.5


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_depth_a_thousand_times_off_is_refused(factor):
    with pytest.raises(InputError, match="depth_scale"):
        find(DepthImage(look([BRACKET]).depth * np.float32(factor), CAMERA), "bracket")


@pytest.mark.parametrize(
    "T_cloud_camera",
    [np.eye(4), invert(ABOVE), turn(np.array([1.0, 2.0, 0.5]), (300, 0, -900)), pose(translation=(1e5, -4e4, 2e3))],
    ids=["camera", "robot", "turned", "100 m off"],
)
def test_an_unordered_cloud_in_any_frame_gives_the_same_relative_pose(T_cloud_camera):
    points = np.random.default_rng(0).permutation(scan_points(look([BRACKET])))
    findings = find(Cloud(transform(T_cloud_camera, points), T_cloud_camera[:3, 3]), "bracket")
    assert findings.stats["points"] == len(points)
    assert error("bracket", only(findings).T_camera_part, T_cloud_camera @ TRUE) < 0.4


def test_a_randomly_thinned_cloud_is_enough():
    points = np.random.default_rng(0).permutation(scan_points(look([BRACKET])))[:60_000]
    assert error("bracket", only(find(Cloud(points), "bracket")).T_camera_part, TRUE) < 0.8


def test_lens_distortion_is_taken_out():
    bent = Camera(CAMERA.width, CAMERA.height, CAMERA.K, np.array([-0.6, 0.3, 0.002, -0.001, 0]))
    item = laid("bracket", at=(90, 50))
    pixels = np.indices((420, 560))[::-1].reshape(2, -1).T.astype(float)[:, None]
    sources = np.float32(cv2.undistortPoints(pixels, bent.K, bent.D, P=bent.K).reshape(420, 560, 2))
    depth = cv2.remap(look([item]).depth, sources, None, cv2.INTER_NEAREST)
    assert (
        error("bracket", only(find(DepthImage(depth, bent), "bracket")).T_camera_part, ABOVE @ item.T_world_part) < 0.5
    )


@pytest.mark.parametrize(
    "points",
    [
        np.random.default_rng(0).normal(500, 30, (5, 3)),
        np.linspace((0, 0, 500), (90, 60, 560), 4000),
        np.full((900, 3), 400.0),
    ],
    ids=["five", "collinear", "all alike"],
)
def test_degenerate_clouds_get_an_answer(points):
    assert find(Cloud(points), "bracket").outcome == "no_data"
    (found,) = engine.verify(Cloud(points), [model("bracket")], [Start("bracket", TRUE)], Search()).detections
    assert (found.state, found.accepted) == ("unseen", False)


def test_a_bare_table_and_a_bare_bin_are_empty():
    assert find(look([]), *SEVERAL).outcome == "empty"
    scene = Scene((), BIN)
    for roi in (None, scene.bin_box(ABOVE)):
        findings = find(look(scene), *SEVERAL, roi=roi)
        assert (findings.outcome, findings.detections) == ("empty", [])


@pytest.mark.parametrize("seed", range(4))
def test_strangers_are_no_match_and_the_best_guesses_say_why(seed):
    scene = on_table([("stranger", stranger(6 * seed + i)) for i in range(6)], seed, (300, 200))
    findings = find(look(scene, seed, camera=WIDE), *SEVERAL)
    assert (findings.outcome, findings.detections) == ("no_match", [])
    assert findings.rejected and all(guess.reason and not guess.accepted for guess in findings.rejected)


@pytest.mark.parametrize(("name", "count"), [("bracket", 5), ("washer", 1)])
def test_parts_too_shiny_to_return_depth_leave_the_bin_not_empty(name, count):
    scene = in_bin([(name, sample(name))] * count, 1, BIN)
    depth, faces = scan(RangeSensor(CAMERA), scene.placed(ABOVE))
    depth[(faces >= 0) & (faces < count * len(sample(name).faces))] = 0
    assert find(DepthImage(depth, CAMERA), name, roi=scene.bin_box(ABOVE)).outcome == "no_match"


def test_a_sheet_seen_edge_on_leaves_the_bin_not_empty():
    scene, view = Scene((laid("stranger", to_mesh(block((60, 1.5, 44))), spin=0),), BIN), overhead(650, 0)
    assert find(look(scene, view=view), "bent_sheet", roi=scene.bin_box(view)).outcome == "no_match"


def test_a_flat_face_with_its_outline_hidden_is_not_accepted():
    frame = laid("cover", to_mesh(block((150, 130, 3), (-75, -65, 0)) - rod(36, 9, (0, 0, -3))), lift=14)
    findings = find(
        look([laid("pocket_plate", attitude=turn(np.array([np.pi, 0, 0]))), frame]), "pocket_plate", min_score=0
    )
    assert findings.detections and not any(found.accepted for found in findings.detections)


def test_ten_touching_copies_are_each_found_once():
    width, depth, _ = np.ptp(sample("pocket_plate").vertices, axis=0)
    items = [
        laid("pocket_plate", at=((i - 2) * depth, (j - 0.5) * width), spin=np.pi / 2)
        for i in range(5)
        for j in range(2)
    ]
    assert sorted(matched(find(look(items, camera=WIDE), "pocket_plate"), items)) == list(range(10))


@pytest.mark.parametrize("size", [(150, 54, 10), (190, 125, 10), (270, 170, 10)])
def test_a_larger_slab_is_not_taken_for_a_row_of_touching_parts(size):
    findings = find(look([laid("slab", to_mesh(block(size)))], camera=WIDE), "pocket_plate", "washer", "l_block")
    assert findings.detections == []


def test_two_stacked_plates_are_each_found_once():
    items = [laid("washer"), laid("washer", at=(21, 6), lift=3)]
    assert sorted(matched(find(look(items), "washer"), items)) == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_heap_gives_no_wrong_pick_and_most_of_its_clear_parts(seed):
    scene = in_bin([(name, sample(name)) for name in SEVERAL * 2], seed, (300.0, 220.0, 60.0))
    findings = find(look(scene, seed, camera=WIDE), *SEVERAL)
    hits = matched(findings, scene.items, limit=1.5)
    picked = [hit for hit, found in zip(hits, findings.detections, strict=True) if found.accepted]
    assert picked and None not in picked
    clear = {i for i, truth in enumerate(scene.truth(WIDE, ABOVE)) if truth.visible_fraction > 0.7}
    assert len(clear - set(hits)) <= 1 < len(clear)


def test_the_answer_is_the_same_on_any_number_of_threads_and_its_rotations_are_orthonormal():
    data, answers, before = look(in_bin([(n, sample(n)) for n in SEVERAL], 5, BIN)), [], cv2.getNumThreads()
    try:
        for threads in (1, 2, 3):
            cv2.setNumThreads(threads)
            answers.append(np.array([found.T_camera_part for found in find(data, *SEVERAL).detections]))
    finally:
        cv2.setNumThreads(before)
    assert len(answers[0]) >= 4
    assert np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])
    rotations = answers[0][:, :3, :3]
    assert np.allclose(rotations @ rotations.swapaxes(1, 2), np.eye(3), atol=1e-9)


def test_counts_and_the_region_of_interest_limit_what_is_listed():
    items = [laid("bracket", at=(-80, 0)), laid("bracket", at=(80, 0)), laid("flange", at=(0, 70))]
    data = look(items)
    assert [d.model for d in find(data, "bracket", "flange", counts={"bracket": 1}).detections] == ["bracket"]
    box = Box(ABOVE @ pose(translation=(80, 0, 30)), np.array([100.0, 100.0, 100.0]))
    assert matched(find(data, "bracket", "flange", roi=box), items) == [1]


def test_a_deadline_that_has_passed_times_out():
    assert find(look([BRACKET]), "bracket", deadline=time.time() - 1).outcome == "timed_out"


def test_the_covariance_is_about_as_wide_as_the_errors():
    part, distances = model("bracket").part, []
    for seed in range(12):
        item = laid("bracket", spin=seed)
        found, true = only(find(look([item], seed), "bracket")), ABOVE @ item.T_world_part
        shift = transform(found.T_camera_part, part.mesh.centre) - transform(true, part.mesh.centre)
        miss = np.append(shift, cv2.Rodrigues(found.T_camera_part[:3, :3] @ true[:3, :3].T)[0])
        distances.append(miss @ np.linalg.solve(found.covariance, miss))
    assert 6 / 10 < np.mean(distances) < 6 * 3
