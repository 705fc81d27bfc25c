"""Sensors, cells and grasps, and how a job's fields are put together from them."""

import io
import json

import cv2
import numpy as np
import pytest

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.overlay import COLOURS, FOOTER_PX
from partpose.services.simulation.samples import stl_bytes
from tests.formats import writers
from tests.server import bench
from tests.server.bench import T_CAMERA_PART, T_CAMERA_WORLD, ask, found, put_sensor, refusal

T_BASE_CAMERA = pose(translation=(500, -200, 40)) @ invert(T_CAMERA_WORLD)
T_BASE_PART = T_BASE_CAMERA @ T_CAMERA_PART


def test_a_sensor_is_replaced_whole(server):
    first = put_sensor(server, "replaced", noise_mm=0.2).json()
    assert (first["noise_mm"], first["calibration"]["K"]) == (0.2, bench.CAMERA.K.tolist())
    assert server.http.get("/v1/sensors/replaced").json() == first
    assert server.http.put("/v1/sensors/replaced", json=first).json() == first
    assert "calibration" in refusal(server.http.put("/v1/sensors/replaced", data={"units": "m"}), 409)
    second = server.http.put("/v1/sensors/replaced?discard=true", data={"units": "m"}).json()
    assert (second["units"], second["noise_mm"], second["calibration"]) == ("m", None, None)
    refusal(put_sensor(server, "replaced", ("lens.json", b"{")), 422)
    assert "not both" in refusal(
        put_sensor(server, "replaced", T_base_camera=np.eye(4), T_flange_camera=np.eye(4)), 422
    )
    assert second in server.http.get("/v1/sensors").json()["sensors"]
    assert server.http.delete("/v1/sensors/replaced").status_code == 204
    refusal(server.http.get("/v1/sensors/replaced"), 404)


def test_a_request_overrides_its_cell_and_the_cell_its_sensor(stocked):
    put_sensor(stocked, "wrist", T_flange_camera=np.eye(4))
    nests = [{"model": "wedge", "T_base_part": T_BASE_PART.tolist(), "id": "nest"}]
    defaults = {"database": "bench", "sensor": "wrist", "pose_format": "kuka", "poses": nests}
    stored = stocked.http.put("/v1/cells/fixture", json=defaults).json()
    assert stored == {"name": "fixture", **defaults} == stocked.http.put("/v1/cells/fixture", json=stored).json()
    only_cell = {"database": None, "sensor": None, "cell": "fixture"}

    assert "send robot_pose" in refusal(ask(stocked, **only_cell), 422)
    job = ask(stocked, **only_cell, robot_pose=T_BASE_CAMERA).json()
    assert bench.miss_mm(found(job)["T_base_part"], T_BASE_PART) < 1
    assert found(job)["pose"][:3] == pytest.approx(T_BASE_PART[:3, 3], abs=1)
    assert job["result"]["pose_convention"]["frame"] == "base"

    nest = found(ask(stocked, "verifications", **only_cell, T_base_camera=T_BASE_CAMERA, pose_format="ur").json())
    assert (nest["id"], nest["state"]) == ("nest", "present")
    assert nest["pose"][:3] == pytest.approx(T_BASE_PART[:3, 3] / 1000, abs=0.001)

    assert "max_tilt" in refusal(stocked.http.put("/v1/cells/fixture", json={"max_tilt": 10}), 422)
    assert stored in stocked.http.get("/v1/cells").json()["cells"]
    assert stocked.http.delete("/v1/cells/fixture").status_code == 204


def test_new_grasps_give_picks_at_once(stocked):
    stocked.upload("gripped", "wedge", "wedge.stl", bench.STL)
    url = "/v1/databases/gripped/models/wedge/grasps"
    T_part_tcp = invert(T_CAMERA_PART) @ pose(translation=T_CAMERA_PART[:3, 3])
    grasp = {"name": "top", "T_part_tcp": T_part_tcp.tolist(), "priority": 0}
    fields = {"database": "gripped", "T_base_camera": T_BASE_CAMERA}
    assert ask(stocked, **fields).json()["result"]["picks"] == []

    assert "same name" in refusal(stocked.http.put(url, json=[grasp, grasp]), 422)
    far = grasp | {"T_part_tcp": pose(translation=np.add(bench.PART.centre, (0, 200, 0))).tolist()}
    assert "200 mm from" in refusal(stocked.http.put(url, json=[far]), 422)
    assert stocked.http.put(url, json=[grasp]).json() == [grasp] == stocked.http.get(url).json()
    [pick] = ask(stocked, **fields).json()["result"]["picks"]
    assert np.array(pick["T_base_tcp"]) == pytest.approx(T_BASE_PART @ T_part_tcp, abs=1)
    job = ask(stocked, **fields, approach=[0, 0, 1]).json()
    assert job["outcome"] == "no_pick" and found(job)["no_pick_reason"]


