import io

import numpy as np
import pytest
import trimesh

from partpose.client import PartposeError
from partpose.client.uploads import image_file, job_form, shape_file
from partpose.services.formats.calibrations import to_native
from partpose.services.formats.images import read_image
from partpose.services.formats.meshes import read_mesh
from partpose.services.geometry.poses import pose, transform
from partpose.services.simulation.samples import sample
from tests.cell.boards import LEFT, RIG, SQUARE_MM, pairs, stops


def assert_both_found(job, plant):
    found = sorted((part.T_base_part for part in job.result.accepted), key=lambda T: T[0, 3])
    assert np.array(found) == pytest.approx(np.array(plant.places), abs=0.3)


@pytest.mark.parametrize("form", ["path", "float depth", "integer depth", "points", "grid of points"])
def test_a_scan_may_be_a_path_or_any_kind_of_array(client, plant, form):
    scans = {
        "path": str(plant.folder / "scan.png"),
        "float depth": np.asfortranarray(plant.depth),
        "integer depth": np.round(plant.depth * 50).astype(np.uint16),
        "points": plant.points,
        "grid of points": plant.range_sensor.camera.unproject(plant.depth),
    }
    assert_both_found(client.recognise(scans[form], cell=plant.cell, models=[plant.part]), plant)


def test_open3d_geometry_is_taken_as_it_is(client, plant):
    open3d = pytest.importorskip("open3d")
    cloud = open3d.t.geometry.PointCloud(plant.points)
    for scan in (cloud, cloud.to_legacy(), open3d.geometry.Image(plant.depth)):
        assert_both_found(client.recognise(scan, cell=plant.cell), plant)
    shape = open3d.t.geometry.TriangleMesh(plant.mesh.vertices, plant.mesh.faces)
    for mesh in (shape, shape.to_legacy()):
        assert read_mesh(*shape_file(mesh)[::-1], "mm").areas.sum() == pytest.approx(plant.mesh.areas.sum())


def test_meshes_and_images_reach_the_server_unchanged():
    mesh = sample("bracket")
    sent = read_mesh(*shape_file(trimesh.Trimesh(mesh.vertices, mesh.faces))[::-1], "mm")
    assert sent.centre == pytest.approx(mesh.centre)
    grey = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)
    for image in (grey, np.dstack([grey] * 3)):
        assert (read_image(*image_file(image)[::-1]) == grey).all()


def test_localizing_and_verifying_answer_each_pose(client, plant):
    starts = [pose(translation=(shift, 0, 0)) @ T for shift, T in zip((0, 4), plant.places, strict=True)]
    poses = [{"id": f"nest {i}", "model": plant.part, "T_base_part": T} for i, T in enumerate(starts)]
    assert_both_found(client.localize(plant.depth, poses=poses, cell=plant.cell), plant)
    checked = client.verify(plant.depth, poses=poses, cell=plant.cell).result.detections
    assert [(nest.id, nest.state) for nest in checked] == [("nest 0", "present"), ("nest 1", "displaced")]


def test_a_past_job_can_be_listed_shown_and_removed(client, plant):
    job = client.recognise(plant.depth, cell=plant.cell, max_results=np.int64(1))
    (pick,) = client.job(job.id).result.picks
    assert min(np.linalg.norm(pick.pose[:3] - true) for true in plant.picks) < 0.3
    assert next(client.jobs(database=plant.database)).id == job.id
    assert client.overlay(job.id).startswith(b"\x89PNG")
    assert len(client.points(job.id)) == len(plant.points)
    assert trimesh.load(io.BytesIO(client.mesh(plant.database, plant.part)), "ply").extents == pytest.approx(
        [76, 44, 42]
    )
    client.delete_job(job.id)
    with pytest.raises(PartposeError) as raised:
        client.job(job.id)
    assert raised.value.status == 404


def test_the_servers_reason_reaches_the_caller(client, plant):
    with pytest.raises(PartposeError, match="robot_pose") as raised:
        client.recognise(plant.depth, cell=plant.cell, robot_pose=[400, 0, 500, 0, 0, 180])
    assert raised.value.status == 422


def test_a_rig_is_calibrated_and_stored(client):
    hand_eye = pose(translation=(500, 0, 900))
    client.set_sensor("client-rig", T_base_camera=hand_eye)
    client.set_cell("client-rig", sensor="client-rig", T_base_camera=hand_eye)
    report = client.calibrate_stereo("client-rig", pairs(), 8, 6, SQUARE_MM)
    (stored,) = [sensor for sensor in client.sensors() if sensor["name"] == "client-rig"]
    assert report["residual_px"] < 0.15
    assert np.linalg.norm(stored["calibration"]["T"]) == pytest.approx(80, abs=0.3)
    assert not stored["T_base_camera"] and "T_base_camera" not in client.cell("client-rig")
    assert [each["T_base_camera"] for each in report["dropped"]] == [hand_eye.tolist()] * 2
    client.update_sensor("client-rig", T_base_camera=hand_eye)
    with pytest.raises(PartposeError, match="old calibration"):
        client.update_sensor("client-rig", calibration=to_native(RIG))


@pytest.mark.parametrize(
    "board",
    [
        {"columns": 8, "rows": 6},
        {"columns": 6, "rows": 6},
        {"columns": 7, "rows": 5, "marker_mm": 18.75, "dictionary": "4x4_50"},
    ],
)
def test_hand_eye_comes_from_a_board_whichever_corner_is_found_first(client, board):
    truth, taken = stops(board["columns"], board["rows"], "dictionary" in board)
    client.set_sensor("client-board", to_native(LEFT), discard=True, hand_eye_for_cloud=True)
    blank = np.full_like(taken[0][0], 128), np.eye(4)
    solved = client.calibrate_hand_eye_from_board(
        "client-board", "fixed", [*taken, blank], square_mm=SQUARE_MM, **board
    )
    middle = transform(truth, np.array([0, 0, 500.0]))
    assert transform(
        np.array(client.sensor("client-board")["T_base_camera"]), np.array([0, 0, 500.0])
    ) == pytest.approx(middle, abs=1.5)
    assert solved["left_out_mm"] < 1 and solved["hints"][-1] == "No board was found in picture 10 (image.png)."
    assert client.sensor("client-board")["hand_eye_for_cloud"] is None


@pytest.mark.parametrize("one", [np.eye(4), np.eye(4).tolist(), [500, 0, 400, 0, 0, 180], np.arange(7.0)])
@pytest.mark.parametrize("views", [2, 4])
def test_one_robot_pose_is_told_from_a_list_of_them(one, views):
    points = np.ones((4, 3))
    single, several = job_form(points.tolist(), robot_pose=one), job_form([points] * views, robot_pose=[one] * views)
    assert several["data"]["robot_pose"] == single["data"]["robot_pose"] * views
    assert several["files"] == single["files"] * views