def test_hand_eye_takes_no_other_sensors_jobs(stocked):
    put_sensor(stocked, "other")
    samples = [{"job": ask(stocked).json()["id"], "robot_pose": np.eye(4).tolist()}] * 3
    reply = stocked.http.post("/v1/sensors/other/hand-eye", json={"mount": "fixed", "samples": samples})
    assert "taken with the sensor 'bench'" in refusal(reply, 422)


def test_each_view_is_placed_by_its_own_sensor_or_robot_pose(stocked):
    T_base_side = pose(translation=(0.4, 0, 0)) @ T_BASE_CAMERA
    put_sensor(stocked, "views-fixed", T_base_camera=T_BASE_CAMERA)
    put_sensor(stocked, "views-wrist", T_flange_camera=np.eye(4))
    scans = [("scan", ("scan.png", bench.scan()))] * 2

    def send(sensors, robot_poses=(), files=scans):
        data = {"database": "bench", "tolerance_mm": "3", "sensor": sensors}
        data["robot_pose"] = [json.dumps(T.tolist()) for T in robot_poses]
        return stocked.http.post("/v1/recognitions?wait=60", data=data, files=files)

    for reply in (
        send(["views-wrist"], [T_BASE_CAMERA, T_base_side]),
        send(["views-fixed", "views-wrist"], [T_base_side]),
    ):
        job = stocked.finish(reply)
        assert bench.miss_mm(found(job)["T_base_part"], T_BASE_PART) < 1
        first, second = np.split(np.load(io.BytesIO(stocked.http.get(f"/v1/jobs/{job['id']}/points.npy").content)), 2)
        assert np.abs((second - first) @ T_BASE_CAMERA[:3, :3].T - (0.4, 0, 0)).max() < 1e-3
    assert "hand-eye" in refusal(send(["bench"]), 422)
    assert "3 values of robot_pose" in refusal(send(["views-wrist"], [T_BASE_CAMERA] * 3), 422)
    assert "one picture for each" in refusal(send(["views-fixed"], files=[*scans, ("image", scans[0][1])]), 422)


def test_a_picture_of_another_size_is_refused(stocked):
    files = {"scan": ("scan.png", bench.scan()), "image": ("small.png", bench.png(np.eye(40, dtype=np.uint8) * 255))}
    assert "small.png" in refusal(ask(stocked, files=files), 422)


@pytest.mark.parametrize("kind", ["sensors", "cells"])
def test_single_fields_change_and_a_hand_eye_goes_only_when_asked(server, kind):
    http, url = server.http, f"/v1/{kind}/patched"
    refusal(http.patch(url, json={}), 404)
    first = http.put(url, json={"noise_mm": 0.2, "units": "mm", "T_base_camera": T_BASE_CAMERA.tolist()}).json()
    changed = http.patch(url, json={"noise_mm": 0.3, "units": None}).json()
    assert (changed["noise_mm"], changed.get("units"), changed["T_base_camera"]) == (0.3, None, first["T_base_camera"])
    assert "hand-eye" in refusal(http.put(url, json={"noise_mm": 0.2}), 409)
    assert "noise:" in refusal(http.patch(url, json={"noise": None}), 422)
    for send in (http.put, http.patch):
        assert "metres" in refusal(send(url, json={"T_flange_camera": pose(translation=(0.05, 0, 0.1)).tolist()}), 422)
    assert http.get(url).json() == changed
    assert not http.patch(url, json={"T_flange_camera": np.eye(4).tolist()}).json().get("T_base_camera")
    assert http.delete(url).status_code == 204


def test_a_cloud_that_looks_along_minus_z_is_picked_from_its_own_side(stocked):
    stocked.upload("flipped", "wedge", "wedge.stl", bench.STL)
    T_part_tcp = invert(T_CAMERA_PART) @ pose(translation=T_CAMERA_PART[:3, 3])
    stocked.http.put(
        "/v1/databases/flipped/models/wedge/grasps", json=[{"name": "top", "T_part_tcp": T_part_tcp.tolist()}]
    )
    points = np.load(io.BytesIO(stocked.http.get(f"/v1/jobs/{ask(stocked).json()['id']}/points.npy").content))
    np.save(cloud := io.BytesIO(), points * np.float32([1, -1, -1]))
    fields = {"database": "flipped", "units": "mm", "files": {"scan": ("cloud.npy", cloud.getvalue())}}
    [pick] = stocked.finish(ask(stocked, **fields))["result"]["picks"]
    assert pick["T_camera_tcp"][2][2] == pytest.approx(-1, abs=0.01)
    for viewpoint in None, [0, 0, 0]:
        assert "along -z" in refusal(ask(stocked, **fields, viewpoint=viewpoint, T_base_camera=T_BASE_CAMERA), 422)


@pytest.mark.parametrize("in_file", [False, True], ids=["viewpoint", "VIEWPOINT"])
def test_a_cloud_that_was_moved_is_not_moved_again(stocked, in_file):
    points = np.load(io.BytesIO(stocked.http.get(f"/v1/jobs/{ask(stocked).json()['id']}/points.npy").content))
    put_sensor(stocked, "moving", units="mm", T_base_camera=T_BASE_CAMERA)
    T_flange_camera = pose(translation=(0, 60, 40))
    riding = {"T_flange_camera": T_flange_camera, "robot_pose": T_BASE_CAMERA @ invert(T_flange_camera)}

    def send(T_cloud_camera, **fields):
        viewpoint = T_cloud_camera[:3, 3]
        data = writers.pcd(transform(T_cloud_camera, points), "binary", viewpoint * in_file)
        files = {"scan": ("cloud.pcd", data)}
        return ask(stocked, sensor="moving", files=files, viewpoint=None if in_file else viewpoint, **fields)

    for T_cloud_camera in T_BASE_CAMERA, invert(T_CAMERA_WORLD), T_flange_camera:
        for hand_eye in {}, riding, {"T_flange_camera": np.eye(4), "robot_pose": T_BASE_CAMERA}:
            assert "move it twice" in refusal(send(T_cloud_camera, **hand_eye), 422)
    for reply in (
        send(T_BASE_CAMERA, T_base_camera=np.eye(4)),
        send(invert(T_CAMERA_WORLD), T_base_camera=T_BASE_CAMERA @ T_CAMERA_WORLD, hand_eye_for_cloud=True),
    ):
        [detection] = stocked.finish(reply)["result"]["detections"]
        assert bench.miss_mm(detection["T_base_part"], T_BASE_PART) < 1


def test_a_cell_gives_no_poses_once_its_camera_has_moved_or_its_bin_is_gone(stocked):
    http, url = stocked.http, "/v1/cells/watched"
    http.put(url, json={"database": "bench", "sensor": "bench", "T_base_camera": T_BASE_CAMERA.tolist()})
    refusal(http.get(f"{url}/reference"), 404)
    stocked.finish(http.put(f"{url}/reference", files={"scan": ("scan.png", bench.scan())}))
    assert http.get(f"{url}/reference").json()["frame"] == "base"
    assert ask(stocked, cell="watched").json()["result"]["reference"]["shift_mm"] < 0.2

    bumped = {"cell": "watched", "T_base_camera": T_BASE_CAMERA @ turn(np.radians([0.5, 0, 0]))}
    result = ask(stocked, **bumped).json()["result"]
    assert (result["outcome"], result["detections"]) == ("camera_moved", []) and "hand-eye" in result["hints"][0]
    nests = [{"model": "wedge", "T_camera_part": T_CAMERA_PART}]
    [nest] = ask(stocked, "verifications", **bumped, poses=nests).json()["result"]["detections"]
    assert (nest["state"], nest["accepted"]) == ("unseen", False)

    assert http.delete(f"{url}/reference").status_code == 204
    found(ask(stocked, **bumped).json())
    box = {"frame": "camera", "T_frame_box": T_CAMERA_WORLD @ pose(translation=(0, 0, 30)), "size_mm": [120, 90, 60]}
    assert ask(stocked, roi=box | {"wall_mm": 3}).json()["outcome"] == "no_bin"
    http.delete(url)


def test_grasps_follow_the_shape_and_wait_if_it_changes(stocked):
    http, url = stocked.http, "/v1/databases/revised/models/wedge"
    stocked.finish(bench.put_model(stocked, "revised"))
    cup = {"gripper": json.dumps({"kind": "suction", "diameter_mm": 8}), "store": "true"}
    proposed = stocked.finish(http.post(f"{url}/grasps/proposals", data=cup))["result"]["grasps"]
    assert http.get(f"{url}/grasps").json() == proposed

    def picks():
        job = ask(stocked, database="revised", gripper=cup["gripper"], max_results=1).json()
        return job, [np.array(pick["T_camera_tcp"]) for pick in job["result"]["picks"]]

    def revise(vertices, **fields):
        data = stl_bytes(Mesh(vertices, bench.PART.faces))
        return stocked.finish(bench.put_model(stocked, "revised", data=data, **fields))["result"]["carried_over"]

    first_job, [before] = picks()
    moved = transform(pose(translation=(300, -40, 5)) @ turn([0.4, 1.0, -0.3]), bench.PART.vertices)
    assert revise(moved)["confirmed"]
    assert picks()[1][0][:3, 2:] == pytest.approx(before[:3, 2:], abs=0.3)

    assert "not used" in revise(bench.PART.vertices * 1.1)["note"]
    assert not revise(bench.PART.vertices)["confirmed"]
    job, none = picks()
    assert not none and "not confirmed" in found(job)["no_pick_reason"]
    assert len(http.get(f"{url}/grasps").json()) == len(proposed)
    stocked.finish(http.post(f"{url}/confirmation"))
    assert http.get(url).json()["carried_over"]["confirmed"] and picks()[1]
    assert "Nothing" in refusal(http.post(f"{url}/confirmation"), 422)

    http.delete("/v1/databases/revised")
    overlay = cv2.imdecode(np.frombuffer(http.get(f"/v1/jobs/{first_job['id']}/overlay.png").content, np.uint8), 1)
    assert np.sum(np.abs(overlay[:-FOOTER_PX, :, ::-1] - np.array(COLOURS["accepted"])).max(axis=2) < 30) > 500
